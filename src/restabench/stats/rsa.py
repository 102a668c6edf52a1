"""Representational similarity analysis (RSA).

Each metric normalizes an RDM to a vector of length 1, such that the score of two RDMs is their
dot product. Comparing many RDMs with many others is then one matrix product.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.stats.linalg import multiply_transposed
from restabench.stats.memory import get_batch_size
from restabench.stats.pairs import (
    convert_pair_indices,
    count_pairs,
    count_units,
    expand_to_square,
    find_pair_indices,
    map_pairs,
)
from restabench.stats.rdm import RdmConfig, Rdms, concatenate_rdms
from restabench.stats.signals import select_columns
from restabench.stats.status import MIN_UNITS, Status, create_status, mark_undefined, merge_status

LAG_METRICS = ("rsa_lag", "rsa_partial")
# These compare square matrices, including the diagonal.
SQUARE_METRICS = ("rsa_rowwise", "cka")

_HOST = torch.device("cpu")
# A long RDM is processed in chunks of this many pairs, which bounds the temporaries.
_CHUNK_PAIRS = 2**21
# A difference of squared norms is rounding error below this fraction of them.
_MIN_RELATIVE_SQUARE = 1e-5


class Similarities(NamedTuple):
    """`values` is NaN where `status` has a reason. Both have the same shape."""

    values: Tensor
    status: Tensor

    def select(self, index: Any) -> Similarities:
        """Apply `index` to both tensors."""
        return Similarities(self.values[index], self.status[index])


def get_rdm_config(metric: str, distance: str) -> RdmConfig:
    """Return the RDMs that `metric` compares, for a spec's `distance`."""
    return RdmConfig("euclidean" if metric == "cka" else distance, metric in LAG_METRICS)


