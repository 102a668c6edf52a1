import numpy as np
import pytest
import torch

from restabench.stats.cells import CellLayout, Cells, score_held_out_cells, select_layers
from restabench.stats.nulls import compute_permuted_products
from restabench.stats.pairs import find_pair_indices

CPU = torch.device("cpu")


def draw_rdms(rdm_count, unit_count):
    shape = rdm_count, unit_count * (unit_count - 1) // 2
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def mask_cells(cells, unit_blocks):
    """Return (cell_count, pair_count): whether each pair of `unit_blocks` is in each cell."""
    pair_blocks = unit_blocks[np.stack(np.triu_indices(len(unit_blocks), 1), 1)]
    return torch.as_tensor((pair_blocks == cells.blocks[:, None]).all(2))


def test_cells_omit_block_pairs_without_unit_pairs():
    cells = Cells(np.array([0, 0, 0, 1, 2, 2]))
    assert cells.blocks.tolist() == [[0, 0], [0, 1], [0, 2], [1, 2], [2, 2]]
    assert cells.pair_counts.tolist() == [3, 3, 6, 2, 1]


@pytest.mark.parametrize("units", [np.arange(8), np.array([0, 2, 4, 6, 7])], ids=["all", "5"])
def test_layout_splits_products_by_block_pair(units):
    cells = Cells(np.array([3, 3, 3, 4, 5, 5, 6, 6]))
    layout, (left, right) = CellLayout(cells, units, CPU), draw_rdms(5, len(units)).split([2, 3])
    masks, order = mask_cells(cells, cells.unit_blocks[units]), layout.order_pairs()
    expected = torch.stack([left * mask @ right.T for mask in masks], 2)
    torch.testing.assert_close(layout.compute_products(left[:, order], right[:, order]), expected)
    torch.testing.assert_close(layout.sum_cells(left[:, order]), left @ masks.T.float())


def test_rebalanced_cells_follow_weights_of_all_units():
    cells = Cells(np.repeat([0, 1, 2], 4))
    layout = CellLayout(cells, np.array([0, 1, 2, 3, 4]), CPU)
    balanced = layout.rebalance(0.3 * layout.shares)
    expected = 0.3 * np.array([6, 16, np.nan, 6, np.nan, np.nan]) / 28
    np.testing.assert_allclose(balanced, expected, atol=1e-7)


@pytest.mark.parametrize("unit_count", [12, 13])
@pytest.mark.parametrize("is_circular", [True, False])
def test_permuted_products_match_permuted_rdms(unit_count, is_circular):
    cells, rng = Cells(2 + np.arange(unit_count) // 4), np.random.default_rng(0)
    units, rdms = np.arange(unit_count), draw_rdms(4, unit_count)
    permutations = [np.roll(units, i) if is_circular else rng.permutation(units) for i in (0, 3, 7)]
    masked = rdms[0] * mask_cells(cells, cells.unit_blocks)
    expected = [rdms[1:, find_pair_indices(order, unit_count)] @ masked.T for order in permutations]
    actual = compute_permuted_products(rdms[1:], rdms[0], np.array(permutations), cells)
    torch.testing.assert_close(actual, torch.stack(expected))


def test_layer_is_not_scored_on_cells_that_selected_it():
    cell_folds = torch.triu_indices(5, 5).T
    scores = torch.zeros(2, len(cell_folds))
    scores[0] = 0.1
    scores[1, 0] = 100  # layer 1 scores only within fold 0
    selected_layers = select_layers(scores, cell_folds, fold_count=5)
    assert selected_layers.tolist() == [0, 1, 1, 1, 1]
    assert score_held_out_cells(scores, cell_folds, selected_layers).max() == pytest.approx(0.1)
