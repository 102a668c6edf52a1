"""The encoding model on arrays: missing rows, regions, `r_partial`, tables and voxel maps."""

import io
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter
from support.simulated import load_card, sample_words, write_timecourse
from support.simulated_device import simulate_cuda

from restabench.analyses.device_cache import DEVICE_CACHE
from restabench.analyses.headline.gain import score_gain
from restabench.analyses.headline.specs import Headline
from restabench.analyses.regression import alpha_groups, brainscore, encoding, encoding_setup, probe
from restabench.analyses.regression.cohorts import build_cohorts
from restabench.analyses.regression.specs import BrainScore, Encoding, Probe
from restabench.analyses.regression.weights import fit_encoding_model
from restabench.analyses.residuals import ResidualRows
from restabench.analyses.responses import Responses
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.stats import eigen
from restabench.stats.solver import ALPHAS

TRIAL_COUNT = 120
FOLDS = [np.isin(np.arange(TRIAL_COUNT), rows) for rows in np.array_split(range(TRIAL_COUNT), 5)]


def build_features(spec, dataset, layers, device="cpu"):
    """Serve `layers`, each (unit_count, feature_count), for every request of `spec`."""
    return FeatureSet(device, dict.fromkeys(spec.list_feature_keys(dataset), layers))


def run_encoding(dataset, layers, device="cpu", **settings):
    spec = Encoding(kind="encoding", **settings)
    return encoding.analyse(spec, dataset, build_features(spec, dataset, layers, device))


def run_gain(dataset, layers):
    spec = Headline(kind="headline")
    features = build_features(spec, dataset, layers)
    return score_gain(spec, Responses(dataset, "cosine", "cpu"), features, {"all": None})


def get_scores(output, metric):
    (scores,) = [s for s in output.scores if metric in np.atleast_1d(s["metric"])]
    return (scores.sel(metric=metric) if "metric" in scores.dims else scores).squeeze()


def zscore(x):
    return (x - x.mean(0)) / x.std(0, ddof=1)


def predict_nested_ridge(x, y, train, folds):
    """Fit the rows `train` with the alpha that `folds` select, and predict every row."""

    def predict(alpha, rows):
        penalty = alpha * x.shape[1] * np.eye(x.shape[1])
        return x @ np.linalg.solve(x[rows].T @ x[rows] + penalty, x[rows].T @ y[rows])

    errors = [
        sum(((predict(alpha, train & ~test) - y)[train & test] ** 2).sum() for test in folds)
        for alpha in ALPHAS.tolist()
    ]
    return predict(ALPHAS.numpy()[np.argmin(errors)], train)


def compute_plain_r(x, nuisance, y):
    """Return the held-out r of one column `y`, which is NaN in its missing rows."""
    is_present, y, fold_r = ~np.isnan(y), np.nan_to_num(y), []
    for fold in FOLDS:
        train, test = is_present & ~fold, is_present & fold
        baseline = nuisance @ np.linalg.lstsq(nuisance[train], y[train])[0]
        prediction = baseline + predict_nested_ridge(x, y - baseline, train, FOLDS)
        fold_r.append(np.corrcoef(prediction[test], y[test])[0, 1])
    return np.mean(fold_r)


def build_trials(missing_counts, column_count=1, **options):
    """Return a dataset whose subjects lack `missing_counts` trials, and the features it follows."""
    random = np.random.default_rng(0)
    words = iter(sample_words(8 * TRIAL_COUNT))
    texts = [" ".join(next(words) for _ in range(n)) for n in random.integers(2, 8, TRIAL_COUNT)]
    x = random.standard_normal((TRIAL_COUNT, 24), np.float32)
    responses = {}
    for i, missing_count in enumerate(missing_counts):
        responses[f"s{i}"] = random.normal(x[:, :column_count] + x[:, -1:])
        responses[f"s{i}"][random.permutation(TRIAL_COUNT)[:missing_count]] = np.nan
    return Dataset.from_trials(texts, responses, **options), x


@pytest.fixture(scope="module")
def incomplete_trials():
    return build_trials([0, 6, 9, 50])


def load_columns(dataset, cleaning="cosine"):
    return [dataset.load_responses(s, dataset.runs[0], cleaning)[:, 0] for s in dataset.subjects]


def test_encoding_and_headline_use_present_rows(incomplete_trials):
    dataset, x = incomplete_trials
    nuisance = np.c_[np.ones(TRIAL_COUNT), list(dataset.runs[0].word_rates.values())]
    expected = [compute_plain_r(zscore(x), nuisance, y) for y in load_columns(dataset)]
    for output in (run_encoding(dataset, {"L0": x}), run_gain(dataset, {"L0": x})):
        np.testing.assert_allclose(get_scores(output, "r"), expected, atol=1e-4)
    fits = fit_encoding_model(dataset, {dataset.runs[0].name: x})
    np.testing.assert_allclose([fit.r[0] for fit in fits.values()], expected, atol=1e-4)


