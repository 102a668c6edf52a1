from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import GroupKFold, ShuffleSplit
from support.simulated_device import simulate_cuda
from support.threads import use_threads

from restabench.stats import inner_folds, ridge
from restabench.stats import targets as targets_module
from restabench.stats.accuracy import normalize_columns
from restabench.stats.brainscore import (
    compute_predictivity,
    generate_grouped_splits,
    generate_shuffled_splits,
)
from restabench.stats.eigen import decompose_grams
from restabench.stats.folds import Fold
from restabench.stats.missing_rows import select_design
from restabench.stats.moments import should_use_moments
from restabench.stats.permutation_gains import DecomposedResponses, compute_permuted_gains
from restabench.stats.predictors import FoldModel
from restabench.stats.ridge import (
    ALPHAS,
    Design,
    compute_inner_errors,
    compute_ridge_weights,
    fit_nested_ridge,
    predict_held_out_rows,
    tune_predictors,
)
from restabench.stats.targets import Target, compute_pseudoinverse

ROW_COUNT = 90
FOLD_COUNT = 5
GAP_ROWS = 5


def make_folds(device="cpu"):
    """Return contiguous folds with a gap between the training and test rows."""
    rows = np.arange(ROW_COUNT)
    return [
        Fold(
            (rows < test[0] - GAP_ROWS) | (rows > test[-1] + GAP_ROWS), np.isin(rows, test), device
        )
        for test in np.array_split(rows, FOLD_COUNT)
    ]


FOLDS = make_folds()


def make_problem(feature_count, column_count, seed=0, row_count=ROW_COUNT):
    """Return features, a nuisance, and responses whose signal increases from column to column."""
    random = np.random.default_rng(seed)
    sources = random.normal(size=(row_count, 4))
    x = random.normal(sources @ random.normal(size=(4, feature_count)))
    nuisance = np.c_[np.ones(row_count), random.normal(sources[:, :2])]
    signal = sources @ random.normal(size=(4, column_count)) * np.linspace(0.05, 1, column_count)
    y = random.normal(signal + nuisance @ random.normal(size=(3, column_count)))
    return (torch.tensor(array, dtype=torch.float32) for array in (x, nuisance, y))


def make_target(y, nuisance, groups=None, present_rows=None):
    groups = torch.zeros(y.shape[1], dtype=torch.long) if groups is None else groups
    return Target(lambda: y, nuisance, groups, present_rows=present_rows)


def fit_design(design, target, blocks=None):
    ((_, _, fit),) = fit_nested_ridge([design], [target], FOLDS, blocks)
    return fit


def fit_reference_ridge(x, nuisance, y, groups, is_present=True):
    """Return r, r_nuisance, error and nuisance_error by scikit-learn, as (4, column_count)."""
    x, nuisance, y = x.double().numpy() / x.shape[1] ** 0.5, nuisance.numpy(), y.double().numpy()

    def predict(alpha, train, test, residuals):
        return Ridge(alpha, fit_intercept=False).fit(x[train], residuals[train]).predict(x[test])

    def compute_group_errors(alpha, splits, residuals):
        column_errors = sum(
            ((predict(alpha, train, test, residuals) - residuals[test]) ** 2).sum(0)
            for train, test in splits
        )
        return np.bincount(groups, column_errors)

    fold_scores = []
    for fold in FOLDS:
        train, test = fold.train_mask & is_present, fold.test_mask & is_present
        baseline = nuisance @ np.linalg.lstsq(nuisance[train], y[train], rcond=None)[0]
        residuals = y - baseline
        splits = [
            (train & other.train_mask, train & other.test_mask)
            for other in FOLDS
            if other is not fold
        ]
        errors = [compute_group_errors(alpha, splits, residuals) for alpha in ALPHAS.tolist()]
        alphas = ALPHAS.numpy()[np.argmin(errors, 0)][groups]
        predictions = baseline[test] + predict(alphas, train, test, residuals), baseline[test]
        fold_scores.append(
            [pearsonr(prediction, y[test], axis=0)[0] / FOLD_COUNT for prediction in predictions]
            + [((prediction - y[test]) ** 2).sum(0) for prediction in predictions]
        )
    return np.sum(fold_scores, 0)


