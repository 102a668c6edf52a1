"""The products of RDMs under many permutations of their units, for null distributions."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from restabench.stats.cells import Cells
from restabench.stats.memory import get_batch_size
from restabench.stats.pairs import expand_to_square, locate_pairs
from restabench.stats.signals import select_columns


def compute_permuted_products(
    permuted: Tensor, fixed: Tensor, permutations: np.ndarray, cells: Cells
) -> Tensor:
    """Compute each cell's part of the dot products of `fixed` with each permutation of `permuted`.

    Parameters
    ----------
    permuted : (rdm_count, pair_count), the RDMs whose units are permuted
    fixed : (pair_count,)
    permutations : (permutation_count, unit_count). Unit i of `fixed` meets unit
        `permutations[k, i]` of `permuted`.
    cells : the cells of `fixed`. The cost grows with their number.

    Returns
    -------
    (permutation_count, rdm_count, cell_count)
    """
    unit_count, offsets = permutations.shape[1], permutations[:, 0]
    if np.array_equal(permutations, (offsets[:, None] + np.arange(unit_count)) % unit_count):
        by_shift = _correlate_circularly(permuted, fixed, cells)
        return by_shift[torch.as_tensor(offsets, device=fixed.device)]
    return _sum_permuted_rows(permuted, fixed, permutations, cells)


def _correlate_circularly(permuted: Tensor, fixed: Tensor, cells: Cells) -> Tensor:
    """Return the products at every shift: (unit_count, rdm_count, cell_count).

    A circular shift rotates each wrapped diagonal, the pairs (i, (i + k) % unit_count) for one k.
    So the products at all shifts are a sum of circular cross-correlations, which an FFT gives.
    """
    device, unit_count, cell_count = fixed.device, len(cells.unit_blocks), len(cells.blocks)
    cell_table = np.zeros((cells.unit_blocks.max() + 1,) * 2, np.int64)
    cell_table[*cells.blocks.T] = cell_table[*cells.blocks.T[::-1]] = np.arange(cell_count)
    cell_of_blocks = torch.as_tensor(cell_table, device=device)
    blocks = torch.as_tensor(cells.unit_blocks, device=device)
    first = torch.arange(unit_count, device=device)
    distances = torch.arange(1, unit_count // 2 + 1, device=device)[:, None]
    spectrum = torch.zeros((), device=device)
    for batch in distances.split(get_batch_size(device, unit_count * cell_count)):
        second = (first + batch) % unit_count
        pairs = locate_pairs(first, second, unit_count)
        # The diagonal at half the length holds each of its pairs twice.
        weighted = fixed[pairs] * torch.where(2 * batch == unit_count, 0.5, 1.0)
        by_cell = fixed.new_zeros(cell_count, *pairs.shape)
        by_cell.scatter_(0, cell_of_blocks[blocks, blocks[second]][None], weighted[None])
        diagonals = select_columns(permuted, pairs.flatten()).unflatten(1, pairs.shape)
        left = torch.fft.rfft(diagonals).permute(2, 0, 1).contiguous()
        right = torch.fft.rfft(by_cell).permute(2, 0, 1).contiguous()
        spectrum = spectrum + left @ right.mH
    return torch.fft.irfft(spectrum, unit_count, 0)


def _sum_permuted_rows(
    permuted: Tensor, fixed: Tensor, permutations: np.ndarray, cells: Cells
) -> Tensor:
    """Sum over the rows of the square `permuted`, each of which serves all permutations at once."""
    device, (permutation_count, unit_count) = fixed.device, permutations.shape
    labels, starts, unit_blocks = np.unique(
        cells.unit_blocks, return_index=True, return_inverse=True
    )
    # A bag holds the columns of one block, under one permutation.
    bag_starts = np.add.outer(np.arange(permutation_count) * unit_count, starts).ravel()
    inverses = permutations.argsort(1).T
    offsets, columns, fixed_rows, fixed_blocks = (
        torch.as_tensor(np.ascontiguousarray(array), device=device)
        for array in (bag_starts, permutations.ravel(), inverses, unit_blocks[inverses])
    )
    units = torch.arange(unit_count, device=device)
    fixed_square = expand_to_square(fixed)
    sums = fixed.new_zeros(permutation_count * len(labels), len(labels), len(permuted))
    first_sums = torch.arange(permutation_count, device=device) * len(labels)
    for unit in range(unit_count):
        # The entry on the diagonal is arbitrary, since its weight is 0.
        row = select_columns(permuted, locate_pairs(units, units[unit], unit_count).clamp_(min=0))
        weights = fixed_square.index_select(0, fixed_rows[unit]).flatten()
        bags = embedding_bag(
            columns, row.T.contiguous(), offsets, mode="sum", per_sample_weights=weights
        )
        sums.index_add_(0, first_sums + fixed_blocks[unit], bags.unflatten(0, (-1, len(labels))))
    first, second = torch.as_tensor(np.searchsorted(labels, cells.blocks.T), device=device)
    by_cell = sums.unflatten(0, (permutation_count, -1))[:, first, second]
    # A pair within one block was counted from both of its units.
    return by_cell.mT * torch.where(first == second, 0.5, 1.0)
