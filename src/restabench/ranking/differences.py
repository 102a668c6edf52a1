"""The paired differences of all rows of a board, computed in batches."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from restabench.results.intervals import BlockScores, Statistic
from restabench.results.variance import Variance, center_cells, compute_variance

_MAX_BATCH_VALUES = 250_000


def compute_differences(scores: Mapping[str, BlockScores]) -> dict[tuple[str, str], Statistic]:
    """Return `first` minus `second` for each ordered pair `(first, second)` of names in `scores`.

    Each equals `BlockScores.compute_difference`, which is too slow to call for every pair.
    """
    groups: dict[tuple[object, ...], dict[str, BlockScores]] = {}
    for name, table in scores.items():
        layout = table.blocks.tobytes(), table.values.shape, np.isnan(table.values).tobytes()
        groups.setdefault(layout, {})[name] = table
    differences: dict[tuple[str, str], Statistic] = {}
    for group in groups.values():
        differences |= _compute_paired_differences(group)
    for first, second in combinations(scores, 2):
        if (first, second) not in differences:  # they have different subjects or cells
            differences[first, second] = scores[first].compute_difference(scores[second])
        differences[second, first] = differences[first, second].scale(-1)
    return differences


def _compute_paired_differences(
    scores: Mapping[str, BlockScores],
) -> dict[tuple[str, str], Statistic]:
    """Compute each difference of `scores`, which have the same subjects and cells, in one order."""
    names, layout = list(scores), next(iter(scores.values()))
    values = np.stack([table.values for table in scores.values()])
    totals, residuals = np.nansum(values, (1, 2)).tolist(), center_cells(values, layout.weights)
    pairs = np.column_stack(np.triu_indices(len(names), 1))
    batch_size = max(1, _MAX_BATCH_VALUES // layout.values.size)
    differences = {}
    for start in range(0, len(pairs), batch_size):
        batch = pairs[start : start + batch_size]
        variances = compute_variance(
            residuals[batch[:, 0]] - residuals[batch[:, 1]], layout.blocks, layout.cross_validated
        )
        for (i, j), variance in zip(batch.tolist(), np.column_stack(variances), strict=True):
            difference = Statistic.from_variance(totals[i] - totals[j], Variance(*variance))
            differences[names[i], names[j]] = difference
    return differences
