"""Banded ridge regression, in which each feature space has its own penalty.

A penalty for each space is equivalent to one alpha and a weight for each space's kernel. The
weights are searched over fixed candidates, as in himalaya's random search.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from restabench.stats.accuracy import RidgeFit, evaluate_predictors
from restabench.stats.folds import Fold
from restabench.stats.predictors import FoldModel, Predictor, select_alphas
from restabench.stats.ridge import compute_inner_errors
from restabench.stats.solver import Design, DesignCache
from restabench.stats.targets import Target

RANDOM_WEIGHTING_COUNT = 12

# The weight of each space. They sum to 1.
type Weighting = tuple[float, ...]


def generate_weightings(space_count: int) -> list[Weighting]:
    """List candidates for `space_count` spaces: each alone, each pair, all, and random mixtures."""
    identity = np.eye(space_count)
    pairs = [first + second for first, second in combinations(identity, 2)]
    # Alternate between sparse and even mixtures. RandomState's stream is frozen.
    random_state = np.random.RandomState(0)
    mixtures = [
        random_state.dirichlet(np.full(space_count, 1.0 if i % 2 else 0.3))
        for i in range(RANDOM_WEIGHTING_COUNT)
    ]
    return _normalize_weightings([*identity, *pairs, np.ones(space_count), *mixtures])


def remove_space(weightings: Sequence[Weighting], index: int) -> list[Weighting]:
    """Set the weight at `index` to 0 in each of `weightings`.

    Every candidate of the full model then has a counterpart, so a useless space gains nothing
    from the coarseness of the search.
    """
    weights = np.array(weightings)
    weights[:, index] = 0
    return _normalize_weightings(list(weights))


def _normalize_weightings(rows: Sequence[np.ndarray]) -> list[Weighting]:
    normalized = (tuple((row / row.sum()).round(6).tolist()) for row in rows if row.any())
    return list(dict.fromkeys(normalized))


class WeightedDesign(Design):
    """The design whose kernel is the sum of those of `spaces`, each times its one of `weights`."""

    def __init__(
        self, spaces: Sequence[Design], weights: Weighting, cache: DesignCache | None = None
    ) -> None:
        self._spaces = [(s, weight) for s, weight in zip(spaces, weights, strict=True) if weight]
        self.row_count, self.cache = spaces[0].row_count, cache
        self.feature_count = sum(space.feature_count for space, _ in self._spaces)

    @cached_property
    def features(self) -> Tensor:
        return torch.cat([space.features * weight**0.5 for space, weight in self._spaces], 1)

    @cached_property
    def kernel(self) -> Tensor:
        (first, first_weight), *others = self._spaces
        kernel = first.kernel * first_weight
        for space, weight in others:
            kernel.add_(space.kernel, alpha=weight)
        return kernel


def fit_banded_ridge(
    build_design: Callable[[Weighting], Design],
    searches: Sequence[Sequence[Weighting]],
    targets: Sequence[Target],
    folds: Sequence[Fold],
    blocks: np.ndarray | None = None,
) -> Iterator[list[RidgeFit]]:
    """Yield, for each of `targets`, the held-out accuracy of each of `searches`.

    Parameters
    ----------
    build_design : returns the `WeightedDesign` of a weighting
    searches : the candidates of each model. The inner folds select one, and an alpha, for each
        outer fold and group of columns. A candidate of several models is fitted once.
    targets : the responses
    folds : the outer folds
    blocks : (row_count,), the block of each row, by which the accuracy is split
    """
    weightings = list(dict.fromkeys(weighting for search in searches for weighting in search))
    members = [np.array([weightings.index(w) for w in search]) for search in searches]
    by_weighting = [compute_inner_errors(build_design(w), targets, folds) for w in weightings]
    for target, parts in zip(targets, zip(*by_weighting, strict=True), strict=True):
        errors = torch.stack(parts).nan_to_num_(torch.inf)
        # Both are (weighting_count, fold_count, column_count).
        (alpha_indices,) = select_alphas([errors], [target])
        lowest_errors = errors.amin(2)[..., target.groups].cpu().numpy()
        choices = np.stack([indices[lowest_errors[indices].argmin(0)] for indices in members])
        predictors: list[dict[int, Predictor]] = [{} for _ in folds]
        for index in np.unique(choices).tolist():
            design = build_design(weightings[index])
            for k in np.flatnonzero((choices == index).any((0, 2))).tolist():
                is_used = (choices[:, k] == index).any(0)
                predictors[k][index] = _build_candidate_predictor(
                    design, target, folds[k], alpha_indices[index, k], is_used
                )
        combined = [
            list(map(_combine_predictors, predictors, by_fold, strict=True)) for by_fold in choices
        ]
        yield evaluate_predictors(target, folds, combined, blocks)


def _build_candidate_predictor(
    design: Design, target: Target, fold: Fold, alpha_indices: np.ndarray, is_used: np.ndarray
) -> Predictor:
    # Columns that do not use this candidate need no factorization of their own.
    alpha_indices = np.where(is_used, alpha_indices, alpha_indices[is_used.argmax()])
    predict = FoldModel(design, fold).build_predictor(target, alpha_indices)
    if len(target.groups) > len(fold.train_indices):
        return predict
    # For few columns, the predictions take less memory than the design and its factorizations.
    by_chunk = [predict(target.split_fold(y, fold)[0], c) for y, c in target.iterate_chunks()]
    prediction = torch.cat(by_chunk, 1)
    return lambda _, columns: prediction[:, columns].clone()


def _combine_predictors(predictors: dict[int, Predictor], choices: np.ndarray) -> Predictor:
    """Predict each column with the one of `predictors` in `choices`, (column_count,)."""

    def predict(y: Tensor, columns: slice) -> Tensor:
        first, *others = np.unique(choices[columns]).tolist()
        prediction = predictors[first](y, columns)
        for index in others:
            is_chosen = torch.as_tensor(choices[columns] == index, device=y.device)
            prediction = torch.where(is_chosen, predictors[index](y, columns), prediction)
        return prediction

    return predict
