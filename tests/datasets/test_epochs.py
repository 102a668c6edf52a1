import sys
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from support import lab
from support.epochs import (
    CHANNELS,
    RATE_HZ,
    START_S,
    STOP_S,
    WORD_COUNT,
    build_word_table,
    convert_to_array,
    cut_epochs,
    load_epochs_card,
    simulate_raw,
)

from restabench.cli import main
from restabench.datasets.dataset import Dataset
from restabench.datasets.epochs import mne_files
from restabench.errors import RestabenchError

REJECTED = {"s1": [0, 5, 6, 20], "s2": [3, 39]}
CUT = {"start_s": START_S, "stop_s": STOP_S}
WORDS = build_word_table()["word"].tolist()


@pytest.fixture
def epochs(tmp_path, monkeypatch):
    """Each subject's `mne.Epochs`. The working directory has them in each form, and words.tsv."""
    monkeypatch.chdir(tmp_path)
    build_word_table().to_csv("words.tsv", sep="\t", index=False)
    by_subject = {}
    with mne.use_log_level("error"):
        for seed, (subject, rejected) in enumerate(REJECTED.items()):
            raw = simulate_raw(seed, rejected, first_samp=seed * 700)
            raw.save(f"{subject}_raw.fif")
            by_subject[subject] = cut_epochs(raw)
            by_subject[subject].save(f"{subject}-epo.fif")
            np.save(f"{subject}.npy", convert_to_array(by_subject[subject]))
        yield by_subject


def assert_epochs_equal(dataset, epochs, tolerance=1e-4):
    (run,) = dataset.runs
    assert [subject.name for subject in dataset.subjects] == list(epochs)
    for subject in dataset.subjects:
        expected = zscore(convert_to_array(epochs[subject.name]), ddof=1, nan_policy="omit")
        np.testing.assert_allclose(dataset.load_epochs(subject, run), expected, atol=tolerance)
        np.testing.assert_allclose(dataset.times_s, epochs[subject.name].times, atol=1e-6)
        missing_rows = np.flatnonzero(~dataset.get_present_rows(subject, run))
        assert missing_rows.tolist() == REJECTED[subject.name]


def test_every_form_gives_same_dataset(epochs):
    arrays = {subject: convert_to_array(value) for subject, value in epochs.items()}
    datasets = [
        load_epochs_card("{subject}.npy", epochs={"start_s": START_S, "rate_hz": RATE_HZ}),
        load_epochs_card("{subject}-epo.fif"),
        load_epochs_card("{subject}-epo.fif", {"words": None}),
        load_epochs_card("{subject}_raw.fif", epochs=CUT),
        Dataset.from_epochs(WORDS, arrays, epochs["s1"].times),
        Dataset.from_epochs(WORDS, epochs),
        Dataset.from_epochs(epochs),
    ]
    for dataset in datasets:
        assert_epochs_equal(dataset, epochs)
        assert dataset.runs[0].passage_starts == [0] * WORD_COUNT
    assert len({dataset.content_hash for dataset in datasets}) == 1


@pytest.mark.parametrize("suffix", ["edf", "vhdr"])
def test_exported_recording_matches_fif(epochs, suffix):
    for seed, (subject, rejected) in enumerate(REJECTED.items()):
        mne.export.export_raw(f"{subject}.{suffix}", simulate_raw(seed, rejected))
    dataset = load_epochs_card(f"{{subject}}.{suffix}", epochs={**CUT, "channels": CHANNELS})
    assert_epochs_equal(dataset, epochs, 1e-3)


@pytest.mark.parametrize("responses", ["{subject}_raw.fif", "{subject}-epo.fif"])
@pytest.mark.parametrize("rate_hz", [32.0, RATE_HZ])
def test_batched_transform_matches_mne(epochs, monkeypatch, responses, rate_hz):
    monkeypatch.setattr(mne_files, "_VALUES_PER_BATCH", 1500)
    layout = {**CUT, "rate_hz": rate_hz, "baseline_s": [START_S, 0]}
    for value in epochs.values():
        value.apply_baseline((START_S, 0)).resample(rate_hz)
    assert_epochs_equal(load_epochs_card(responses, epochs=layout), epochs)


