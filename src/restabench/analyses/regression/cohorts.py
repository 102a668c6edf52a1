"""Grouping subjects and their voxels into ridge targets."""

import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.regression.alpha_groups import AlphaScope, RegionSet, split_regions
from restabench.analyses.regression.collector import NO_VARIANCE_REASON
from restabench.analyses.regression.columns import ColumnLayout
from restabench.analyses.responses import Regions, Responses
from restabench.datasets.subjects import Subject
from restabench.io import cache
from restabench.io.cache import CacheEntry
from restabench.sampling.folds import generate_folds
from restabench.sampling.timeline import Timeline
from restabench.stats.folds import Fold
from restabench.stats.linalg import compute_gram
from restabench.stats.signals import interpolate_rows, select_columns
from restabench.stats.targets import MIN_POOLED_COLUMNS, Target, should_use_gram
from restabench.stimuli.run import Run

__all__ = ["NO_VARIANCE_REASON", "Cohort", "TargetBatch", "build_cohorts", "build_folds"]

# Subjects with few voxels share one target, up to this many columns.
MAX_BATCH_COLUMNS = 2048
MIN_FOLD_ROWS = 2

type _Voxels = Mapping[Subject, np.ndarray]


class TargetBatch(NamedTuple):
    """A `target` whose columns are the concatenated voxels of the subjects in `layout`."""

    target: Target
    layout: ColumnLayout


def build_folds(timelines: Mapping[Run, Timeline], device: torch.device) -> list[Fold] | None:
    """Split the concatenated rows of `timelines`, on `device`. Return None if there are too few."""
    stories = list(dict.fromkeys(tuple(run.words) for run in timelines))
    story_indices = [stories.index(tuple(run.words)) for run in timelines]
    masks = generate_folds(list(timelines.values()), story_indices)
    if any(
        min((outer.train & inner.train).sum(), outer.test.sum()) < MIN_FOLD_ROWS
        for outer in masks
        for inner in masks
    ):
        return None
    return [Fold(train, test, device) for train, test in masks]


