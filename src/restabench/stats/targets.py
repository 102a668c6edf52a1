"""The targets of a ridge regression: responses with their nuisance regressors."""

import sys
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from restabench.stats.folds import Fold
from restabench.stats.linalg import compute_gram, multiply_transposed
from restabench.stats.memory import get_batch_size

# On the CPU, responses are processed in chunks that fit in its cache.
MAX_CHUNK_COLUMNS = 2048
# From this many columns with one alpha, their pooled error costs less than their predictions.
MIN_POOLED_COLUMNS = 64


def should_use_gram(row_count: int, column_count: int) -> bool:
    """Return whether alpha is tuned faster on the Gram matrix than on `column_count` columns."""
    return column_count > row_count / 4


class Target:
    """Response columns that share nuisance regressors. They are loaded on demand and not retained.

    Nuisance fits are cached by the identity of the training mask, because comparing its contents
    would synchronize a GPU with the host. A mask must not be modified after use.

    Parameters
    ----------
    load : returns the responses, (row_count, column_count)
    nuisance : (row_count, regressor_count), including the intercept. It may have no regressors.
    groups : (column_count,), group indices from 0. The columns of a group share one alpha.
    load_gram : returns `responses @ responses.T`, for callers that have it cached
    select : maps a chunk of the columns from `load` to the rows to fit, if those differ
    group_count : `groups.max() + 1`. Passing it avoids a synchronization.
    present_rows : (row_count,), boolean. The other rows must be finite, and are ignored.
    tuning_target : has the same rows and groups, and selects the alphas instead of this target
    key : identifies the responses, the nuisance and the groups in a `DesignCache`
    """

    def __init__(
        self,
        load: Callable[[], Tensor],
        nuisance: Tensor,
        groups: Tensor,
        load_gram: Callable[[], Tensor] | None = None,
        select: Callable[[Tensor], Tensor] = Tensor.contiguous,
        *,
        group_count: int | None = None,
        present_rows: np.ndarray | None = None,
        tuning_target: Target | None = None,
        key: Hashable = None,
    ) -> None:
        self.load, self.groups, self.load_gram, self._select = load, groups, load_gram, select
        self.group_count = int(groups.max()) + 1 if group_count is None else group_count
        self.tuning_target, self.key = tuning_target, key
        self.present_rows = np.ones(len(nuisance), bool) if present_rows is None else present_rows
        # (row_count, 1), or None if every row is present.
        self.row_mask: Tensor | None = None
        if not self.present_rows.all():
            self.row_mask = torch.as_tensor(self.present_rows[:, None]).to(nuisance)
        self.nuisance = self._mask_rows(nuisance)
        self._pseudoinverses: dict[Tensor, Tensor] = {}
        self._gram_corrections: dict[Tensor, tuple[Tensor, Tensor]] = {}

    @cached_property
    def group_sizes(self) -> Tensor:
        """The column count of each group, `(group_count,)`."""
        sizes = self.groups.new_zeros(self.group_count)  # torch.bincount would synchronize
        return sizes.index_add_(0, self.groups, torch.ones_like(self.groups))

    @property
    def uses_gram(self) -> bool:
        """Whether alpha can and should be tuned on `gram` instead of on the columns."""
        return self.group_count == 1 and should_use_gram(len(self.nuisance), len(self.groups))

    @cached_property
    def gram(self) -> Tensor:
        """`responses @ responses.T`"""
        if self.load_gram is None:
            return compute_gram(self.select(self.load()))
        return self._mask_rows(self._mask_rows(self.load_gram()).T).T

    def select(self, chunk: Tensor) -> Tensor:
        """Convert `chunk`, columns from `load`, to the fitted rows, with zeros in missing ones."""
        return self._mask_rows(self._select(chunk))

    def iterate_chunks(self) -> Iterator[tuple[Tensor, slice]]:
        """Yield responses, `(row_count, chunk_size)`, with the slice of their columns."""
        responses = self.load()
        for columns in self.list_chunk_columns():
            yield self.select(responses[:, columns]), columns

    def list_chunk_columns(self, max_cpu_width: int = sys.maxsize) -> list[slice]:
        """Split the columns into chunks. A GPU ignores `max_cpu_width`, to launch few kernels."""
        width = min(MAX_CHUNK_COLUMNS, max_cpu_width)
        if not self.nuisance.is_cpu:  # tuning predicts a chunk once for each alpha
            width = get_batch_size(self.nuisance.device, 4 * len(self.nuisance))
        return [slice(start, start + width) for start in range(0, len(self.groups), width)]

    def find_missing_rows(self, fold: Fold) -> np.ndarray:
        """Return the indices, among the training rows of `fold`, of those that are missing."""
        return np.flatnonzero(~self.present_rows[fold.train_mask])

    def compute_residuals(self, y: Tensor, train: Tensor) -> Tensor:
        """Subtract from all rows of `y` the nuisance model fitted on the boolean mask `train`."""
        if not self.nuisance.shape[1]:
            return y
        return y.addmm(self.nuisance, self._get_pseudoinverse(train) @ y, alpha=-1)

    def split_fold(self, y: Tensor, fold: Fold) -> tuple[Tensor, Tensor]:
        """Fit the nuisance to `y`, `(row_count, chunk_size)`, on the training rows of `fold`.

        Returns the residuals of the training rows and the prediction for the test rows.
        """
        train, test = fold.train_indices, fold.test_indices
        weights = self._get_pseudoinverse(fold.train) @ y
        residuals = y.index_select(0, train).addmm_(self.nuisance[train], weights, alpha=-1)
        return residuals, self.nuisance[test] @ weights

    def get_gram_correction(self, train: Tensor) -> tuple[Tensor, Tensor]:
        """Return the low-rank update of `gram` that removes the nuisance fitted on `train`.

        The Gram matrix of the residuals is `gram - left @ right.T`. Both factors have the shape
        `(row_count, 2 * regressor_count)`.
        """
        if train not in self._gram_corrections:
            pseudoinverse = self._get_pseudoinverse(train)
            cross_term = multiply_transposed(self.gram, pseudoinverse)
            cross_term -= self.nuisance @ (pseudoinverse @ cross_term) / 2
            left = torch.cat([self.nuisance, cross_term], 1)
            right = torch.cat([cross_term, self.nuisance], 1)
            self._gram_corrections[train] = left, right
        return self._gram_corrections[train]

    def _mask_rows(self, x: Tensor) -> Tensor:
        return x if self.row_mask is None else x * self.row_mask

    def _get_pseudoinverse(self, train: Tensor) -> Tensor:
        if train not in self._pseudoinverses:
            self._pseudoinverses[train] = compute_pseudoinverse(self.nuisance * train[:, None])
        return self._pseudoinverses[train]


def compute_pseudoinverse(regressors: Tensor) -> Tensor:
    """Map responses to the weights of `regressors`, (row_count, regressor_count), by least squares.

    Returns (regressor_count, row_count). The regressors may be collinear.
    """
    if not regressors.shape[1]:
        return regressors.T
    # Filtering the spectrum twice with a tiny ridge drops collinear directions, as `pinv` does,
    # but needs no eigendecomposition, which would synchronize a GPU.
    x = regressors.double()
    gram = x.T @ x
    ridge = 1e-10 * gram.diagonal().amax().clamp(min=1)
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    factor = torch.linalg.cholesky_ex(gram + ridge * identity).L
    filtered = gram @ torch.cholesky_solve(x.T, factor)
    return torch.cholesky_solve(filtered, factor).to(regressors.dtype)
