"""fMRI of the language network, averaged over voxels.

Each `read_*` function reads the dataset of the card `file`, downloading it if necessary.
"""

import difflib
import hashlib
import io
import pickle
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, override

import numpy as np

from restabench.datasets.long_tables.source import load_long_table
from restabench.datasets.readers.published import (
    build_layout_error,
    check_layout,
    get_remote_files,
    mark_trials_as_sentences,
    select_names,
)
from restabench.datasets.source import DatasetSource, Recording, SubjectSource, make_array_loaders
from restabench.datasets.words import (
    build_run_from_transcript,
    build_run_from_trials,
    read_transcript,
)
from restabench.io.tables import read_table
from restabench.io.text import read_limited_text
from restabench.specs.catalog import DatasetFile
from restabench.specs.word_level import LongTable

_GROUP_SUBJECT = "group-mean"
_REGION = "language"

_STORY_NUMBERS = {
    "boar": 1,
    "aqua": 2,
    "matchstickseller": 3,
    "kingofbirds": 4,
    "elvis": 5,
    "mrsticky": 6,
    "highschool": 7,
    "tulips": 9,
    "tree": 10,
}
# The second file has the same series, shifted by this many scans.
_STORY_FILES = ("response/d_shift_0", "response/d_shift_4")
_SHIFT_SCANS = 4

_TUCKUTE_LAYOUT = LongTable(
    files=["brain-lang-data_participant_20230728.csv"],
    subject="target_UID",
    passage=["item_id"],
    word="sentence",
    region="roi",
    responses=["response_target"],
    # The other sentences were selected with GPT-2 XL, and would favour it.
    select={"cond_approach": "B"},
)

_PEREIRA_TABLE = "pereira_averaged_with_passage.csv"
_PEREIRA_ORDER_FILES = {
    "PereiraE2_96pass": "stimuli_384sentences.txt",
    "PereiraE3_72pass": "stimuli_243sentences.txt",
}


class _ArrayUnpickler(pickle.Unpickler):
    """Loads built-in containers and NumPy arrays, and refuses every other global."""

    _ALLOWED_GLOBALS = frozenset(
        {
            ("numpy", "dtype"),
            ("numpy", "ndarray"),
            ("numpy._core.multiarray", "_reconstruct"),
            ("numpy._core.numeric", "_frombuffer"),
        }
    )

    @override
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # renamed in NumPy 2
        if (module, name) not in self._ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"{module}.{name} is not allowed")
        return super().find_class(module, name)


def read_natural_stories(file: DatasetFile) -> DatasetSource:
    """Read the group response to the Natural Stories, with one run for each story."""
    card, remote = file.card, get_remote_files(file)
    paths = remote.fetch()
    stories = select_names(card.stories, _STORY_NUMBERS, "story", card.name)
    runs, notes = [], []
    for story in stories:
        transcript = read_transcript(paths[f"transcribed/{_STORY_NUMBERS[story]}.csv"])
        run, run_notes = build_run_from_transcript(card, story, transcript, 0.0)
        runs.append(run)
        notes += run_notes

    def read_recording() -> Recording:
        unshifted, shifted = (
            _load_series(paths[name], remote.downloads.files[name], stories)
            for name in _STORY_FILES
        )
        series = {
            story: np.concatenate([unshifted[story], shifted[story][-_SHIFT_SCANS:]])[:, None]
            for story in stories
        }
        return Recording(make_array_loaders(series, paths[_STORY_FILES[0]]), [_REGION])

    source = SubjectSource([paths[name] for name in _STORY_FILES], read_recording)
    return DatasetSource(runs, {_GROUP_SUBJECT: source}, notes)


def _load_series(path: Path, checksum: str | None, stories: Sequence[str]) -> dict[str, np.ndarray]:
    """Load a pickle of vectors. Unlike other local files, it must match the card's checksum."""
    content = path.read_bytes()
    check_layout(hashlib.sha256(content).hexdigest() == checksum, path, f"the SHA-256 {checksum}")
    expected = "a pickled vector for each story"
    try:
        series = _ArrayUnpickler(io.BytesIO(content)).load()
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError) as error:
        raise build_layout_error(path, expected, error) from error
    has_vectors = isinstance(series, dict) and all(np.ndim(series.get(s, 0)) == 1 for s in stories)
    check_layout(has_vectors, path, expected)
    return series


def read_tuckute_participants(file: DatasetFile) -> DatasetSource:
    """Read each participant of Tuckute et al. 2024, on the baseline sentences."""
    paths = list(get_remote_files(file).fetch().values())
    source = load_long_table(file.card, "sentences", _TUCKUTE_LAYOUT, paths)
    return replace(source, runs=[mark_trials_as_sentences(run) for run in source.runs])


def read_pereira_mean(file: DatasetFile) -> DatasetSource:
    """Read the group mean of Pereira et al. 2018, with the sentences in reading order."""
    paths = get_remote_files(file).fetch()
    path, covariates = paths[_PEREIRA_TABLE], file.card.covariates
    table = read_table(path, ["sentence", "effectsize", "experiment", "passage_group"])
    sentences, experiments = table.get_column("sentence"), table.get_column("experiment")
    order = []
    for experiment, filename in _PEREIRA_ORDER_FILES.items():
        rows = {sentences[i]: i for i, name in enumerate(experiments) if name == experiment}
        order += _match_sentences(rows, paths[filename])
    check_layout(len(order) == len(sentences), path, "each sentence of both experiments once")

    def get_cells(name: str) -> list[str]:
        cells = table.get_column(name)
        return [cells[row] for row in order]

    passages = get_cells("passage_group")
    is_contiguous = len(list(groupby(passages))) == len(set(passages))
    check_layout(is_contiguous, path, "passages that are contiguous in reading order")
    run = build_run_from_trials(file.card, "sentences", path, get_cells("sentence"), passages)
    values = np.array(table.parse_numbers("effectsize"))[order, None]
    recording = Recording(make_array_loaders({run.name: values}, path), [_REGION])
    return DatasetSource(
        [mark_trials_as_sentences(run)],
        {_GROUP_SUBJECT: SubjectSource([], lambda: recording, in_memory=True)},
        covariates={run.name: {name: get_cells(name) for name in covariates}},
    )


def _match_sentences(rows: dict[str, int], order_path: Path) -> list[int]:
    """Return the row of each line of `order_path`. Some differ from their sentence in spelling."""
    lines = [line.strip() for line in read_limited_text(order_path).splitlines() if line.strip()]
    # Comparing words is many times as fast as comparing characters.
    candidates = {tuple(text.split()): rows[text] for text in sorted(set(rows) - set(lines))}
    expected = f"one line for each of its {len(rows)} sentences"
    check_layout(len(lines) == len(rows), order_path, expected)
    order = []
    for line in lines:
        if line in rows:
            order.append(rows[line])
        elif matches := difflib.get_close_matches(tuple(line.split()), candidates, 1, cutoff=0.3):
            order.append(candidates[tuple(matches[0])])
    check_layout(len(set(order)) == len(rows), order_path, expected)
    return order