def select_present_rows(is_present: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return whether each of the fractional `positions` needs only rows where `is_present`."""
    positions = np.round(positions, 6)
    return is_present[np.floor(positions).astype(int)] & is_present[np.ceil(positions).astype(int)]


class Cohort:
    """The `subjects` who have the same `runs`, and therefore share designs and folds.

    Only the voxels of `region_set` are scored.
    """

    def __init__(
        self, responses: Responses, runs: list[Run], subjects: list[Subject], region_set: RegionSet
    ) -> None:
        self.responses, self.runs, self.subjects = responses, runs, subjects
        self.regions, self._region_set = region_set.regions, region_set
        self.row_counts = [responses.dataset.get_row_count(run) for run in runs]
        self.row_offsets = np.cumsum([0, *self.row_counts[:-1]])
        self._last_loaded: dict[tuple[Subject, int], Tensor] = {}

    @functools.cached_property
    def voxels(self) -> dict[Subject, np.ndarray]:
        """The columns in the regions that vary in every run. A subject with none is omitted."""
        return {
            subject: selected
            for subject, voxels in self._varying_voxels.items()
            if len(selected := self._region_set.select_voxels(subject, voxels))
        }

    def find_present_rows(self, subject: Subject) -> np.ndarray:
        """Return a mask (row_count,) of the rows that `subject` has, over all runs."""
        dataset = self.responses.dataset
        return np.concatenate([dataset.get_present_rows(subject, run) for run in self.runs])

    def build_batches(
        self, nuisance: Tensor, positions: np.ndarray | None = None
    ) -> list[TargetBatch]:
        """Build the targets of all subjects.

        Parameters
        ----------
        nuisance : (fitted_row_count, regressor_count), with the intercept
        positions : (fitted_row_count,), fractional indices into the rows of all runs. By default,
            every recorded row is fitted.
        """
        tuning_voxels = {
            subject: self._region_set.select_tuning_voxels(subject, self._varying_voxels[subject])
            for subject in self.voxels
        }
        batches = []
        for subjects in self._group_subjects(tuning_voxels, len(nuisance)):
            build_target = functools.partial(self._build_target, nuisance, positions)
            voxels = {subject: self.voxels[subject] for subject in subjects}
            target = build_target(voxels)
            if any(len(tuning_voxels[subject]) != len(voxels[subject]) for subject in subjects):
                target.tuning_target = build_target({s: tuning_voxels[s] for s in subjects})
            layout = ColumnLayout(voxels, self.regions, self.responses.device)
            batches.append(TargetBatch(target, layout))
        return batches

    @functools.cached_property
    def _varying_voxels(self) -> dict[Subject, np.ndarray]:
        find_varying = self.responses.find_varying_columns
        return {
            subject: np.flatnonzero(np.all([find_varying(subject, run) for run in self.runs], 0))
            for subject in self.subjects
        }

    def _group_subjects(self, voxels: _Voxels, row_count: int) -> Iterator[list[Subject]]:
        """Group the subjects who have the same rows, as far as their `voxels` fit in one target."""
        subjects_by_rows: dict[bytes, list[Subject]] = {}
        for subject in self.voxels:
            rows_key = self.find_present_rows(subject).tobytes()
            subjects_by_rows.setdefault(rows_key, []).append(subject)
        for subjects in subjects_by_rows.values():
            groups: list[list[Subject]] = []
            free_columns = 0
            for subject in subjects:
                # A wide subject has its own target, so that its pooled error selects its alpha.
                count = len(voxels[subject])
                is_wide = count >= MIN_POOLED_COLUMNS or should_use_gram(row_count, count)
                width = MAX_BATCH_COLUMNS if is_wide else count
                if width > free_columns:
                    groups.append([])
                    free_columns = MAX_BATCH_COLUMNS
                groups[-1].append(subject)
                free_columns -= width
            yield from groups

    def _build_target(
        self, nuisance: Tensor, positions: np.ndarray | None, voxels: _Voxels
    ) -> Target:
        first_subject = next(iter(voxels))

        def select_fitted_rows(x: Tensor) -> Tensor:
            return (x if positions is None else interpolate_rows(x, positions)).contiguous()

        def load_responses() -> Tensor:
            parts = [self._load_subject(*item) for item in voxels.items()]
            return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

        def load_gram() -> Tensor:
            gram = self._load_gram(first_subject, voxels[first_subject])
            return gram if positions is None else select_fitted_rows(select_fitted_rows(gram).T)

        by_subject = [self._region_set.assign_groups(*item) for item in voxels.items()]
        offsets = np.cumsum([0, *(labels.max() + 1 for labels in by_subject)])
        groups = np.concatenate([labels + offsets[i] for i, labels in enumerate(by_subject)])
        is_present = self.find_present_rows(first_subject)
        if positions is not None:
            is_present = select_present_rows(is_present, positions)
        digest = _hash_arrays(
            [groups, *voxels.values(), *([] if positions is None else [positions])]
        )
        return Target(
            functools.cache(load_responses) if len(groups) <= MAX_BATCH_COLUMNS else load_responses,
            nuisance,
            self.responses.to_tensor(groups),
            load_gram if len(voxels) == 1 else None,
            select_fitted_rows,
            group_count=int(offsets[-1]),
            present_rows=is_present,
            key=(self.responses.cache_key, tuple(subject.name for subject in voxels), digest),
        )

    def _load_subject(self, subject: Subject, voxels: np.ndarray) -> Tensor:
        """Return (row_count, len(voxels)) over all runs. Only the last subject's are retained."""
        key = subject, len(voxels)  # one of the scored and the tuning voxels contains the other
        if key not in self._last_loaded:
            self._last_loaded.clear()
            indices = self.responses.to_tensor(voxels)
            values = torch.empty(sum(self.row_counts), len(voxels), device=indices.device)
            for run, destination in zip(self.runs, values.split(self.row_counts), strict=True):
                source = self.responses.load(subject, run)
                has_all_columns = len(voxels) == source.shape[1]
                destination.copy_(source if has_all_columns else select_columns(source, indices))
            self._last_loaded[key] = values
        return self._last_loaded[key]

    def _load_gram(self, subject: Subject, voxels: np.ndarray) -> Tensor:
        """Return (row_count, row_count). It is costly and serves every model, so it is stored."""

        def compute_entry() -> CacheEntry:
            gram = compute_gram(self._load_subject(subject, voxels))
            return CacheEntry({"gram": gram.cpu().numpy()}, {})

        key = ["gram", self.responses.cache_key, subject.name, _hash_arrays([voxels])]
        return self.responses.to_tensor(cache.get_or_compute(key, compute_entry).arrays["gram"])


def _hash_arrays(arrays: Sequence[np.ndarray]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def build_cohorts(
    responses: Responses, regions: Regions, alpha: AlphaScope | None = None
) -> Iterator[Cohort]:
    """Group the subjects of `responses` by their runs, to fit `regions` with this `alpha`.

    By default, a subject has one alpha, which all voxels of `regions` select.
    """
    region_sets = [RegionSet(regions, "region")]
    if alpha:
        region_sets = split_regions(responses.dataset, regions, alpha)
    subjects_by_runs: dict[tuple[Run, ...], list[Subject]] = {}
    for subject in responses.dataset.subjects:
        runs = tuple(run for run in responses.dataset.runs if run.name in subject.row_counts)
        subjects_by_runs.setdefault(runs, []).append(subject)
    for runs, subjects in subjects_by_runs.items():
        for region_set in region_sets:
            yield Cohort(responses, list(runs), subjects, region_set)
