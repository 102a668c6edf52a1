"""Zada et al. 2025: ECoG of nine patients who heard a podcast.

The layout follows the dataset's metadata and tutorials. No real recording has been read.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from restabench.datasets.epochs.mne_files import EpochReader, open_continuous
from restabench.datasets.epochs.words import build_epoch_run, convert_transcript
from restabench.datasets.readers.published import get_remote_files, select_names
from restabench.datasets.source import DatasetSource, FileResponses, Recording, SubjectSource
from restabench.datasets.words import read_transcript
from restabench.downloads import RemoteFileSet
from restabench.errors import DatasetUnavailableError, RestabenchError
from restabench.paths import format_path
from restabench.specs.catalog import DatasetFile
from restabench.specs.word_level import EpochsLayout

_RUN_NAME = "podcast"
_TRANSCRIPT_FILE = "stimuli/gpt2-xl/transcript.tsv"
# The authors' epochs. A card's `epochs` overrides each key that it sets.
_DEFAULT_LAYOUT = EpochsLayout(start_s=-2.0, stop_s=2.0, rate_hz=32.0)


def select_files(
    file: DatasetFile, subjects: Sequence[str] | None, stories: Sequence[str] | None
) -> list[str]:
    """List the files of the card `file` to download for `subjects`. `stories` must be empty."""
    remote = get_remote_files(file)
    if stories:
        raise RestabenchError(f"{remote.name} has only one story. Omit --stories.")
    files = _list_subject_files(remote)
    if not subjects:
        raise RestabenchError(
            f"{remote.name} is large ({remote.downloads.size}), so select its subjects with "
            f"--subjects, which takes names, or `all`.\nSubjects: {' '.join(files)}"
        )
    names = select_names(subjects, files, "subject", remote.name)
    return [_TRANSCRIPT_FILE, *(files[name] for name in names)]


def read_dataset(file: DatasetFile) -> DatasetSource:
    """Read the transcript of the card `file`, and the subjects that have been downloaded."""
    card, remote = file.card, get_remote_files(file)
    files = _list_subject_files(remote)
    names = select_names(card.subjects, files, "subject", card.name)
    paths = {name: path for name in names if (path := remote.find_file(files[name]))}
    if not card.subjects:
        remote = replace(remote, command=f"{remote.command} --subjects NAME...")
    hint = remote.format_download_hint()
    transcript_path = remote.find_file(_TRANSCRIPT_FILE)
    if not transcript_path or (card.subjects and len(paths) < len(names)):
        raise DatasetUnavailableError(f"{card.name} is not on this machine. {hint}")
    words = convert_transcript(transcript_path, read_transcript(transcript_path))
    run, notes = build_epoch_run(card, _RUN_NAME, words, "all")
    layout = _DEFAULT_LAYOUT.model_copy(update=card.epochs.model_dump(exclude_defaults=True))
    subjects = {
        name: SubjectSource(
            [path, transcript_path], partial(_read_recording, path, words.onsets_s, layout)
        )
        for name, path in paths.items()
    }
    message = None if subjects else f"No recording of {card.name} is on this machine. {hint}"
    return DatasetSource([run], subjects, notes, message)


def _list_subject_files(remote: RemoteFileSet) -> dict[str, str]:
    matches = (re.search(r"sub-\d+", file) for file in remote.downloads.files)
    return {match[0]: match.string for match in matches if match}


def _read_recording(path: Path, onsets_s: Sequence[float], layout: EpochsLayout) -> Recording:
    epochs, epoch_indices = open_continuous(path, onsets_s, layout)
    reader = EpochReader(epochs, layout, format_path(path))
    return Recording(
        {_RUN_NAME: lambda: FileResponses(reader.read(epoch_indices), path)},
        epoch_axes=reader.axes._replace(space="mni"),  # whatever frame the file declares
    )
