"""One subject's responses in one run: finding missing rows and columns, and hashing the rest."""

import hashlib
from typing import NamedTuple

import numpy as np

from restabench.datasets.source import RawResponses
from restabench.datasets.validation import check_response_shape
from restabench.errors import RestabenchError
from restabench.io.files import compute_digest
from restabench.stimuli.run import Run

CONFOUND_SEPARATOR = "+"


class ValidResponses(NamedTuple):
    """Responses that passed every check.

    values : (row_count, column_count), or (row_count, channel_count, time_count) for epochs.
        C-contiguous float32, finite in the present rows.
    is_present : (row_count,), false for a row that was all NaN
    nan_column_count : the number of columns or channels that were all NaN. They are now zeros.
    confounds : (row_count, confound_count), to regress out
    """

    values: np.ndarray
    is_present: np.ndarray
    nan_column_count: int
    confounds: np.ndarray | None

    @property
    def is_constant(self) -> bool:
        """Whether no column varies over the present rows."""
        rows = np.flatnonzero(self.is_present)
        return all(np.array_equal(self.values[row], self.values[rows[0]]) for row in rows[1:])

    def compute_digest(self) -> str:
        """Hash the present rows and their indices, and after a separator, the confounds."""
        if self.is_present.all():
            content = hashlib.sha256(self.values.data)
        else:
            # NaN has many bit patterns, so the missing rows are hashed by their indices.
            content = hashlib.sha256(self.is_present.data)
            edges = np.flatnonzero(np.diff(self.is_present, prepend=False, append=False))
            for start, stop in edges.reshape(-1, 2).tolist():
                content.update(self.values[start:stop].data)
        digest = compute_digest(self.values.shape, content.hexdigest())
        if self.confounds is None:
            return digest
        confounds = self.confounds.astype(np.float32).tolist()
        return digest + CONFOUND_SEPARATOR + compute_digest(confounds)


def validate_responses(
    raw: RawResponses, run: Run, origin: str, time_count: int | None = None
) -> ValidResponses:
    """Check that the rows of `raw` match `run`, and that NaN fills only whole rows or columns.

    Parameters
    ----------
    raw : one subject's responses
    run : the stimuli that they belong to
    origin : the dataset's name in error messages
    time_count : for epochs, the length of their last axis
    """
    check_response_shape(raw, run, origin, time_count)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.require(raw.values, np.float32, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])
        if np.isfinite(values.sum(axis=0)).all():
            return ValidResponses(values, np.ones(len(values), bool), 0, raw.confounds)
    # `fmax` ignores NaN, and needs no temporary array of the size of `values`.
    is_present = ~np.isnan(np.fmax.reduce(values.reshape(len(values), -1), axis=1))
    column_maxima = np.fmax.reduce(values, axis=0).reshape(values.shape[1], -1)
    is_nan_column = np.isnan(column_maxima).all(axis=1)
    if is_nan_column.any():
        values = values.copy()
        values[:, is_nan_column] = 0
    _check_finite(values, is_present, raw.label)
    return ValidResponses(values, is_present, int(is_nan_column.sum()), raw.confounds)


def _check_finite(values: np.ndarray, is_present: np.ndarray, label: str) -> None:
    is_valid = np.isfinite(values)
    is_valid[~is_present] = True
    if is_valid.all():
        return
    index = np.unravel_index(is_valid.argmin(), is_valid.shape)
    axes = ("word", "channel", "time") if values.ndim == 3 else ("row", "column")
    location = ", ".join(f"{axis} {position}" for axis, position in zip(axes, index, strict=True))
    raise RestabenchError(
        f"{label}: {location} (counting from 0) is {values[index]}, and "
        f"{is_valid.size - is_valid.sum():,} values in total are missing or infinite. Interpolate "
        f"them, or set those {axes[0]}s or those {axes[1]}s to all NaN, which excludes them."
    )
