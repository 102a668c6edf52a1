import numpy as np
import pytest
import torch

from restabench.stats.linalg import compute_gram, multiply, multiply_transposed
from restabench.stats.signals import build_delayed_design, interpolate_rows, zscore


def test_zscore_maps_constant_column_to_zeros():
    standardized = zscore(torch.column_stack([torch.full((100,), 0.1), torch.linspace(5, 9, 100)]))
    assert standardized.std(0).tolist() == [0, pytest.approx(1)]
    assert not standardized[:, 0].any()


@pytest.mark.parametrize("positions", [[2, 3, 4], [0, 5, 9], [0.5, 3.25, 9]])
def test_interpolate_rows_matches_numpy(positions):
    responses = torch.arange(10.0)[:, None] ** 2
    actual = interpolate_rows(responses, np.array(positions))[:, 0]
    np.testing.assert_allclose(actual, np.interp(positions, range(10), responses[:, 0]))


def test_delayed_design_has_each_vector_at_each_delay():
    features, rows = torch.tensor([[1.0], [2], [3]]), np.array([-2, 0, 2])
    design = build_delayed_design(features, rows, delays=[1, 2], row_count=4)
    assert design.T.tolist() == [[0, 2, 0, 3], [1, 0, 2, 0]]


def test_matrix_products_match_float64():
    generator = torch.Generator().manual_seed(0)
    x, y = torch.randn(1101, 600, generator=generator).split([801, 300])
    bias, strided = torch.randn(300, generator=generator), x[:, ::2]
    expected = x.double() @ y.double().T
    np.testing.assert_allclose(multiply_transposed(x, y, bias), expected + bias, atol=2e-4)
    np.testing.assert_allclose(multiply(x, y.T.contiguous()), expected, atol=2e-4)
    expected_gram = strided.double() @ strided.double().T
    np.testing.assert_allclose(compute_gram(strided), expected_gram, atol=1e-3)
