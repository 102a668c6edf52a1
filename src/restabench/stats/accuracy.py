"""Column-wise accuracy of held-out predictions, split by blocks of rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.stats.folds import Fold
from restabench.stats.predictors import Predictor
from restabench.stats.targets import Target
from restabench.stats.threads import map_concurrently

# The predictions of a narrow chunk stay in the processor's cache while they are scored.
_CHUNK_COLUMNS_PER_THREAD = 128
# With few rows, a chunk is widened to this many columns times squared rows, to be worth its calls.
_MIN_CHUNK_COST = 2**27
# With fewer chunks, one thread would wait for the other for too much of the time.
_MIN_CONCURRENT_CHUNKS = 8


def normalize_columns(x: Tensor) -> Tensor:
    """Center the columns of `x`, `(row_count, column_count)`, and scale them to unit norm.

    The dot product of two normalized columns is their Pearson r. A constant column becomes NaN.
    """
    centered = x - x[0]  # exactly zero in a constant column, unlike x - x.mean(0)
    centered -= centered.mean(0)
    return centered.mul_(centered.square().sum(0).rsqrt_())


class RidgeFit(NamedTuple):
    """The held-out accuracy of one design on one target.

    Each field is (block_count, column_count), and sums over blocks to the property of its name.
    A block without rows is 0. Where r is undefined in every fold, its terms are NaN.
    """

    r_terms: Tensor
    error_terms: Tensor
    r_nuisance_terms: Tensor
    nuisance_error_terms: Tensor

    @property
    def r(self) -> Tensor:
        """Pearson r of the nuisance and the design together, averaged over folds."""
        return self.r_terms.sum(0)

    @property
    def r_nuisance(self) -> Tensor:
        """Pearson r of the nuisance alone, averaged over folds."""
        return self.r_nuisance_terms.sum(0)

    @property
    def error(self) -> Tensor:
        """The sum of squared errors of the nuisance and the design together."""
        return self.error_terms.sum(0)

    @property
    def nuisance_error(self) -> Tensor:
        """The sum of squared errors of the nuisance alone."""
        return self.nuisance_error_terms.sum(0)


class _TestBlocks:
    """The blocks of the test rows of `fold` that `target` has. `blocks` is (row_count,)."""

    def __init__(self, target: Target, fold: Fold, blocks: np.ndarray) -> None:
        is_present, test_blocks = target.present_rows[fold.test_mask], blocks[fold.test_mask]
        indices = np.unique(test_blocks)
        membership = (test_blocks == indices[:, None]) & is_present
        self.indices = torch.as_tensor(indices, device=fold.device)
        # Every sum is a product with this matrix, which leaves out the missing rows.
        self.membership = torch.as_tensor(membership).to(target.nuisance)
        self.row_counts = self.membership.sum(1, keepdim=True)
        self.row_count = max(1, int(is_present.sum()))
        self.first_row = int(is_present.argmax())


class PredictionScorer:
    """Scores many predictions of `y`, `(test_count, column_count)`, which is centered in place."""

    def __init__(self, y: Tensor, blocks: _TestBlocks) -> None:
        self._blocks = blocks
        origin = y[blocks.first_row].clone()
        mean = (blocks.membership @ y.sub_(origin)).sum(0) / blocks.row_count
        self._centered, self._mean = y.sub_(mean), origin + mean
        self._sums, self._squares = blocks.membership @ y, blocks.membership @ y.square()
        self._norms = self._squares.sum(0).sqrt()

    def score(self, prediction: Tensor) -> tuple[Tensor, Tensor]:
        """Score `prediction`, which is overwritten.

        Returns the terms of r and of the squared error, each (block_count, column_count). Those of
        r are NaN if either column is constant.
        """
        blocks = self._blocks
        # Subtracting one of its values makes a constant column exactly zero.
        origin = prediction[blocks.first_row].clone()
        sums = blocks.membership @ prediction.sub_(origin)
        products = blocks.membership @ (prediction * self._centered)
        squares = blocks.membership @ prediction.square_()
        mean = sums.sum(0) / blocks.row_count
        norms = (squares.sum(0) - blocks.row_count * mean.square()).sqrt() * self._norms
        r_terms = (products - mean * self._sums) / torch.where(norms > 0, norms, torch.nan)
        offset = origin - self._mean
        offset_error = offset * (2 * (sums - self._sums) + blocks.row_counts * offset)
        return r_terms, squares - 2 * products + self._squares + offset_error


def evaluate_predictors(
    target: Target,
    folds: Sequence[Fold],
    predictors: Sequence[Sequence[Predictor]],
    blocks: np.ndarray | None = None,
) -> list[RidgeFit]:
    """Return the accuracy of several designs on `target`, which is loaded once.

    Parameters
    ----------
    target : the responses
    folds : the outer folds
    predictors : indexed by design, then by fold
    blocks : (row_count,), the block of each row, numbered from 0. By default there is one block.
    """
    if blocks is None:
        blocks = np.zeros(len(target.nuisance), np.int64)
    fold_blocks = [_TestBlocks(target, fold, blocks) for fold in folds]
    # The first entry is the nuisance alone.
    shape = 1 + len(predictors), int(blocks.max()) + 1, len(target.groups)
    r_terms, error_terms = target.nuisance.new_zeros(2, *shape).unbind()
    defined_counts = target.nuisance.new_zeros(shape[0], 1, shape[2])
    responses = target.load()

    def score_chunk(columns: slice) -> None:
        y = target.select(responses[:, columns])
        for fold_index, (fold, test_blocks) in enumerate(zip(folds, fold_blocks, strict=True)):
            residuals, baseline = target.split_fold(y, fold)
            scorer = PredictionScorer(y.index_select(0, fold.test_indices), test_blocks)
            scores = [scorer.score(baseline.clone())]
            for by_fold in predictors:
                scores.append(scorer.score(by_fold[fold_index](residuals, columns).add_(baseline)))
            fold_r, fold_errors = map(torch.stack, zip(*scores, strict=True))
            defined_counts[..., columns] += ~fold_r[:, :1].isnan()
            r_terms[..., columns].index_add_(1, test_blocks.indices, fold_r.nan_to_num_())
            error_terms[..., columns].index_add_(1, test_blocks.indices, fold_errors)

    width = max(_CHUNK_COLUMNS_PER_THREAD, _MIN_CHUNK_COST // len(blocks) ** 2)
    chunks = target.list_chunk_columns(width * torch.get_num_threads())
    is_concurrent = responses.is_cpu and len(chunks) >= _MIN_CONCURRENT_CHUNKS
    list(map_concurrently(score_chunk, chunks, is_concurrent))
    r_terms /= defined_counts
    return [
        RidgeFit(r_terms[i], error_terms[i], r_terms[0], error_terms[0])
        for i in range(1, len(r_terms))
    ]
