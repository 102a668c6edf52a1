"""RSA between the spaces of models, with the tables that give chosen pairs their intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.normalization import Measure, build_cells
from restabench.analyses.responses import get_unit_rows
from restabench.analyses.rsa.model_rdms import ModelSpaces
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.sampling.timeline import Timeline
from restabench.specs.feature_request import FeatureRequest
from restabench.stats.cells import CellLayout, Cells
from restabench.stats.memory import get_batch_size
from restabench.stats.pairs import compute_lags
from restabench.stats.rsa import RdmNormalizer, Similarities, compare_all
from restabench.stats.status import Status, create_status
from restabench.stimuli.run import Run


class SpaceComparison(NamedTuple):
    """`scores` is (space_count, other_space_count), and `cells` is (pair_count, cell_count).

    Both are on the host. A row of `cells` sums to its score, and is NaN if that is undefined.
    """

    scores: Similarities
    cells: np.ndarray


def build_text_cells(dataset: Dataset) -> dict[Run, Cells]:
    """Return the cells of all units of `dataset`, in each run that has enough of them."""
    return build_cells({run: Timeline(get_unit_rows(run), run.sampling) for run in dataset.runs})


def compare_spaces(
    features: FeatureSet,
    requests: Sequence[FeatureRequest],
    other_requests: Sequence[FeatureRequest],
    run: Run,
    measure: Measure,
    cells: Cells | None,
    pairs: np.ndarray,
) -> SpaceComparison:
    """Compare each layer of each of `requests` with each layer of each of `other_requests`.

    Parameters
    ----------
    features, requests, other_requests, run : the spaces on each side
    measure : how to compare them
    cells : the cells of `run`, if it has any
    pairs : (pair_count, 2), the indices on each side of the pairs to split by cell
    """
    device, is_symmetric = torch.device(features.device), requests == other_requests
    layout = CellLayout(cells, None, device) if cells else None
    normalizer = RdmNormalizer(
        measure.metric,
        compute_lags(torch.as_tensor(get_unit_rows(run))),
        measure.comparison,
        pair_order=layout.order_pairs() if layout else None,
        device=device,
    )
    spaces, other_spaces = (ModelSpaces(features, x, run) for x in (requests, other_requests))
    shape = spaces.count, other_spaces.count
    values = torch.empty(shape, dtype=torch.float64, device=device)
    status = create_status(shape, Status.DEFINED, device)
    by_cell = torch.zeros(len(pairs), len(cells.blocks) if cells else 0, device=device)
    for rows in spaces.chunks:
        left = normalizer.normalize_rdms(spaces.compute_rdms(rows, measure.config))
        for columns in other_spaces.chunks:
            right = left
            if not (is_symmetric and rows == columns):
                right = normalizer.normalize_rdms(
                    other_spaces.compute_rdms(columns, measure.config)
                )
            values[rows, columns], status[rows, columns] = compare_all(left, right)
            local = pairs - [rows.start, columns.start]
            is_inside = (local >= 0) & (local < [len(left.status), len(right.status)])
            if layout and len(inside := np.flatnonzero(is_inside.all(1))):
                indices = torch.as_tensor(inside, device=device)
                by_cell[indices] = split_correlations(
                    layout, left.values, right.values, local[inside]
                )
    scores, on_host = Similarities(values.cpu(), status.cpu()), by_cell.cpu().numpy()
    on_host[scores.status.numpy()[*pairs.T] != 0] = np.nan
    return SpaceComparison(scores, on_host)


def split_correlations(
    layout: CellLayout, left: Tensor, right: Tensor, pairs: np.ndarray
) -> Tensor:
    """Split correlations by cell, such that the variance over cells is that of the correlation.

    Plain products vary with the norms of their cells even if r is 1. So a cell holds its share of
    r, plus the influence function of r, `x * y - r * (x**2 + y**2) / 2`, which sums to 0.

    Parameters
    ----------
    layout : the order of the values
    left, right : (rdm_count, value_count), normalized RDMs
    pairs : (pair_count, 2), indices into `left` and `right`

    Returns
    -------
    (pair_count, cell_count)
    """
    rows, columns = torch.as_tensor(pairs.T.copy(), device=left.device)
    batch_size = get_batch_size(left.device, left.shape[1])
    left_squares, right_squares = (
        torch.cat([layout.sum_cells(batch.square()) for batch in side.split(batch_size)])
        for side in (left, right)
    )
    products = torch.cat(
        [
            layout.sum_cells(left.index_select(0, i).mul_(right.index_select(0, j)))
            for i, j in zip(rows.split(batch_size), columns.split(batch_size), strict=True)
        ]
    )
    mean_squares = (left_squares[rows] + right_squares[columns]) / 2
    return products + products.sum(1, keepdim=True) * (layout.shares - mean_squares)
