"""Shared by the readers of published datasets: locating the files, and checking their layout."""

import json
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from restabench.downloads import RemoteFileSet
from restabench.errors import (
    DatasetUnavailableError,
    RestabenchError,
    format_cause,
    format_suggestion,
)
from restabench.io.text import read_limited_text
from restabench.paths import format_path
from restabench.registries.readers import READERS
from restabench.specs.catalog import DatasetFile, find_dataset, format_argument, list_bundled_files
from restabench.specs.dataset_card import DatasetCard
from restabench.specs.downloads import Downloads
from restabench.stimuli.run import Run


def get_remote_files(file: DatasetFile) -> RemoteFileSet:
    """Return the downloads of the card `file`. Cards of one published dataset share them."""
    card = file.card
    if READERS[card.reader].requires_runs:
        name, downloads = card.name, card.downloads
    else:
        name = READERS[card.reader].directory or card.reader
        downloads = card.downloads or _find_bundled_downloads(card.reader)
    if downloads is None:
        raise RestabenchError(f"{card.name} has nothing to download: its card has no 'downloads'.")
    command = f"restabench fetch {shlex.quote(format_argument(file.path))}"
    return RemoteFileSet(name, downloads, command)


def _find_bundled_downloads(reader: str) -> Downloads | None:
    cards = (find_dataset(path).card for path in list_bundled_files("brain").values())
    return next((card.downloads for card in cards if card.reader == reader), None)


def check_layout(condition: object, path: Path, expected: str) -> None:
    """Unless `condition` is true, raise an error that the file `path` lacks what is `expected`."""
    if not condition:
        raise build_layout_error(path, expected)


def build_layout_error(
    path: Path, expected: str, cause: Exception | None = None
) -> RestabenchError:
    """Build the error for a file that does not have the published layout.

    Parameters
    ----------
    path : the file
    expected : a noun phrase for what it should contain, such as "1,000 sentences"
    cause : the exception that reading it raised
    """
    message = f"{format_path(path)}: expected {expected}"
    if cause:
        message += f" ({format_cause(cause)})"
    if isinstance(cause, PermissionError):
        return RestabenchError(f"{message}.")
    return RestabenchError(
        f"{message}. Download the file again. If the error persists, please report it."
    )


def select_names(
    requested: Sequence[str] | None, available: Collection[str], noun: str, dataset_name: str
) -> list[str]:
    """Return the `requested` names, in the order of `available`. None or ["all"] selects all.

    `noun` (such as "story") and `dataset_name` are for the error that an unknown name raises.
    """
    if not requested or list(requested) == ["all"]:
        return list(available)
    for name in requested:
        if name not in available:
            hint = format_suggestion(name, available)
            raise RestabenchError(f"{dataset_name}: unknown {noun} {name!r}. {hint}")
    return [name for name in available if name in requested]


def mark_trials_as_sentences(run: Run) -> Run:
    """Make each trial of `run` one sentence, even if it has an ellipsis or an abbreviation."""
    last_words = {unit.stop - 1 for unit in run.units}
    return replace(run, sentence_ends=[index in last_words for index in range(len(run.words))])


def read_json_object(path: Path) -> dict[str, Any]:
    """Read the JSON file `path`, which must contain an object."""
    try:
        content = json.loads(read_limited_text(path))
    except ValueError as error:
        raise build_layout_error(path, "a JSON object", error) from error
    check_layout(isinstance(content, dict), path, "a JSON object")
    return content


def build_not_fetched_error(remote: RemoteFileSet, card: DatasetCard) -> DatasetUnavailableError:
    """Build the error for a `card` that needs parts of `remote` that are not downloaded."""
    if not (card.subjects and card.stories):
        remote = replace(remote, command=f"{remote.command} --stories NAME... --subjects NAME...")
    return DatasetUnavailableError(
        f"{card.name} is not on this machine. {remote.format_download_hint()}"
    )


def build_selection_error(
    remote: RemoteFileSet, subjects: Sequence[str], stories: Sequence[str]
) -> RestabenchError:
    """Build the error that lists the `subjects` and `stories` of `remote` to select from."""
    return RestabenchError(
        f"{remote.name} is large ({remote.downloads.size}), so select a part with --stories and "
        f"--subjects. Each takes names, or `all`.\nStories: {' '.join(stories)}\n"
        f"Subjects: {' '.join(subjects) or 'pass only --stories to list their subjects'}"
    )
