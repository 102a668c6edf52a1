"""The reader of a user's epochs: arrays, MNE's epochs, or continuous recordings."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from restabench.datasets.channels import EpochAxes, build_array_axes
from restabench.datasets.epochs import mne_files
from restabench.datasets.epochs.metadata import (
    WORD,
    EpochMetadata,
    collect_words,
    extract_metadata,
    match_epochs,
)
from restabench.datasets.epochs.words import (
    EpochWords,
    build_epoch_run,
    get_covariate_cells,
    read_epoch_words,
)
from restabench.datasets.file_patterns import SUBJECT
from restabench.datasets.formats.arrays import read_array
from restabench.datasets.formats.trial_tables import get_column_name
from restabench.datasets.readers.files import DEFAULT_SUBJECT, PatternResolver
from restabench.datasets.source import DatasetSource, FileResponses, Recording, SubjectSource
from restabench.errors import RestabenchError
from restabench.paths import format_path
from restabench.specs.catalog import DatasetFile
from restabench.specs.dataset_card import DatasetCard, RunCard

_WORDS_HINT = "Name a table with the whole text in the run's 'words'."


class _RunFiles(NamedTuple):
    """One subject's part of a run. `subject_words` differ from `words` in their onsets."""

    card: RunCard
    responses: Path
    words: EpochWords
    subject_words: EpochWords


def read_dataset(file: DatasetFile) -> DatasetSource:
    """Read the words of the card `file`, and locate its epochs, which are read on demand."""
    card, resolver = file.card, PatternResolver(file)
    runs, notes, covariates = [], [], {}
    files_by_subject: dict[str, list[_RunFiles]] = {}
    for run_card in card.runs:
        words, run_files = _locate_run(card, run_card, resolver, format_path(file.path))
        run, run_notes = build_epoch_run(card, run_card.name, words, run_card.passages_in)
        runs.append(run)
        notes += run_notes
        covariates[run.name] = get_covariate_cells(words, card.covariates)
        for subject, files in run_files.items():
            files_by_subject.setdefault(subject, []).append(files)
    subjects = {
        subject: SubjectSource(_list_paths(files), partial(_read_recording, card, files))
        for subject, files in sorted(files_by_subject.items())
    }
    return DatasetSource(runs, subjects, notes, covariates=covariates)


def _locate_run(
    card: DatasetCard, run_card: RunCard, resolver: PatternResolver, origin: str
) -> tuple[EpochWords, dict[str, _RunFiles]]:
    """Return the words of a run, and each subject's files."""
    pattern = run_card.responses
    paths = {
        subject or DEFAULT_SUBJECT: resolver.resolve_file(pattern, subject)
        for subject in (resolver.list_subjects(pattern) if pattern else [])
        if pattern and (not run_card.subjects or subject in run_card.subjects)
    }
    story_path = resolver.resolve_file(run_card.transcript) if run_card.transcript else None
    requires_onsets = any(map(_is_continuous, paths.values()))
    read_words = partial(
        read_epoch_words, run_card=run_card, story_path=story_path, requires_onsets=requires_onsets
    )
    subject_words: dict[str, EpochWords] = {}
    if not run_card.words:
        words = _collect_metadata(run_card, paths, origin)
    elif SUBJECT in run_card.words and requires_onsets:
        if card.subjects and set(card.subjects) <= paths.keys():  # the others may lack a table
            paths = {subject: paths[subject] for subject in card.subjects}
        subject_words = {s: read_words(resolver.resolve_file(run_card.words, s)) for s in paths}
        words = max(subject_words.values(), key=lambda words: len(words.columns[WORD]))
    else:
        words = read_words(resolver.resolve_file(run_card.words))
    return words, {
        subject: _RunFiles(run_card, path, words, subject_words.get(subject, words))
        for subject, path in paths.items()
    }


def _is_continuous(path: Path) -> bool:
    return mne_files.is_mne_file(path) and not mne_files.is_epochs_file(path)


