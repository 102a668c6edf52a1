"""Inner errors of a nested ridge regression from the moments `X.T @ X` and `X.T @ y`.

Each row is read once per outer fold, so the time is linear in the row count. This is the fastest
method when there are many more rows than features.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.stats.folds import Fold
from restabench.stats.inner_folds import expand_squared_error, group_inner_folds
from restabench.stats.linalg import compute_gram, multiply
from restabench.stats.missing_rows import has_missing_rows
from restabench.stats.solver import ALPHAS, Design, compute_shrinkage, load_decompositions
from restabench.stats.targets import Target


def should_use_moments(design: Design, targets: Sequence[Target], folds: Sequence[Fold]) -> bool:
    """Return whether moments of `design` apply on `folds`, and beat the Gram of `targets`."""
    cost_per_column = 4 * design.row_count + 60 * design.feature_count
    gram_cost = 6 * design.row_count**2
    return design.row_count > 2 * design.feature_count and all(
        target.group_count == 1
        and len(target.groups) * cost_per_column < gram_cost
        and (design.is_masked or not has_missing_rows(target, folds))
        for target in targets
    )


class _RowPartition(NamedTuple):
    """Rows grouped into parts, such that no fold separates the rows of a part."""

    row_indices: list[Tensor]  # for each part
    part_folds: list[Fold]  # the folds, as masks over parts


@lru_cache(maxsize=4)  # every design uses the same folds
def _partition_rows(folds: tuple[Fold, ...]) -> _RowPartition:
    row_masks = np.column_stack([mask for f in folds for mask in (f.train_mask, f.test_mask)])
    part_masks, row_parts = np.unique(row_masks, axis=0, return_inverse=True)
    device = folds[0].device
    row_indices = [
        torch.as_tensor(np.flatnonzero(row_parts == part), device=device)
        for part in range(len(part_masks))
    ]
    by_fold = part_masks.T.reshape(len(folds), 2, -1)
    part_folds = [
        Fold(train, test, device, fold.inner_index)
        for (train, test), fold in zip(by_fold, folds, strict=True)
    ]
    return _RowPartition(row_indices, part_folds)


class _InnerSolver(NamedTuple):
    """The decomposition of one inner training set. Indices refer to parts."""

    train_parts: Tensor
    eigenvectors: Tensor
    shrinkage: Tensor
    # By outer fold: the test parts, and their `X.T @ X` in the basis of the eigenvectors.
    tests: dict[int, tuple[Tensor, Tensor]]

    def add_errors(
        self, errors: Tensor, moments: Tensor, totals: Tensor, outer_indices: Sequence[int]
    ) -> None:
        """Add the squared errors in the folds `outer_indices` to `errors`.

        Parameters
        ----------
        errors : (fold_count, alpha_count, 1)
        moments : (part_count, feature_count, column_count), `X.T @ y` of each part
        totals : (part_count,), `|y|^2` of each part
        """
        if not (outer_indices := [index for index in outer_indices if index in self.tests]):
            return
        train_moments = multiply(self.eigenvectors.T, moments[self.train_parts].sum(0))
        train_gram = compute_gram(train_moments)
        for outer_index in outer_indices:
            test_parts, test_covariance = self.tests[outer_index]
            test_moments = multiply(self.eigenvectors.T, moments[test_parts].sum(0))
            linear = test_moments.mul_(train_moments).sum(1)
            errors[outer_index] += expand_squared_error(
                totals[test_parts].sum(), linear, train_gram * test_covariance, self.shrinkage
            )


def _build_solvers(
    design: Design, folds: Sequence[Fold], covariances: Tensor, part_folds: Sequence[Fold]
) -> list[_InnerSolver]:
    """Decompose the inner training sets. `covariances` has `X.T @ X` of each part."""
    groups = list(group_inner_folds(part_folds))
    row_folds = [fold for fold, _ in group_inner_folds(folds)]
    # A solver of the dual form would store a different matrix under the same key.
    cache = design.cache if all(map(design.is_primal, row_folds)) else None
    decompositions = load_decompositions(
        cache, row_folds, lambda i: covariances[groups[i][0].train_indices].sum(0)
    )
    solvers = []
    for (train_fold, inner_folds), (values, vectors) in zip(groups, decompositions, strict=True):
        tests = {}
        for outer_index, fold in inner_folds.items():
            rotated = multiply(vectors.T, multiply(covariances[fold.test_indices].sum(0), vectors))
            tests[outer_index] = fold.test_indices, rotated
        shrinkage = compute_shrinkage(values)
        solvers.append(_InnerSolver(train_fold.train_indices, vectors, shrinkage, tests))
    return solvers


def compute_errors_from_moments(
    design: Design, targets: Sequence[Target], folds: Sequence[Fold]
) -> list[Tensor]:
    """Compute the inner errors of `design` for `targets` that have one group each, on `folds`.

    Returns `(fold_count, alpha_count, 1)` for each target.
    """
    features, partition = design.features, _partition_rows(tuple(folds))
    transposed_parts = [features[indices].T.contiguous() for indices in partition.row_indices]
    covariances = torch.stack([compute_gram(part) for part in transposed_parts])
    solvers = _build_solvers(design, folds, covariances, partition.part_folds)

    def compute_moments(residuals: Tensor, outer_indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        moments = features.new_zeros(*covariances.shape[:2], residuals.shape[1])
        totals = features.new_zeros(len(covariances))
        is_used = np.any([partition.part_folds[index].train_mask for index in outer_indices], 0)
        for part in np.flatnonzero(is_used).tolist():
            y = residuals.index_select(0, partition.row_indices[part])
            moments[part] = multiply(transposed_parts[part], y)
            totals[part] = y.square_().sum()
        return moments, totals

    all_indices = list(range(len(folds)))
    errors = features.new_zeros(len(targets), len(folds), len(ALPHAS), 1)
    for target, target_errors in zip(targets, errors.unbind(), strict=True):
        # Without a nuisance, all outer folds have the same residuals, and share their moments.
        has_nuisance = target.nuisance.shape[1] > 0
        fold_groups = [[index] for index in all_indices] if has_nuisance else [all_indices]
        for chunk, _ in target.iterate_chunks():
            for indices in fold_groups:
                residuals = target.compute_residuals(chunk, folds[indices[0]].train)
                moments, totals = compute_moments(residuals, indices)
                for solver in solvers:
                    solver.add_errors(target_errors, moments, totals, indices)
    return list(errors.unbind())
