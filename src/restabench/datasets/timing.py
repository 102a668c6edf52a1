"""Checking a time course's stated timing against the evidence in its responses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from restabench.datasets.cleaning import clean_responses
from restabench.datasets.dataset import Dataset
from restabench.datasets.response_store import DEFAULT_CLEANING
from restabench.datasets.subjects import Subject
from restabench.datasets.timing_search import (
    MAX_DURATION_S,
    MIN_SCAN_COUNT,
    PLAUSIBLE_LAGS_S,
    TimingFit,
    fit_timing,
)
from restabench.errors import RestabenchError
from restabench.io import cache
from restabench.io.cache import CacheEntry
from restabench.sampling.schemes import ScanSampling
from restabench.stimuli.run import Run

TYPICAL_LAG_S = 5.0

# Faster recordings are not haemodynamic, and the search assumes that they are.
_MIN_TR_S = 0.3
_MAX_COLUMN_COUNT = 4000
# Subjects are read until their responses to a run have this many values.
_MAX_LOADED_VALUES = 100_000_000
# Over all TRs, the best candidate exceeds z = 4 by chance in about 1% of runs.
_MIN_Z_AT_STATED_TR = 4.5
_MIN_Z_AT_OTHER_TR = 5.0
_MIN_HALF_Z = 2.0
# The stated timing is rejected only if its evidence is below this fraction of the best.
_MAX_CARD_Z_FRACTION = 0.6
# A transposed matrix has about as many columns as the run should have scans.
_MAX_TRANSPOSED_RATIO = 1.6

_estimates: WeakKeyDictionary[Dataset, list[TimingEstimate]] = WeakKeyDictionary()


class TimingEstimate(NamedTuple):
    """What the responses of one run say about its timing.

    run : the run's name
    stated_tr_s : the TR of the card
    fit : the best candidate. Its lag includes the card's `applied_delay_s`.
    is_transposed : whether `fit` treats the columns as the scans
    """

    run: str
    stated_tr_s: float
    fit: TimingFit
    is_transposed: bool = False

    @property
    def is_clear(self) -> bool:
        """Whether the evidence is beyond chance, and holds in both halves of the run."""
        min_z = _MIN_Z_AT_STATED_TR if self.fit.tr_s == self.stated_tr_s else _MIN_Z_AT_OTHER_TR
        return self.fit.z >= min_z and self.fit.min_half_z >= _MIN_HALF_Z

    @property
    def contradicts_card(self) -> bool:
        """Whether clear evidence favors another timing over every one that the card allows."""
        is_card_worse = self.fit.card_z < _MAX_CARD_Z_FRACTION * self.fit.z
        return self.is_clear and (self.is_transposed or is_card_worse)

    @property
    def verdict(self) -> str:
        """A few words on how the evidence relates to the card."""
        if self.contradicts_card:
            return "contradicts the card"
        return "consistent with the card" if self.is_clear else "weak evidence"

    def format_fit(self) -> str:
        """Describe the best candidate as a clause."""
        orientation = " of the transposed matrix" if self.is_transposed else ""
        return (
            f"the word rate best predicts the responses{orientation} at a lag of "
            f"{self.fit.lag_s:g} s and a TR of {self.fit.tr_s:.3g} s (z = {self.fit.z:.1f})"
        )


def estimate_timing(dataset: Dataset) -> list[TimingEstimate]:
    """Estimate the timing of each run of `dataset` that is a long enough fMRI time course."""
    tr_s = dataset.settings.tr_s
    if not tr_s or tr_s < _MIN_TR_S:
        return []
    if dataset not in _estimates:
        estimates = (_estimate_run(dataset, run) for run in dataset.recorded_runs)
        _estimates[dataset] = [estimate for estimate in estimates if estimate]
    return _estimates[dataset]


def check_timing(dataset: Dataset) -> None:
    """Raise an error if the responses of `dataset` clearly contradict its stated timing."""
    if not dataset.settings.check_timing:
        return
    messages = [
        f"{dataset.response_store.origin}: run {estimate.run!r}: {estimate.format_fit()}, so "
        f"scores with the stated timing would be wrong. {' '.join(_suggest_fixes(estimate))}"
        for estimate in estimate_timing(dataset)
        if estimate.contradicts_card
    ]
    if messages:
        override = "If the stated timing is right, set 'check_timing: false'."
        raise RestabenchError("\n".join([*messages, override]))


def _suggest_fixes(estimate: TimingEstimate) -> Iterator[str]:
    lag_s, tr_s = estimate.fit.lag_s, estimate.fit.tr_s
    if estimate.is_transposed:
        yield "Its columns are the scans: switch the run's 'transpose'."
    if tr_s != estimate.stated_tr_s:
        yield f"Check 'tr_s', which is {estimate.stated_tr_s:g}, and the clock of the onsets."
    if not PLAUSIBLE_LAGS_S[0] <= lag_s <= PLAUSIBLE_LAGS_S[1]:
        yield (
            f"A response peaks after about {TYPICAL_LAG_S:g} s, so 'first_scan_s' seems to need "
            f"a change of about {TYPICAL_LAG_S - lag_s:+g} s."
        )


def _estimate_run(dataset: Dataset, run: Run) -> TimingEstimate | None:
    sampling, row_count = run.sampling, dataset.get_row_count(run)
    if not isinstance(sampling, ScanSampling) or row_count < MIN_SCAN_COUNT:
        return None
    subjects = dataset.get_subjects(run)
    value_counts = np.cumsum([len(subject.regions) * row_count for subject in subjects])
    subjects = subjects[: 1 + np.searchsorted(value_counts, _MAX_LOADED_VALUES)]

    def compute_entry() -> CacheEntry:
        scans = (dataset.load_responses(subject, run, DEFAULT_CLEANING) for subject in subjects)
        fit = fit_timing(_join_subjects(scans, len(subjects), sampling.tr_s), sampling)
        estimate = fit and TimingEstimate(run.name, sampling.tr_s, fit)
        if not (estimate and estimate.is_clear):
            fit = _fit_transposed(dataset, run, sampling, subjects)
            transposed = fit and TimingEstimate(run.name, sampling.tr_s, fit, is_transposed=True)
            if transposed and transposed.is_clear:
                estimate = transposed
        return CacheEntry({}, {"estimate": estimate})

    digests = [subject.digests[run.name] for subject in subjects]
    times_s = [sampling.tr_s, sampling.first_scan_s, *map(float, sampling.onsets_s)]
    key = ["timing", run.name, digests, row_count, times_s]
    if any(dataset.response_store.sources[subject.name].in_memory for subject in subjects):
        entry = compute_entry()
    else:
        entry = cache.get_or_compute(key, compute_entry)
    if entry.metadata["estimate"] is None:
        return None
    name, tr_s, fit, is_transposed = entry.metadata["estimate"]
    return TimingEstimate(name, tr_s, TimingFit(*fit), is_transposed)


def _fit_transposed(
    dataset: Dataset, run: Run, sampling: ScanSampling, subjects: Sequence[Subject]
) -> TimingFit | None:
    """Fit the raw responses with their axes swapped. Cleaning has removed their columns' means."""
    expected_count = (sampling.onsets_s[-1] - sampling.first_scan_s) / sampling.tr_s
    subjects = [
        subject
        for subject in subjects
        if subject.geometry is None
        and expected_count / _MAX_TRANSPOSED_RATIO < len(subject.regions)
        and len(subject.regions) < expected_count * _MAX_TRANSPOSED_RATIO + MIN_SCAN_COUNT
    ]
    if not subjects:
        return None
    scan_count = min(len(subject.regions) for subject in subjects)

    def load_transposed(subject: Subject) -> np.ndarray:
        raw = dataset.response_store.sources[subject.name].read().runs[run.name]()
        values = np.array(raw.values.T[:scan_count], np.float32)
        values[:, np.isnan(values).all(axis=0)] = 0
        is_present = np.isfinite(values).all(axis=1)
        return clean_responses(values, DEFAULT_CLEANING, sampling.tr_s, None, is_present)

    scans = map(load_transposed, subjects)
    return fit_timing(_join_subjects(scans, len(subjects), sampling.tr_s), sampling)


def _join_subjects(responses: Iterator[np.ndarray], subject_count: int, tr_s: float) -> np.ndarray:
    """Join the start of each subject's `responses` by column, averaging neighbors if too many."""
    max_count, blocks = max(1, _MAX_COLUMN_COUNT // subject_count), []
    for values in responses:
        values = values[: int(MAX_DURATION_S / tr_s)]
        if values.shape[1] > max_count:
            starts = np.linspace(0, values.shape[1], max_count, endpoint=False).astype(int)
            values = np.add.reduceat(values, starts, axis=1)
        # Each subject gets the same total variance.
        blocks.append(values / max(np.linalg.norm(np.nan_to_num(values)), 1e-12))
    return np.hstack(blocks, dtype=np.float32)
