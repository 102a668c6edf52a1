"""Maps of each voxel's scores, with p-values and a false-discovery threshold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from restabench.analyses.regression.columns import ColumnLayout
from restabench.datasets.dataset import Dataset
from restabench.io.files import sanitize_filename
from restabench.results.variance import MIN_BLOCKS

FALSE_DISCOVERY_RATE = 0.05

# The columns that are part of a file's name, in order, and whether their labels are free text.
_FILE_COLUMNS = {"context": False, "layer": False, "delay_s": False}
_FILE_COLUMNS |= dict.fromkeys(["segment", "variant", "region"], True)


def compute_p_values(terms: np.ndarray, block_sizes: np.ndarray) -> np.ndarray:
    """Test whether each column's cross-validated score is above 0, with its variance over blocks.

    Parameters
    ----------
    terms : (block_count, column_count), which sums to the scores
    block_sizes : (block_count,), the rows in each block

    Returns
    -------
    (column_count,), one-sided. They are NaN if there are fewer than `MIN_BLOCKS` blocks.
    """
    from scipy.special import stdtr

    block_count, scores = len(terms), terms.sum(0, dtype=np.float64)
    if block_count < MIN_BLOCKS:
        return np.full_like(scores, np.nan)
    residuals = terms - np.outer(block_sizes / block_sizes.sum(), scores)
    # The variance of an interval for one subject, which is doubled for cross-validation.
    variances = 2 * (residuals**2).sum(0) * block_count / (block_count - 4)
    return stdtr(block_count - 1, -scores / np.sqrt(np.where(variances > 0, variances, np.nan)))


def find_fdr_threshold(p_values: np.ndarray) -> float | None:
    """Return the highest of `p_values` that passes Benjamini and Hochberg's procedure, if any."""
    from scipy.stats import false_discovery_control

    defined = p_values[~np.isnan(p_values)]
    significant = defined[false_discovery_control(defined) <= FALSE_DISCOVERY_RATE]
    return float(significant.max()) if len(significant) else None


class VoxelMaps:
    """The maps of one result on `dataset`. Those of `tested_metrics` get p-values.

    Attributes
    ----------
    files : the content of each file, by name
    """

    def __init__(self, dataset: Dataset, tested_metrics: Sequence[str]) -> None:
        self._dataset, self._tested_metrics = dataset, tested_metrics
        self.files: dict[str, bytes] = {}
        self._thresholds: dict[str, dict[str, Any]] = {}

    @property
    def details(self) -> dict[str, Any]:
        """The threshold of each tested map, for the details of the result."""
        if not self._thresholds:
            return {}
        return {"false_discovery": {"rate": FALSE_DISCOVERY_RATE, "maps": self._thresholds}}

    def add_maps(
        self,
        labels: Mapping[str, Any],
        layout: ColumnLayout,
        block_sizes: np.ndarray,
        terms: Mapping[str, Tensor],
    ) -> None:
        """Add a map for each subject of `layout` and each metric in `terms`.

        Parameters
        ----------
        labels : the label of each condition, which becomes part of the file names
        layout : describes the columns
        block_sizes : (block_count,), the rows in each block
        terms : (block_count, column_count), by metric
        """
        label_parts = [
            f"{name.removesuffix('_s')}-{sanitize_filename(label) if is_free_text else label}"
            for name, is_free_text in _FILE_COLUMNS.items()
            if (label := labels.get(name)) is not None
        ]
        for metric, metric_terms in terms.items():
            for subject, by_voxel in layout.scatter_to_voxels(metric_terms.cpu().numpy()):
                name = "group" if layout.is_group else sanitize_filename(subject.name)
                stem = "_".join([name, *label_parts, metric])
                maps = {"": by_voxel.sum(0)}
                if metric in self._tested_metrics:
                    maps |= self._test_voxels(stem, by_voxel, block_sizes)
                for ending, values in maps.items():
                    files = self._dataset.build_voxel_map_files(subject, values.astype(np.float32))
                    self.files |= {stem + ending + suffix: data for suffix, data in files.items()}

    def _test_voxels(
        self, stem: str, terms: np.ndarray, block_sizes: np.ndarray
    ) -> dict[str, np.ndarray]:
        p_values = compute_p_values(terms, block_sizes)
        if np.isnan(p_values).all():
            return {}
        threshold = find_fdr_threshold(p_values)
        is_significant = p_values <= (-1 if threshold is None else threshold)
        self._thresholds[stem] = {"p_threshold": threshold, "n_voxels": int(is_significant.sum())}
        return {"_p": p_values, "_fdr": np.where(is_significant, terms.sum(0), np.nan)}
