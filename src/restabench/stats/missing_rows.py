"""Ridge regression without some training rows, from the decomposition of all of them.

Leaving rows out is equivalent to replacing their responses by the predictions of the fit without
them. Those solve one small linear system, so subjects that lack different rows can share a solver.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from restabench.stats.folds import Fold
from restabench.stats.linalg import multiply, multiply_transposed
from restabench.stats.solver import Design, MaskedDesign
from restabench.stats.targets import Target

# With more missing rows than this fraction of the rank, a separate decomposition is faster.
MAX_MISSING_FRACTION = 0.5


def has_missing_rows(target: Target, folds: Sequence[Fold]) -> bool:
    """Return whether `target` lacks a row that one of `folds` uses."""
    return target.row_mask is not None and _count_missing_rows(target, folds) > 0


def select_design(design: Design, target: Target, folds: Sequence[Fold]) -> Design:
    """Return `design` if `target` can share its solvers on `folds`, and otherwise a masked copy."""
    if target.row_mask is None:
        return design
    missing_count = _count_missing_rows(target, folds)
    max_count = MAX_MISSING_FRACTION * min(len(folds[0].train_indices), design.feature_count)
    is_wide = (target.tuning_target or target).uses_gram
    if missing_count and (is_wide or missing_count > max_count):
        return MaskedDesign(design, target.row_mask)
    return design


def _count_missing_rows(target: Target, folds: Sequence[Fold]) -> int:
    return sum(int(fold.test_mask[~target.present_rows].sum()) for fold in folds)


class MissingRowSolver:
    """Corrects the coefficients `basis.T @ y` of a `RidgeSolver` for missing rows of `y`.

    Parameters
    ----------
    basis : (train_count, rank), of the solver
    hat_weights : (alpha_count, rank), the solver's leverages times the shrinkage of each alpha
    missing_rows : indices among the training rows, where `y` must be zero
    """

    def __init__(self, basis: Tensor, hat_weights: Tensor, missing_rows: np.ndarray) -> None:
        self._basis = basis.index_select(0, torch.as_tensor(missing_rows, device=basis.device))
        self._weighted_basis = self._basis * hat_weights[:, None]
        system = multiply_transposed(self._weighted_basis, self._basis).neg_()
        system.diagonal(dim1=1, dim2=2).add_(1)
        self._factors = torch.linalg.cholesky_ex(system).L

    def correct_coefficients(self, coefficients: Tensor) -> Tensor:
        """Convert `coefficients`, (rank, column_count), to (alpha_count, rank, column_count)."""
        imputed = torch.cholesky_solve(multiply(self._weighted_basis, coefficients), self._factors)
        return coefficients + multiply(imputed.mT, self._basis).mT