def test_probe_uses_present_rows(incomplete_trials):
    dataset, x = incomplete_trials
    spec, intercept = Probe(kind="probe"), np.ones((TRIAL_COUNT, 1))
    output = probe.analyse(spec, dataset, build_features(spec, dataset, {"L0": x}))
    expected = [compute_plain_r(zscore(x), intercept, y) for y in load_columns(dataset)]
    np.testing.assert_allclose(get_scores(output, "r"), expected, atol=1e-4)


def test_brainscore_uses_present_rows():
    dataset, x = build_trials([50])
    spec = BrainScore(kind="brainscore")
    is_present = dataset.get_present_rows(dataset.subjects[0], dataset.runs[0])
    scores = [
        float(get_scores(brainscore.analyse(spec, dataset, build_features(spec, dataset, f)), "r"))
        for f in ({"L0": x}, {"L0": np.where(is_present[:, None], x, 1000)})
    ]
    assert scores[0] > 0.4
    assert scores[1] == pytest.approx(scores[0])


def test_fitted_model_has_planted_weights_and_held_out_predictions(incomplete_trials):
    dataset, x = incomplete_trials
    run_name = dataset.runs[0].name
    fit = fit_encoding_model(dataset, {run_name: x})["s1"]
    assert set(np.argsort(fit.weights[0, :, 0])[-2:]) == {0, 23}
    y, prediction = fit.responses[run_name][:, 0], fit.predictions[run_name][:, 0]
    np.testing.assert_array_equal(np.isnan(prediction), np.isnan(load_columns(dataset)[1]))
    tests = [fold & ~np.isnan(y) for fold in FOLDS]
    fold_r = [np.corrcoef(prediction[test], y[test])[0, 1] for test in tests]
    assert np.mean(fold_r) == pytest.approx(fit.r[0], abs=1e-5)


def test_r_partial_matches_plain_implementation():
    dataset, x = build_trials([0, 30], column_count=2, columns_correspond=True)
    by_subject = [dataset.load_responses(s, dataset.runs[0], "cosine") for s in dataset.subjects]
    nuisance = ResidualRows(Responses(dataset, "cosine", "cpu")).nuisance

    def residualize(values, regressors):
        return values - regressors @ np.linalg.lstsq(regressors, values, 1e-9)[0]

    design, y = residualize(zscore(x), nuisance), residualize(np.nanmean(by_subject, 0), nuisance)
    by_fold = []
    for fold in FOLDS:
        fold_y = y - nuisance @ np.linalg.lstsq(nuisance[~fold], y[~fold], 1e-9)[0]
        by_fold.append(zscore(predict_nested_ridge(design, fold_y, ~fold, FOLDS)[fold]))
    prediction = np.vstack(by_fold)
    controls = np.column_stack([nuisance, *FOLDS])
    columns = zip(residualize(prediction, controls).T, residualize(y, controls).T, strict=True)
    expected = np.mean([np.corrcoef(a, b)[0, 1] for a, b in columns])
    actual = get_scores(run_encoding(dataset, {"L0": x}), "r_partial")
    assert "subject" not in actual.coords
    assert float(actual) == pytest.approx(expected, abs=1e-4)


def test_r_partial_is_undefined_within_nuisance_and_above_column_limit():
    dataset, x = build_trials([0], column_count=2)
    word_rates = np.array(list(dataset.runs[0].word_rates.values()), np.float32)
    assert get_scores(run_encoding(dataset, {"L0": word_rates}), "r_partial").isnull()
    limited = get_scores(run_encoding(dataset, {"L0": x}, r_partial_max_columns=1), "r_partial")
    assert "r_partial_max_columns" in limited["reason"].item()


def test_tables_sum_to_scores(incomplete_trials):
    dataset, x = incomplete_trials
    output = run_encoding(dataset, {"L0": x, "L1": x[:, :3]})
    for table in output.tables:
        for i, metric in enumerate(table.axes["metric"]):
            sums = np.nansum(table.values[0, :, i, 0], -1)
            np.testing.assert_allclose(sums.T, get_scores(output, metric), atol=1e-6)
        np.testing.assert_array_equal(table.weights, output.tables[0].weights)


@pytest.fixture(scope="module")
def regional_study(tmp_path_factory):
    """A dataset whose region A follows the returned features, and whose region B is noise."""
    directory = tmp_path_factory.mktemp("regional")
    card = write_timecourse(directory, 2, voxel_count=48, regions=["A"] * 8 + ["B"] * 40)
    units, random = load_card(card).runs[0].units, np.random.default_rng(0)
    x = random.standard_normal((len(units), 8), np.float32)
    for file in sorted(Path(directory).glob("*.npy")):
        responses = random.standard_normal((150, 48))
        responses[[unit.row + 2 for unit in units], :8] += x
        np.save(file, responses)
    return load_card(card), {"L0": x}


