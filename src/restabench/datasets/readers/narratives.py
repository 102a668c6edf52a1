"""Narratives (Nastase et al. 2021): many subjects listening to stories.

An *acquisition* is one subject's recording of one story, named by its BIDS prefix, such as
`sub-001_task-pieman_run-1`.

The layout is inferred from the authors' code and file listing, so each assumption is checked.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from restabench.datasets.readers.published import (
    build_layout_error,
    build_not_fetched_error,
    build_selection_error,
    check_layout,
    get_remote_files,
    read_json_object,
    select_names,
)
from restabench.datasets.source import DatasetSource, FileResponses, Recording, SubjectSource
from restabench.datasets.validation import mask_incomplete_columns
from restabench.datasets.words import build_run_from_transcript, read_transcript
from restabench.downloads import RemoteFileSet
from restabench.errors import RestabenchError
from restabench.io.tables import read_table
from restabench.paths import format_path
from restabench.specs.catalog import DatasetFile
from restabench.specs.dataset_card import DatasetCard

# The stories that have word timings and a separate acquisition.
STORIES = (
    "21styear", "black", "bronx", "forgot", "lucy", "merlin", "milkywayoriginal",
    "milkywaysynonyms", "milkywayvodka", "notthefallintact", "pieman", "piemanpni",
    "prettymouth", "shapesphysical", "shapessocial", "sherlock", "slumlordreach", "tunnel",
)  # fmt: skip
VERTEX_COUNT = 40_962

_TASKS_FILE = "code/task_meta.json"
_EXCLUSIONS_FILE = "code/scan_exclude.json"
_WORDS_FILE = "stimuli/gentle/{story}/align.json"
_EVENTS_FILE = "{subject}/func/{prefix}_events.tsv"
_RESPONSES_FILE = (
    "derivatives/afni-smooth/{subject}/func/"
    "{prefix}_space-fsaverage6_hemi-{hemisphere}_desc-clean.func.gii"
)
_BIDS_PREFIX = re.compile(r"(?P<subject>sub-\d+)_task-[a-z0-9]+(?:_run-\d+)?")
# This task has three conditions, each of which is a story.
_MULTI_STORY_TASK = "milkyway"
# The authors discard the response to the story's onset.
_DISCARDED_SCAN_COUNT = 6


class _Acquisition(NamedTuple):
    """`first_scan_s` is the start of the first of `story_scans`, on the audio file's clock."""

    events_path: Path
    response_paths: dict[str, Path]
    story_scans: slice
    first_scan_s: float


def select_files(
    file: DatasetFile, subjects: Sequence[str] | None, stories: Sequence[str] | None
) -> list[str]:
    """List the files of the card `file` to download for `subjects` and `stories`."""
    remote = get_remote_files(file)
    if not stories:
        raise build_selection_error(remote, [], STORIES)
    paths = remote.fetch([_TASKS_FILE, _EXCLUSIONS_FILE])
    exclusions = read_json_object(paths[_EXCLUSIONS_FILE])
    prefixes_by_story = {
        story: _select_prefixes(_list_story_files(paths[_TASKS_FILE], story), exclusions, story)
        for story in select_names(stories, STORIES, "story", remote.name)
    }
    all_subjects = sorted({name for prefixes in prefixes_by_story.values() for name in prefixes})
    if not subjects:
        raise build_selection_error(remote, all_subjects, list(prefixes_by_story))
    subjects = select_names(subjects, all_subjects, "subject of these stories", remote.name)
    files = [_WORDS_FILE.format(story=story) for story in prefixes_by_story]
    for prefixes in prefixes_by_story.values():
        for subject in subjects:
            if subject in prefixes:
                files += _list_acquisition_files(subject, prefixes[subject])
    return files


def read_dataset(file: DatasetFile) -> DatasetSource:
    """Read the downloaded stories and subjects that the card `file` selects."""
    card, remote = file.card, get_remote_files(file)
    assert card.tr_s
    if not (exclusions_path := remote.find_file(_EXCLUSIONS_FILE)):
        raise build_not_fetched_error(remote, card)
    exclusions = read_json_object(exclusions_path)
    runs, notes = [], []
    acquisitions_by_subject: dict[str, dict[str, _Acquisition]] = defaultdict(dict)
    for story in select_names(card.stories, STORIES, "story", card.name):
        words_path = remote.find_file(_WORDS_FILE.format(story=story))
        if words_path and (acquisitions := _find_acquisitions(remote, card, story, exclusions)):
            first_scan_s = _get_common_start_s(acquisitions.values(), card.tr_s)
            run, run_notes = build_run_from_transcript(
                card, story, read_transcript(words_path), first_scan_s
            )
            runs.append(run)
            notes += run_notes
            for subject, acquisition in acquisitions.items():
                acquisitions_by_subject[subject][story] = acquisition
        elif card.stories:
            raise build_not_fetched_error(remote, card)
    if not runs:
        raise build_not_fetched_error(remote, card)
    sources = {}
    for subject, acquisitions in sorted(acquisitions_by_subject.items()):
        paths = [
            path
            for acquisition in acquisitions.values()
            for path in (acquisition.events_path, *acquisition.response_paths.values())
        ]
        sources[subject] = SubjectSource(paths, partial(_read_recording, acquisitions))
    return DatasetSource(runs, sources, notes)


def _get_task(story: str) -> str:
    return _MULTI_STORY_TASK if story.startswith(_MULTI_STORY_TASK) else story


