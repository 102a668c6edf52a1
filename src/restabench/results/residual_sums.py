"""The residuals of a mean of scores, and the variance of any weighted sum of such means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from restabench.results.variance import Variance, combine_variances, compute_variance


class Residuals(NamedTuple):
    """The deviations that make up the sampling error of a mean, labelled so that they pair.

    by_cell : subjects by cells, whose labels are pairs of blocks. None without the side file.
    by_block : the sum over the cells that touch each block
    by_subject : the sum for each subject. Empty for a group response.
    cross_validated : whether each block was scored by a regression fitted to the other blocks
    """

    by_cell: pd.DataFrame | None
    by_block: pd.Series
    by_subject: pd.Series
    cross_validated: bool


def add_residuals(terms: Sequence[tuple[float, Residuals]]) -> Residuals:
    """Return the residuals of a weighted sum, from the weight and the residuals of its `terms`."""

    def add_field[T: (pd.Series, pd.DataFrame)](parts: Sequence[T]) -> T:
        total, *others = (part * weight for part, (weight, _) in zip(parts, terms, strict=True))
        for other in others:
            total = total.add(other, fill_value=0)
        return total

    by_cell, by_block, by_subject, cross_validated = zip(*(t[1] for t in terms), strict=True)
    # A group response cannot be paired with individual subjects cell by cell.
    has_cells = (
        all(part is not None for part in by_cell) and len({s.empty for s in by_subject}) == 1
    )
    return Residuals(
        add_field(by_cell) if has_cells else None,
        add_field(by_block),
        add_field(by_subject),
        any(cross_validated),
    )


def estimate_variance(residuals: Residuals) -> Variance:
    """Estimate the variance of the score with `residuals`: exactly if it has cells."""
    if (by_cell := residuals.by_cell) is None:
        by_block, by_subject = residuals.by_block.to_numpy(), residuals.by_subject.to_numpy()
        return bound_variance(by_block, by_subject, residuals.cross_validated)
    blocks = np.array(by_cell.columns.tolist())
    return compute_variance(by_cell.to_numpy(), blocks, residuals.cross_validated)


def bound_variance(by_block: np.ndarray, by_subject: np.ndarray, cross_validated: bool) -> Variance:
    """Bound a variance from above, by omitting the terms that need the cells.

    Parameters
    ----------
    by_block : (..., block_count), as in `Residuals`
    by_subject : (..., subject_count), with NaN for a subject without a score
    cross_validated : as in `Residuals`
    """
    return combine_variances(
        block_squares=(by_block**2).sum(-1),
        subject_squares=np.nansum(by_subject**2, -1),
        interaction_squares=0.0,
        block_count=by_block.shape[-1],
        subject_count=(~np.isnan(by_subject)).sum(-1),
        cross_validated=cross_validated,
    )
