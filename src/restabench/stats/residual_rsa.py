"""`rsa_residual`: RSA between what the nuisance leaves of a design and of a response.

Pairs of rows are stored as strips of the upper triangle, end to end. A strip is a rectangle, so it
also has entries on and below the diagonal. Those are zero, and have a class of their own.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from restabench.stats.linalg import compute_gram
from restabench.stats.residual_space import ResidualGram, ResidualSpace
from restabench.stats.status import Status

# A strip fits in the cache of a CPU, and is worth the launch of a kernel on a GPU.
_CPU_STRIP_ROWS = 128
_GPU_STRIP_ROWS = 1024
# What is left of a row counts as rounding error below this many epsilons of the mean square.
_ROUNDING_EPSILONS = 256
# The same for a centered similarity matrix, as a fraction of its norm before centering.
_MIN_CENTERED_NORM = 1e-4


def list_cell_blocks(block_count: int) -> Tensor:
    """Return the two blocks of every cell, as (cell_count, 2), in the order of cell indices."""
    return torch.tril_indices(block_count, block_count).T.flip(1)


def count_cell_pairs(block_sizes: Tensor) -> Tensor:
    """Return the pairs of rows in each cell, given the rows in each block: (cell_count,)."""
    cell_blocks = list_cell_blocks(len(block_sizes))
    first, second = block_sizes[cell_blocks].T
    is_diagonal = cell_blocks[:, 0] == cell_blocks[:, 1]
    return torch.where(is_diagonal, first * (first - 1) / 2, first * second)


class PairLayout:
    """The lag class and the cell of every pair of rows.

    Parameters
    ----------
    run_rows : (row_count,), the index of each row in its run
    passages : (row_count,), equal for the rows of one run or passage
    blocks : (row_count,), in non-decreasing order
    max_row : the largest of `run_rows`, or any number above it
    block_count : the number of blocks, which may include some without rows
    """

    def __init__(
        self, run_rows: Tensor, passages: Tensor, blocks: Tensor, max_row: int, block_count: int
    ) -> None:
        run_rows, blocks = run_rows.int(), blocks.int()
        self._row_count, self._cell_count = len(run_rows), block_count * (block_count + 1) // 2
        self._strip_rows = _CPU_STRIP_ROWS if run_rows.is_cpu else _GPU_STRIP_ROWS
        self._class_count = 2 * max_row + 3

        def classify_pairs(rows: slice, columns: slice) -> Tensor:
            distances = (run_rows[rows, None] - run_rows[columns]).abs()
            return 1 + 2 * distances + (passages[rows, None] == passages[columns])

        first_cells = blocks * (blocks + 1) // 2
        self._classes = self.collect_pairs(classify_pairs)
        self._cells = self.collect_pairs(lambda i, j: blocks[i, None] + first_cells[j])
        is_pair = (self._classes != 0).float()
        self._class_sizes = self._sum_classes(is_pair).clamp(min=1)
        self.cell_sizes = self.sum_cells(is_pair)

    @property
    def nbytes(self) -> int:
        return self._classes.nbytes + self._cells.nbytes

    def collect_pairs(self, compute_strip: Callable[[slice, slice], Tensor]) -> Tensor:
        """Build a vector over pairs from `compute_strip(rows, columns)`, a part of a matrix."""
        strips = [
            compute_strip(slice(start, start + self._strip_rows), slice(start, None))
            .triu_(1)
            .flatten()
            for start in range(0, self._row_count, self._strip_rows)
        ]
        return torch.cat(strips)

    def center_classes(self, pairs: Tensor) -> Tensor:
        """Subtract from each of `pairs` the mean of its class, in place."""
        means = self._sum_classes(pairs) / self._class_sizes
        return pairs.sub_(means.index_select(0, self._classes))

    def sum_cells(self, pairs: Tensor) -> Tensor:
        """Sum `pairs` within each cell: (cell_count,)."""
        return pairs.new_zeros(self._cell_count).index_add_(0, self._cells, pairs)

    def _sum_classes(self, pairs: Tensor) -> Tensor:
        return pairs.new_zeros(self._class_count).index_add_(0, self._classes, pairs)


class ResidualPairs:
    """Turns Gram matrices into the unit vectors over pairs whose inner product is the score.

    `space` has the nuisance and the prewhitening of the rows, and `layout` their pairs.

    Attributes
    ----------
    hat : the centered hat matrix of the nuisance, as a unit vector over pairs
    """

    def __init__(self, space: ResidualSpace, layout: PairLayout) -> None:
        self._space, self._layout = space, layout
        basis = space.basis.float()
        # Both sides inherit the projection, which would give even white noise a positive score.
        hat = layout.collect_pairs(lambda rows, columns: basis[rows] @ basis[columns].T)
        self.hat, _ = self._normalize_pairs(hat, None)

    def normalize_design(self, design_gram: Tensor) -> Tensor:
        """Return the pairs of the design with `design_gram`: zeros if the nuisance spans it."""
        gram = ResidualGram(self._space, design_gram)
        squares, mean_square = gram.diagonal, design_gram.diagonal().mean()
        is_nonzero = squares > _ROUNDING_EPSILONS * torch.finfo(squares.dtype).eps * mean_square
        scales = torch.where(is_nonzero, squares.rsqrt(), 0)
        cosines = self._layout.collect_pairs(
            lambda i, j: gram.compute_block(i, j).mul_(scales[j]).mul_(scales[i, None])
        )
        return self._normalize_pairs(cosines.float(), self.hat)[0]

    def _normalize_pairs(self, pairs: Tensor, control: Tensor | None) -> tuple[Tensor, Tensor]:
        """Center `pairs`, regress out the unit vector `control`, and scale them to unit norm.

        Also returns whether anything was left. If not, the pairs are zero.
        """
        min_norm = _MIN_CENTERED_NORM * pairs.dot(pairs).sqrt()
        pairs = self._layout.center_classes(pairs)
        if control is not None:
            pairs.addcmul_(control, pairs.dot(control), value=-1)
        norm = pairs.dot(pairs).sqrt()
        return pairs.mul_(torch.where(norm > min_norm, 1 / norm, 0)), norm > min_norm


class ResidualSimilarity(ResidualPairs):
    """The side of `responses`, (row_count, column_count), prepared for comparison with designs.

    `space` and `layout` are as in `ResidualPairs`.
    """

    def __init__(self, responses: Tensor, space: ResidualSpace, layout: PairLayout) -> None:
        super().__init__(space, layout)
        gram = compute_gram(space.residualize(responses))
        pairs = layout.collect_pairs(lambda rows, columns: gram[rows, columns].clone())
        self._pairs, is_varying = self._normalize_pairs(pairs, self.hat)
        self._status = torch.where(is_varying, Status.DEFINED, Status.CONSTANT_AT_EACH_LAG)

    @property
    def nbytes(self) -> int:
        return self.hat.nbytes + self._pairs.nbytes + self._layout.nbytes

    def score_cells(self, design_gram: Tensor) -> tuple[Tensor, Tensor]:
        """Score the design whose Gram matrix is `design_gram`, (row_count, row_count).

        Returns each cell's part of the score, with NaN where a cell has no pair, and the status.
        A design that varies, but lies within the nuisance, scores 0.
        """
        pairs = self.normalize_design(design_gram)
        cell_scores = self._layout.sum_cells(pairs.mul_(self._pairs))
        status = torch.where(design_gram.trace() > 0, self._status, Status.NO_VARYING_FEATURE)
        is_undefined = (self._layout.cell_sizes == 0) | (status != Status.DEFINED)
        return cell_scores.masked_fill_(is_undefined, torch.nan), status.byte()
