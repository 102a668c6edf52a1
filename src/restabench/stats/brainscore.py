"""Brain-Score's linear predictivity: a regression on unscaled features, over ten random splits."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from sklearn.model_selection import GroupKFold, ShuffleSplit
from torch import Tensor

from restabench.stats.accuracy import normalize_columns
from restabench.stats.eigen import Eigendecomposition, decompose_grams
from restabench.stats.folds import Fold

SPLIT_COUNT = 10
MIN_TEST_ROWS = 3

_RIDGE_ALPHAS = [10.0**power for power in range(-3, 4)]
# Features are float32, so eigenvalues below this fraction of the largest are rounding errors.
_MIN_RELATIVE_EIGENVALUE = 1e-12


def generate_shuffled_splits(row_count: int) -> list[np.ndarray]:
    """Return the test indices of Brain-Score's random 90/10 splits of `row_count` rows."""
    rows = np.arange(row_count)
    if row_count < 2:  # ShuffleSplit rejects an empty training set; callers check the test size
        return [rows] * SPLIT_COUNT
    splitter = ShuffleSplit(SPLIT_COUNT, train_size=0.9, random_state=1)
    return [test for _, test in splitter.split(rows)]


def generate_grouped_splits(groups: Sequence[object]) -> list[np.ndarray]:
    """Return the test indices of Brain-Score's grouped folds: ten, or one per group if fewer.

    `groups` has the label of each row, with at least two distinct labels.
    """
    labels = np.array(groups)
    fold_count = min(SPLIT_COUNT, len(np.unique(labels)))
    splitter = GroupKFold(fold_count, shuffle=True, random_state=1234)
    return [test for _, test in splitter.split(labels, groups=labels)]


def compute_predictivity(
    x: Tensor,
    targets: Sequence[tuple[Tensor, np.ndarray]],
    splits: Sequence[np.ndarray],
    ridge: bool,
) -> Tensor:
    """Return the median over columns of the held-out Pearson r, averaged over splits: `()`.

    Parameters
    ----------
    x : (row_count, feature_count)
    targets : responses (row_count, column_count), each with the mask (row_count,) of its rows
    splits : the test indices of each split. All other rows are its training set.
    ridge : whether to use ridge regression, with one alpha for all columns chosen by leave-one-out
        cross-validation, instead of ordinary least squares
    """
    x = x.double()
    alphas = x.new_tensor(_RIDGE_ALPHAS if ridge else [0.0])
    problems = []
    for split_index, test in enumerate(splits):
        is_test = np.isin(np.arange(len(x)), test)
        for y, is_present in targets:
            fold = Fold(is_present & ~is_test, is_present & is_test, x.device)
            if min(fold.train_mask.sum(), fold.test_mask.sum()) >= MIN_TEST_ROWS:
                problems.append((split_index, fold, y))
    decompositions = decompose_grams(_compute_train_gram(x, fold) for _, fold, _ in problems)
    medians = [x.new_full((), torch.nan)]
    for _, split_problems in groupby(problems, lambda problem: problem[0]):
        fits = [_fit_split(x, y, f, next(decompositions), alphas) for _, f, y in split_problems]
        errors = torch.stack([fit.errors for fit in fits]).sum(0)
        alpha = alphas[errors.nan_to_num(torch.inf).argmin(0, keepdim=True)]
        medians.append(torch.cat([fit.correlate(alpha) for fit in fits]).nanquantile(0.5))
    return torch.stack(medians).nanmean()


class _SplitFit(NamedTuple):
    """One target's regression in one split, with the leave-one-out `errors` of each alpha."""

    errors: Tensor
    eigenvalues: Tensor
    test_projection: Tensor
    coefficients: Tensor
    test_responses: Tensor

    def correlate(self, alpha: Tensor) -> Tensor:
        """Return each column's held-out r with `alpha`."""
        prediction = (self.test_projection / (self.eigenvalues + alpha)) @ self.coefficients
        return (normalize_columns(prediction) * normalize_columns(self.test_responses)).sum(0)


def _compute_train_gram(x: Tensor, fold: Fold) -> Tensor:
    train_x = x[fold.train_indices]
    train_x -= train_x.mean(0)
    return train_x.T @ train_x if len(train_x) > x.shape[1] else train_x @ train_x.T


def _fit_split(
    x: Tensor, y: Tensor, fold: Fold, decomposition: Eigendecomposition, alphas: Tensor
) -> _SplitFit:
    # Leverages and the rank cutoff need the left singular vectors of x, which RidgeSolver lacks.
    train, test = fold.train_indices, fold.test_indices
    x = x - x[train].mean(0)
    train_x, train_y = x[train], y[train].double()
    train_y -= train_y.mean(0)
    is_nonzero = (
        decomposition.eigenvalues > _MIN_RELATIVE_EIGENVALUE * decomposition.eigenvalues[-1]
    )
    eigenvalues = decomposition.eigenvalues.where(is_nonzero, 1)
    basis = decomposition.eigenvectors * is_nonzero
    if len(train) > x.shape[1]:
        basis = train_x @ basis / eigenvalues.sqrt()
    coefficients = basis.T @ train_y

    def compute_leave_one_out_error(alpha: Tensor) -> Tensor:
        shrunk_basis = basis * (eigenvalues / (eigenvalues + alpha))
        leverage = (shrunk_basis * basis).sum(1, keepdim=True) + 1 / len(train)
        return ((train_y - shrunk_basis @ coefficients) / (1 - leverage)).square().sum()

    errors = torch.zeros_like(alphas)
    if len(alphas) > 1:
        errors = torch.stack([compute_leave_one_out_error(alpha) for alpha in alphas.unbind()])
    test_projection = x[test] @ train_x.T @ basis
    return _SplitFit(errors, eigenvalues, test_projection, coefficients, y[test].double())
