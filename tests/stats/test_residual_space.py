"""Blocks of a residual Gram matrix, against the Gram matrix of the residuals."""

import numpy as np
import pytest
import torch

from restabench.stats.residual_space import ResidualGram, ResidualSpace


@pytest.mark.parametrize("autocorrelation", [0, 0.6])
@pytest.mark.parametrize(
    ("rows", "columns"),
    [(slice(0, 64), slice(0, None)), (slice(7, 21), slice(7, None)), (slice(0, 9), slice(20, 33))],
)
def test_blocks_equal_gram_of_residuals(autocorrelation, rows, columns):
    rng = np.random.default_rng(0)
    nuisance, x = rng.standard_normal((40, 3)), torch.from_numpy(rng.standard_normal((40, 9)))
    space = ResidualSpace(nuisance, np.arange(40) % 20 > 0, autocorrelation, x.device)
    residuals = space.residualize(x)
    expected, gram = residuals @ residuals.T, ResidualGram(space, x @ x.T)
    np.testing.assert_allclose(
        gram.compute_block(rows, columns), expected[rows, columns], atol=1e-9
    )
    np.testing.assert_allclose(gram.diagonal, expected.diagonal(), atol=1e-9)
