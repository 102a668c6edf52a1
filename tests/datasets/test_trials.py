import numpy as np
import pandas as pd
import pytest
from support.lab import write_and_load_dataset, write_nifti

from restabench.errors import RestabenchError

TRIALS = {"kind": "trials", "tr_s": None}
TEXTS = [f"Sentence {i}, of NA." for i in range(104)]


def write_trials(**columns):
    pd.DataFrame(columns).to_csv("words.tsv", sep="\t", index=False)


def test_trials_are_unfiltered_units_in_passages(study):
    write_trials(Sentence=TEXTS, Passage=np.arange(104) // 4, odd=np.arange(104) % 2)
    raw = np.load("s1.npy") + np.arange(104)[:, None]
    np.save("s1.npy", raw)
    dataset = write_and_load_dataset(study, **TRIALS)
    (run,) = dataset.runs
    assert (len(run.units), run.sampling.passages[:5]) == (104, [0, 0, 0, 0, 1])
    assert run.segments["odd"][:3] == [False, True, False]
    expected = (raw - raw.mean(0)) / raw.std(0, ddof=1)
    np.testing.assert_allclose(
        dataset.load_responses(dataset.subjects[0], run, "cosine"), expected, atol=1e-5
    )


def test_word_trials_use_sentences_as_passages(study):
    write_trials(word=["null"] * 104, sentence=np.arange(104) // 8)
    assert write_and_load_dataset(study, **TRIALS).runs[0].sampling.passages[-1] == 12


def test_responses_can_share_the_trial_table(real_data, tmp_path):
    path = real_data("tuckute2024/bold_response_LH.csv")
    regions = [f"lang_LH_{name}" for name in ("AntTemp", "IFG", "IFGorb", "MFG", "PostTemp")]
    run = {"words": str(path), "responses": str(path), "columns": regions}
    dataset = write_and_load_dataset(tmp_path, run, **TRIALS)
    expected = pd.read_csv(path)[regions].to_numpy()
    assert dataset.regions == regions
    responses = dataset.load_responses(dataset.subjects[0], dataset.runs[0], "mean")
    np.testing.assert_allclose(responses, expected - expected.mean(0), atol=1e-6)


def test_volume_of_betas_ignores_the_tr(study):
    write_trials(text=TEXTS)
    write_nifti("s1.nii", np.load("s1.npy").T.reshape(6, 1, 1, 104), tr_s=0.7)
    volume_dataset = write_and_load_dataset(study, {"responses": "{subject}.nii"}, **TRIALS)
    assert (
        volume_dataset.content_hash
        == write_and_load_dataset(study, subjects=["s1"], **TRIALS).content_hash
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": TEXTS[:100]}, "100 trials, but s1.npy has 104 rows"),
        ({"text": TEXTS[:6]}, "transposed"),
        ({"text": TEXTS, "passage": np.arange(104) % 2}, "words.tsv: row 3 goes back to passage"),
        ({"text": ["", *TEXTS[1:]], "id": range(104)}, "words.tsv:2: the text is empty"),
        ({"text": ["a"] * 20_001}, "over 20,000 rows"),
    ],
)
def test_invalid_trial_table_errors(study, columns, message):
    write_trials(**columns)
    with pytest.raises(RestabenchError, match=message):
        write_and_load_dataset(study, **TRIALS)
