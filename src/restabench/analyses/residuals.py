"""The rows, responses and design that `rsa_residual` and `r_partial` share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.nuisance import build_nuisance, get_design_delays, has_word_rows
from restabench.analyses.responses import (
    RegionNames,
    Responses,
    get_region_columns,
    get_unit_rows,
)
from restabench.datasets.subjects import Subject
from restabench.sampling.blocks import assign_blocks
from restabench.sampling.timeline import Timeline
from restabench.stats.linalg import compute_gram
from restabench.stats.residual_space import ResidualSpace, estimate_autocorrelation
from restabench.stats.signals import build_delayed_design, zscore
from restabench.stimuli.run import Run

# Returns (recorded_row_count, column_count, ...) of a subject in a run, with NaN in missing rows.
type ResponseLoader = Callable[[Subject, Run], np.ndarray]


class ResidualRows:
    """The rows of all runs of `responses`, end to end, without those that no subject has.

    Parameters
    ----------
    responses : gives the dataset, the cleaning and the device
    earlier_word_count : where a row is one word, how many words before it are in the nuisance

    Attributes
    ----------
    runs : the recorded runs
    timelines : the kept rows of each run
    """

    def __init__(self, responses: Responses, earlier_word_count: int = 1) -> None:
        self.responses, self.dataset = responses, responses.dataset
        self.runs = self.dataset.recorded_runs
        self._earlier_word_count = earlier_word_count if all(map(has_word_rows, self.runs)) else 0
        self.timelines = [
            Timeline(
                np.flatnonzero(self._find_present_rows(self.dataset.subjects, run)), run.sampling
            )
            for run in self.runs
        ]

    def __len__(self) -> int:
        return sum(len(timeline.rows) for timeline in self.timelines)

    @cached_property
    def run_rows(self) -> np.ndarray:
        """The index of each row in its run: (row_count,)."""
        return np.concatenate([timeline.rows for timeline in self.timelines])

    @cached_property
    def passages(self) -> np.ndarray:
        """A number for each row that is equal within a passage, or a time course's run."""
        run_count = len(self.timelines)
        return np.concatenate(
            [timeline.passages * run_count + i for i, timeline in enumerate(self.timelines)]
        )

    @cached_property
    def blocks(self) -> np.ndarray:
        """The block of each row, in non-decreasing order: (row_count,)."""
        return np.concatenate(assign_blocks(self.timelines))

    @cached_property
    def nuisance(self) -> np.ndarray:
        """(row_count, regressor_count), with the intercept and the card's covariates."""
        language, parts = self.dataset.settings.language, []
        for run, timeline in zip(self.runs, self.timelines, strict=True):
            row_count = self.dataset.get_row_count(run)
            regressors = build_nuisance(run, row_count, language, self._earlier_word_count)
            parts.append(np.hstack([regressors, self.dataset.get_covariates(run)])[timeline.rows])
        return np.concatenate(parts)

    def build_design(self, features: Sequence[Tensor]) -> Tensor:
        """Z-score and delay `features`, one (unit_count, feature_count) for each run.

        Returns (row_count, delay_count * feature_count).
        """
        padded, indices = self._pad_features(features), self._padded_indices
        return torch.cat([padded[indices - delay] for delay in self._delays], 1)

    def build_design_gram(self, features: Sequence[Tensor]) -> Tensor:
        """Return the Gram matrix of `build_design(features)`, at the cost of a single delay."""
        padded, indices = self._pad_features(features), self._padded_indices
        if len(self._delays) == 1:
            return compute_gram(padded[indices - self._delays[0]])
        gram, padding = compute_gram(padded), self._delays[-1]
        first, *others = (slice(padding - delay, len(gram) - delay) for delay in self._delays)
        total = gram[first, first].clone()
        for window in others:
            total += gram[window, window]
        return select_square(total, indices - padding)

    def list_targets(
        self, region: RegionNames = None, load: ResponseLoader | None = None
    ) -> list[ResidualTarget]:
        """List the group response if columns correspond, and otherwise each subject's response.

        Parameters
        ----------
        region : the named regions whose columns are used, or None for all. A subject without any
            of them is left out.
        load : replaces the cleaned responses, such as by epochs
        """
        subjects = [s for s in self.dataset.subjects if len(get_region_columns(s, region))]
        is_group = self.dataset.settings.columns_correspond and len(subjects) > 1
        groups = [subjects] if is_group else [[subject] for subject in subjects]
        return [ResidualTarget(self, group, region, load) for group in groups]

    def find_indices(self, subjects: Sequence[Subject]) -> np.ndarray:
        """Return the indices of the rows that at least one of `subjects` has."""
        by_run = [
            self._find_present_rows(subjects, run)[timeline.rows]
            for run, timeline in zip(self.runs, self.timelines, strict=True)
        ]
        return np.flatnonzero(np.concatenate(by_run))

    def _find_present_rows(self, subjects: Sequence[Subject], run: Run) -> np.ndarray:
        is_present = np.zeros(self.dataset.get_row_count(run), bool)
        for subject in subjects:
            if run.name in subject.row_counts:
                is_present |= self.dataset.get_present_rows(subject, run)
        return is_present

    @cached_property
    def _delays(self) -> list[int]:
        return get_design_delays(self.runs[0])

    @cached_property
    def _padded_row_counts(self) -> list[int]:
        """Each run is preceded by the rows whose units reach its first row at the longest delay."""
        return [self._delays[-1] + self.dataset.get_row_count(run) for run in self.runs]

    @cached_property
    def _padded_indices(self) -> Tensor:
        starts = np.cumsum([self._delays[-1], *self._padded_row_counts[:-1]])
        by_run = [line.rows + start for line, start in zip(self.timelines, starts, strict=True)]
        return self.responses.to_tensor(np.concatenate(by_run))

    def _pad_features(self, features: Sequence[Tensor]) -> Tensor:
        by_run = zip(features, self.runs, self._padded_row_counts, strict=True)
        return torch.cat(
            [
                build_delayed_design(zscore(x), get_unit_rows(run), self._delays[-1:], row_count)
                for x, run, row_count in by_run
            ]
        )