class RdmNormalizer:
    """Normalizes the RDMs of one run for one metric.

    Parameters
    ----------
    metric : `rsa`, `rsa_lag`, `rsa_partial`, `rsa_rowwise` or `cka`
    lags : (pair_count,), from `compute_lags`
    comparison : `pearson` or `spearman`
    subset : (selected_count,), the units to keep. By default, all.
    controls : (control_count, pair_count), the RDMs that `rsa_partial` regresses out
    pair_order : the pairs of `subset` to return, by their condensed index. A metric in
        `SQUARE_METRICS` needs all pairs, and returns two values for each, followed by the diagonal.
    device : where the RDMs are

    Attributes
    ----------
    pair_indices : the condensed index of each pair that is kept, or None for all in their order
    """

    def __init__(
        self,
        metric: str,
        lags: Tensor,
        comparison: str = "pearson",
        subset: np.ndarray | None = None,
        controls: Rdms | None = None,
        pair_order: np.ndarray | None = None,
        device: torch.device = _HOST,
    ) -> None:
        self._metric = metric
        self._uses_ranks = comparison == "spearman"
        unit_count = count_units(len(lags))
        indices = None if subset is None else find_pair_indices(subset, unit_count)
        square_order = None
        if pair_order is not None and metric in SQUARE_METRICS:
            square_order = _order_square(pair_order, unit_count if subset is None else len(subset))
        elif pair_order is not None:
            indices = pair_order if indices is None else indices[pair_order]
        self._pair_count = len(lags if indices is None else indices)
        pair_lags = self._lag_counts = None
        if metric in LAG_METRICS:
            pair_lags = lags.numpy() if indices is None else lags.numpy()[indices]
            self._lag_counts = torch.as_tensor(np.bincount(pair_lags).clip(1), device=device)
        self.pair_indices, self._square_order, self._lags = (
            None if array is None else convert_pair_indices(array, device)
            for array in (indices, square_order, pair_lags)
        )
        self._control_basis = None
        if metric == "rsa_partial" and controls is not None:
            self._control_basis = _compute_row_basis(self.normalize_rdms(controls).values)

    @property
    def has_enough_pairs(self) -> bool:
        """Whether any score can be defined. If not, each normalized RDM is a single zero."""
        return self._pair_count >= count_pairs(MIN_UNITS)

    @property
    def size_bytes(self) -> int:
        """The memory of this normalizer on its device."""
        tensors = self.pair_indices, self._square_order, self._lags, self._control_basis
        return sum(tensor.nbytes for tensor in tensors if tensor is not None)

    def normalize_rdms(self, rdms: Rdms) -> Rdms:
        """Normalize `rdms` of shape (..., pair_count), keeping the leading dimensions."""
        return self.normalize_with_norms(rdms)[0]

    def normalize_with_norms(self, rdms: Rdms) -> tuple[Rdms, Tensor]:
        """Like `normalize_rdms`. Also return the norm of each of `rdms` after centering: (...)."""
        batch_shape, device = rdms.status.shape, rdms.values.device
        if not self.has_enough_pairs:
            status = create_status(batch_shape, Status.TOO_FEW_UNITS, device)
            zeros = rdms.values.new_zeros(batch_shape)
            return Rdms(zeros[..., None], status), zeros
        flat = rdms.reshape(-1)
        batch_size = get_batch_size(device, self._pair_count)
        batches, norms = zip(
            *(
                self._normalize_batch(flat.select(slice(start, start + batch_size)))
                for start in range(0, len(flat.status), batch_size)
            ),
            strict=True,
        )
        return concatenate_rdms(batches).reshape(*batch_shape), torch.cat(norms).view(batch_shape)

    def _normalize_batch(self, rdms: Rdms) -> tuple[Rdms, Tensor]:
        values = rdms.values
        if self.pair_indices is not None:
            values = select_columns(values, self.pair_indices)
        tolerance = _get_tolerance(values)
        code = Status.CONSTANT_AT_EACH_LAG if self._metric in LAG_METRICS else Status.CONSTANT_RDM
        values = self._center(values)
        (values, status), norms = _scale_to_unit_norm(values, rdms.status, tolerance, code)
        if self._square_order is not None:
            values = select_columns(values, self._square_order)
        if (basis := self._control_basis) is None:
            return Rdms(values, status), norms
        values.addmm_(multiply_transposed(values, basis), basis, alpha=-1)
        min_rms = (tolerance / values.shape[1]) ** 0.5
        return _scale_to_unit_norm(values, status, min_rms, Status.EXPLAINED_BY_CONTROL)

    def _center(self, values: Tensor) -> Tensor:
        if self._lags is not None and self._lag_counts is not None:
            centered = subtract_lag_means(values, self._lags, self._lag_counts)
            if not self._uses_ranks:
                return centered
            return subtract_lag_means(_rank_if_varying(centered), self._lags, self._lag_counts)
        if self._metric == "cka":
            # Double centering turns squared Euclidean distances into a centered Gram matrix.
            square = expand_to_square(values).square_()
            square -= square.mean(1, keepdim=True)
            return square.sub_(square.mean(2, keepdim=True)).flatten(1)
        rows = expand_to_square(values) if self._metric == "rsa_rowwise" else values
        rows = _rank_if_varying(rows) if self._uses_ranks else rows
        means = rows.mean(-1, keepdim=True)
        return rows - means if rows is values else rows.sub_(means)


def subtract_lag_means(rdms: Tensor, lags: Tensor, lag_counts: Tensor) -> Tensor:
    """Subtract from each pair the mean of all pairs with the same lag.

    Parameters
    ----------
    rdms : (..., pair_count)
    lags : (pair_count,), in rows
    lag_counts : (max_lag + 1,), the number of pairs with each lag, and at least 1
    """
    centered = rdms - rdms.mean(-1, keepdim=True)  # so that the sums below lose no precision
    parts = list(zip(centered.split(_CHUNK_PAIRS, -1), lags.split(_CHUNK_PAIRS), strict=True))
    means = rdms.new_zeros(*rdms.shape[:-1], len(lag_counts))
    for values, indices in parts:
        means += torch.zeros_like(means).scatter_add_(-1, indices.expand_as(values), values)
    means /= lag_counts
    for values, indices in parts:
        values.sub_(select_columns(means, indices))
    return centered


def compute_ranks(x: Tensor) -> Tensor:
    """Rank `x` along its last dimension, scaled to between 0 and 1. Ties get their mean rank."""
    x = x.contiguous()
    ordered = x.sort().values
    doubled_ranks = torch.searchsorted(ordered, x) + torch.searchsorted(ordered, x, right=True)
    return doubled_ranks.to(x.dtype) / (2 * x.shape[-1])