def test_responses_are_window_mean(epochs):
    datasets = {}
    for window_s, times in [(None, slice(10, None)), ([0.1, 0.2], slice(20, 31))]:
        dataset = datasets[times.start] = load_epochs_card("{subject}-epo.fif", window_s=window_s)
        means = convert_to_array(epochs["s1"])[:, :, times].mean(axis=2)
        actual = dataset.load_responses(dataset.subjects[0], dataset.runs[0], "cosine")
        np.testing.assert_allclose(actual, zscore(means, ddof=1, nan_policy="omit"), atol=1e-4)
    assert datasets[10].content_hash != datasets[20].content_hash


def test_subjects_keep_their_channels_and_positions(epochs):
    epochs["s1"].set_montage("colin27_1020").info["bads"] = ["Cz"]
    epochs["s2"].drop_channels(["Fz"])
    for subject, value in epochs.items():
        value.save(f"{subject}-epo.fif", overwrite=True)
    load_epochs_card("{subject}-epo.fif")
    dataset = load_epochs_card("{subject}-epo.fif")  # from the cache
    first, second = (subject.epoch_axes for subject in dataset.subjects)
    assert (first.channel_names, second.channel_names) == (CHANNELS, CHANNELS[1:])
    assert first.positions_mm["Fz"][1] > 50 > -50 > first.positions_mm["Oz"][1]
    assert not second.positions_mm
    values = dataset.load_epochs(dataset.subjects[0], dataset.runs[0])
    assert np.nan_to_num(values).any(axis=(0, 2)).tolist() == [True, False, True, True]
    assert "Subject s1 has 1 channels that are NaN" in dataset.response_notes[0]

    with pytest.raises(RestabenchError, match="same channels"):
        load_epochs_card("{subject}-epo.fif", columns_correspond=True)
    layout = {"channels": CHANNELS, "montage": "colin27_1020"}
    dataset = load_epochs_card("{subject}-epo.fif", columns_correspond=True, epochs=layout)
    assert list(dataset.subjects[1].epoch_axes.positions_mm) == CHANNELS


