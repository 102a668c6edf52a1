"""The `latency` kind, on simulated epochs."""

import io

import mne
import numpy as np
import pandas as pd
import pytest
from support.epochs import convert_to_array, cut_epochs, load_epochs_card
from support.latency import compute_latency, draw_epochs, draw_words, get_scores
from support.reports import generate_slow_noise
from support.residuals import make_residual_scorer
from support.simulated_device import simulate_cuda

import restabench
from restabench.analyses.latency import curves
from restabench.analyses.latency.significance import compute_corrected_p_values
from restabench.analyses.regression.encoding import analyse as analyse_encoding
from restabench.analyses.regression.specs import Encoding
from restabench.datasets.dataset import Dataset
from restabench.errors import NotApplicableError
from restabench.extraction.feature_set import FeatureSet
from restabench.results.cell_tables import CellTable
from restabench.stats import residual_series

METRICS = ["r_partial", "rsa_residual"]
CHANNELS = ["Fz", "C3", "Cz", "C4", "Pz", "Oz"]
PLANTED_CHANNELS, PLANTED_DELAY_S = ["Cz", "Pz"], 0.2
WORD_COUNT, RATE_HZ = 400, 50.0


def build_dataset(rng, word_count=260, time_count=3, passages=None, **options):
    """Two subjects with different rejected words. Returns the dataset and two layers."""
    layers = {name: rng.standard_normal((word_count, 20)) for name in ("L0", "L1")}
    responses = {name: draw_epochs(rng, word_count, 4, time_count, 0.1) for name in "ab"}
    for epochs in responses.values():
        epochs[:, :2, -1] += layers["L1"][:, :2]
    words, times_s = draw_words(rng, word_count), np.arange(time_count) / 10
    return Dataset.from_epochs(words, responses, times_s, passages, **options), layers


