"""Drafting the card of a directory of epochs or continuous recordings.

Every file here is a POSIX string, relative to that directory.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np

from restabench.datasets.epochs.mne_files import is_epochs_file, is_mne_file
from restabench.datasets.epochs.words import WORD_FILE_SUFFIXES, read_epoch_words
from restabench.datasets.file_discovery import SUBJECT_NAME, convert_to_pattern, create_dataset_name
from restabench.datasets.file_patterns import SUBJECT
from restabench.errors import RestabenchError
from restabench.io.text import UnrecognizedFileError
from restabench.specs.dataset_card import RunCard

# MNE's files that hold no recording, and the later parts of a split file.
_AUXILIARY_FILENAME = re.compile(
    r"[-_](ave|cov|eve|fwd|ica|inv|proj|src|trans|annot|bem|sol)\.fif|(epo|raw|eg)-\d+\.fif"
)


def draft_epochs_card(directory: Path, files: Sequence[str]) -> str | None:
    """Draft a card for the `files` of `directory`, or return None if they include no epochs."""
    mne_files = [f for f in files if is_mne_file(Path(f)) and not _AUXILIARY_FILENAME.search(f)]
    epoch_files = [file for file in mne_files if is_epochs_file(Path(file))]
    responses = epoch_files or mne_files or [f for f in files if _is_3d_array(directory / f)]
    if not responses:
        return None
    is_continuous = bool(mne_files) and not epoch_files
    lines = [
        f"name: {_quote(create_dataset_name(directory))}",
        "kind: epochs",
        "# window_s: [0.3, 0.5]  # CHECK: the times that most specs average; by default, from 0 s",
        "# columns_correspond: true  # CHECK: set this if every subject has the same channels",
    ]
    if is_continuous:
        lines += [
            "epochs:  # CHECK: the times to cut around each word, and the rate to resample to",
            *("  start_s: -0.2", "  stop_s: 0.8", "  rate_hz: 50"),
            "  recording_start_s: 0  # CHECK: the first sample's time, on the words' clock",
        ]
    elif not mne_files:
        lines += [
            "epochs:",
            "  start_s:  # FILL IN: the first time of an epoch, from the word's onset",
            "  rate_hz:  # FILL IN: times per second",
        ]
    word_files = _find_word_files(directory, files, is_continuous)
    lines += ["runs:", *_draft_runs(_find_patterns(responses), word_files, bool(epoch_files))]
    return "\n".join(lines) + "\n"


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _is_3d_array(path: Path) -> bool:
    if path.suffix.lower() != ".npy" or re.search("mask|atlas", path.name):
        return False
    try:
        return np.lib.format.open_memmap(path, "r").ndim == 3
    except OSError, ValueError:
        return False


def _find_patterns(files: Sequence[str]) -> list[str]:
    """Return a pattern for each run. Files that differ in just one token are subjects."""
    patterns = sorted({convert_to_pattern(file) for file in files})
    if subject_patterns := [pattern for pattern in patterns if SUBJECT in pattern]:
        return subject_patterns
    for token in re.findall(r"[^\W_]+", files[0]) if len(files) > 1 else []:
        prefix, _, suffix = files[0].partition(token)
        if all(file.startswith(prefix) and file.endswith(suffix) for file in files):
            return [prefix + SUBJECT + suffix]
    return patterns


def _find_word_files(directory: Path, files: Sequence[str], requires_onsets: bool) -> list[str]:
    """List the files of words. For continuous recordings, each subject may have their own."""
    first_files = {convert_to_pattern(file): file for file in reversed(files)}
    word_files, errors = [], []
    for pattern, file in sorted(first_files.items()):
        if not file.lower().endswith(WORD_FILE_SUFFIXES):
            continue
        run_card = RunCard(name="run", words=file, passages_in="all")
        try:
            with suppress(UnrecognizedFileError):
                read_epoch_words(directory / file, run_card, None, requires_onsets)
                word_files.append(pattern if requires_onsets else file)
        except RestabenchError as error:
            errors.append(error)
    if errors and not word_files and requires_onsets:
        raise errors[0]
    return word_files


def _tokenize(file: str) -> set[str]:
    return set(re.findall(r"[a-z]+|[1-9]\d*", SUBJECT_NAME.sub("", file).lower()))


def _draft_runs(
    patterns: Sequence[str], word_files: Sequence[str], has_metadata: bool
) -> Iterator[str]:
    for index, pattern in enumerate(patterns):
        entities = re.findall(r"(?:ses|task|run)-[A-Za-z0-9]+", PurePosixPath(pattern).name)
        name = "-".join(entities).replace("task-", "") or f"run-{index + 1}"
        yield f"  - name: {_quote(name)}"
        if word_files:
            word_file = max(word_files, key=lambda file: len(_tokenize(file) & _tokenize(pattern)))
            comment = "  # CHECK: this run's words" if len(word_files) > 1 else ""
            yield f"    words: {_quote(word_file)}{comment}"
        elif has_metadata:
            yield "    # words:  # CHECK: a table of all words, if every subject lacks some epoch"
        else:
            yield "    words:  # FILL IN: a table with a row for each word"
        yield f"    responses: {_quote(pattern)}"
