"""`rsa_residual` at each of many times, without storing the responses' similarity at any of them.

Centering by lag and regressing out the hat matrix are linear, so they are applied to sums over each
cell instead of to its pairs. Each pair is then computed once, and serves every design.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.stats.linalg import multiply_transposed
from restabench.stats.residual_rsa import PairLayout, list_cell_blocks

_MAX_TILE_ROWS = 144
# A difference of float32 sums of squares is rounding error below this fraction of them.
_MIN_REMAINING_SQUARES = 1e-5


class _Tile(NamedTuple):
    """The pairs of `rows` with `columns`, which are at `pairs` in a vector over all pairs."""

    rows: slice
    columns: slice
    pairs: slice


class TiledPairLayout(PairLayout):
    """A `PairLayout` that stores pairs cell by cell, in rectangular tiles.

    Parameters
    ----------
    run_rows, passages, blocks : (row_count,), as in `PairLayout`, but on the host
    block_count : the number of blocks, which may include some without rows
    device : where the tensors are created
    """

    def __init__(
        self,
        run_rows: np.ndarray,
        passages: np.ndarray,
        blocks: np.ndarray,
        block_count: int,
        device: torch.device,
    ) -> None:
        bounds = np.searchsorted(blocks, np.arange(block_count + 1)).tolist()
        chunks = [_split_rows(start, stop) for start, stop in pairwise(bounds)]
        self._tiles_by_cell: list[list[_Tile]] = []
        stop = 0
        for first, second in list_cell_blocks(block_count).tolist():
            self._tiles_by_cell.append([])
            for rows in chunks[first]:
                for columns in (chunk for chunk in chunks[second] if chunk.start >= rows.start):
                    size = (rows.stop - rows.start) * (columns.stop - columns.start)
                    pairs = slice(stop, stop := stop + size)
                    self._tiles_by_cell[-1].append(_Tile(rows, columns, pairs))
        self.pair_count = stop
        labels = torch.as_tensor(np.stack([run_rows, passages, blocks]), device=device)
        super().__init__(labels[0], labels[1], labels[2], int(run_rows.max()), block_count)

    def collect_pairs(self, compute_strip: Callable[[slice, slice], Tensor]) -> Tensor:
        tiles = (tile for _, tile in self._iterate_tiles())
        return torch.cat([_flatten_tile(compute_strip(t.rows, t.columns), t) for t in tiles])

    def score_series(self, responses: Tensor, hat: Tensor, designs: Tensor) -> Tensor:
        """Score each design at each time, as `ResidualSimilarity.score_cells` does for one.

        Parameters
        ----------
        responses : (time_count, row_count, column_count), residualized
        hat : (pair_count,), from `ResidualPairs`
        designs : (design_count, pair_count), each from `ResidualPairs.normalize_design`

        Returns
        -------
        (design_count, time_count, cell_count). NaN where a cell has no pair, and at a time whose
        similarity is constant at each lag.
        """
        time_count = len(responses)
        products = responses.new_zeros(self._cell_count, 1 + len(designs), time_count)
        squares = responses.new_zeros(time_count, dtype=torch.float64)
        class_sums = responses.new_zeros(time_count, self._class_count)

        def select_pairs(pairs: slice) -> tuple[Tensor, Tensor]:
            return torch.cat([hat[None, pairs], designs[:, pairs]]), self._classes[pairs].long()

        for cell, tile in self._iterate_tiles():
            gram = responses[:, tile.rows] @ responses[:, tile.columns].mT
            similarities = _flatten_tile(gram, tile)
            vectors, classes = select_pairs(tile.pairs)
            products[cell] += multiply_transposed(vectors, similarities)
            squares += torch.linalg.vector_norm(similarities, dim=1).square()
            class_sums.scatter_add_(1, classes.expand_as(similarities), similarities)

        class_means = class_sums / self._class_sizes
        for cell, tiles in enumerate(self._tiles_by_cell):
            if tiles:
                vectors, classes = select_pairs(slice(tiles[0].pairs.start, tiles[-1].pairs.stop))
                sums = vectors.new_zeros(len(vectors), self._class_count)
                sums.scatter_add_(1, classes.expand_as(vectors), vectors)
                products[cell] -= multiply_transposed(sums, class_means)

        hat_weights = products[:, 0].sum(0)
        hat_products = torch.stack([self.sum_cells(design * hat) for design in designs], 1)
        scores = products[:, 1:] - hat_products[..., None] * hat_weights
        remaining = squares - (class_sums * class_means).sum(1) - hat_weights.square()
        is_varying = remaining > _MIN_REMAINING_SQUARES * squares
        scores *= torch.where(is_varying, remaining.rsqrt(), torch.nan).float()
        return scores.permute(1, 2, 0).masked_fill(self.cell_sizes == 0, torch.nan)

    def _iterate_tiles(self) -> Iterable[tuple[int, _Tile]]:
        return ((cell, tile) for cell, tiles in enumerate(self._tiles_by_cell) for tile in tiles)


def _split_rows(start: int, stop: int) -> list[slice]:
    """Split the rows from `start` to `stop` evenly, into chunks of at most `_MAX_TILE_ROWS`."""
    chunk_count = -(-(stop - start) // _MAX_TILE_ROWS)
    bounds = np.linspace(start, stop, chunk_count + 1).round().astype(int).tolist()
    return [slice(*pair) for pair in pairwise(bounds)]


def _flatten_tile(values: Tensor, tile: _Tile) -> Tensor:
    """Flatten the last two axes of `values`, with zeros on and below the matrix's diagonal."""
    return (values.triu_(1) if tile.rows == tile.columns else values).flatten(-2)
