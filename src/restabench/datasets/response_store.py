"""Reading, validating, cleaning and caching the responses of a dataset."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from restabench.datasets.channels import select_window
from restabench.datasets.cleaning import clean_responses, get_filter_tr_s, limit_blas_threads
from restabench.datasets.response_values import (
    CONFOUND_SEPARATOR,
    ValidResponses,
    validate_responses,
)
from restabench.datasets.source import (
    RawResponses,
    Recording,
    SubjectSource,
    fingerprint_data_files,
)
from restabench.datasets.subjects import RunSummary, Subject, build_subject
from restabench.datasets.validation import get_column_noun
from restabench.errors import RestabenchError, format_suggestion
from restabench.io import cache
from restabench.io.cache import CacheEntry
from restabench.io.files import compute_digest
from restabench.stimuli.run import Run

DEFAULT_CLEANING = "cosine"
MAX_READER_THREADS = 4
# Each thread keeps one file in memory.
MAX_OPEN_FILE_BYTES = 1_000_000_000

# In place of a cleaning: z-scored epochs, with all of their times.
_EPOCHS = "epochs"


@dataclass(frozen=True, eq=False)
class ResponseStore:
    """Lazy access to responses. Nothing is read before `subjects` is first used.

    runs : the stimuli
    sources : the source of each subject's responses, by name
    origin : the dataset's name in error messages
    subject_names : the subjects to read. The default is all of `sources`.
    region_names : a region for each column, which overrides those of the sources
    cache_key : everything that the sources depend on, other than their files. If None, subject
        metadata is not cached on disk.
    window_s : for epochs, the times that `load_responses` averages
    max_threads : the number of files that may be read at once
    """

    runs: Sequence[Run]
    sources: Mapping[str, SubjectSource]
    origin: str
    subject_names: Sequence[str] | None = None
    region_names: Sequence[str] | None = None
    cache_key: str | None = None
    window_s: Sequence[float] | None = None
    max_threads: int = MAX_READER_THREADS

    @cached_property
    def runs_hash(self) -> str:
        """A hash of the words, units, sentences, segments and passages of `runs`."""
        return compute_digest(
            [
                (
                    run.name,
                    run.sampling.row_duration_s,
                    run.words,
                    run.units,
                    run.sentence_starts,
                    run.segments,
                    run.sampling.passages,
                )
                for run in self.runs
            ]
        )

    @cached_property
    def subjects(self) -> list[Subject]:
        """The selected subjects, including those whose responses are constant."""
        names = self._select_subject_names()
        try:
            keys = {name: self._get_subject_key(name) for name in names}
            thread_count = _choose_thread_count(
                [self.sources[name] for name in names], self.max_threads
            )
        except OSError as error:
            raise RestabenchError(f"{error.filename}: {error.strerror}. Check the path.") from error
        subjects = {
            name: Subject.from_cache_entry(entry)
            for name, key in keys.items()
            if key and (entry := cache.load_entry(key))
        }
        if uncached_names := [name for name in names if name not in subjects]:
            # The threads divide the subjects, or else the runs of the only subject.
            run_thread_count = thread_count if len(uncached_names) == 1 else 1

            def read_subject(name: str) -> None:
                subjects[name] = self._read_subject(name, run_thread_count)
                if key := keys[name]:
                    cache.save_entry(key, subjects[name].to_cache_entry())

            with limit_blas_threads():
                _map_in_threads(read_subject, uncached_names, thread_count)
        ordered_subjects = [subjects[name] for name in names]
        self._check_no_duplicates(ordered_subjects)
        return ordered_subjects

    def load_responses(self, subject: Subject, run: Run, cleaning: str) -> np.ndarray:
        """Return the responses of `subject` in `run` after `cleaning`, with all of their rows."""
        source = self.sources[subject.name]
        if source.in_memory:
            recording = source.read()
            return self._clean(self._validate(recording, run)[1], recording, run, cleaning)

        def get_key(run: Run) -> list[object]:
            return self._get_responses_key(subject.digests[run.name], run, cleaning)

        if entry := cache.load_entry(get_key(run)):
            return entry.arrays["responses"]
        recording = source.read()

        def clean_run(run: Run) -> np.ndarray:
            responses = self._clean(self._validate(recording, run)[1], recording, run, cleaning)
            cache.save_entry(get_key(run), CacheEntry({"responses": responses}, {}))
            return responses

        with limit_blas_threads():
            responses = clean_run(run)
            # A subject's runs often share one large file, so clean them all while it is in memory,
            # unless the cache is not writable.
            if cache.has_entry(get_key(run)):
                for other_run in self.runs:
                    is_recorded = other_run.name in subject.digests
                    if is_recorded and not cache.has_entry(get_key(other_run)):
                        clean_run(other_run)
        return responses

    def load_epochs(self, subject: Subject, run: Run) -> np.ndarray:
        """Return the epochs of `subject` in `run`, z-scored for each channel and time."""
        return self.load_responses(subject, run, _EPOCHS)

    def _select_subject_names(self) -> list[str]:
        if not self.subject_names or not self.sources:
            return list(self.sources)
        for name in self.subject_names:
            if name not in self.sources:
                hint = format_suggestion(name, self.sources)
                raise RestabenchError(f"{self.origin}: no file for subject {name!r}. {hint}")
        return [name for name in self.sources if name in self.subject_names]

    def _get_subject_key(self, name: str) -> list[object] | None:
        if self.cache_key is None or self.sources[name].in_memory:
            return None
        fingerprints = fingerprint_data_files(self.sources[name].files)
        return ["subject metadata", name, fingerprints, self.runs_hash, self.cache_key]

    def _read_subject(self, name: str, thread_count: int) -> Subject:
        recording = self.sources[name].read()
        runs = [run for run in self.runs if run.name in recording.runs]
        read_run = partial(self._read_run, recording, not self.sources[name].in_memory)
        summaries = _map_in_threads(read_run, runs, thread_count)
        by_run = {run.name: summary for run, summary in zip(runs, summaries, strict=True)}
        return build_subject(name, recording, by_run, self.region_names, self.origin)

    def _read_run(self, recording: Recording, should_cache: bool, run: Run) -> RunSummary:
        """Validate and hash one run. Also cache its default cleaning, to avoid a second read."""
        raw, valid = self._validate(recording, run)
        axes, digest = recording.epoch_axes, None
        if not valid.is_constant:
            digest = valid.compute_digest()
            if axes:
                select_window(axes.times_s, self.window_s, self.origin)  # validates `window_s`
                digest = compute_digest(digest, axes.times_s)
        if digest and should_cache:
            for cleaning in (DEFAULT_CLEANING, _EPOCHS) if axes else (DEFAULT_CLEANING,):
                if not cache.has_entry(key := self._get_responses_key(digest, run, cleaning)):
                    responses = self._clean(valid, recording, run, cleaning)
                    cache.save_entry(key, CacheEntry({"responses": responses}, {}))
        return RunSummary(
            label=raw.label,
            row_count=valid.values.shape[0],
            column_count=valid.values.shape[1],
            nan_column_count=valid.nan_column_count,
            digest=digest,
            header=raw.names,
            missing_rows=np.flatnonzero(~valid.is_present),
            column_noun=get_column_noun(run, axes is not None),
            notes=raw.notes,
        )

    def _validate(self, recording: Recording, run: Run) -> tuple[RawResponses, ValidResponses]:
        raw, axes = recording.runs[run.name](), recording.epoch_axes
        return raw, validate_responses(raw, run, self.origin, len(axes.times_s) if axes else None)

    def _clean(
        self, valid: ValidResponses, recording: Recording, run: Run, cleaning: str
    ) -> np.ndarray:
        values, tr_s = valid.values, get_filter_tr_s(run.sampling)
        if cleaning == _EPOCHS:
            columns = values.reshape(len(values), -1)
            scores = clean_responses(columns, DEFAULT_CLEANING, None, None, valid.is_present)
            return scores.reshape(values.shape)
        if axes := recording.epoch_axes:
            window = select_window(axes.times_s, self.window_s, self.origin)
            values = values[:, :, window].mean(axis=2, dtype=np.float64).astype(np.float32)
        return clean_responses(values, cleaning, tr_s, valid.confounds, valid.is_present)

    def _get_responses_key(self, digest: str, run: Run, cleaning: str) -> list[object]:
        window_s = None if cleaning == _EPOCHS else self.window_s
        return ["responses", digest, get_filter_tr_s(run.sampling), cleaning, window_s]

    def _check_no_duplicates(self, subjects: Iterable[Subject]) -> None:
        labels_by_digest: dict[str, str] = {}
        for subject in subjects:
            for run_name, digest in subject.digests.items():
                values_digest = digest.partition(CONFOUND_SEPARATOR)[0]
                label = f"subject {subject.name!r} in run {run_name!r}"
                if values_digest in labels_by_digest:
                    raise RestabenchError(
                        f"{self.origin}: {labels_by_digest[values_digest]} and {label} have the "
                        "same responses. Remove the duplicate (in a card, list the 'subjects' "
                        "to keep)."
                    )
                labels_by_digest[values_digest] = label


def _choose_thread_count(sources: Sequence[SubjectSource], max_threads: int) -> int:
    """Threads help here because decompression and hashing release the GIL."""
    if all(source.in_memory for source in sources):
        return 1
    sizes = [path.stat().st_size for source in sources for path in source.files]
    max_open_files = MAX_OPEN_FILE_BYTES // max([1, *sizes])
    return max(1, min(max_threads, os.cpu_count() or 1, max_open_files))


def _map_in_threads[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], thread_count: int
) -> list[Output]:
    if thread_count == 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(thread_count)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)  # after an error, skip the remaining items
