"""The summary of a dataset that `restabench validate` prints."""

from collections.abc import Collection, Iterator

from restabench.datasets.dataset import Dataset
from restabench.datasets.epochs.summary import describe_epochs
from restabench.datasets.timing import estimate_timing
from restabench.datasets.validation import get_column_noun
from restabench.errors import format_names
from restabench.sampling.schemes import ScanSampling
from restabench.stimuli.run import SENTENCE_END, Run
from restabench.stimuli.spacing import join_words

_MAX_LISTED_SUBJECTS = 30
_MAX_LISTED_REGIONS = 12
_MAX_QUOTED_WORDS = 12


def describe_dataset(dataset: Dataset) -> Iterator[str]:
    """Yield the lines that summarize `dataset`. This validates all responses, as scoring does."""
    settings, subjects = dataset.settings, dataset.subjects
    kind = (
        f"a time course with a scan every {settings.tr_s:g} s" if settings.tr_s else settings.kind
    )
    yield f"{dataset.name}: {kind}{' (simulated)' if settings.simulated else ''}"
    if subjects:
        names = format_names([subject.name for subject in subjects], _MAX_LISTED_SUBJECTS)
        yield f"{_format_count(len(subjects), 'subject')}: {names}"
        noun = get_column_noun(dataset.runs[0], settings.kind == "epochs")
        voxel_counts = [len(subject.regions) for subject in subjects]
        yield f"{_format_count_range(voxel_counts, noun)} in each"
    else:
        yield "No responses: only the specs on text alone apply."
    yield from describe_epochs(dataset)
    if dataset.regions:
        names = format_names(dataset.regions, _MAX_LISTED_REGIONS)
        yield f"{_format_count(len(dataset.regions), 'region')}: {names}"
    estimates = {estimate.run: estimate for estimate in estimate_timing(dataset)}
    for run in dataset.runs:
        yield f"Run {run.name!r}, with {_format_count(len(dataset.get_subjects(run)), 'subject')}"
        for line in _describe_run(dataset, run):
            yield f"  {line}"
        if estimate := estimates.get(run.name):
            yield f"  timing ({estimate.verdict}): {estimate.format_fit()}"
    for note in [*dataset.text_notes, *dataset.response_notes, dataset.responses_missing]:
        if note:
            yield f"Note: {note}"


def _describe_run(dataset: Dataset, run: Run) -> Iterator[str]:
    sentences = _format_count(len(run.sentence_starts), "sentence")
    words = f"{_format_count(len(run.words), 'word')} in {sentences}"
    sampling = run.sampling
    if isinstance(sampling, ScanSampling):
        yield f"{words}, from {sampling.onsets_s[0]:.1f} s to {sampling.onsets_s[-1]:.1f} s"
        if dataset.get_subjects(run):
            yield from _describe_scans(run, sampling, dataset.get_row_count(run))
    else:
        passages = _format_count(len(set(run.passage_starts)), "passage")
        yield f"{_format_count(len(run.units), 'trial')} in {passages}; {words}"
    segments = [
        f"{name} ({sum(flags):,})" for name, flags in run.segments.items() if name != SENTENCE_END
    ]
    if segments:
        yield f"segments, with their unit counts: {format_names(segments)}"
    if not dataset.settings.text_restricted:
        yield f"first words: {join_words(run.words[:_MAX_QUOTED_WORDS])!r:.200}"


def _describe_scans(run: Run, sampling: ScanSampling, scan_count: int) -> Iterator[str]:
    end_s = sampling.first_scan_s + scan_count * sampling.tr_s
    yield f"{scan_count:,} scans, from {sampling.first_scan_s:.1f} s to {end_s:.1f} s"
    scanned_units = [unit for unit in run.units if 0 <= unit.row < scan_count]
    fraction = sum(unit.stop - unit.start for unit in scanned_units) / len(run.words)
    yield f"{fraction:.1%} of the words fall within the scans, in {len(scanned_units):,} units"


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _format_count_range(counts: Collection[int], noun: str) -> str:
    maximum = _format_count(max(counts), noun)
    return maximum if min(counts) == max(counts) else f"{min(counts):,} to {maximum}"
