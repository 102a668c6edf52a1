"""Prewhitening rows and projecting out their nuisance, for arrays and for Gram matrices."""

import numpy as np
import torch
from torch import Tensor

from restabench.stats.linalg import multiply

# Singular values below this fraction of the largest belong to collinear regressors.
_RANK_TOLERANCE = 1e-8
_MAX_AUTOCORRELATION = 0.99


class ResidualSpace:
    """What is left of a series of rows after AR(1) prewhitening and regression on a nuisance.

    Parameters
    ----------
    nuisance : (row_count, regressor_count), with the intercept
    has_predecessor : (row_count,), whether the row above is the previous scan of the same run
    autocorrelation : the AR(1) coefficient, or 0 for no prewhitening
    device : where the tensors are created

    Attributes
    ----------
    basis : (row_count, rank), float64, an orthonormal basis of the prewhitened nuisance
    coefficients : (row_count, 2), float64, the weights of each row and of the row above it
    """

    def __init__(
        self,
        nuisance: np.ndarray,
        has_predecessor: np.ndarray,
        autocorrelation: float,
        device: torch.device,
    ) -> None:
        self.autocorrelation = autocorrelation
        scales = np.where(has_predecessor, 1, (1 - autocorrelation**2) ** 0.5)
        coefficients = np.column_stack([scales, -autocorrelation * has_predecessor])
        whitened = _filter_rows(torch.from_numpy(nuisance), torch.from_numpy(coefficients))
        basis = _find_basis(whitened.numpy())
        self.coefficients, self.basis = torch.as_tensor(
            np.hstack([coefficients, basis]), device=device
        ).split([2, basis.shape[1]], 1)

    def prewhiten(self, x: Tensor, start: int = 0) -> Tensor:
        """Prewhiten `x`, (row_count, column_count). The result may be `x` itself.

        If `x` begins at a row `start` above 0, the first row of the result is not valid.
        """
        if not self.autocorrelation:
            return x
        return _filter_rows(x, self.coefficients[start : start + len(x)].to(x.dtype))

    def residualize(self, x: Tensor) -> Tensor:
        """Prewhiten `x` of shape (row_count, column_count), and regress out the nuisance."""
        x, basis = self.prewhiten(x), self.basis.to(x.dtype)
        return x.addmm(basis, multiply(basis.T, x), alpha=-1)


class ResidualGram:
    """The Gram matrix of `space.residualize(x)`, given `gram`, which is that of `x`.

    It is computed in blocks, which stay in the processor's cache.

    Attributes
    ----------
    diagonal : (row_count,)
    """

    def __init__(self, space: ResidualSpace, gram: Tensor) -> None:
        self._space, self._gram, basis = space, gram, space.basis.to(gram.dtype)
        own, above = space.coefficients.to(gram.dtype).T
        # With the filter W, the prewhitened matrix is K = W gram W'. This is W'Q, for the basis Q.
        adjoint = basis * own[:, None]
        adjoint[:-1].addcmul_(basis[1:], above[1:, None])
        # With P = QQ', (I - P) K (I - P) = K - QC' - CQ' for C = KQ - Q(Q'KQ) / 2.
        projected = space.prewhiten(multiply(gram, adjoint))
        correction = projected - basis @ (basis.T @ projected) / 2
        self._left = torch.cat([basis, correction], 1)
        self._right = torch.cat([correction, basis], 1)
        squares = gram.diagonal()
        self.diagonal = own.square() * squares - 2 * (basis * correction).sum(1)
        self.diagonal[1:] += above[1:] * (2 * own[1:] * gram.diagonal(1) + above[1:] * squares[:-1])

    def compute_block(self, rows: slice, columns: slice) -> Tensor:
        """Return a new tensor with the entries at `rows` and `columns`, which have a start."""
        top, left = max(0, rows.start - 1), max(0, columns.start - 1)
        block = self._space.prewhiten(self._gram[top : rows.stop, left : columns.stop], top)
        block = self._space.prewhiten(block.T, left).T[rows.start - top :, columns.start - left :]
        return block.addmm(self._left[rows], self._right[columns].T, alpha=-1)


def estimate_autocorrelation(
    responses: Tensor, nuisance: np.ndarray, has_predecessor: np.ndarray
) -> float:
    """Estimate the lag-1 autocorrelation of `responses` after `nuisance`, pooled over columns.

    `responses` is (row_count, column_count). The other parameters are those of `ResidualSpace`.
    """
    if not has_predecessor.any():
        return 0.0
    space = ResidualSpace(nuisance, has_predecessor, 0.0, responses.device)
    residuals = space.residualize(responses)
    # Unlike `vecdot`, these need no temporary of the size of the responses.
    squares = torch.einsum("ij,ij->i", residuals, residuals)
    products = torch.nn.functional.pad(
        torch.einsum("ij,ij->i", residuals[1:], residuals[:-1]), (1, 0)
    )
    host_products, host_squares = torch.stack([products, squares]).double().cpu().numpy()
    if not host_squares.any():
        return 0.0
    autocorrelation = host_products[has_predecessor].mean() / host_squares.mean()
    return float(np.clip(autocorrelation, -_MAX_AUTOCORRELATION, _MAX_AUTOCORRELATION))


def _filter_rows(x: Tensor, coefficients: Tensor) -> Tensor:
    """Combine each row of `x` with the row above, by `coefficients` of shape (row_count, 2)."""
    filtered = x * coefficients[:, :1]
    filtered[1:].addcmul_(x[:-1], coefficients[1:, 1:])
    return filtered


def _find_basis(regressors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(regressors, axis=0)
    scaled = regressors[:, norms > 0] / norms[norms > 0]
    vectors, singular_values, _ = np.linalg.svd(scaled, full_matrices=False)
    return vectors[:, singular_values > _RANK_TOLERANCE * singular_values[0]]