def compare_all(left: Rdms, right: Rdms) -> Similarities:
    """Compare each normalized RDM of `left` with each of `right`.

    The result has the leading dimensions of `left`, followed by those of `right`.
    """
    flat_left, flat_right = left.reshape(-1), right.reshape(-1)
    shape = *left.status.shape, *right.status.shape
    products = multiply_transposed(flat_left.values, flat_right.values)
    status = merge_status(flat_left.status[:, None], flat_right.status)
    return build_similarities(products.reshape(shape), status.reshape(shape))


def compare_matched(left: Rdms, right: Rdms) -> Similarities:
    """Compare each normalized RDM of `left` with the one at the same index of `right`."""
    products = (left.values * right.values).sum(-1)
    return build_similarities(products, merge_status(left.status, right.status))


def compare_with_remainder(
    products: Tensor, norms: Tensor, total_squares: Tensor, status: Tensor
) -> Similarities:
    """Compare each centered RDM with the total of all, minus itself. The shapes are broadcast.

    Parameters
    ----------
    products : the dot product of each normalized RDM with the total
    norms : the norm of each centered RDM
    total_squares : the squared norm of the total
    status : of each RDM
    """
    remainder_squares = total_squares - 2 * norms * products + norms**2
    is_constant = remainder_squares <= _MIN_RELATIVE_SQUARE * total_squares
    status = mark_undefined(status, is_constant, Status.CONSTANT_RDM)
    return build_similarities((products - norms) * remainder_squares.rsqrt(), status)


def build_similarities(products: Tensor, status: Tensor) -> Similarities:
    """Convert the dot `products` of normalized RDMs to scores, with NaN where `status` is set."""
    return Similarities(products.clamp(-1, 1).double().masked_fill(status != 0, torch.nan), status)


def _get_tolerance(values: Tensor) -> float:
    return 16 * torch.finfo(values.dtype).eps


def _rank_if_varying(x: Tensor) -> Tensor:
    """Ranking a constant RDM would amplify its rounding errors, so it becomes zeros."""
    return compute_ranks(x) * (x.std(-1, keepdim=True) > _get_tolerance(x))


def _scale_to_unit_norm(
    centered: Tensor, status: Tensor, min_rms: float, code: Status
) -> tuple[Rdms, Tensor]:
    """Scale `centered` in place, and set `code` where its RMS is at most `min_rms`.

    It is (rdm_count, pair_count), or (rdm_count, row_count, pair_count) to weight rows equally.
    The second result is the norm before scaling: (rdm_count,).
    """
    rows = centered if centered.ndim == 3 else centered[:, None]
    _, row_count, row_length = rows.shape
    squares = [chunk.square().sum(2, keepdim=True) for chunk in rows.split(_CHUNK_PAIRS, 2)]
    norms = torch.stack(squares).sum(0).sqrt_()
    status = mark_undefined(status, (norms <= min_rms * row_length**0.5).flatten(1).any(1), code)
    scales = torch.where(status[:, None, None] == 0, 1 / (norms * row_count**0.5), 0)
    return Rdms(rows.mul_(scales).flatten(1), status), norms.flatten(1).norm(dim=1)


def _order_square(pair_order: np.ndarray, unit_count: int) -> np.ndarray:
    """Index a flattened square: both entries of each of `pair_order`, and then the diagonal."""
    upper = map_pairs(lambda i, j: i * unit_count + j, unit_count)[pair_order]
    lower = map_pairs(lambda i, j: j * unit_count + i, unit_count)[pair_order]
    diagonal = np.arange(unit_count, dtype=np.int32) * (unit_count + 1)
    return np.concatenate([np.stack([upper, lower], 1).ravel(), diagonal])


def _compute_row_basis(x: Tensor) -> Tensor:
    """Return orthonormal rows that span the rows of `x`, each of norm 1 or 0, in its shape."""
    if len(x) == 1:
        return x
    precise = x.double()
    eigenvalues, eigenvectors = torch.linalg.eigh(precise @ precise.T)
    scaled = torch.where(eigenvalues > 1e-8, eigenvectors / eigenvalues.sqrt(), 0)
    return (scaled.T @ precise).to(x.dtype)
