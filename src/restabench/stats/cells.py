"""Splitting an RSA score into cells, and selecting a layer on held-out cells.

A cell holds the pairs of units that fall into one pair of blocks.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from restabench.stats.pairs import map_pairs


class Cells:
    """The cells of one run, from `unit_blocks` of shape (unit_count,), in non-decreasing order.

    Attributes
    ----------
    blocks : (cell_count, 2), the blocks of each cell that has a pair
    pair_counts : (cell_count,)
    weights : (cell_count,), each cell's fraction of the pairs
    """

    def __init__(self, unit_blocks: np.ndarray) -> None:
        self.unit_blocks = unit_blocks
        labels = np.unique(unit_blocks)
        blocks = labels[np.stack(np.triu_indices(len(labels)), 1)]
        pair_counts = _count_cell_pairs(blocks, unit_blocks)
        self.blocks, self.pair_counts = blocks[pair_counts > 0], pair_counts[pair_counts > 0]
        self.weights = self.pair_counts / max(1, self.pair_counts.sum())


class CellLayout:
    """An order of pairs in which each cell is contiguous, and so are all cells of equal size.

    Splitting a dot product by cell then takes one batched product for each size.

    Parameters
    ----------
    cells : the cells of the run
    units : (selected_count,), the units whose pairs are ordered, increasing. None is all units.
    device : where the RDMs are

    Attributes
    ----------
    has_data : (cell_count,), whether both blocks of a cell have any of `units`
    shares : (cell_count,), each cell's fraction of the pairs of `units`
    """

    def __init__(self, cells: Cells, units: np.ndarray | None, device: torch.device) -> None:
        self._cells = cells
        self._unit_blocks = cells.unit_blocks if units is None else cells.unit_blocks[units]
        sizes = _count_cell_pairs(cells.blocks, self._unit_blocks)
        self._pair_count = int(sizes.sum())
        self._ranks = sizes.argsort(kind="stable").argsort()
        self._groups = np.stack(np.unique(sizes, return_counts=True), 1).tolist()
        has_data = np.isin(cells.blocks, self._unit_blocks).all(1)
        shares = sizes / max(1, self._pair_count)
        weights = cells.weights * has_data
        share_errors = weights / (weights.sum() or 1) - shares
        self.has_data = torch.as_tensor(has_data, device=device)
        self.shares = torch.as_tensor(shares, dtype=torch.float32, device=device)
        self._share_errors = torch.as_tensor(share_errors, dtype=torch.float32, device=device)
        self._cell_indices = torch.as_tensor(self._ranks, device=device)

    def order_pairs(self) -> np.ndarray:
        """Return the condensed index of each pair in this layout: (pair_count,)."""
        blocks = self._unit_blocks
        # NumPy sorts 16-bit keys in linear time.
        ranks = np.zeros((self._cells.unit_blocks.max(initial=0) + 1,) * 2, np.uint16)
        ranks[*self._cells.blocks.T] = self._ranks
        pair_ranks = map_pairs(lambda i, j: ranks[blocks[i[:, 0]]][:, blocks[j]], len(blocks))
        return pair_ranks.argsort(kind="stable").astype(np.int32)

    def compute_products(self, left: Tensor, right: Tensor) -> Tensor:
        """Compute each cell's part of all dot products: (left_count, right_count, cell_count).

        `left` is (left_count, value_count), and `right` is (right_count, value_count), from an
        `RdmNormalizer` with this layout.
        """
        *parts, (left_diagonal, right_diagonal) = zip(
            self._split(left), self._split(right), strict=True
        )
        products = torch.cat([x.transpose(0, 1) @ y.permute(1, 2, 0) for x, y in parts])
        return self._restore_order(products.permute(1, 2, 0), left_diagonal @ right_diagonal.T)

    def sum_cells(self, values: Tensor) -> Tensor:
        """Sum `values` from (row_count, value_count) to (row_count, cell_count)."""
        *parts, diagonal = self._split(values)
        return self._restore_order(torch.cat([x.sum(2) for x in parts], 1), diagonal.sum(1))

    def rebalance(self, cell_scores: Tensor) -> Tensor:
        """Make the expected `cell_scores` (..., cell_count) proportional to `Cells.weights`.

        Their sum is unchanged. Without this, a cell that has few of `units` would count as an
        error in an interval. A cell without data becomes NaN.
        """
        balanced = cell_scores + cell_scores.sum(-1, keepdim=True) * self._share_errors
        return balanced.masked_fill_(~self.has_data, torch.nan)

    def _split(self, values: Tensor) -> Iterator[Tensor]:
        """Yield (row_count, cell_count, cell_size) for each size, and then the diagonal, if any."""
        # A square metric has two values for each pair, followed by one for each unit.
        is_square = values.shape[1] == len(self._unit_blocks) ** 2
        start = 0
        for pair_count, cell_count in self._groups:
            size = pair_count * (2 if is_square else 1)
            yield values[:, start : start + size * cell_count].unflatten(1, (cell_count, size))
            start += size * cell_count
        yield values[:, start:]

    def _restore_order(self, by_rank: Tensor, diagonal: Tensor) -> Tensor:
        # The diagonal is in no pair, so it is spread over all cells.
        return by_rank[..., self._cell_indices].addcmul_(diagonal[..., None], self.shares)


def _count_cell_pairs(cell_blocks: np.ndarray, unit_blocks: np.ndarray) -> np.ndarray:
    block_sizes = np.bincount(unit_blocks, minlength=cell_blocks.max(initial=0) + 1)
    first, second = block_sizes[cell_blocks.T]
    return np.where(np.equal(*cell_blocks.T), first * (first - 1) // 2, first * second)


def select_layers(scores: Tensor, cell_folds: Tensor, fold_count: int) -> Tensor:
    """For each fold, select the best layer on the cells that have no unit in that fold.

    Parameters
    ----------
    scores : (..., layer_count, cell_count), with -inf for a layer that must not be selected
    cell_folds : (cell_count, 2), the folds of each cell's two blocks
    fold_count : the number of folds

    Returns
    -------
    (..., fold_count), layer indices
    """
    folds = torch.arange(fold_count, device=scores.device)
    is_training = (cell_folds != folds[:, None, None]).all(2)
    return torch.where(is_training, scores[..., None, :], 0).sum(-1).argmax(-2)


def score_held_out_cells(scores: Tensor, cell_folds: Tensor, selected_layers: Tensor) -> Tensor:
    """Score each cell with the layers that were selected for its two folds, at half weight each.

    Parameters
    ----------
    scores : (..., layer_count, cell_count)
    cell_folds : (cell_count, 2)
    selected_layers : (..., fold_count), from `select_layers`. It is broadcast against `scores`.

    Returns
    -------
    (..., cell_count)
    """
    cell_layers = selected_layers[..., cell_folds.T]
    return scores.gather(-2, cell_layers.expand(*scores.shape[:-2], 2, -1)).mean(-2)
