"""`r_partial`: the correlation of held-out predictions with responses, beyond a nuisance."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from restabench.stats.folds import Fold
from restabench.stats.linalg import multiply
from restabench.stats.predictors import Predictor
from restabench.stats.ridge import tune_predictors
from restabench.stats.signals import zscore
from restabench.stats.solver import Design
from restabench.stats.targets import Target, compute_pseudoinverse

# A prediction with less than this fraction of its variance left is explained by the controls.
_MIN_REMAINING_VARIANCE = 1e-8


class PartialCorrelation:
    """Correlates predictions with responses over all rows, controlling for a nuisance and folds.

    Parameters
    ----------
    nuisance : (row_count, regressor_count), such as `ResidualSpace.basis`
    folds : the outer folds, whose test sets partition the rows
    blocks : (row_count,), the block of each row, numbered from 0
    block_count : the number of blocks, some of which may have no rows
    """

    def __init__(
        self, nuisance: Tensor, folds: Sequence[Fold], blocks: np.ndarray, block_count: int
    ) -> None:
        self._folds = folds
        self._nuisance = nuisance
        indicators = torch.as_tensor(np.column_stack([fold.test_mask for fold in folds]))
        controls = torch.cat([nuisance, indicators.to(nuisance)], 1)
        self._controls = controls.float()
        self._pseudoinverse = compute_pseudoinverse(controls).float()
        membership = torch.as_tensor(blocks == np.arange(block_count)[:, None])
        self._membership = membership.to(self._controls)

    def correlate(self, predictions: Tensor, responses: Tensor) -> Tensor:
        """Correlate `predictions` with `responses`, both (row_count, column_count).

        Returns (block_count, column_count), which sums to r. A constant column is NaN.
        """
        return self._sum_blocks(predictions, self._normalize_residuals(responses))

    def fit_ridge(
        self, designs: Iterable[Design], targets: Sequence[Target]
    ) -> Iterator[tuple[int, int, Tensor]]:
        """Fit a nested ridge from each of `designs` to each of `targets`. Both hold residuals.

        With many rows and columns, one target for each alpha is much faster than several groups.
        Each fold's predictions are scaled to unit variance, since its alpha sets their scale.
        Yields the index of a design, the index of a target, and the result of `correlate`.
        """
        for index, design_indices, predictors in tune_predictors(designs, targets, self._folds):
            by_chunk = [
                self._score_chunk(y, columns, predictors)
                for y, columns in targets[index].iterate_chunks()
            ]
            for design_index, parts in zip(
                design_indices, zip(*by_chunk, strict=True), strict=True
            ):
                yield design_index, index, torch.cat(parts, 1)

    @cached_property
    def _fold_nuisances(self) -> list[tuple[Tensor, Tensor]]:
        """The nuisance on the training rows of each fold, and its pseudoinverse.

        Residuals of a fit to all rows depend on the test rows. Unless the nuisance is fitted again
        on the training rows, null features score about 0.05 on 360 scans.
        """
        by_fold = (self._nuisance.index_select(0, fold.train_indices) for fold in self._folds)
        return [(x.float(), compute_pseudoinverse(x).float()) for x in by_fold]

    def _score_chunk(
        self, y: Tensor, columns: slice, predictors: Sequence[Sequence[Predictor]]
    ) -> list[Tensor]:
        normalized = self._normalize_residuals(y)
        train_responses = []
        for fold, (nuisance, pseudoinverse) in zip(self._folds, self._fold_nuisances, strict=True):
            train_y = y.index_select(0, fold.train_indices)
            train_responses.append(train_y.addmm_(nuisance, pseudoinverse @ train_y, alpha=-1))
        predictions, terms = torch.zeros_like(y), []
        for by_fold in predictors:
            for fold, train_y, predict in zip(self._folds, train_responses, by_fold, strict=True):
                predictions.index_copy_(0, fold.test_indices, zscore(predict(train_y, columns)))
            terms.append(self._sum_blocks(predictions, normalized))
        return terms

    def _sum_blocks(self, predictions: Tensor, normalized_responses: Tensor) -> Tensor:
        products = self._normalize_residuals(predictions).mul_(normalized_responses)
        return multiply(self._membership, products)

    def _normalize_residuals(self, x: Tensor) -> Tensor:
        residuals = x.addmm(self._controls, multiply(self._pseudoinverse, x), alpha=-1)
        squares = torch.linalg.vecdot(residuals, residuals, dim=0)
        is_varying = squares > _MIN_REMAINING_VARIANCE * torch.linalg.vecdot(x, x, dim=0)
        return residuals.mul_(torch.where(is_varying, squares.rsqrt(), torch.nan))