def test_shuffled_epochs_are_matched_on_shared_columns(epochs):
    table = build_word_table().assign(sentence=np.arange(40) // 8, position=np.arange(40) % 8)
    table.drop(columns="onset").to_csv("words.tsv", sep="\t", index=False)
    for subject, value in epochs.items():
        order = np.random.default_rng(0).permutation(len(value))
        metadata = table.iloc[value.selection[order]]
        shuffled = mne.EpochsArray(value.get_data()[order], value.info, None, START_S)
        shuffled.metadata = metadata
        shuffled.save(f"{subject}-epo.fif", overwrite=True)
    dataset = load_epochs_card("{subject}-epo.fif", covariates=["position"])
    assert_epochs_equal(dataset, epochs)
    assert len(set(dataset.runs[0].passage_starts)) == 5
    assert dataset.get_covariates(dataset.runs[0])[:, 0].tolist() == table["position"].tolist()
    with pytest.raises(RestabenchError, match="do not match the 40 words"):
        load_epochs_card("{subject}-epo.fif", epochs={"match_on": "sentence"})


def test_each_subject_may_have_own_events(epochs):
    onsets_s = build_word_table()["onset"]
    lab.write_events("s1_events.tsv", WORDS, onsets_s)
    lab.write_events("s2_events.tsv", WORDS, onsets_s - 0.5)
    simulate_raw(1, REJECTED["s2"]).crop(0.5).save("s2_raw.fif", overwrite=True)
    dataset = load_epochs_card("{subject}_raw.fif", {"words": "{subject}_events.tsv"}, epochs=CUT)
    assert_epochs_equal(dataset, epochs)


def test_words_that_no_subject_has_require_the_text(epochs):
    with pytest.raises(RestabenchError, match=r"4 of the 40 words .* from_epochs\(words, epochs\)"):
        Dataset.from_epochs(epochs["s1"])
    with pytest.raises(RestabenchError, match=r"2 of the 40 words .* the run's 'words'"):
        load_epochs_card("s2-epo.fif", {"words": None})


@pytest.mark.parametrize(
    ("responses", "card_keys", "message"),
    [
        ("s1_raw.fif", {}, "s1_raw.fif: it is a continuous recording"),
        ("s1_raw.fif", {"epochs": {**CUT, "recording_start_s": -500}}, "unit of the onsets"),
        ("s1.npy", {}, "first time and its sampling rate"),
        ("s1.npy", {"epochs": {**CUT, "rate_hz": 50}}, "times end at 0.88 s"),
        ("s1-epo.fif", {"window_s": [0.3, 0.8]}, r"window_s is \[0.3, 0.8\]"),
        ("s1-epo.fif", {"window_s": [300, 500]}, "window_s"),
        ("s1-epo.fif", {"epochs": {"stop_s": 1}}, "its epochs last from -0.1 to 0.39 s"),
        ("s1-epo.fif", {"epochs": {"channels": ["T7"]}}, "none of the listed 'channels'"),
        ("s1-epo.fif", {"epochs": {"montage": "biosemi46"}}, "Did you mean 'biosemi"),
    ],
)
def test_invalid_card_errors(epochs, responses, card_keys, message):
    with pytest.raises(RestabenchError, match=message):
        load_epochs_card(responses, **card_keys)


def test_invalid_file_errors(epochs, monkeypatch):
    epochs["s2"].crop(0).save("s2-epo.fif", overwrite=True)
    with pytest.raises(RestabenchError, match=r"'s1' has 50 times .* but 's2' has 40"):
        load_epochs_card("{subject}-epo.fif")
    pd.DataFrame({"word": np.roll(WORDS, 1)}).to_csv("words.tsv", index=False)
    with pytest.raises(RestabenchError, match=r"s1-epo\.fif: its 36 epochs do not match"):
        load_epochs_card("s1-epo.fif")
    Path("s1-epo.fif").write_bytes(b"truncated")
    with pytest.raises(RestabenchError, match=r"s1-epo\.fif: MNE could not read it"):
        load_epochs_card("s1-epo.fif")
    monkeypatch.setitem(sys.modules, "mne", None)
    with pytest.raises(RestabenchError, match=r"restabench\[mne\]"):
        load_epochs_card("s2-epo.fif")


VALUES = np.random.default_rng(0).normal(size=(WORD_COUNT, 3, 5))
HAS_GAP = VALUES.copy()
HAS_GAP[7, 1] = np.nan


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"responses": VALUES[1:]}, "40 words and 5 times, .* NaN in a rejected one"),
        ({"responses": VALUES.transpose(0, 2, 1)}, "words x channels x times"),
        ({"responses": VALUES[:, :, 0]}, "expected a 3D array"),
        ({"responses": HAS_GAP}, "word 7, channel 1, time 0"),
        ({"responses": None}, "requires words, responses and times_s"),
        ({"times_s": None}, "times_s is required"),
        ({"times_s": [0, 100, 200, 300, 400]}, "milliseconds"),
        ({"times_s": [0, 0.2, 0.1, 0.3, 0.4]}, "increasing"),
        ({"channels": ["Cz", "Cz", "Pz"]}, "2 distinct names"),
        ({"passages": [1, 2]}, "each of the 40 words"),
    ],
)
def test_from_epochs_rejects_invalid_input(overrides, message):
    arguments = {"words": WORDS, "responses": VALUES, "times_s": np.arange(5) / 10, **overrides}
    with pytest.raises(RestabenchError, match=message):
        Dataset.from_epochs(**arguments)


@pytest.mark.parametrize("kept_suffix", ["-epo.fif", "_raw.fif", ".npy"])
def test_drafted_card_validates(epochs, capsys, kept_suffix):
    for path in Path().glob("s[12]*"):
        if not path.name.endswith(kept_suffix):
            path.unlink()
    assert main(["init"]) == 0
    if kept_suffix == ".npy":
        card = Path("card.yaml").read_text()
        filled = card.replace("start_s: ", "start_s: -0.1").replace("rate_hz: ", "rate_hz: 100")
        Path("card.yaml").write_text(filled)
    assert main(["validate", "card.yaml"]) == 0
    output = capsys.readouterr().out
    assert "2 subjects: s1, s2" in output
    assert "4 channels in each" in output
    assert "50 times, from -0." in output
