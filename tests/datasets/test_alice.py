"""The shipped card, and the same recordings converted to each supported file format."""

import subprocess
import sys
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from support import lab
from support.published import load_validated_dataset

import restabench
from restabench.specs.catalog import find_dataset
from restabench.stimuli.inputs import strip_punctuation

WORD_WRITERS = {
    "words.tsv": lab.write_words,
    "words.csv": lab.write_words,
    "task-alice_events.tsv": lab.write_events,
    "words.TextGrid": lab.write_aligned_textgrid,
    "gentle.json": lab.write_gentle,
    "whisper.json": lab.write_whisper,
}
RESPONSE_FORMATS = ["npy", "npz", "csv", "tsv", "txt", "mat", "mat73", "h5", "nii", "nii.gz", "gii"]


@pytest.fixture(scope="module")
def alice(real_data):
    real_data("alice2016")
    return load_validated_dataset("alice2016")


@pytest.fixture(scope="module")
def timecourses(real_data):
    paths = real_data("alice2016/alice_data_shared/6mm").glob("*-timecourses.txt")
    return {path.name.partition("-")[0]: np.loadtxt(path) for path in paths}


@pytest.fixture
def convert_alice(tmp_path, alice, timecourses):
    """A function that writes Alice in the given formats, and returns the path of its card."""

    def convert(words_file, response_format):
        (run,) = alice.runs
        WORD_WRITERS[words_file](tmp_path / words_file, run.words, run.sampling.onsets_s)
        for subject, values in timecourses.items():
            suffix = lab.write_responses(tmp_path / subject, values, response_format)
        run_keys = {"words": words_file, "first_scan_s": 20, "responses": "{subject}" + suffix}
        card_keys = find_dataset("alice2016").card.model_dump(
            include={"regions", "characters", "columns_correspond"}
        )
        return lab.write_card(tmp_path, run_keys, **card_keys)

    return convert


def test_constant_subject_is_excluded(alice):
    (run,) = alice.runs
    assert len(alice.subjects) == 27
    assert alice.response_notes == ["Subject s33 is excluded: every voxel is constant."]
    assert (len(run.units), alice.get_row_count(run)) == (361, 362)


def test_words_match_reference_transcript(alice, real_data):
    path = real_data("../reference/alice-words.tsv")
    reference = pd.read_csv(path, sep="\t", quoting=3, keep_default_na=False)
    (run,) = alice.runs
    # The reference has the aligner's separate clitics, as in "did n't".
    is_clitic = reference["word"].str.fullmatch(r"'\w+|n't")
    expected = reference.groupby((~is_clitic).cumsum()).agg({"word": "sum", "onset_s": "first"})
    assert run.sampling.onsets_s == pytest.approx(expected["onset_s"].tolist())

    def normalize_words(words):
        return [strip_punctuation(word).lower() for word in words]

    assert normalize_words(run.words) == normalize_words(expected["word"])
    assert (expected["word"] == run.words).mean() > 0.98


@pytest.mark.parametrize(
    ("words_file", "response_format"),
    [(name, "npy") for name in WORD_WRITERS]
    + [("words.tsv", name) for name in RESPONSE_FORMATS if name != "npy"],
)
def test_all_formats_give_same_hash(convert_alice, alice, words_file, response_format):
    card = convert_alice(words_file, response_format)
    assert load_validated_dataset(card).content_hash == alice.content_hash


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words_file", "response_format"), list(zip(cycle(WORD_WRITERS), RESPONSE_FORMATS))
)
def test_all_formats_give_same_scores_with_empty_cache(
    convert_alice, words_file, response_format, tmp_path, monkeypatch
):
    expected = restabench.score("word-rate", "alice2016", "delay")["value"]
    monkeypatch.setenv("RESTABENCH_CACHE", str(tmp_path / "cache"))
    card = convert_alice(words_file, response_format)
    pd.testing.assert_series_equal(restabench.score("word-rate", card, "delay")["value"], expected)


def test_cached_dataset_loads_without_heavy_imports(convert_alice):
    card = convert_alice("words.TextGrid", "nii.gz")
    expected = load_validated_dataset(card).content_hash
    script = (
        "import sys; from restabench.datasets.loading import load_dataset;"
        "from restabench.specs.catalog import find_dataset;"
        "print(load_dataset(find_dataset(sys.argv[1])).content_hash,"
        "*{'torch', 'nilearn', 'nibabel', 'scipy', 'pandas', 'h5py'} & {*sys.modules})"
    )
    process = subprocess.run([sys.executable, "-c", script, card], capture_output=True, text=True)
    assert process.stdout.split() == [expected], process.stderr
