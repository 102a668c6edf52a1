"""Nested cross-validated ridge regression with nuisance regressors, for many subjects at once.

In each outer fold, the nuisance is fitted by least squares and the ridge is fitted to its
residuals, with the alpha that minimizes the error on the inner folds.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.stats.accuracy import RidgeFit, evaluate_predictors
from restabench.stats.folds import Fold
from restabench.stats.inner_folds import compute_errors_from_solvers
from restabench.stats.missing_rows import select_design
from restabench.stats.moments import compute_errors_from_moments, should_use_moments
from restabench.stats.predictors import FoldModel, Predictor, build_predictors, select_alphas
from restabench.stats.solver import ALPHAS, Design, create_solvers
from restabench.stats.targets import Target

__all__ = [
    "ALPHAS",
    "Design",
    "RidgeFit",
    "Target",
    "compute_inner_errors",
    "compute_ridge_weights",
    "evaluate_outer_folds",
    "fit_nested_ridge",
    "predict_held_out_rows",
    "tune_predictors",
]

# Designs share one pass over the responses until they hold this many elements.
_MAX_BATCH_ELEMENTS = 80_000_000


class TunedPredictors(NamedTuple):
    """The `predictors` of one target, indexed by the designs at `design_indices`, then by fold."""

    target_index: int
    design_indices: range
    predictors: list[list[Predictor]]


def compute_inner_errors(
    design: Design, targets: Sequence[Target], folds: Sequence[Fold]
) -> list[Tensor]:
    """Compute the squared validation error of every alpha, summed over the inner folds.

    Parameters
    ----------
    design : the features
    targets : the responses. Where one has a `tuning_target`, the errors are those of the latter.
    folds : the outer folds

    Returns
    -------
    (fold_count, alpha_count, group_count) for each target
    """
    targets = [target.tuning_target or target for target in targets]
    fold_keys = tuple((fold.key, fold.inner_index) for fold in folds)
    errors: dict[Target, Tensor] = {}

    def add_errors(selected_design: Design, selected: Sequence[Target]) -> None:
        uses_moments = should_use_moments(selected_design, selected, folds)
        compute = compute_errors_from_moments if uses_moments else compute_errors_from_solvers
        for target, values in zip(selected, compute(selected_design, selected, folds), strict=True):
            errors[target] = values
            if design.cache and target.key:
                design.cache.put((target.key, fold_keys), [values])

    shared_targets = []
    for target in targets:
        if cached := design.cache and design.cache.get((target.key, fold_keys)):
            errors[target] = cached[0]
        elif (selected_design := select_design(design, target, folds)) is design:
            shared_targets.append(target)
        else:
            add_errors(selected_design, [target])
    if shared_targets:
        add_errors(design, shared_targets)
    return [errors[target] for target in targets]


def evaluate_outer_folds(
    designs: Sequence[Design],
    targets: Sequence[Target],
    folds: Sequence[Fold],
    errors: Sequence[Tensor],
    blocks: np.ndarray | None = None,
) -> Iterator[RidgeFit]:
    """Fit each target with the alphas that minimize `errors`, and yield its held-out accuracy.

    Parameters
    ----------
    designs : one for each fold
    targets : the responses
    folds : the outer folds
    errors : (fold_count, alpha_count, group_count) for each target, from `compute_inner_errors`
    blocks : (row_count,), the block of each row, by which the accuracy is split
    """
    models = [FoldModel(design, fold) for design, fold in zip(designs, folds, strict=True)]
    for target, alpha_indices in zip(targets, select_alphas(errors, targets), strict=True):
        predictors = build_predictors(models, target, alpha_indices)
        yield from evaluate_predictors(target, folds, [predictors], blocks)


def tune_predictors(
    designs: Iterable[Design], targets: Sequence[Target], folds: Sequence[Fold]
) -> Iterator[TunedPredictors]:
    """Select the alphas of each of `designs` for each of `targets`, on the outer `folds`.

    As many designs as fit in memory are yielded together, so that they share a read of the target.
    Each item is emptied when the next one is requested.
    """
    batch: list[tuple[list[FoldModel], list[np.ndarray]]] = []

    def flush_batch(stop: int) -> Iterator[TunedPredictors]:
        for i, target in enumerate(targets):
            predictors = [build_predictors(models, target, alphas[i]) for models, alphas in batch]
            yield TunedPredictors(i, range(stop - len(batch), stop), predictors)
            predictors.clear()  # free them before building those of the next target
        batch.clear()

    design_count = 0
    for design_count, design in enumerate(designs, 1):
        alpha_indices = select_alphas(compute_inner_errors(design, targets, folds), targets)
        batch.append(([FoldModel(design, fold) for fold in folds], alpha_indices))
        # The features, and about four matrices of the size of the kernel, stay in memory.
        rank = min(design.row_count, design.feature_count)
        if len(batch) * design.row_count * (design.feature_count + 4 * rank) > _MAX_BATCH_ELEMENTS:
            yield from flush_batch(design_count)
    if batch:
        yield from flush_batch(design_count)


def fit_nested_ridge(
    designs: Iterable[Design],
    targets: Sequence[Target],
    folds: Sequence[Fold],
    blocks: np.ndarray | None = None,
) -> Iterator[tuple[int, int, RidgeFit]]:
    """Fit each of `designs` to each of `targets`, on the outer `folds`.

    Yields the index of a design, the index of a target, and their accuracy, split by `blocks`.
    """
    for target_index, design_indices, predictors in tune_predictors(designs, targets, folds):
        fits = evaluate_predictors(targets[target_index], folds, predictors, blocks)
        for design_index, fit in zip(design_indices, fits, strict=True):
            yield design_index, target_index, fit


def predict_held_out_rows(
    target: Target, folds: Sequence[Fold], predictors: Sequence[Predictor]
) -> Tensor:
    """Predict each row of `target` from its nuisance and the one of `predictors` of its fold.

    Returns (row_count, column_count), with NaN in the rows that none of `folds` tests.
    """
    chunks = []
    for y, columns in target.iterate_chunks():
        chunks.append(torch.full_like(y, torch.nan))
        for fold, predict in zip(folds, predictors, strict=True):
            residuals, baseline = target.split_fold(y, fold)
            chunks[-1].index_copy_(0, fold.test_indices, predict(residuals, columns).add_(baseline))
    return torch.cat(chunks, 1)


def compute_ridge_weights(features: Tensor, y: Tensor, alphas: Tensor) -> Tensor:
    """Fit a ridge regression on all rows, in float64, with the kernel of `Design(features)`.

    Parameters
    ----------
    features : (row_count, feature_count)
    y : (row_count, column_count)
    alphas : (column_count,), on the scale of `ALPHAS`

    Returns
    -------
    (feature_count, column_count), in the dtype of `features`. `features @ weights` predicts `y`.
    """
    row_count, feature_count = features.shape
    all_rows = np.ones(row_count, bool)
    fold = Fold(all_rows, ~all_rows, features.device)
    (solver,) = create_solvers(Design(features.double()), [fold])
    weights = solver.compute_weights(y.double(), alphas) / feature_count**0.5
    return weights.to(features.dtype)