@pytest.mark.parametrize(
    ("alpha", "is_atlas"),
    [("subject", False), ("voxel", False), ("region", False), ("region", True)],
)
def test_region_scores_do_not_depend_on_other_regions(regional_study, alpha, is_atlas, monkeypatch):
    monkeypatch.setattr(alpha_groups, "MAX_FULLY_TUNED_REGIONS", 1 if is_atlas else 2)
    monkeypatch.setattr(alpha_groups, "MAX_SAMPLED_VOXELS", 4)
    alone = run_encoding(*regional_study, regions=["A"], alpha=alpha)
    DEVICE_CACHE.clear()
    together = run_encoding(*regional_study, regions=["all", "B", "A"], alpha=alpha)
    for metric in ("gain", "r_partial"):
        actual = get_scores(together, metric).sel(region="A")
        np.testing.assert_allclose(actual, get_scores(alone, metric), atol=1e-5)
    if alpha == "region":  # the noise of B must not shrink the fit of A
        assert get_scores(alone, "gain").mean() > 0.35


def test_specs_share_decompositions(regional_study, monkeypatch):
    DEVICE_CACHE.clear()
    run_gain(*regional_study)
    monkeypatch.setattr(eigen, "_decompose_batch", lambda _: pytest.fail("decomposed again"))
    run_encoding(*regional_study, regions=["all", "each"], r_partial_max_columns=1)


def test_encoding_stays_on_simulated_device(regional_study):
    dataset, layers = regional_study
    layers = {f"L{i}": layers["L0"] + i * layers["L0"][::-1] for i in range(3)}
    expected = run_encoding(dataset, layers)
    with simulate_cuda() as device:
        actual = run_encoding(dataset, layers, "cuda")
    # For each layer, subject's prewhitening and metric: the decompositions, and the alphas.
    assert device.synchronization_count <= 2 * 3 * 3 + 12
    for metric in ("gain", "r_partial"):
        np.testing.assert_allclose(
            get_scores(actual, metric), get_scores(expected, metric), atol=1e-4
        )


def test_encoding_fits_fast_recording_with_few_words():
    random = np.random.default_rng(0)
    responses = random.standard_normal((2800, 3))
    dataset = Dataset.from_timecourse(sample_words(8), np.arange(8) * 6.0 + 1, responses, tr_s=0.02)
    layers = {"L0": random.standard_normal((8, 768), np.float32)}
    output = run_encoding(dataset, layers, r_partial_max_columns=1)
    assert np.isfinite(get_scores(output, "gain"))


@pytest.mark.parametrize(("missing_count", "expected"), [(0, [1, 0, 3, 2, 3]), (30, [None] * 5)])
def test_long_recordings_have_one_inner_fold(missing_count, expected, monkeypatch):
    monkeypatch.setattr(encoding_setup, "MIN_SINGLE_INNER_FOLD_ROWS", TRIAL_COUNT // 5)
    responses = Responses(build_trials([0, missing_count])[0], "cosine", "cpu")
    (cohort,) = build_cohorts(responses, {"all": None})
    folds = encoding_setup.EncodingSetup(cohort, [4]).folds
    assert [fold.inner_index for fold in folds] == expected


def simulate_autocorrelated_study(seed, column_count, tuned_count, scan_count=300):
    """Return a dataset with AR(1) noise whose first columns follow the returned AR(1) features."""
    random = np.random.default_rng(seed)
    x, noise = (
        zscore(lfilter([1], [1, -0.8], random.standard_normal((scan_count, count)), axis=0))
        for count in (8, column_count)
    )
    noise[2:, :tuned_count] += 0.5 * x[:-2] @ random.standard_normal((8, tuned_count))
    onsets_s = np.sort(np.r_[np.arange(scan_count), random.uniform(0, scan_count, 600)]) * 2
    dataset = Dataset.from_timecourse(sample_words(len(onsets_s)), onsets_s, noise, tr_s=2)
    return dataset, {"L0": x.astype(np.float32)}


def test_voxel_maps_hold_false_discovery_rate_in_autocorrelated_noise():
    output = run_encoding(*simulate_autocorrelated_study(0, 3000, 600), save_voxels=True)
    for stem, summary in output.details["false_discovery"]["maps"].items():
        p_values, thresholded = (
            np.load(io.BytesIO(output.side_files[f"{stem}_{name}.npy"])) for name in ("p", "fdr")
        )
        is_discovered = ~np.isnan(thresholded)
        assert is_discovered.sum() == summary["n_voxels"] > 200
        assert is_discovered[600:].sum() <= 0.05 * is_discovered.sum()
        assert (p_values[600:] <= 0.01).mean() <= 0.01
    assert len(output.details["false_discovery"]["maps"]) == 2


def test_r_partial_is_unbiased_in_autocorrelated_noise():
    dataset, _ = simulate_autocorrelated_study(0, 400, 0, scan_count=150)
    innovations = np.random.default_rng(1).standard_normal((150, 100))
    layers = {"L0": lfilter([1], [1, -0.9], innovations, axis=0).astype(np.float32)}
    assert abs(float(get_scores(run_encoding(dataset, layers), "r_partial"))) < 0.02


@pytest.mark.slow
def test_gain_permutations_hold_false_positive_rate():
    outputs = (run_gain(*simulate_autocorrelated_study(seed, 6, 0)) for seed in range(300))
    p_values = np.array([output.details["gain"]["p_value"] for output in outputs])
    print("false positives:", (p_values <= 0.05).mean())
    assert (p_values <= 0.05).mean() <= 0.07