@pytest.fixture(scope="module")
def mne_study(tmp_path_factory):
    """Three subjects' files in three forms, with a fifth of the words rejected, and the layers."""
    directory, rng = tmp_path_factory.mktemp("mne-study"), np.random.default_rng(0)
    onsets_s = np.round(1 + 0.6 * np.arange(WORD_COUNT), 2)
    table = pd.DataFrame({"word": draw_words(rng, WORD_COUNT), "onset": onsets_s})
    table.to_csv(directory / "words.tsv", sep="\t", index=False)
    layers = {name: rng.standard_normal((WORD_COUNT, 6)) for name in ("L0", "L1")}
    samples = np.round((onsets_s + PLANTED_DELAY_S) * RATE_HZ).astype(int)
    for subject in "abc":
        values = generate_slow_noise(rng, (samples[-1] + 50, len(CHANNELS)), 0.5).T.astype(float)
        for i, channel in enumerate(PLANTED_CHANNELS):
            values[CHANNELS.index(channel), samples] += layers["L1"][:, i]
        info = mne.create_info(CHANNELS, RATE_HZ, "eeg")
        raw = mne.io.RawArray(1e-5 * values, info, verbose="error")
        rejected_s = rng.choice(onsets_s, WORD_COUNT // 5, replace=False)
        raw.set_annotations(mne.Annotations(rejected_s, 0.1, "BAD_blink"), verbose="error")
        raw.save(directory / f"{subject}_raw.fif", verbose="error")
        epochs = cut_epochs(raw, table, tmin=-0.1, tmax=0.38)
        assert len(epochs) == 0.8 * WORD_COUNT
        epochs.save(directory / f"{subject}-epo.fif", verbose="error")
        np.save(directory / f"{subject}.npy", convert_to_array(epochs, WORD_COUNT))
    return directory, layers


@pytest.fixture
def mne_layers(mne_study, monkeypatch):
    monkeypatch.chdir(mne_study[0])
    return mne_study[1]


@pytest.mark.parametrize("columns_correspond", [False, True])
def test_planted_latency_and_channels_are_found(mne_layers, columns_correspond):
    dataset = load_epochs_card("{subject}-epo.fif", columns_correspond=columns_correspond)
    output = compute_latency(dataset, mne_layers)
    for metric in METRICS:
        p_values = get_scores(output, f"{metric}_p").to_series()
        assert list(p_values.index[p_values <= 0.05]) == [("L1", PLANTED_DELAY_S)]
    channel_map = output.details["channel_maps"][1]
    assert (channel_map["layer"], channel_map["delay_s"]) == ("L1", PLANTED_DELAY_S)
    is_planted = np.isin(output.details["channels"]["names"], PLANTED_CHANNELS)
    assert len(is_planted) == len(CHANNELS) * (1 if columns_correspond else 3)
    np.testing.assert_array_equal(np.array(channel_map["values"]) > 0.3, is_planted)

    arrays = np.load(io.BytesIO(output.side_files["channels.npz"]), allow_pickle=False)
    peak_scores = arrays["r_partial"][0, 1][:, arrays["delay_s"] == PLANTED_DELAY_S]
    np.testing.assert_allclose(peak_scores.ravel(), channel_map["values"], atol=1e-4)


def test_array_epochs_file_and_continuous_recording_give_equal_scores(mne_layers):
    datasets = [
        load_epochs_card("{subject}-epo.fif"),
        load_epochs_card("{subject}.npy", epochs={"start_s": -0.1, "rate_hz": RATE_HZ}),
        load_epochs_card("{subject}_raw.fif", epochs={"start_s": -0.1, "stop_s": 0.38}),
    ]
    expected, *others = (compute_latency(x, {"L1": mne_layers["L1"]}) for x in datasets)
    for actual in others:
        for metric in METRICS:
            actual_scores, expected_scores = (get_scores(x, metric) for x in (actual, expected))
            assert list(actual_scores["delay_s"]) == list(expected_scores["delay_s"])
            np.testing.assert_allclose(actual_scores, expected_scores, atol=1e-4)


@pytest.mark.parametrize("spec", ["headline", "encoding", "probe"])
def test_other_specs_read_window_of_card(spec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    pd.DataFrame({"word": draw_words(rng, 120)}).to_csv("words.tsv", sep="\t", index=False)
    epochs = draw_epochs(rng, 120, 3, 4, rejected_fraction=0.2)
    np.save("full-a.npy", epochs)
    np.save("window-a.npy", epochs[..., 1:3])
    tables = []
    for name, start_s, window_s in (("full", 0, [0.1, 0.2]), ("window", 0.1, None)):
        layout = {"start_s": start_s, "rate_hz": 10}
        load_epochs_card(f"{name}-{{subject}}.npy", epochs=layout, window_s=window_s)
        tables.append(restabench.score("white-noise", "card.yaml", spec))
    assert tables[0]["value"].notna().any()
    np.testing.assert_allclose(tables[0]["value"], tables[1]["value"], atol=1e-4)


@pytest.mark.parametrize("passage_length", [None, 7])
@pytest.mark.parametrize("columns_correspond", [False, True])
def test_rsa_residual_equals_headline_at_each_time(passage_length, columns_correspond, monkeypatch):
    monkeypatch.setattr(residual_series, "_MAX_TILE_ROWS", 16)
    monkeypatch.setattr(curves, "_PAIRS_BUDGET_FRACTION", 0)
    passages = passage_length and list(np.arange(260) // passage_length)
    options = {"passages": passages, "columns_correspond": columns_correspond}
    dataset, layers = build_dataset(np.random.default_rng(0), **options)
    (table,) = compute_latency(dataset, layers, metrics="rsa_residual").tables
    for index in (0, 2):
        window = build_dataset(np.random.default_rng(0), window_s=[index / 10] * 2, **options)[0]
        expected = make_residual_scorer(window)({"L1": [layers["L1"]]})
        actual = table.values[0, 1, 0, index] / expected.subject_count
        np.testing.assert_allclose(actual, expected.values, atol=1e-6, rtol=1e-3)
        np.testing.assert_array_equal(table.blocks, expected.blocks)
        np.testing.assert_array_equal(table.weights, expected.weights)


def test_r_partial_equals_encoding_on_single_time():
    dataset, layers = build_dataset(np.random.default_rng(0), time_count=1)
    spec = Encoding(kind="encoding")
    arrays = {name: x.astype(np.float32) for name, x in layers.items()}
    features = FeatureSet("cpu", dict.fromkeys(spec.list_feature_keys(dataset), arrays))
    (expected,) = (
        scores.squeeze()
        for scores in analyse_encoding(spec, dataset, features).scores
        if "r_partial" in scores["metric"]
    )
    actual = get_scores(compute_latency(dataset, layers), "r_partial")
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_regions_select_channels(mne_layers):
    regions = ["planted" if name in PLANTED_CHANNELS else "other" for name in CHANNELS]
    dataset = load_epochs_card("{subject}-epo.fif", regions=regions, columns_correspond=True)
    output = compute_latency(dataset, {"L1": mne_layers["L1"]}, regions=["all", "each"])
    for metric in METRICS:
        is_significant = get_scores(output, f"{metric}_p").min("delay_s") <= 0.05
        assert is_significant.to_series().to_dict() == {"all": 1, "other": 0, "planted": 1}
    all_r, other_r, planted_r = get_scores(output, "r_partial")
    np.testing.assert_allclose(all_r, (2 * other_r + planted_r) / 3, atol=1e-6)


def test_constant_features_and_constant_time_are_undefined():
    rng = np.random.default_rng(0)
    epochs = draw_epochs(rng, 260, 3, 3)
    epochs[..., 0] = 0
    dataset = Dataset.from_epochs(draw_words(rng, 260), epochs, [0, 0.1, 0.2])
    layers = {"L0": np.ones((260, 4)), "L1": rng.standard_normal((260, 4))}
    output = compute_latency(dataset, layers)
    for scores in output.scores:
        np.testing.assert_array_equal(scores.squeeze().notnull(), [[0, 0, 0], [0, 1, 1]])
    assert [item["layer"] for item in output.details["channel_maps"]] == ["L1"]


def test_few_words_have_scores_without_p_values():
    output = compute_latency(*build_dataset(np.random.default_rng(0), word_count=120))
    for metric in METRICS:
        assert get_scores(output, metric).notnull().all()
        assert get_scores(output, f"{metric}_p").isnull().all()


def test_dataset_without_epochs_is_skipped():
    with pytest.raises(NotApplicableError, match="demo has no epochs"):
        restabench.score("white-noise", "demo", "latency")


def test_device_matches_cpu_and_synchronizes_independently_of_times():
    counts = []
    for time_count in (2, 9):
        dataset, layers = build_dataset(np.random.default_rng(0), time_count=time_count)
        with simulate_cuda() as device:
            actual = compute_latency(dataset, layers, "cuda")
        counts.append(device.synchronization_count)
    assert counts[0] == counts[1] <= 20
    expected = compute_latency(dataset, layers)
    for metric in METRICS:
        np.testing.assert_allclose(*(get_scores(x, metric) for x in (actual, expected)), atol=1e-5)


def test_correction_counts_independent_times_only():
    rng, block_count = np.random.default_rng(1), 20
    blocks = np.arange(block_count).repeat(2).reshape(-1, 2)
    table = CellTable(np.empty(0), {}, {}, blocks, np.ones(block_count))
    values = rng.standard_normal((1, 30, 1, block_count))
    values[0, 0] += 0.8 * values[0, 0].std() - values[0, 0].mean()
    two_sided, repeated, independent = (
        compute_corrected_p_values(family, table)[0, 0]
        for family in (values[:, :1], values[:, :1].repeat(30, 1), values)
    )
    assert repeated == two_sided < 0.01
    assert independent == pytest.approx(1 - (1 - two_sided / 2) ** 30, rel=0.15)


@pytest.mark.slow
def test_null_datasets_rarely_have_any_significant_time():
    rng, has_significant_time = np.random.default_rng(0), []
    for index in range(200):
        word_count, subject_count = (300, 600)[index % 2], (1, 5, 2)[index % 3]
        responses = {str(i): draw_epochs(rng, word_count, 4, 20, 0.2) for i in range(subject_count)}
        shared = draw_epochs(rng, word_count, 4, 20)  # all subjects read the same words
        dataset = Dataset.from_epochs(
            draw_words(rng, word_count),
            {name: epochs + shared for name, epochs in responses.items()},
            np.arange(20) / 20,
            columns_correspond=subject_count == 2,
        )
        layers = {name: generate_slow_noise(rng, (word_count, 16), 0.5) for name in ("L0", "L1")}
        output = compute_latency(dataset, layers)
        p_values = np.stack([get_scores(output, f"{metric}_p") for metric in METRICS])
        assert not np.isnan(p_values).any()
        has_significant_time.append((p_values <= 0.05).any((1, 2)))
    print(
        "false positive rates:", dict(zip(METRICS, np.mean(has_significant_time, 0), strict=True))
    )
    assert np.any(has_significant_time, 1).mean() <= 0.07