def _collect_metadata(run_card: RunCard, paths: Mapping[str, Path], origin: str) -> EpochWords:
    if not paths or not all(map(mne_files.is_epochs_file, paths.values())):
        raise RestabenchError(
            f"{origin}: run {run_card.name!r} has no 'words', and only an -epo.fif contains them. "
            f"{_WORDS_HINT}"
        )
    metadata = [
        _extract_metadata(mne_files.open_epochs(path), run_card, path) for path in paths.values()
    ]
    return EpochWords(next(iter(paths.values())), collect_words(metadata, _WORDS_HINT))


def _extract_metadata(epochs: object, run_card: RunCard, path: Path) -> EpochMetadata:
    return extract_metadata(epochs, get_column_name(run_card.words_in, path), format_path(path))


def _list_paths(runs: list[_RunFiles]) -> list[Path]:
    return [
        path
        for run in runs
        for path in (
            run.responses,
            *mne_files.list_companion_files(run.responses),
            run.words.path,
            run.subject_words.path,
        )
    ]


def _read_recording(card: DatasetCard, runs: list[_RunFiles]) -> Recording:
    loaders, first_axes = {}, None
    for run in runs:
        open_run = _open_mne_run if mne_files.is_mne_file(run.responses) else _open_array_run
        axes, loaders[run.card.name] = open_run(card, run)
        first_axes = first_axes or axes
        if (axes.times_s, axes.channel_names) != (first_axes.times_s, first_axes.channel_names):
            raise RestabenchError(
                f"{format_path(run.responses)}: its channels or times differ from those of "
                f"{format_path(runs[0].responses)}. Under 'epochs', list the 'channels', or set "
                "'start_s', 'stop_s' and 'rate_hz'."
            )
    assert first_axes
    if positions_mm := {
        name: card.positions_mm[name]
        for name in first_axes.channel_names
        if name in card.positions_mm
    }:
        first_axes = first_axes._replace(positions_mm=positions_mm, space="mni")
    return Recording(loaders, epoch_axes=first_axes)


def _open_mne_run(
    card: DatasetCard, run: _RunFiles
) -> tuple[EpochAxes, Callable[[], FileResponses]]:
    path, layout = run.responses, card.epochs
    if mne_files.is_epochs_file(path):
        epochs = mne_files.open_epochs(path)
        metadata = _extract_metadata(epochs, run.card, path)
        epoch_indices = match_epochs(run.words.columns, metadata, layout.match_on)
    else:
        own_words = run.subject_words
        epochs, epoch_indices = mne_files.open_continuous(path, own_words.onsets_s, layout)
        if own_words is not run.words:
            count = len(epoch_indices)
            label = format_path(own_words.path)
            metadata = EpochMetadata(label, own_words.columns, np.arange(count), count)
            rows = match_epochs(run.words.columns, metadata, layout.match_on)
            epoch_indices = np.where(rows < 0, -1, epoch_indices[rows])
    reader = mne_files.EpochReader(epochs, layout, format_path(path))
    return reader.axes, lambda: FileResponses(reader.read(epoch_indices), path)


def _open_array_run(
    card: DatasetCard, run: _RunFiles
) -> tuple[EpochAxes, Callable[[], FileResponses]]:
    layout, label = card.epochs, format_path(run.responses)
    if layout.start_s is None or not layout.rate_hz or layout.baseline_s:
        raise RestabenchError(
            f"{label}: for an array, the card must give its first time and its sampling rate, as "
            "in 'epochs: {start_s: -0.2, rate_hz: 100}', and no 'baseline_s'."
        )
    load_responses = partial(read_array, run.responses, run.card.variable)
    shape = load_responses().values.shape  # not kept, so that only one run is in memory
    times_s = layout.start_s + np.arange(shape[-1]) / layout.rate_hz
    axes = build_array_axes(shape, times_s, layout.channels, label)
    if layout.stop_s is not None and abs(layout.stop_s - times_s[-1]) > 1.001 / layout.rate_hz:
        raise RestabenchError(
            f"{label}: its {len(times_s)} times end at {times_s[-1]:g} s, but 'stop_s' is "
            f"{layout.stop_s:g}. Check 'rate_hz', and that the axes are words x channels x times."
        )
    if layout.montage:
        positions_mm = mne_files.get_montage_positions(layout.montage, axes.channel_names)
        axes = axes._replace(positions_mm=positions_mm)
    return axes, load_responses