@dataclass(frozen=True, eq=False)
class ResidualTarget:
    """The response of one subject, or the mean of several `subjects`, in `region`.

    Its rows are `rows` at `indices`. `load` replaces the cleaned responses.
    """

    rows: ResidualRows
    subjects: Sequence[Subject]
    region: RegionNames
    load: ResponseLoader | None

    @property
    def name(self) -> str | None:
        """The subject's name, or None for a group response."""
        return self.subjects[0].name if len(self.subjects) == 1 else None

    @cached_property
    def indices(self) -> np.ndarray:
        """The indices, among `rows`, of the rows that this response has."""
        return self.rows.find_indices(self.subjects)

    def load_responses(self) -> Tensor:
        """Return the responses, as (len(indices), column_count). Further axes are flattened."""
        by_run = [
            self._average_subjects(subjects, run)
            for run in self.rows.runs
            if (subjects := [s for s in self.subjects if run.name in s.row_counts])
        ]
        values = np.concatenate(by_run) if len(by_run) > 1 else by_run[0]
        return self.rows.responses.to_tensor(values.reshape(len(values), -1))

    def build_space(self, responses: Tensor) -> ResidualSpace:
        """Fit the prewhitening to `responses`, from `load_responses`. Trials get none."""
        rows, indices = self.rows, self.indices
        has_predecessor = np.zeros(len(indices), bool)
        if rows.runs[0].sampling.has_delays:
            is_same_run = np.diff(rows.passages[indices]) == 0
            has_predecessor[1:] = is_same_run & (np.diff(rows.run_rows[indices]) == 1)
        nuisance = rows.nuisance[indices]
        autocorrelation = estimate_autocorrelation(responses, nuisance, has_predecessor)
        return ResidualSpace(nuisance, has_predecessor, autocorrelation, responses.device)

    def _average_subjects(self, subjects: Sequence[Subject], run: Run) -> np.ndarray:
        """Average the `subjects` who have each row of `run`, and keep the rows that any has."""
        dataset = self.rows.dataset
        if len(subjects) == 1:
            values, is_present = (
                self._load(subjects[0], run),
                dataset.get_present_rows(subjects[0], run),
            )
            return values if is_present.all() else values[is_present]
        total = count = np.zeros((), np.float32)
        for subject in subjects:
            values = self._load(subject, run)
            filled = np.nan_to_num(values)
            # Cleaning turns a constant column into zeros, which are no measurement.
            total, count = total + filled, count + (~np.isnan(values) & filled.any(0))
        is_present = np.any([dataset.get_present_rows(subject, run) for subject in subjects], 0)
        return (total / np.maximum(count, 1))[is_present]

    def _load(self, subject: Subject, run: Run) -> np.ndarray:
        if self.load:
            values = self.load(subject, run)
        else:
            values = self.rows.dataset.load_responses(subject, run, self.rows.responses.cleaning)
        return (
            values if self.region is None else values[:, get_region_columns(subject, self.region)]
        )


def select_square(matrix: Tensor, indices: Tensor) -> Tensor:
    """Keep the rows and columns of the square `matrix` at the increasing `indices`."""
    if len(indices) == len(matrix):
        return matrix
    return matrix.index_select(0, indices).gather(1, indices.expand(len(indices), -1))
