from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import restabench
from restabench.errors import UndefinedScoreWarning
from restabench.stats.pairs import compute_lags
from restabench.stats.rdm import Rdms, compute_layer_rdms, stack_rdms
from restabench.stats.rsa import RdmNormalizer, compare_all, compare_matched, get_rdm_config
from restabench.stats.status import REASONS, Status

METRICS = ["rsa", "rsa_lag", "rsa_rowwise", "cka"]
DISTANCES = ["cosine", "correlation", "euclidean"]
COMPARISONS = ["pearson", "spearman"]
RSA_OPTIONS = st.fixed_dictionaries(
    {
        "metric": st.sampled_from(METRICS),
        "distance": st.sampled_from(DISTANCES),
        "comparison": st.sampled_from(COMPARISONS),
    }
)


@st.composite
def draw_related_spaces(draw):
    """Draw two correlated spaces over the same units, and a random generator."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    unit_count = draw(st.integers(6, 24))
    x, y = (rng.normal(size=(unit_count, draw(st.integers(4, 12)))) for _ in range(2))
    y[:, :3] += draw(st.floats(0, 3)) * x[:, :3]
    return x + draw(st.floats(-2, 2)), y, rng


def make_related_spaces(unit_count=40):
    rng = np.random.default_rng(0)
    x = rng.normal(1, 1, (unit_count, 30))
    return x, x @ rng.normal(size=(30, 20)) + rng.normal(0, 4, (unit_count, 20))


def make_space_with_constant_unit(value):
    space, _ = make_related_spaces(12)
    space[2] = value
    return space


def compute_reference_lag_rdm(space, lags):
    rdm = pdist(stats.zscore(space), "cosine")
    return rdm - np.array([rdm[lags == lag].mean() for lag in lags])


def build_rdms(*spaces, metric="rsa_lag", distance="cosine"):
    return compute_layer_rdms(map(torch.as_tensor, spaces), get_rdm_config(metric, distance))


def build_normalizer(metric, unit_count, **options):
    return RdmNormalizer(metric, compute_lags(torch.arange(unit_count)), **options)


def compare_two_rdms(normalizer, rdms):
    """Return the score of the two `rdms`, and the reason if it is undefined."""
    normalized = normalizer.normalize_rdms(rdms)
    value, status = compare_matched(normalized.select(0), normalized.select(1))
    return value.item(), REASONS.get(status.item())


@given(draw_related_spaces(), RSA_OPTIONS)
def test_rsa_is_symmetric(spaces, options):
    x, y, _ = spaces
    assert restabench.rsa(x, y, **options) == pytest.approx(restabench.rsa(y, x, **options))


@given(draw_related_spaces(), RSA_OPTIONS)
def test_rsa_is_bounded_without_clamping(spaces, options):
    x, y, _ = spaces
    normalizer = build_normalizer(options["metric"], len(x), comparison=options["comparison"])
    rdms = build_rdms(x, y, metric=options["metric"], distance=options["distance"])
    left, right = normalizer.normalize_rdms(rdms).values
    assert abs(left @ right) <= 1 + 1e-12


@given(draw_related_spaces(), RSA_OPTIONS)
def test_self_similarity_is_one(spaces, options):
    x, *_ = spaces
    assert restabench.rsa(x, x, **options) == pytest.approx(1)


@given(draw_related_spaces(), st.sampled_from(["rsa", "rsa_rowwise", "cka"]), st.floats(1e-6, 1e6))
def test_rsa_is_invariant_to_rotation_scale_and_unit_order(spaces, metric, scale):
    x, y, rng = spaces
    rotation = np.linalg.qr(rng.normal(size=(x.shape[1], x.shape[1]))).Q
    order = rng.permutation(len(x))
    actual = restabench.rsa((scale * x @ rotation)[order], y[order], metric=metric)
    assert actual == pytest.approx(restabench.rsa(x, y, metric=metric), abs=1e-9)


@given(draw_related_spaces())
def test_rsa_lag_is_invariant_to_feature_scale_and_offset(spaces):
    x, y, rng = spaces
    transformed = np.c_[x * rng.uniform(0.01, 100, x.shape[1]) + 7, np.full(len(x), 0.1)]
    expected = restabench.rsa(x, y, metric="rsa_lag")
    assert restabench.rsa(transformed, y, metric="rsa_lag") == pytest.approx(expected, abs=1e-9)


@given(draw_related_spaces(), st.booleans())
def test_rsa_lag_is_invariant_to_functions_of_lag(spaces, has_passages):
    x, y, rng = spaces
    rows = torch.as_tensor(rng.integers(1, 3, len(x)).cumsum())
    lags = compute_lags(rows, torch.arange(len(x)) // 3 if has_passages else None)
    normalizer, rdms = RdmNormalizer("rsa_lag", lags), build_rdms(x, y)
    offsets = torch.as_tensor(rng.normal(size=(2, 60)))[:, lags]
    actual, _ = compare_two_rdms(normalizer, Rdms(rdms.values + offsets, rdms.status))
    expected, _ = compare_two_rdms(normalizer, rdms)
    assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("comparison", COMPARISONS)
def test_rsa_matches_scipy(distance, comparison):
    x, y = make_related_spaces()
    expected = getattr(stats, f"{comparison}r")(pdist(x, distance), pdist(y, distance)).statistic
    actual = restabench.rsa(x, y, distance=distance, comparison=comparison)
    assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("comparison", "method"), [("pearson", "corr"), ("spearman", "spearman")])
def test_rsa_matches_rsatoolbox(comparison, method):
    rsatoolbox = pytest.importorskip("rsatoolbox")
    x, y = make_related_spaces()
    rdms = [rsatoolbox.rdm.calc_rdm(rsatoolbox.data.Dataset(s), "correlation") for s in (x, y)]
    expected = rsatoolbox.rdm.compare(*rdms, method=method).item()
    actual = restabench.rsa(x, y, distance="correlation", comparison=comparison)
    assert actual == pytest.approx(expected, abs=1e-9)


def test_rsa_rowwise_includes_diagonal():
    x, y = make_related_spaces()
    left, right = (squareform(pdist(space, "cosine")) for space in (x, y))
    expected = stats.pearsonr(left, right, axis=1).statistic.mean()
    assert restabench.rsa(x, y, metric="rsa_rowwise") == pytest.approx(expected)


def test_cka_matches_definition():
    x, y = (space - space.mean(0) for space in make_related_spaces())
    norm = np.linalg.norm
    expected = norm(x.T @ y) ** 2 / norm(x.T @ x) / norm(y.T @ y)
    assert restabench.rsa(*make_related_spaces(), metric="cka") == pytest.approx(expected)


def test_rsa_lag_counts_lags_in_scans():
    x, y = make_related_spaces()
    scans = np.delete(np.arange(-2, 43), [5, 6, 20, 30, 31])
    left, right = (compute_reference_lag_rdm(space, pdist(scans[:, None])) for space in (x, y))
    expected = stats.pearsonr(left, right).statistic
    assert restabench.rsa(x, y, metric="rsa_lag", scans=scans) == pytest.approx(expected)


def test_rsa_partial_correlates_residuals():
    x, y = make_related_spaces()
    controls = [x[:, :4], y[:, :3], x[:, :4]]  # the duplicate makes them rank-deficient
    lags = pdist(np.arange(len(x))[:, None])
    regressors = np.column_stack([compute_reference_lag_rdm(space, lags) for space in controls])
    rdms = np.column_stack([compute_reference_lag_rdm(space, lags) for space in (x, y)])
    residuals = rdms - regressors @ np.linalg.lstsq(regressors, rdms, rcond=1e-9)[0]
    normalizer = build_normalizer("rsa_partial", len(x), controls=build_rdms(*controls))
    actual, _ = compare_two_rdms(normalizer, build_rdms(x, y))
    assert actual == pytest.approx(stats.pearsonr(*residuals.T).statistic)
    _, reason = compare_two_rdms(normalizer, build_rdms(controls[0], y))
    assert reason == "the control explains all of the RDM"


def test_subset_matches_rsa_of_its_units():
    x, y = make_related_spaces()
    subset = np.array([1, 2, 3, 7, 11, 12, 30, 39])
    normalizer = build_normalizer("rsa", len(x), subset=subset)
    actual, _ = compare_two_rdms(normalizer, build_rdms(x, y, metric="rsa"))
    assert actual == pytest.approx(restabench.rsa(x[subset], y[subset]))


@pytest.mark.parametrize(
    ("x", "options", "reason"),
    [
        (make_related_spaces(3)[0], {}, "fewer than 4 units"),
        (make_space_with_constant_unit(0), {}, "a unit's vector is zero"),
        (make_space_with_constant_unit(0.1), {"distance": "correlation"}, "vector is zero"),
        (make_space_with_constant_unit(np.nan), {}, "not finite"),
        (make_space_with_constant_unit(np.nan), {"metric": "rsa_lag"}, "not finite"),
        (
            make_space_with_constant_unit(np.nan),
            {"metric": "rsa_lag", "distance": "correlation"},
            "not finite",
        ),
        (make_space_with_constant_unit(np.inf), {"distance": "euclidean"}, "not finite"),
        (np.full((12, 5), 0.3), {}, "the RDM is constant"),
        (np.full((12, 5), 0.3), {"comparison": "spearman"}, "the RDM is constant"),
        (np.full((12, 5), 0.3), {"metric": "cka"}, "the RDM is constant"),
        (np.full((12, 5), 0.3), {"metric": "rsa_lag"}, "no feature varies"),
        (np.empty((12, 0)), {}, "no feature varies"),
        (np.eye(12), {}, "the RDM is constant"),
        (make_related_spaces(12)[0][:, :1], {}, "a single feature"),
        (np.arange(12.0)[:, None], {"metric": "rsa_lag", "distance": "euclidean"}, "at each lag"),
    ],
)
def test_degenerate_input_is_undefined_with_reason(x, options, reason):
    _, y = make_related_spaces(len(x))
    with pytest.warns(UndefinedScoreWarning, match=reason):
        assert np.isnan(restabench.rsa(x, y, **options))


@pytest.mark.parametrize("metric", [*METRICS, "rsa_partial"])
@pytest.mark.parametrize("comparison", COMPARISONS)
@pytest.mark.parametrize("subset", [None, np.array([0, 2, 3, 4, 7, 8, 11])], ids=["all", "7"])
def test_batched_normalization_matches_individual_rdms(metric, comparison, subset):
    x, y = make_related_spaces(12)
    control, not_finite = y[:, :3], make_space_with_constant_unit(np.nan)
    rdms = build_rdms(x, not_finite, np.eye(12), y, control, x[:, :5], metric=metric)
    options = {"comparison": comparison, "subset": subset, "controls": build_rdms(control)}
    normalizer = build_normalizer(metric, 12, **options)
    actual = normalizer.normalize_rdms(rdms.reshape(2, 3)).reshape(6)
    expected = stack_rdms([normalizer.normalize_rdms(rdms.select(i)) for i in range(6)])
    torch.testing.assert_close(actual, expected)
    assert actual.status[1] == Status.NOT_FINITE
    assert actual.values[[0, 3, 5]].norm(dim=1).tolist() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("metric", METRICS)
def test_undefined_space_affects_only_its_comparisons(metric):
    x, y = make_related_spaces(12)
    left_spaces = [x, make_space_with_constant_unit(np.nan), x[:, :5], y]
    right_spaces = [y, y[:, :4], np.empty((12, 0))]
    left, right = (
        build_normalizer(metric, 12).normalize_rdms(build_rdms(*spaces, metric=metric))
        for spaces in (left_spaces, right_spaces)
    )
    values, status = (tensor.view(4, 3) for tensor in compare_all(left.reshape(2, 2), right))
    for i, j in product([0, 2, 3], [0, 1]):
        expected = restabench.rsa(left_spaces[i], right_spaces[j], metric=metric)
        assert (values[i, j].item(), status[i, j]) == (pytest.approx(expected), Status.DEFINED)
    assert status[1].tolist() == [Status.NOT_FINITE] * 3
    assert status[[0, 2, 3], 2].tolist() == [Status.NO_VARYING_FEATURE] * 3
    assert torch.equal(values.isnan(), status != Status.DEFINED)
    matched = compare_matched(left.select(slice(3)), right)
    torch.testing.assert_close(matched, (values.diagonal(), status.diagonal()), equal_nan=True)
