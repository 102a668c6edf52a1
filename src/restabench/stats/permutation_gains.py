"""The gain of a tuned encoding model on permuted responses, for a test against chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.stats.folds import Fold
from restabench.stats.memory import get_batch_size
from restabench.stats.predictors import FoldModel, RidgeOperator


class DecomposedResponses(NamedTuple):
    """Responses as the sum of a nuisance fit and residuals. Each is (row_count, column_count).

    `is_present` is 1 or 0, and the other two are 0 where it is 0.
    """

    baseline: Tensor
    residuals: Tensor
    is_present: Tensor


def compute_permuted_gains(
    models: Sequence[FoldModel],
    folds: Sequence[Fold],
    alpha_indices: np.ndarray,
    responses: DecomposedResponses,
    permutations: Tensor,
) -> Tensor:
    """Compute each column's gain under each permutation: (permutation_count, column_count).

    The responses and their nuisance are permuted instead of the features. The alphas and the
    nuisance weights stay fixed, so that all permutations cost one product with a hat matrix.

    Parameters
    ----------
    models : one for each of `folds`
    folds : the outer folds
    alpha_indices : (fold_count, column_count), into `ALPHAS`
    responses : the responses to permute. A missing training row counts as a residual of 0.
    permutations : (permutation_count, row_count), row indices
    """
    device, row_count = permutations.device, permutations.shape[1]
    gains = responses.residuals.new_empty(len(folds), len(permutations), alpha_indices.shape[1])
    by_fold = zip(models, folds, alpha_indices, gains.unbind(), strict=True)
    for model, fold, fold_alphas, fold_gains in by_fold:
        for alpha_index, operator in model.get_operators(fold_alphas, len(permutations)).items():
            columns = torch.as_tensor(np.flatnonzero(fold_alphas == alpha_index), device=device)
            selected = DecomposedResponses(*(x[:, columns] for x in responses))
            batches = permutations.split(get_batch_size(device, row_count * len(columns)))
            by_batch = [_compute_gains(operator, fold, selected, batch.T) for batch in batches]
            fold_gains.index_copy_(1, columns, torch.cat(by_batch))
    return gains.nanmean(0)


def _compute_gains(
    operator: RidgeOperator, fold: Fold, responses: DecomposedResponses, permutations: Tensor
) -> Tensor:
    """`permutations` is (row_count, permutation_count), and the result its count by columns."""

    def permute_rows(x: Tensor, indices: Tensor) -> Tensor:
        return x.index_select(0, permutations[indices].flatten()).view(len(indices), -1)

    baseline, residuals, is_present = (permute_rows(x, fold.test_indices) for x in responses)
    prediction = operator.predict(permute_rows(responses.residuals, fold.train_indices))
    row_counts = is_present.sum(0)

    def normalize_present_rows(x: Tensor) -> Tensor:
        centered = x.addcmul(is_present, x.sum(0) / row_counts, value=-1)
        return centered.mul_(torch.linalg.vecdot(centered, centered, dim=0).rsqrt_())

    difference = normalize_present_rows(prediction.mul_(is_present).add_(baseline))
    difference -= normalize_present_rows(baseline)
    gains = torch.linalg.vecdot(difference, normalize_present_rows(baseline + residuals), dim=0)
    return gains.view(permutations.shape[1], -1)
