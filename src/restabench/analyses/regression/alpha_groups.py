"""Which voxels share a ridge penalty, and which of them select it.

No choice depends on the other regions that a spec lists.
"""

from typing import Literal, NamedTuple

import numpy as np

from restabench.analyses.regression.columns import find_region_voxels
from restabench.analyses.responses import Regions, get_region_columns
from restabench.datasets.dataset import Dataset
from restabench.datasets.subjects import Subject

# Tuning on every voxel of an atlas would take about 30 times as long as the fit itself.
MAX_FULLY_TUNED_REGIONS = 8
MAX_SAMPLED_VOXELS = 16

# The `alpha` of a spec.
type AlphaScope = Literal["subject", "region", "voxel"]


class RegionSet(NamedTuple):
    """`regions` that are fitted together.

    With the `scope` of `region`, they share an alpha unless `is_sampled`. Then they are disjoint,
    and each is tuned on at most `MAX_SAMPLED_VOXELS` evenly spaced voxels.
    """

    regions: Regions
    scope: AlphaScope
    is_sampled: bool = False

    def select_voxels(self, subject: Subject, voxels: np.ndarray) -> np.ndarray:
        """Return those of `voxels`, column indices of `subject`, that are scored."""
        return voxels[find_region_voxels(subject, self.regions)[voxels]]

    def select_tuning_voxels(self, subject: Subject, voxels: np.ndarray) -> np.ndarray:
        """Return those of `voxels`, column indices of `subject`, that select the alphas."""
        if self.scope == "subject":
            return voxels
        voxels = self.select_voxels(subject, voxels)
        if not self.is_sampled:
            return voxels
        groups = self.assign_groups(subject, voxels)
        order, sizes = groups.argsort(kind="stable"), np.bincount(groups)
        fractions = (np.arange(MAX_SAMPLED_VOXELS) + 0.5) / MAX_SAMPLED_VOXELS
        positions = (sizes.cumsum() - sizes)[:, None] + np.outer(sizes, fractions).astype(int)
        return voxels[np.unique(order[positions])]

    def assign_groups(self, subject: Subject, voxels: np.ndarray) -> np.ndarray:
        """Number the alphas of `voxels`, column indices of `subject`, from 0."""
        if self.scope == "voxel":
            return np.arange(len(voxels))
        labels = np.zeros(len(subject.regions), np.int64)
        if self.is_sampled:
            for index, names in enumerate(self.regions.values()):
                labels[get_region_columns(subject, names)] = index
        return np.unique_inverse(labels[voxels]).inverse_indices


def split_regions(dataset: Dataset, regions: Regions, alpha: AlphaScope) -> list[RegionSet]:
    """Split `regions` of `dataset` into the sets that are fitted together with this `alpha`."""
    if alpha != "region":
        return [RegionSet(regions, alpha)]
    is_atlas = len(dataset.regions) > MAX_FULLY_TUNED_REGIONS

    def is_narrow(name: str) -> bool:  # its sample has all of its voxels
        return all(len(s.columns.get(name, ())) <= MAX_SAMPLED_VOXELS for s in dataset.subjects)

    sampled = {
        label: names
        for label, names in regions.items()
        if names == (label,) and (is_atlas or is_narrow(label))
    }
    others = [RegionSet({k: v}, alpha) for k, v in regions.items() if k not in sampled]
    return [*others, RegionSet(sampled, alpha, is_sampled=True)] if sampled else others
