"""Validation errors on the inner folds of a nested ridge regression.

The inner folds of an outer fold are the other outer folds, so every pair of outer folds shares one
inner training set and its eigendecomposition.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

import torch
from torch import Tensor

from restabench.stats.folds import Fold
from restabench.stats.linalg import compute_gram, multiply, multiply_transposed
from restabench.stats.missing_rows import MissingRowSolver, has_missing_rows
from restabench.stats.solver import ALPHAS, Design, RidgeSolver, compute_shrinkage, create_solvers
from restabench.stats.targets import MIN_POOLED_COLUMNS, Target


def group_inner_folds(folds: Sequence[Fold]) -> Iterator[tuple[Fold, dict[int, Fold]]]:
    """Group the inner folds of the outer `folds` by training set.

    Yields a fold with each training set, and its one or two inner folds by outer index.
    """
    for first, second in combinations(range(len(folds)), 2):
        inner_folds = {
            outer_index: folds[outer_index].get_inner_fold(folds[other_index])
            for outer_index, other_index in ((first, second), (second, first))
            if folds[outer_index].inner_index in (None, other_index)
        }
        if inner_folds:
            yield folds[first].get_inner_fold(folds[second]), inner_folds


def expand_squared_error(
    total: Tensor, linear: Tensor, quadratic: Tensor, shrinkage: Tensor
) -> Tensor:
    """Evaluate `|y - prediction|^2` as a quadratic form in the shrinkage, as `(alpha_count, 1)`.

    Parameters
    ----------
    total : (), the value of `|y|^2`
    linear : (rank,), the coefficients of `y . prediction`
    quadratic : (rank, rank), the coefficients of `|prediction|^2`
    shrinkage : (alpha_count, rank)
    """
    prediction_squares = (multiply(shrinkage, quadratic) * shrinkage).sum(1)
    return (total - 2 * shrinkage @ linear + prediction_squares)[:, None]


def compute_errors_from_solvers(
    design: Design, targets: Sequence[Target], folds: Sequence[Fold]
) -> list[Tensor]:
    """Compute the inner errors of `design` from each target's Gram matrix or columns, on `folds`.

    Returns `(fold_count, alpha_count, group_count)` for each of `targets`.
    """
    errors = [
        target.nuisance.new_zeros(len(folds), len(ALPHAS), target.group_count) for target in targets
    ]
    groups = list(group_inner_folds(folds))
    solvers = create_solvers(design, [train_fold for train_fold, _ in groups])
    for solver, (train_fold, inner_folds) in zip(solvers, groups, strict=True):
        train = train_fold.train_indices
        splits = {
            outer_index: _InnerSplit(solver, folds[outer_index], train, fold.test_indices)
            for outer_index, fold in inner_folds.items()
        }
        for target, target_errors in zip(targets, errors, strict=True):
            if target.uses_gram:
                gram_basis = multiply(target.gram.index_select(0, train).T, solver.basis)
                projected_gram = multiply(solver.basis.T, gram_basis.index_select(0, train))
                for outer_index, split in splits.items():
                    error = split.compute_gram_errors(target, gram_basis, projected_gram)
                    target_errors[outer_index] += error
                continue
            is_complete = design.is_masked or not has_missing_rows(target, folds)
            is_wide = target.group_count == 1 and len(target.groups) >= MIN_POOLED_COLUMNS
            correction = None
            if not is_complete and len(missing := target.find_missing_rows(train_fold)):
                hat_weights = solver.leverages * compute_shrinkage(solver.eigenvalues)
                correction = MissingRowSolver(solver.basis, hat_weights, missing)
            for outer_index, split in splits.items():
                if is_complete and is_wide:
                    target_errors[outer_index] += split.compute_pooled_errors(target)
                else:
                    target_errors[outer_index] += split.compute_column_errors(target, correction)
    return errors


class _InnerSplit:
    """One inner fold of `outer_fold`. The nuisance is fitted on the outer training rows."""

    def __init__(
        self, solver: RidgeSolver, outer_fold: Fold, train_indices: Tensor, test_indices: Tensor
    ) -> None:
        self._outer_fold = outer_fold
        self._train_indices = train_indices
        self._test_indices = test_indices
        self._basis = solver.basis
        self._shrinkage = compute_shrinkage(solver.eigenvalues)
        self._test_projection = solver.project(test_indices)

    @cached_property
    def _test_covariance(self) -> Tensor:
        """(rank, rank)"""
        return compute_gram(self._test_projection.T.contiguous())

    def compute_column_errors(self, target: Target, correction: MissingRowSolver | None) -> Tensor:
        """Predict every column of `target`, with the `correction` for its missing rows.

        Returns `(alpha_count, group_count)`.
        """
        column_errors = []
        for chunk, _ in target.iterate_chunks():
            y = target.compute_residuals(chunk, self._outer_fold.train)
            coefficients = multiply(self._basis.T, y.index_select(0, self._train_indices))
            if correction:
                coefficients = correction.correct_coefficients(coefficients)
            # Shapes are (alpha_count, column_count, ...), so that one product serves every alpha.
            shrunk = coefficients.mT.contiguous() * self._shrinkage[:, None]
            residuals = multiply_transposed(shrunk, self._test_projection)
            residuals -= y.index_select(0, self._test_indices).T.contiguous()
            if target.row_mask is not None:
                residuals *= target.row_mask[self._test_indices, 0]
            column_errors.append(torch.linalg.vector_norm(residuals, dim=2).square_())
        group_errors = self._basis.new_zeros(len(ALPHAS), target.group_count)
        return group_errors.index_add_(1, target.groups, torch.cat(column_errors, 1))

    def compute_pooled_errors(self, target: Target) -> Tensor:
        """Compute the error over all columns of `target`, without predicting them for each alpha.

        Returns `(alpha_count, 1)`.
        """
        errors = self._basis.new_zeros(len(ALPHAS), 1)
        for chunk, _ in target.iterate_chunks():
            y = target.compute_residuals(chunk, self._outer_fold.train)
            coefficients = multiply(self._basis.T, y.index_select(0, self._train_indices))
            test_y = y.index_select(0, self._test_indices)
            linear = multiply(self._test_projection.T, test_y).mul_(coefficients).sum(1)
            quadratic = compute_gram(coefficients).mul_(self._test_covariance)
            errors += expand_squared_error(
                test_y.square().sum(), linear, quadratic, self._shrinkage
            )
        return errors

    def compute_gram_errors(
        self, target: Target, gram_basis: Tensor, projected_gram: Tensor
    ) -> Tensor:
        """Compute the error over all columns from `target.gram`. Returns `(alpha_count, 1)`.

        Parameters
        ----------
        target : a target with one group
        gram_basis : (row_count, rank), equal to `gram[:, train] @ basis`
        projected_gram : (rank, rank), equal to `basis.T @ gram[train][:, train] @ basis`
        """
        train, test = self._train_indices, self._test_indices
        left, right = target.get_gram_correction(self._outer_fold.train)
        total = (target.gram.diagonal() - (left * right).sum(1))[test].sum()
        projected_right = right[train].T @ self._basis
        linear = gram_basis[test].addmm_(left[test], projected_right, alpha=-1)
        linear = linear.mul_(self._test_projection).sum(0)
        quadratic = projected_gram.addmm(self._basis.T @ left[train], projected_right, alpha=-1)
        quadratic.mul_(self._test_covariance)
        return expand_squared_error(total, linear, quadratic, self._shrinkage)