def _list_story_files(tasks_path: Path, story: str) -> list[str]:
    """List one file for each acquisition of `story`, from the authors' index at `tasks_path`."""
    tasks, task = read_json_object(tasks_path), _get_task(story)
    expected = f"the acquisitions of {story}"
    try:
        files = [
            file
            for metadata in tasks[task].values()
            if task == story or story.endswith(metadata["condition"])
            for file in metadata["confounds"]
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise build_layout_error(tasks_path, expected, error) from error
    check_layout(files, tasks_path, expected)
    return files


def _select_prefixes(
    files: Iterable[str], exclusions: Mapping[str, Any], story: str
) -> dict[str, str]:
    """Map each subject in `files` to their first acquisition that the authors do not exclude."""
    excluded_by_subject = exclusions.get(_get_task(story), {})
    prefixes: dict[str, str] = {}
    for name in sorted(PurePosixPath(file).name for file in files):
        if match := _BIDS_PREFIX.match(name):
            prefix, subject = match.group(), match["subject"]
            if prefix not in excluded_by_subject.get(subject, ()):
                prefixes.setdefault(subject, prefix)
    return prefixes


def _list_acquisition_files(subject: str, prefix: str) -> list[str]:
    """List the events file, then the left and right response files."""
    return [
        _EVENTS_FILE.format(subject=subject, prefix=prefix),
        _RESPONSES_FILE.format(subject=subject, prefix=prefix, hemisphere="L"),
        _RESPONSES_FILE.format(subject=subject, prefix=prefix, hemisphere="R"),
    ]


def _find_acquisitions(
    remote: RemoteFileSet, card: DatasetCard, story: str, exclusions: Mapping[str, Any]
) -> dict[str, _Acquisition]:
    """Return the downloaded acquisition of `story` for each subject that `card` selects."""
    assert card.tr_s
    task = _get_task(story)
    local_files = []
    for prefix in (f"*_task-{task}", f"*_task-{task}_run-*"):
        pattern = _RESPONSES_FILE.format(subject="*", prefix=prefix, hemisphere="L")
        local_files += remote.glob_files(pattern)
    acquisitions = {}
    for subject, prefix in _select_prefixes(local_files, exclusions, story).items():
        if card.subjects and subject not in card.subjects:
            continue
        events, left, right = map(remote.find_file, _list_acquisition_files(subject, prefix))
        if events and left and right:
            acquisition = _read_acquisition(events, {"L": left, "R": right}, story, card.tr_s)
            if acquisition:
                acquisitions[subject] = acquisition
    return acquisitions


def _read_acquisition(
    events_path: Path, response_paths: dict[str, Path], story: str, tr_s: float
) -> _Acquisition | None:
    """Locate `story` among the scans. Return None if the subject heard another version."""
    events = read_table(events_path, ["onset", "duration", "trial_type", "stim_file"])
    story_rows = [row for row, kind in enumerate(events.columns["trial_type"]) if kind == "story"]
    check_layout(story_rows, events_path, "an event whose trial_type is 'story'")
    audio_files = events.columns["stim_file"]
    audio_file = audio_files[story_rows[0]]
    if _get_task(story) != story and not audio_file.startswith(story):
        return None
    onsets_s = events.parse_numbers("onset")
    story_events = events.select_rows([row in story_rows for row in range(len(audio_files))])
    last_duration_s = story_events.parse_numbers("duration")[-1]
    start = round(onsets_s[story_rows[0]] / tr_s) + _DISCARDED_SCAN_COUNT
    stop = round(onsets_s[story_rows[-1]] / tr_s) + round(last_duration_s / tr_s)
    # Some audio files start with music, which is an earlier event.
    audio_start_s = onsets_s[audio_files.index(audio_file)]
    first_scan_s = start * tr_s - audio_start_s
    return _Acquisition(events_path, response_paths, slice(start, stop), first_scan_s)


def _get_common_start_s(acquisitions: Iterable[_Acquisition], tr_s: float) -> float:
    first, *others = acquisitions
    for other in others:
        if abs(other.first_scan_s - first.first_scan_s) > tr_s / 2:
            raise RestabenchError(
                f"{format_path(other.events_path)}: the story's scans start at "
                f"{other.first_scan_s:.1f} s of the audio, but at {first.first_scan_s:.1f} s in "
                f"{first.events_path.name}. Write a card that lists the 'subjects' to keep."
            )
    return first.first_scan_s


def _read_recording(acquisitions: Mapping[str, _Acquisition]) -> Recording:
    from restabench.datasets.formats.surfaces import Surface, read_surface_shape

    for acquisition in acquisitions.values():
        min_scan_count = acquisition.story_scans.stop - 1
        for path in acquisition.response_paths.values():
            scan_count, vertex_count = read_surface_shape(path)
            check_layout(
                vertex_count == VERTEX_COUNT,
                path,
                f"{VERTEX_COUNT:,} vertices, got {vertex_count:,}",
            )
            check_layout(
                scan_count >= min_scan_count,
                path,
                f"at least {min_scan_count} scans, got {scan_count}",
            )
    surface = Surface(next(iter(acquisitions.values())).response_paths)
    vertices = np.arange(2 * VERTEX_COUNT)

    def read_story(story: str) -> FileResponses:
        paths = acquisitions[story].response_paths
        surface.check(paths, len(vertices), None)
        values = surface.read(paths, vertices)[acquisitions[story].story_scans]
        return FileResponses(mask_incomplete_columns(values), paths["L"])

    loaders = {story: partial(read_story, story) for story in acquisitions}
    return Recording(loaders, geometry=surface.build_geometry(vertices))
