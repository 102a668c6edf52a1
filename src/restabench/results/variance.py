"""The sampling variance of a score, with both blocks of time and subjects as random samples.

All subjects hear the same story, so their errors are correlated, and a test over subjects alone
has too many false positives.
"""

from typing import NamedTuple

import numpy as np

CONFIDENCE_LEVEL = 0.95
MIN_SUBJECTS = 5
MIN_BLOCKS = 8


class Variance(NamedTuple):
    """`value` is NaN where there are too few blocks. Both fields have the same shape."""

    value: np.ndarray | float
    degrees_of_freedom: np.ndarray | float

    def compute_margin(self) -> np.ndarray:
        """Return the half-width of the confidence interval."""
        from scipy.special import stdtrit

        return stdtrit(self.degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) * np.sqrt(self.value)


def center_cells(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Subtract from each of `values` its expected share of their sum.

    Parameters
    ----------
    values : (..., subject_count, cell_count), which sum to a score. NaN is no data, and stays.
    weights : (cell_count,), proportional to each cell's expected share of a subject's score
    """
    shares = np.where(np.isnan(values), 0, weights.astype(values.dtype))
    subject_totals = shares.sum(-1, keepdims=True)
    subject_counts = np.count_nonzero(subject_totals, axis=-2, keepdims=True)
    shares /= np.where(subject_totals > 0, subject_totals * subject_counts, 1)
    return values - np.nansum(values, (-2, -1), keepdims=True) * shares


def sum_blocks(residuals: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Sum `residuals`, (..., cell_count), over the cells that touch each block.

    `blocks` is (cell_count, 2). Returns (..., block_count).
    """
    incidence = (blocks[:, :, None] == np.arange(blocks.max() + 1)).any(1).astype(residuals.dtype)
    return (residuals.reshape(-1, len(blocks)) @ incidence).reshape(*residuals.shape[:-1], -1)


def compute_variance(residuals: np.ndarray, blocks: np.ndarray, cross_validated: bool) -> Variance:
    """Estimate the variance of a score, clustered by subject and by block.

    Parameters
    ----------
    residuals : (..., subject_count, cell_count), from `center_cells`, or a difference of those
    blocks : (cell_count, 2), the blocks of each cell
    cross_validated : whether each block was scored by a regression fitted to the other blocks
    """
    has_data = ~np.isnan(residuals)
    residuals = np.where(has_data, residuals, 0)
    is_off_diagonal = (blocks[:, 0] != blocks[:, 1]).astype(residuals.dtype)

    def sum_block_squares(rows: np.ndarray) -> np.ndarray:
        squares = rows**2
        # A cell of two different blocks is in the sums of both.
        block_squares = (sum_blocks(rows, blocks) ** 2).sum(-1) - squares @ is_off_diagonal
        return np.maximum(block_squares, squares.sum(-1))

    return combine_variances(
        block_squares=sum_block_squares(residuals.sum(-2)),
        subject_squares=(residuals.sum(-1) ** 2).sum(-1),
        interaction_squares=sum_block_squares(residuals).sum(-1),
        block_count=np.count_nonzero(sum_blocks(has_data.any(-2).astype(np.float32), blocks), -1),
        subject_count=has_data.any(-1).sum(-1),
        cross_validated=cross_validated,
    )


def combine_variances(
    *,
    block_squares: np.ndarray,
    subject_squares: np.ndarray,
    interaction_squares: np.ndarray | float,
    block_count: np.ndarray | int,
    subject_count: np.ndarray | int,
    cross_validated: bool,
) -> Variance:
    """Combine sums of squared residuals into a variance. All arrays have the same shape.

    `block_squares` are over the `block_count` blocks, `subject_squares` over the `subject_count`
    subjects, and `interaction_squares` over each subject's blocks. See `compute_variance` for
    `cross_validated`.
    """
    block_count, subject_count = np.asarray(block_count), np.asarray(subject_count)
    correction = np.where(block_count < MIN_BLOCKS, np.nan, block_count / (block_count - 4).clip(1))
    # Two blocks that agree by chance raise each other's held-out scores. Their errors are then
    # correlated, which can double the variance that a sum of squares estimates.
    by_block = block_squares * correction * (2 if cross_validated else 1)
    by_subject = subject_squares * subject_count / (subject_count - 1).clip(1)
    # Both of those include the interaction of subjects and blocks.
    two_way = by_subject + by_block - interaction_squares * correction
    has_subjects = subject_count >= MIN_SUBJECTS
    return Variance(
        np.where(has_subjects, np.maximum(two_way, np.maximum(by_subject, by_block)), by_block),
        np.where(has_subjects, np.minimum(subject_count, block_count), block_count).clip(2) - 1,
    )
