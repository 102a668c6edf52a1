"""Sampling schemes. A *row* of responses is one scan of a time course, or one trial."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

# Seconds from a unit to its response. None for trials, where the unit's row is the response.
type Delay = float | None

# An onset that equals a scan's start must not fall into the previous scan by rounding.
_SCAN_TOLERANCE = 1e-9


class Sampling(ABC):
    """How the words of one run map to rows of responses."""

    # Whether a response can be read at a delay after its unit.
    has_delays: ClassVar[bool]

    @property
    @abstractmethod
    def word_rows(self) -> Sequence[int]:
        """The row of each word, in non-decreasing order. A row may be negative."""

    @property
    @abstractmethod
    def row_duration_s(self) -> float:
        """The duration that converts block lengths, fold gaps and shifts to rows."""

    @property
    @abstractmethod
    def passages(self) -> Sequence[int] | None:
        """The passage of each row, numbered from 0. None if the run is one continuous passage."""

    def resolve_delays(self, delays_s: Sequence[float]) -> list[Delay]:
        """Return the delays that this sampling can provide for the requested `delays_s`."""
        return list(delays_s) if self.has_delays else [None]

    def get_row_offset(self, delay_s: Delay) -> float:
        """Convert `delay_s`, from `resolve_delays`, to a fractional number of rows."""
        return (delay_s or 0) / self.row_duration_s

    def get_passages(self, rows: np.ndarray) -> np.ndarray:
        """Return the passage of each of `rows`. Both have shape (row_count,)."""
        return np.zeros_like(rows) if self.passages is None else np.asarray(self.passages)[rows]

    def get_covariates(self, rows: np.ndarray) -> np.ndarray:
        """Return the nuisance regressors of `rows`, as (row_count, covariate_count)."""
        return np.empty((len(rows), 0))


@dataclass(frozen=True, eq=False)
class ScanSampling(Sampling):
    """A time course, where scan k starts at `first_scan_s + k * tr_s`.

    `onsets_s` has the onset of each word, on the same clock.
    """

    has_delays = True

    onsets_s: Sequence[float]
    tr_s: float
    first_scan_s: float = 0.0

    @cached_property
    def word_rows(self) -> list[int]:
        return [
            math.floor((onset_s - self.first_scan_s) / self.tr_s + _SCAN_TOLERANCE)
            for onset_s in self.onsets_s
        ]

    @property
    def row_duration_s(self) -> float:
        return self.tr_s

    @property
    def passages(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class TrialSampling(Sampling):
    """One response to each trial, with no delay.

    `word_counts` and `trial_passages` have one entry for each trial. Passages are contiguous.
    """

    has_delays = False

    word_counts: Sequence[int]
    trial_passages: Sequence[int]

    @cached_property
    def word_rows(self) -> list[int]:
        return [row for row, count in enumerate(self.word_counts) for _ in range(count)]

    @property
    def row_duration_s(self) -> float:
        # Trials have no clock. Where too few passages exist to split by, one counts as a second.
        return 1.0

    @property
    def passages(self) -> Sequence[int]:
        return self.trial_passages

    def get_covariates(self, rows: np.ndarray) -> np.ndarray:
        passage_starts = np.searchsorted(self.trial_passages, self.get_passages(rows))
        return (rows - passage_starts)[:, None]
