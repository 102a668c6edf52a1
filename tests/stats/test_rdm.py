from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from scipy.stats import zscore

from restabench.stats import pairs
from restabench.stats.pairs import compute_lags, condense, expand_to_square, find_pair_indices
from restabench.stats.rdm import (
    RdmConfig,
    compute_delayed_rdms,
    compute_layer_rdms,
    compute_rdms,
    stack_rdms,
)
from restabench.stats.signals import interpolate_rows
from restabench.stats.status import Status

EACH_CONFIG = pytest.mark.parametrize(
    "config",
    [RdmConfig(*args) for args in product(["cosine", "correlation", "euclidean"], [False, True])],
    ids=lambda config: f"{config.distance}-zscored" if config.zscored else config.distance,
)


def draw_spaces(*shape):
    return torch.from_numpy(np.random.default_rng(0).normal(1, 1, shape))


def test_pairs_across_passages_have_lag_zero():
    lags = compute_lags(torch.arange(5), torch.tensor([0, 0, 0, 1, 1]))
    assert lags.tolist() == [1, 2, 0, 0, 1, 0, 0, 0, 0, 1]


@given(st.permutations(range(9)))
def test_pair_indices_reorder_condensed_rdm(order):
    space = draw_spaces(9, 30).numpy()
    pair_indices = find_pair_indices(np.array(order), 9)
    np.testing.assert_allclose(pdist(space)[pair_indices], pdist(space[order]))


@pytest.mark.parametrize("is_long", [False, True])
def test_condensed_form_matches_scipy(monkeypatch, is_long):
    if is_long:
        monkeypatch.setattr(pairs, "_MIN_ROW_COPY_UNITS", 4)
        monkeypatch.setattr(pairs, "_BAND_VALUES", 20)
    condensed = draw_spaces(2, 36)
    square = torch.tensor(np.array([squareform(rdm) for rdm in condensed.numpy()]))
    assert torch.equal(expand_to_square(condensed), square)
    assert torch.equal(condense(square), condensed)
    assert compute_lags(torch.arange(9)).tolist() == pdist(np.arange(9)[:, None]).tolist()


@pytest.mark.parametrize("distance", ["cosine", "correlation"])
@pytest.mark.parametrize("zscored", [False, True])
def test_wide_float32_rdm_matches_scipy(distance, zscored):
    space = np.random.default_rng(0).normal(3, 1, (260, 7000)).astype(np.float32)
    expected = pdist(zscore(space.astype(float)) if zscored else space, distance)
    if zscored:  # constant features must be ignored
        space = np.c_[space, np.full((len(space), 40), 0.1, np.float32)]
    actual = compute_rdms(torch.as_tensor(space), RdmConfig(distance, zscored)).values
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@EACH_CONFIG
@pytest.mark.parametrize("feature_count", [7, 200])  # the CPU has one kernel for each width
def test_batched_rdms_match_individual_rdms(config, feature_count):
    spaces = draw_spaces(2, 4, 12, feature_count)
    spaces[0, 1, 3, 0] = torch.nan
    spaces[0, 2] = 0.3
    spaces[0, 3, 5] = 0
    spaces[1, 1, :, :4] = 0.3  # the number of varying features differs within the batch
    spaces[1, 2, :, 1:] = 0.3
    actual = compute_rdms(spaces, config)
    expected = stack_rdms([compute_rdms(space, config) for space in spaces.flatten(0, 1)])
    torch.testing.assert_close(actual, expected.reshape(2, 4))
    assert actual.status[0, 1] == Status.NOT_FINITE
    assert not actual.values[actual.status != Status.DEFINED].any()
    assert (actual.status[:, 0] == Status.DEFINED).all()


@EACH_CONFIG
def test_layers_of_different_widths_keep_their_order(config):
    layers = draw_spaces(12, 27).split([5, 5, 1, 6, 5, 5], 1)
    expected = stack_rdms([compute_rdms(layer, config) for layer in layers])
    torch.testing.assert_close(compute_layer_rdms(layers, config), expected)


@EACH_CONFIG
@pytest.mark.parametrize("delays", [[0, 1, 2], [0.5, 1.5], [0, 0.5]], ids=str)
@pytest.mark.parametrize("has_zero_row", [False, True])
def test_delayed_rdms_match_individual_rdms(config, delays, has_zero_row):
    responses = draw_spaces(2, 30, 130)  # wide enough for the delays to share a Gram matrix
    if has_zero_row:  # only the first delay of the first item reads it
        responses[0, 0] = 0
    positions = np.add.outer(delays, [*range(12), *range(14, 27)])
    expected = [
        compute_rdms(interpolate_rows(item, rows), config)
        for rows, item in product(positions, responses)
    ]
    actual = compute_delayed_rdms(responses, positions, config)
    torch.testing.assert_close(actual, stack_rdms(expected).reshape(len(delays), 2))


def test_rdms_in_several_bands_match_numpy():
    layer = torch.randn(700, 1000, generator=torch.Generator().manual_seed(0))
    actual = compute_rdms(layer, RdmConfig("correlation", zscored=False)).values
    np.testing.assert_allclose(actual, 1 - np.corrcoef(layer)[np.triu_indices(700, 1)], atol=1e-5)
