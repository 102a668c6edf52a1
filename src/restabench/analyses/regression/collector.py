"""Gathering the scores of regressions on the device, by region, subject and block."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from restabench.analyses.labeling import get_subject_axis
from restabench.analyses.regression.columns import ColumnLayout
from restabench.analyses.regression.voxel_maps import VoxelMaps
from restabench.analyses.responses import Responses
from restabench.results.cell_tables import CellTable
from restabench.results.scores import Axes, build_scores

NO_VARIANCE_REASON = "no column, or no prediction, varies here"


class ScoreCollector:
    """Averages the terms of each voxel's scores over regions, and transfers them once at the end.

    Parameters
    ----------
    responses : gives the subjects and the device
    axes : the labels of the conditions, then those of `metric` and `region`
    block_sizes : (block_count,), the rows in each block
    maps : receives each voxel's scores, if they are saved
    is_group : whether the scores are those of a group response, which has no subject
    """

    def __init__(
        self,
        responses: Responses,
        axes: Axes,
        block_sizes: np.ndarray,
        maps: VoxelMaps | None = None,
        is_group: bool = False,
    ) -> None:
        self._responses, self._axes, self._maps = responses, axes, maps
        self._block_sizes = block_sizes
        self._subject_axis = {} if is_group else get_subject_axis(responses.dataset)
        subjects = responses.dataset.subjects
        self._subject_indices = {
            subject: 0 if is_group else i for i, subject in enumerate(subjects)
        }
        self._region_indices = {label: i for i, label in enumerate(axes["region"])}
        shape = [*map(len, axes.values()), 1 if is_group else len(subjects), len(block_sizes)]
        self._terms = torch.full(shape, torch.nan, device=responses.device)

    def add_terms(
        self,
        labels: Mapping[str, Any],
        layout: ColumnLayout,
        blocks: np.ndarray,
        terms: Sequence[Tensor],
    ) -> None:
        """Record one fit.

        Parameters
        ----------
        labels : the label of each condition
        layout : describes the columns
        blocks : the block of each row that the columns have
        terms : for each metric, (block_count, column_count), which sums to each column's score
        """
        to_tensor = self._responses.to_tensor
        block_indices = to_tensor(np.unique(blocks))
        terms = [metric_terms.index_select(0, block_indices) for metric_terms in terms]
        if self._maps:
            by_metric = dict(zip(self._axes["metric"], terms, strict=True))
            # Regions that are fitted separately may overlap, so they get separate files.
            region = next(iter(layout.regions)) if len(layout.regions) == 1 else "each"
            is_default = region == "all" or len(layout.regions) == len(self._region_indices)
            map_labels = {**labels, "region": None if is_default else region}
            self._maps.add_maps(map_labels, layout, np.unique_counts(blocks).counts, by_metric)
        means = torch.stack([layout.average_regions(metric_terms) for metric_terms in terms])
        conditions = list(self._axes.items())[:-2]
        destination = self._terms[
            tuple(list(axis).index(labels[name]) for name, axis in conditions)
        ]
        regions = to_tensor([self._region_indices[label] for label in layout.regions])
        subjects = to_tensor([self._subject_indices[subject] for subject in layout.voxels])
        destination[:, regions[:, None], subjects, block_indices[:, None, None]] = means

    def build_scores(
        self, reason: str = NO_VARIANCE_REASON, **columns: Any
    ) -> tuple[xr.DataArray, CellTable]:
        """Return the scores and their table. `columns` have a single value each.

        `reason` says why a score is undefined.
        """
        terms = self._terms.cpu().numpy()
        is_undefined = np.isnan(terms).all(-1)
        values = np.where(is_undefined, np.nan, np.nansum(terms, -1, dtype=np.float64))
        axes = {**self._subject_axis, **self._axes}
        scores = build_scores(np.moveaxis(values, -1, 0), axes, reason, **columns)
        blocks = np.arange(len(self._block_sizes))
        table = CellTable(
            terms,
            self._axes,
            columns,
            np.column_stack([blocks, blocks]),
            self._block_sizes,
            self._subject_axis.get("subject", ()),
            cross_validated=True,
        )
        return scores, table
