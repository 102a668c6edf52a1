"""LeBel et al. 2023: subjects listening to many hours of stories.

The layout is inferred from the authors' code and file listing, so each assumption is checked.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from restabench.datasets.formats.arrays import read_array
from restabench.datasets.formats.textgrid import read_tiers
from restabench.datasets.readers.published import (
    build_not_fetched_error,
    build_selection_error,
    check_layout,
    get_remote_files,
    read_json_object,
    select_names,
)
from restabench.datasets.source import DatasetSource, FileResponses, Recording, SubjectSource
from restabench.datasets.timed_words import Transcript
from restabench.datasets.validation import mask_incomplete_columns
from restabench.datasets.words import build_run_from_transcript
from restabench.specs.catalog import DatasetFile

SUBJECTS = [f"UTS{number:02}" for number in range(1, 11)]
VOXEL_COUNTS = {"UTS01": 81_126, "UTS02": 94_251, "UTS03": 95_556}

_SCAN_COUNTS_FILE = "respdict.json"
_WORDS_FILE = "TextGrids/{story}.TextGrid"
_RESPONSES_FILE = "preprocessed_data/{subject}/{story}.hf5"
# The authors' preprocessing removes this many of the scans that `_SCAN_COUNTS_FILE` counts.
_TRIMMED_SCAN_COUNT = 20
_FIRST_SCAN_S = 10.0
_NON_WORD_LABEL = re.compile("|sentence_start|sentence_end|br|lg|ls|ns|sp")


def select_files(
    file: DatasetFile, subjects: Sequence[str] | None, stories: Sequence[str] | None
) -> list[str]:
    """List the files of the card `file` to download for `subjects` and `stories`."""
    remote = get_remote_files(file)
    all_stories = sorted(read_json_object(remote.fetch([_SCAN_COUNTS_FILE])[_SCAN_COUNTS_FILE]))
    if not (subjects and stories):
        raise build_selection_error(remote, SUBJECTS, all_stories)
    stories = select_names(stories, all_stories, "story", remote.name)
    subjects = select_names(subjects, SUBJECTS, "subject", remote.name)
    files = [_WORDS_FILE.format(story=story) for story in stories]
    for subject in subjects:
        files += [_RESPONSES_FILE.format(subject=subject, story=story) for story in stories]
    return files


def read_dataset(file: DatasetFile) -> DatasetSource:
    """Read the downloaded stories and subjects that the card `file` selects."""
    card, remote = file.card, get_remote_files(file)
    if not (scan_counts_path := remote.find_file(_SCAN_COUNTS_FILE)):
        raise build_not_fetched_error(remote, card)
    scan_counts = read_json_object(scan_counts_path)
    subjects = select_names(card.subjects, SUBJECTS, "subject", card.name)
    runs, notes = [], []
    paths_by_subject: dict[str, dict[str, Path]] = defaultdict(dict)
    for story in select_names(card.stories, sorted(scan_counts), "story", card.name):
        words_path = remote.find_file(_WORDS_FILE.format(story=story))
        response_paths = {
            subject: path
            for subject in subjects
            if (path := remote.find_file(_RESPONSES_FILE.format(subject=subject, story=story)))
        }
        if words_path and response_paths:
            run, run_notes = build_run_from_transcript(
                card, story, _read_textgrid(words_path), _FIRST_SCAN_S
            )
            runs.append(run)
            notes += run_notes
            for subject, path in response_paths.items():
                paths_by_subject[subject][story] = path
        elif card.stories:
            raise build_not_fetched_error(remote, card)
    if not runs:
        raise build_not_fetched_error(remote, card)
    sources = {
        subject: SubjectSource(
            [scan_counts_path, *paths.values()],
            partial(_read_recording, subject, paths, scan_counts),
        )
        for subject, paths in sorted(paths_by_subject.items())
    }
    return DatasetSource(runs, sources, notes)


def _read_textgrid(path: Path) -> Transcript:
    tiers = read_tiers(path)
    check_layout(len(tiers) > 1, path, "words in the second tier")
    _, intervals = tiers[1]
    word_intervals = [
        (start_s, end_s, word)
        for start_s, end_s, label in intervals
        if not _NON_WORD_LABEL.fullmatch(word := label.lower().strip("{}").strip())
    ]
    check_layout(word_intervals, path, "words in the second tier")
    starts_s, ends_s, words = zip(*word_intervals, strict=True)
    # The authors use each word's midpoint as its time.
    midpoints_s = [(start_s + end_s) / 2 for start_s, end_s, _ in word_intervals]
    check_layout(midpoints_s == sorted(midpoints_s), path, "words in order of time")
    # Shift each offset along with the next word's time, which preserves the pause between them.
    offsets_s = [
        midpoints_s[index] - (starts_s[index] - ends_s[index - 1]) for index in range(1, len(words))
    ]
    return Transcript(list(words), midpoints_s, [*offsets_s, ends_s[-1]])


def _read_recording(
    subject: str, paths_by_story: Mapping[str, Path], scan_counts: Mapping[str, int]
) -> Recording:
    def read_story(story: str) -> FileResponses:
        path, scan_count = paths_by_story[story], scan_counts[story] - _TRIMMED_SCAN_COUNT
        values = read_array(path, "data").values
        check_layout(
            values.ndim == 2 and len(values) == scan_count,
            path,
            f"{scan_count} scans, got shape {values.shape}",
        )
        voxel_count = VOXEL_COUNTS.get(subject, values.shape[1])
        check_layout(
            values.shape[1] == voxel_count, path, f"{voxel_count:,} voxels, got {values.shape[1]:,}"
        )
        return FileResponses(mask_incomplete_columns(values), path)

    return Recording({story: partial(read_story, story) for story in paths_by_story})