@pytest.mark.parametrize("feature_count", [10, 200], ids=["primal", "dual"])
@pytest.mark.parametrize(
    "groups",
    [[0] * 6, [0] * 120, [0, 0, 0, 1, 1, 2], list(range(6))],
    ids=["columns", "gram", "alpha-per-subject", "alpha-per-voxel"],
)
def test_nested_ridge_matches_scikit_learn(feature_count, groups, monkeypatch):
    monkeypatch.setattr(targets_module, "MAX_CHUNK_COLUMNS", 4 if len(groups) == 6 else 14)
    x, nuisance, y = make_problem(feature_count, len(groups))
    target = make_target(y, nuisance, torch.tensor(groups))
    with use_threads(2):  # the chunks are scored concurrently
        fit = fit_design(Design(x), target)
    actual = torch.stack([fit.r, fit.r_nuisance, fit.error, fit.nuisance_error])
    expected = fit_reference_ridge(x, nuisance, y, np.array(groups))
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize(
    ("feature_count", "groups", "missing_count", "shares_solver"),
    [
        (30, [0, 0, 1], 8, True),
        (200, [0, 0], 20, True),
        (200, list(range(14)), 20, True),
        (10, [0, 0], 20, False),
        (200, [0] * 40, 8, False),
    ],
    ids=["primal", "dual", "alpha-per-voxel", "masked-moments", "masked-gram"],
)
def test_missing_rows_match_scikit_learn(feature_count, groups, missing_count, shares_solver):
    x, nuisance, y = make_problem(feature_count, len(groups))
    is_present = np.random.default_rng(1).permutation(ROW_COUNT) >= missing_count
    corrupted = torch.where(torch.tensor(is_present)[:, None], y, 100)
    design, target = Design(x), make_target(corrupted, nuisance, torch.tensor(groups), is_present)
    assert (select_design(design, target, FOLDS) is design) == shares_solver
    fit = fit_design(design, target)
    actual = torch.stack([fit.r, fit.r_nuisance, fit.error, fit.nuisance_error])
    expected = fit_reference_ridge(x, nuisance, y, np.array(groups), is_present)
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-4)


def test_fold_without_present_rows_is_left_out_of_mean():
    x, nuisance, y = make_problem(200, 3)
    target = make_target(10 * x[:, :3] + y, nuisance, present_rows=~FOLDS[0].test_mask)
    fit = fit_design(Design(x[:, :3]), target)
    assert (fit.r > 0.85).all()  # counting the empty fold as 0 would give at most 0.8


def test_gram_with_mostly_zero_rows_is_decomposed():
    x = torch.zeros(700, 16)
    generator = torch.Generator().manual_seed(0)
    x[torch.randperm(700, generator=generator)[:10]] = torch.randn(10, 16, generator=generator)
    ((values, vectors),) = decompose_grams([x @ x.T])
    torch.testing.assert_close((vectors * values) @ vectors.T, x @ x.T, atol=1e-3, rtol=0)


def test_pseudoinverse_ignores_collinear_regressors():
    _, nuisance, y = make_problem(5, 3)
    collinear = torch.cat([nuisance, nuisance.sum(1, keepdim=True), 0 * nuisance], 1)
    expected = nuisance @ torch.linalg.lstsq(nuisance, y).solution
    actual = collinear @ (compute_pseudoinverse(collinear) @ y)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("feature_count", [10, 200], ids=["primal", "dual"])
