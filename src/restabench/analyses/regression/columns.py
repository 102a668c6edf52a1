"""The subject and the regions of each column of a target."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.responses import Regions, get_region_columns
from restabench.datasets.subjects import Subject
from restabench.stats.signals import select_columns


def find_region_voxels(subject: Subject, regions: Regions) -> np.ndarray:
    """Return a mask (column_count,) of the columns of `subject` that are in one of `regions`."""
    is_selected = np.zeros(len(subject.regions), bool)
    for names in regions.values():
        is_selected[get_region_columns(subject, names)] = True
    return is_selected


class ColumnLayout:
    """Columns that are the concatenated `voxels` of some subjects, and belong to `regions`.

    Parameters
    ----------
    voxels : increasing indices into each subject's columns
    regions : the regions to average over
    device : that of the values
    is_group : whether the only subject stands for the mean of all, whose columns correspond
    """

    def __init__(
        self,
        voxels: Mapping[Subject, np.ndarray],
        regions: Regions,
        device: torch.device,
        is_group: bool = False,
    ) -> None:
        self.voxels, self.regions, self.is_group = voxels, regions, is_group
        self._device = device

    def average_regions(self, values: Tensor) -> Tensor:
        """Average `values`, (row_count, column_count), over the columns that have no NaN.

        Returns (row_count, region_count, subject_count).
        """
        columns, cells = self._memberships
        is_defined = ~values.sum(0, keepdim=True).isnan()
        selected = select_columns(torch.cat([values.nan_to_num(), is_defined.to(values)]), columns)
        sums = selected.new_zeros(len(selected), len(self.regions) * len(self.voxels))
        sums.scatter_add_(1, cells.expand_as(selected), selected)
        return (sums[:-1] / sums[-1]).unflatten(1, (len(self.regions), -1))

    def scatter_to_voxels(self, values: np.ndarray) -> Iterator[tuple[Subject, np.ndarray]]:
        """Yield `values`, (..., column_count), on each subject's columns. The others are NaN."""
        start = 0
        for subject, voxels in self.voxels.items():
            by_voxel = np.full((*values.shape[:-1], len(subject.regions)), np.nan, np.float32)
            by_voxel[..., voxels] = values[..., start : (start := start + len(voxels))]
            yield subject, by_voxel

    @cached_property
    def _memberships(self) -> tuple[Tensor, ...]:
        """Pair each column with each of its cells in the grid of regions by subjects."""
        pairs, offset = [], 0
        for subject_index, (subject, voxels) in enumerate(self.voxels.items()):
            positions = np.full(len(subject.regions), -1)
            positions[voxels] = offset + np.arange(len(voxels))
            offset += len(voxels)
            for region_index, names in enumerate(self.regions.values()):
                columns = positions[get_region_columns(subject, names)]
                columns = columns[columns >= 0]
                cell = region_index * len(self.voxels) + subject_index
                pairs.append(np.stack([columns, np.full_like(columns, cell)]))
        return torch.as_tensor(np.hstack(pairs), device=self._device).unbind()
