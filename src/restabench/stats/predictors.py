"""Held-out predictions of a ridge regression whose alphas are known.

Few alphas are in use, and a Cholesky factorization for each costs a tenth of an eigendecomposition.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from restabench.stats.folds import Fold
from restabench.stats.linalg import multiply, multiply_transposed
from restabench.stats.signals import select_columns
from restabench.stats.solver import ALPHAS, Design
from restabench.stats.targets import Target

# Maps the training residuals (train_count, chunk_size) of a slice of columns to test predictions.
type Predictor = Callable[[Tensor, slice], Tensor]


def select_alphas(errors: Sequence[Tensor], targets: Sequence[Target]) -> list[np.ndarray]:
    """Select the alphas that minimize `errors`, each (..., alpha_count, group_count).

    Returns indices into `ALPHAS` for each of `targets`, as (..., column_count), in one transfer.
    """
    if not targets:
        return []
    by_target = [
        select_columns(target_errors.nan_to_num(torch.inf).argmin(-2).byte(), target.groups)
        for target_errors, target in zip(errors, targets, strict=True)
    ]
    stops = np.cumsum([len(target.groups) for target in targets])
    return np.split(torch.cat(by_target, -1).cpu().numpy(), stops[:-1], -1)


class RidgeOperator:
    """The linear map from the training rows of `fold` to the predictions for its test rows.

    `gram` is `design.compute_train_gram(fold)`, and `alpha` the penalty.
    """

    def __init__(self, design: Design, fold: Fold, gram: Tensor, alpha: float) -> None:
        self._design, self._fold, self._is_primal = design, fold, design.is_primal(fold)
        penalized = gram.clone()
        penalized.diagonal().add_(alpha)
        self._factor: Tensor | None = torch.linalg.cholesky_ex(penalized).L
        self._matrices: list[Tensor] = []
        self._column_count = 0

    def reserve_columns(self, column_count: int) -> None:
        """Expect `column_count` more columns. Once they are many, compute the hat matrix."""
        self._column_count += column_count
        if self._factor is not None and 2 * self._column_count >= len(self._fold.test_indices):
            self._matrices, self._factor = self._compute_matrices(self._factor), None

    def predict(self, y: Tensor) -> Tensor:
        """Map `y`, (train_count, column_count), to (test_count, column_count)."""
        if self._factor is not None:
            if self._is_primal:
                y = multiply(self._get_train_features().T, y)
            return multiply(self._get_test_regressors(), torch.cholesky_solve(y, self._factor))
        for matrix in self._matrices:
            y = multiply(matrix, y)
        return y

    def _compute_matrices(self, factor: Tensor) -> list[Tensor]:
        """Return the hat matrix, or its factors from right to left if those are smaller."""
        left = torch.cholesky_solve(self._get_test_regressors().T, factor).T.contiguous()
        if not self._is_primal:
            return [left]
        right = self._get_train_features()
        if left.numel() + right.numel() < len(left) * len(right):
            return [right.T.contiguous(), left]
        return [multiply_transposed(left, right)]

    def _get_train_features(self) -> Tensor:
        return self._design.features.index_select(0, self._fold.train_indices)

    def _get_test_regressors(self) -> Tensor:
        if self._is_primal:
            return self._design.features.index_select(0, self._fold.test_indices)
        return self._design.select_kernel(self._fold.test_indices, self._fold.train_indices)


class FoldModel:
    """The ridge regressions of `design` in one outer `fold`, shared by all targets."""

    def __init__(self, design: Design, fold: Fold) -> None:
        self._design, self._fold = design, fold
        self._operators: dict[int, RidgeOperator] = {}

    def get_operators(
        self, alpha_indices: np.ndarray, repeat_count: int = 1
    ) -> dict[int, RidgeOperator]:
        """Return the operator of each distinct one of `alpha_indices`, (column_count,).

        They index `ALPHAS`. The caller predicts each column `repeat_count` times.
        """
        requested, counts = (x.tolist() for x in np.unique(alpha_indices, return_counts=True))
        if missing := [index for index in requested if index not in self._operators]:
            gram = self._design.compute_train_gram(self._fold)
            for index in missing:
                alpha = float(ALPHAS[index])
                self._operators[index] = RidgeOperator(self._design, self._fold, gram, alpha)
        for index, count in zip(requested, counts, strict=True):
            self._operators[index].reserve_columns(count * repeat_count)
        return {index: self._operators[index] for index in requested}

    def build_predictor(self, target: Target, alpha_indices: np.ndarray) -> Predictor:
        """Predict each column of `target` with its alpha in `alpha_indices`, (column_count,)."""
        fold = self._fold
        if not len(target.find_missing_rows(fold)):
            return self._build_complete_predictor(alpha_indices)
        own_fold = Fold(fold.train_mask & target.present_rows, fold.test_mask, fold.device)
        predict = FoldModel(self._design, own_fold)._build_complete_predictor(alpha_indices)
        rows = np.flatnonzero(target.present_rows[fold.train_mask])
        present_rows = torch.as_tensor(rows, device=fold.device)
        return lambda y, columns: predict(y.index_select(0, present_rows), columns)

    def _build_complete_predictor(self, alpha_indices: np.ndarray) -> Predictor:
        operators, test_count = self.get_operators(alpha_indices), len(self._fold.test_indices)

        def predict(y: Tensor, columns: slice) -> Tensor:
            if len(operators) == 1:
                return operators[int(alpha_indices[0])].predict(y)
            prediction = y.new_empty(test_count, y.shape[1])
            for index in np.unique(alpha_indices[columns]).tolist():
                host_indices = np.flatnonzero(alpha_indices[columns] == index)
                indices = torch.as_tensor(host_indices, device=y.device)
                part = operators[index].predict(select_columns(y, indices))
                prediction.scatter_(1, indices.expand_as(part), part)
            return prediction

        return predict


def build_predictors(
    models: Sequence[FoldModel], target: Target, alpha_indices: np.ndarray
) -> list[Predictor]:
    """Predict `target` with the one of `models` and the row of `alpha_indices` of each fold."""
    by_fold = zip(models, alpha_indices, strict=True)
    return [model.build_predictor(target, indices) for model, indices in by_fold]