def test_ridge_weights_match_scikit_learn(feature_count):
    x, _, y = make_problem(feature_count, 3)
    alphas = ALPHAS[[0, 5, 9]]
    model = Ridge(alphas.numpy() * feature_count, fit_intercept=False)
    expected = torch.tensor(model.fit(x.double().numpy(), y.double().numpy()).coef_.T).float()
    torch.testing.assert_close(compute_ridge_weights(x, y, alphas), expected, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("feature_count", [10, 200], ids=["moments", "pooled"])
def test_single_inner_folds_sum_to_all_inner_folds(feature_count, monkeypatch):
    monkeypatch.setattr(inner_folds, "MIN_POOLED_COLUMNS", 2)
    x, nuisance, y = make_problem(feature_count, 5)
    (expected,) = compute_inner_errors(
        Design(x), [make_target(y, nuisance, torch.arange(5))], FOLDS
    )
    actual = 0
    for offset in range(1, FOLD_COUNT):
        folds = [
            Fold(fold.train_mask, fold.test_mask, inner_index=(k + offset) % FOLD_COUNT)
            for k, fold in enumerate(FOLDS)
        ]
        actual += compute_inner_errors(Design(x), [make_target(y, nuisance)], folds)[0]
    np.testing.assert_allclose(actual[..., 0], expected.sum(2), rtol=1e-4)


def test_gram_errors_match_column_errors():
    x, nuisance, y = make_problem(200, 120)
    targets = [make_target(y, nuisance), make_target(y, nuisance, torch.arange(120))]
    gram_errors, column_errors = compute_inner_errors(Design(x), targets, FOLDS)
    assert targets[0].uses_gram
    np.testing.assert_allclose(gram_errors[..., 0], column_errors.sum(2), rtol=1e-4)


@pytest.mark.parametrize("regressor_count", [0, 3])
@pytest.mark.parametrize("repeat_count", [1, 4], ids=["full-rank", "repeated-features"])
def test_moment_errors_match_column_errors(regressor_count, repeat_count, monkeypatch):
    monkeypatch.setattr(targets_module, "MAX_CHUNK_COLUMNS", 4)
    x, nuisance, y = make_problem(10, 9)
    design, nuisance = Design(x.repeat(1, repeat_count)), nuisance[:, :regressor_count]
    single_group, many_groups = make_target(y, nuisance), make_target(y, nuisance, torch.arange(9))
    assert should_use_moments(design, [single_group], FOLDS)
    (moment_errors,) = compute_inner_errors(design, [single_group], FOLDS)
    (column_errors,) = compute_inner_errors(design, [many_groups], FOLDS)
    np.testing.assert_allclose(moment_errors[..., 0], column_errors.sum(2), rtol=1e-4)


@given(
    seed=st.integers(0, 999),
    fold_index=st.integers(0, FOLD_COUNT - 1),
    feature_count=st.sampled_from([10, 200]),
    column_count=st.sampled_from([3, 60]),
)
def test_held_out_responses_do_not_affect_fit(seed, fold_index, feature_count, column_count):
    x, nuisance, y = make_problem(feature_count, column_count, seed)
    modified_y = torch.where(FOLDS[fold_index].train[:, None], y, 3 * y.flip(0, 1))

    def compute_errors_and_predictions(responses):
        target = make_target(responses, nuisance)
        (errors,) = compute_inner_errors(Design(x), [target], FOLDS)
        predictors = next(tune_predictors([Design(x)], [target], FOLDS)).predictors[0]
        return errors, predict_held_out_rows(target, FOLDS, predictors).chunk(FOLD_COUNT)

    original, modified = map(compute_errors_and_predictions, (y, modified_y))
    for before, after in zip(original, modified, strict=True):
        assert torch.allclose(before[fold_index], after[fold_index], rtol=1e-5)
        assert not torch.allclose(before[fold_index - 2], after[fold_index - 2], rtol=1e-3)


@pytest.mark.parametrize("max_elements", [0, 30_000, 10**9])
def test_batched_designs_match_single_designs(max_elements, monkeypatch):
    x, nuisance, y = make_problem(200, 40)
    designs = [Design(x), Design(x[:, :9]), Design(x.flip(0))]
    targets = [make_target(y, nuisance), make_target(y[:, :3], nuisance)]
    expected = {
        (i, j): fit_design(design, target).r
        for (i, design), (j, target) in product(enumerate(designs), enumerate(targets))
    }
    monkeypatch.setattr(ridge, "_MAX_BATCH_ELEMENTS", max_elements)
    actual = {(i, j): fit.r for i, j, fit in fit_nested_ridge(designs, targets, FOLDS)}
    torch.testing.assert_close(actual, expected)


def test_block_terms_match_row_terms():
    x, nuisance, y = make_problem(30, 5)
    target, blocks = make_target(y, nuisance), np.arange(ROW_COUNT) // 7
    (predictors,) = next(tune_predictors([Design(x)], [target], FOLDS)).predictors
    predictions = predict_held_out_rows(target, FOLDS, predictors)
    by_fold = zip(predictions.chunk(FOLD_COUNT), y.chunk(FOLD_COUNT), strict=True)
    r_terms = torch.cat([normalize_columns(a) * normalize_columns(b) for a, b in by_fold])
    membership = torch.tensor(blocks == np.unique(blocks)[:, None]).float()
    fit = fit_design(Design(x), target, blocks)
    torch.testing.assert_close(fit.r_terms, membership @ r_terms / FOLD_COUNT)
    expected_errors = membership @ (predictions - y).square()
    torch.testing.assert_close(fit.error_terms, expected_errors, rtol=1e-3, atol=1e-3)


def test_permuted_gains_match_scikit_learn():
    x, nuisance, y = make_problem(30, 3)
    is_present = torch.rand(y.shape, generator=torch.Generator().manual_seed(0)) > 0.1
    baseline, residuals = nuisance[:, 1:2] * is_present, y * is_present
    alpha_indices = np.random.default_rng(0).integers(2, 6, (FOLD_COUNT, 3))
    permutations = torch.stack([torch.arange(ROW_COUNT).roll(shift) for shift in (0, 9, 40)])
    models = [FoldModel(Design(x), fold) for fold in FOLDS]
    responses = DecomposedResponses(baseline, residuals, is_present.float())
    actual = compute_permuted_gains(models, FOLDS, alpha_indices, responses, permutations)
    expected = np.zeros((3, 3))
    for (i, rows), column, (k, fold) in product(
        enumerate(permutations), range(3), enumerate(FOLDS)
    ):
        b, e, present = (array[rows, column].numpy() for array in (baseline, residuals, is_present))
        train, test = fold.train_mask, fold.test_mask & present
        model = Ridge(30 * float(ALPHAS[alpha_indices[k, column]]), fit_intercept=False)
        prediction = b[test] + model.fit(x[train], e[train]).predict(x[test])
        r, r_nuisance = np.corrcoef([(b + e)[test], prediction, b[test]])[0, 1:]
        expected[i, column] += (r - r_nuisance) / FOLD_COUNT
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_constant_prediction_has_undefined_r():
    _, nuisance, y = make_problem(5, 3)
    design, target = Design(torch.zeros(ROW_COUNT, 5)), make_target(y, nuisance[:, :1])
    fit = fit_design(design, target)
    assert fit.r.isnan().all()
    torch.testing.assert_close(fit.error, fit.nuisance_error)


@pytest.mark.parametrize(
    ("feature_count", "groups", "missing_count"),
    [(10, [0] * 6, 0), (200, [0] * 120, 0), (200, [0, 0, 1], 5)],
    ids=["moments", "gram", "columns"],
)
def test_ridge_synchronizes_twice_on_simulated_device(feature_count, groups, missing_count):
    x, nuisance, y = make_problem(feature_count, len(groups))
    is_present = np.arange(ROW_COUNT) >= missing_count
    expected = fit_design(Design(x), make_target(y, nuisance, torch.tensor(groups), is_present))
    with simulate_cuda() as device:
        target = make_target(y.cuda(), nuisance.cuda(), torch.tensor(groups).cuda(), is_present)
        initial_count = device.synchronization_count
        ((_, _, fit),) = fit_nested_ridge([Design(x.cuda())], [target], make_folds("cuda"))
        assert device.synchronization_count - initial_count == 2  # decompositions, then alphas
        torch.testing.assert_close(fit.r.cpu(), expected.r, atol=1e-4, rtol=0)


@pytest.mark.parametrize("row_count", [243, 384, 416, 1000, 1317])
def test_brainscore_splits_use_published_parameters(row_count):
    rows, groups = np.arange(row_count), [f"topic{index % 24}" for index in range(row_count)]
    shuffled = ShuffleSplit(10, train_size=0.9, random_state=1).split(rows)
    np.testing.assert_equal(generate_shuffled_splits(row_count), [test for _, test in shuffled])
    grouped = GroupKFold(10, shuffle=True, random_state=1234).split(rows, groups=groups)
    np.testing.assert_equal(generate_grouped_splits(groups), [test for _, test in grouped])


def test_brainscore_splits_accept_few_rows_and_groups():
    np.testing.assert_equal(generate_shuffled_splits(1), [[0]] * 10)
    splits = generate_grouped_splits(["a", "a", 7, 7, "b"])
    assert sorted(split.tolist() for split in splits) == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize("feature_count", [20, 300])
@pytest.mark.parametrize(
    "model", [RidgeCV(np.logspace(-3, 3, 7)), LinearRegression()], ids=["ridge", "ols"]
)
def test_brainscore_predictivity_matches_scikit_learn(feature_count, model):
    x, _, y = (array.double() + 2 for array in make_problem(feature_count, 6, row_count=120))
    splits = generate_shuffled_splits(120)
    actual = compute_predictivity(x, [(y, np.ones(120, bool))], splits, isinstance(model, RidgeCV))
    x, y = x.numpy(), y.numpy()
    medians = [
        np.median(pearsonr(model.fit(x[train], y[train]).predict(x[test]), y[test], axis=0)[0])
        for train, test in ShuffleSplit(10, train_size=0.9, random_state=1).split(x)
    ]
    assert float(actual) == pytest.approx(np.mean(medians), abs=1e-6)


def test_brainscore_fits_each_target_on_its_rows():
    x, _, y = (array.double() for array in make_problem(20, 3, row_count=120))
    masks = np.random.default_rng(0).random((3, 120)) > 0.15
    splits = generate_shuffled_splits(120)
    targets = [(y[:, [i]] * torch.tensor(mask)[:, None], mask) for i, mask in enumerate(masks)]
    medians = []
    for test_rows in splits:
        is_test, correlations = np.isin(np.arange(120), test_rows), []
        for column, mask in zip(y.T, masks, strict=True):
            model = LinearRegression().fit(x[mask & ~is_test], column[mask & ~is_test])
            prediction = model.predict(x[mask & is_test])
            correlations.append(np.corrcoef(prediction, column[mask & is_test])[0, 1])
        medians.append(np.median(correlations))
    actual = compute_predictivity(x, targets, splits, ridge=False)
    assert float(actual) == pytest.approx(np.mean(medians), abs=1e-6)
