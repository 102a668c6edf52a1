"""Estimates with confidence intervals, and the headline's tables that they are computed from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from restabench.results.variance import (
    Variance,
    center_cells,
    compute_variance,
)

# The ranked metrics for which each block is scored by a regression fitted to the other blocks.
CROSS_VALIDATED_METRICS = ("gain", "r_partial", "delta_log_likelihood")


class Estimate(NamedTuple):
    """A score or a difference, with its 95% interval if there are enough blocks for one."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def is_above_zero(self) -> bool:
        """Whether there is an interval, and all of it is positive."""
        return self.low is not None and self.low > 0

    @property
    def contains_zero(self) -> bool:
        """Whether there is an interval, and it contains zero."""
        return self.low is not None and self.high is not None and self.low <= 0 <= self.high

    def negate(self) -> Estimate:
        """Return the estimate of `-value`."""
        if self.low is None or self.high is None:
            return Estimate(-self.value)
        return Estimate(-self.value, -self.high, -self.low)


class Statistic(NamedTuple):
    """A score or a difference, with its sampling variance if there are enough blocks for one."""

    value: float
    variance: float | None = None
    degrees_of_freedom: float = 0

    @classmethod
    def from_variance(cls, value: float, variance: Variance) -> Statistic:
        """Combine `value` with its single `variance`, which may be NaN."""
        if np.isnan(variance.value):
            return cls(value)
        return cls(value, float(variance.value), float(variance.degrees_of_freedom))

    def compute_p_value(self) -> float | None:
        """Return the two-sided p-value of `value` against 0, or None without a variance."""
        from scipy.special import stdtr

        if not self.variance:
            return None if self.variance is None else float(self.value == 0)
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.value) / self.variance**0.5))

    def estimate(self) -> Estimate:
        """Return `value` with its interval, from Student's t distribution."""
        if self.variance is None:
            return Estimate(self.value)
        margin = float(Variance(self.variance, self.degrees_of_freedom).compute_margin())
        return Estimate(self.value, self.value - margin, self.value + margin)

    def scale(self, factor: float) -> Statistic:
        """Return the statistic of `factor` times `value`."""
        variance = None if self.variance is None else factor**2 * self.variance
        return Statistic(factor * self.value, variance, self.degrees_of_freedom)


def average_independent(statistics: Sequence[Statistic]) -> Statistic:
    """Average independent `statistics`, with the Welch-Satterthwaite degrees of freedom."""
    count = len(statistics)
    mean = sum(statistic.value for statistic in statistics) / count
    parts = [(s.variance, s.degrees_of_freedom) for s in statistics if s.variance is not None]
    if len(parts) < count:
        return Statistic(mean)
    total_variance = sum(variance for variance, _ in parts)
    denominator = sum(variance**2 / degrees_of_freedom for variance, degrees_of_freedom in parts)
    degrees_of_freedom = total_variance**2 / denominator if denominator else parts[0][1]
    return Statistic(mean, total_variance / count**2, degrees_of_freedom)


@dataclass(frozen=True)
class BlockScores:
    """A score, decomposed by subject and by cell. A cell is a pair of blocks, or one block twice.

    Attributes
    ----------
    values : (subject_count, cell_count), which sum to the score. NaN where a subject lacks a run.
    blocks : (cell_count, 2), the indices of each cell's blocks
    weights : (cell_count,), proportional to each cell's expected share of a score
    cross_validated : whether each block was scored by a regression fitted to the other blocks
    """

    values: np.ndarray
    blocks: np.ndarray
    weights: np.ndarray
    cross_validated: bool = False

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], metric: str = "rsa_lag") -> BlockScores:
        """Decode `stored`, the table of `metric` in a headline result's `details["tables"]`."""
        return cls(
            values=np.array(stored["values"], np.float64),
            blocks=np.array(stored["blocks"]),
            weights=np.array(stored["weights"], np.float64),
            cross_validated=metric in CROSS_VALIDATED_METRICS,
        )

    @property
    def subject_count(self) -> int:
        """The number of subjects."""
        return len(self.values)

    @property
    def block_count(self) -> int:
        """The number of blocks that at least one subject has data for."""
        return len(np.unique(self.blocks[~np.isnan(self.values).all(0)]))

    def estimate(self) -> Estimate:
        """Estimate the score. It has an interval if there are at least `MIN_BLOCKS` blocks."""
        return self.compute_statistic().estimate()

    def compute_statistic(self) -> Statistic:
        """Compute the score, and its variance if there are at least `MIN_BLOCKS` blocks."""
        return self._compute_sum(self.values)

    def compute_difference(self, other: BlockScores) -> Statistic:
        """Compute this score minus `other`, paired by subject and cell.

        The difference has no variance unless both were scored on the same subjects and cells.
        """
        is_paired = np.array_equal(self.blocks, other.blocks) and np.array_equal(
            np.isnan(self.values), np.isnan(other.values)
        )
        if not is_paired:
            return Statistic(float(np.nansum(self.values) - np.nansum(other.values)))
        return self._compute_sum(self.values - other.values)

    def _compute_sum(self, values: np.ndarray) -> Statistic:
        residuals = center_cells(values, self.weights)
        variance = compute_variance(residuals, self.blocks, self.cross_validated)
        return Statistic.from_variance(float(np.nansum(values)), variance)
