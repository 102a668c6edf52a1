"""P-values for a family of correlated scores, corrected by the maximum statistic.

Each score has the t statistic of its interval. Under the null, the blocks' residuals keep their
joint distribution when they are rotated, so random rotations give the distribution of the largest t
in the family (a rotation test), with no refitting.
"""

import numpy as np
from scipy.special import stdtr

from restabench.results.cell_tables import CellTable
from restabench.results.variance import center_cells, compute_variance, sum_blocks

ROTATION_COUNT = 9_999


def compute_corrected_p_values(values: np.ndarray, table: CellTable) -> np.ndarray:
    """Test whether each score is above 0, with a family-wise error rate over all of them.

    Parameters
    ----------
    values : (curve_count, time_count, subject_count, cell_count), a part of `table.values`
    table : gives the cells

    Returns
    -------
    (curve_count, time_count), NaN where a score has no interval. A p-value is at least the
    two-sided one of its interval, so a significant score always has an interval above 0.
    """
    p_values, block_sums = map(np.stack, zip(*(_test_curve(v, table) for v in values), strict=True))
    is_defined = ~np.isnan(p_values)
    if not is_defined.any():
        return p_values
    min_p_values = _simulate_min_p_values(block_sums[is_defined])
    corrected = (1 + np.searchsorted(min_p_values, p_values, "right")) / (1 + ROTATION_COUNT)
    return np.where(is_defined, np.maximum(corrected, np.minimum(2 * p_values, 1)), np.nan)


def _test_curve(values: np.ndarray, table: CellTable) -> tuple[np.ndarray, np.ndarray]:
    """Return each time's one-sided p-value, and its residuals as (time_count, block_count)."""
    subject_counts = (~np.isnan(values).all(-1)).sum(-1).clip(1)
    shares = values / subject_counts[:, None, None]
    residuals = center_cells(shares, table.weights)
    variance = compute_variance(residuals, table.blocks, table.cross_validated)
    # A design within the nuisance scores exactly 0, with no variance.
    errors = np.sqrt(np.where(variance.value == 0, np.inf, variance.value))
    p_values = stdtr(variance.degrees_of_freedom, -np.nansum(shares, (1, 2)) / errors)
    return p_values, sum_blocks(np.nansum(residuals, 1), table.blocks)


def _simulate_min_p_values(block_sums: np.ndarray) -> np.ndarray:
    """Return the smallest p-value of the family in each rotation, in increasing order.

    `block_sums` is (score_count, block_count).
    """
    has_data = block_sums.any(0)
    if (block_count := int(has_data.sum())) < 3:
        return np.zeros(ROTATION_COUNT)
    directions = np.random.default_rng(0).standard_normal((ROTATION_COUNT, block_count))
    residuals = _standardize_rows(block_sums[:, has_data])
    batches = np.array_split(_standardize_rows(directions), 20)
    max_r = np.concatenate([(batch @ residuals.T).max(1) for batch in batches])
    # The correlation of any one score with a random direction gives an exact t distribution.
    max_t = max_r * np.sqrt((block_count - 2) / (1 - max_r**2))
    return np.sort(stdtr(block_count - 2, -max_t))


def _standardize_rows(x: np.ndarray) -> np.ndarray:
    centered = x - x.mean(1, keepdims=True)
    norms = np.linalg.norm(centered, axis=1, keepdims=True)
    return centered / np.where(norms > 0, norms, 1)
