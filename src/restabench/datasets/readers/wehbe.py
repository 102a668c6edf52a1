"""Wehbe et al. 2014: eight subjects reading a chapter of Harry Potter, in four blocks.

The layout is inferred from other public readers of these files, so each assumption is checked.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from restabench.datasets.readers.published import (
    build_layout_error,
    check_layout,
    get_remote_files,
    select_names,
)
from restabench.datasets.source import (
    DatasetSource,
    Recording,
    SubjectSource,
    fingerprint_data_files,
    make_array_loaders,
)
from restabench.datasets.voxel_maps import Geometry
from restabench.datasets.words import build_run
from restabench.downloads import RemoteFileSet
from restabench.errors import DatasetUnavailableError, RestabenchError
from restabench.io import cache
from restabench.io.cache import CacheEntry
from restabench.specs.catalog import DatasetFile
from restabench.specs.dataset_card import DatasetCard
from restabench.stimuli.run import Run
from restabench.stimuli.sentences import find_ends_by_punctuation

# A copy of the words without their times, which the four constants below it supply.
_WORDS_FILE = "stimuli_words.npy"
_WORD_DURATION_S = 0.5
_BLOCK_WORD_COUNTS = (1303, 1351, 1059, 1463)
_BLOCK_STARTS_S = (0.0, 680.0, 1384.0, 1942.0)
_INITIAL_REST_S = 20.0

_PARAGRAPH_MARK = "+"
_ITALICS_MARK = "@"
_UNLABELED_REGION = "Not_labelled"
_META_FIELDS = ("colToCoord", "coordToCol", "colToROInum", "ROInumToName", "matrix")


class _Block(NamedTuple):
    """One block of the story. `onsets_s` and `first_scan_s` are on the experiment's clock."""

    number: int
    words: list[str]
    onsets_s: list[float]
    first_scan_s: float


def select_files(
    file: DatasetFile, subjects: Sequence[str] | None, stories: Sequence[str] | None
) -> list[str]:
    """List the files of the card `file` to download for `subjects`. `stories` must be empty."""
    remote = get_remote_files(file)
    if stories:
        raise RestabenchError(f"{remote.name} has only one story. Omit --stories.")
    files = _list_subject_files(remote)
    return [files[subject] for subject in select_names(subjects, files, "subject", remote.name)]


def read_dataset(file: DatasetFile) -> DatasetSource:
    """Read the downloaded subjects of the card `file`, or else only the words."""
    card, remote = file.card, get_remote_files(file)
    assert card.tr_s
    files = _list_subject_files(remote)
    paths = {subject: path for subject, name in files.items() if (path := remote.find_file(name))}
    if not paths:
        return _read_words_only(card, remote)
    first_path = next(iter(paths.values()))
    blocks = _read_blocks(first_path, card.tr_s)
    sources = {
        subject: SubjectSource(
            [path, first_path], partial(_read_recording, path, card.tr_s, blocks)
        )
        for subject, path in paths.items()
    }
    absent_subjects = [subject for subject in files if subject not in paths]
    notes = [f"No file for {', '.join(absent_subjects)}."] if absent_subjects else []
    return DatasetSource([_build_block_run(card, block) for block in blocks], sources, notes)


def _list_subject_files(remote: RemoteFileSet) -> dict[str, str]:
    return {Path(name).stem: name for name in remote.downloads.files}


def _read_words_only(card: DatasetCard, remote: RemoteFileSet) -> DatasetSource:
    hint = remote.format_download_hint()
    if not (path := remote.find_file(_WORDS_FILE)):
        raise DatasetUnavailableError(f"{card.name} is not on this machine. {hint}")
    word_count = sum(_BLOCK_WORD_COUNTS)
    expected = f"an array of {word_count:,} words"
    try:
        words = np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise build_layout_error(path, expected, error) from error
    check_layout(words.shape == (word_count,), path, expected)
    runs = []
    for index, block_words in enumerate(np.split(words, np.cumsum(_BLOCK_WORD_COUNTS)[:-1])):
        start_s = _BLOCK_STARTS_S[index]
        onsets_s = start_s + _INITIAL_REST_S + _WORD_DURATION_S * np.arange(len(block_words))
        block = _Block(index + 1, block_words.tolist(), onsets_s.tolist(), start_s)
        runs.append(_build_block_run(card, block))
    message = f"{card.name} has its words on this machine, but no responses. {hint}"
    return DatasetSource(runs, {}, responses_missing=message)


def _build_block_run(card: DatasetCard, block: _Block) -> Run:
    words = [str(word).replace(_ITALICS_MARK, "") for word in block.words]
    sentence_ends = [
        is_end or word == _PARAGRAPH_MARK
        for is_end, word in zip(find_ends_by_punctuation(words), words, strict=True)
    ]
    if words[-1] == _PARAGRAPH_MARK:
        sentence_ends[-2] = False  # the mark that closes a block belongs to its last sentence
    name = f"block{block.number}"
    return build_run(card, name, words, block.onsets_s, block.first_scan_s, sentence_ends)


def _load_variables(path: Path, *names: str) -> dict[str, Any]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    expected = f"the variables {', '.join(names)}"
    try:
        variables = loadmat(path, variable_names=names, simplify_cells=True)
    except (OSError, ValueError, TypeError, IndexError, zlib.error, MatReadError) as error:
        raise build_layout_error(path, expected, error) from error
    check_layout(all(name in variables for name in names), path, expected)
    return variables


def _read_timing(path: Path) -> CacheEntry:
    variables = _load_variables(path, "time", "words")
    time = variables["time"]
    check_layout(np.shape(time)[1:] == (2,), path, "each scan's start and block in 'time'")
    expected = "a text and a start for each word"
    try:
        words = np.array([str(np.ravel(word["text"])[0]).strip() for word in variables["words"]])
        onsets_s = np.array([word["start"] for word in variables["words"]], float)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise build_layout_error(path, expected, error) from error
    check_layout(len(words), path, expected)
    return CacheEntry({"time": time.astype(float), "words": words, "onsets_s": onsets_s}, {})


def _read_blocks(path: Path, tr_s: float) -> list[_Block]:
    key = ["wehbe", fingerprint_data_files([path])]
    timing = cache.get_or_compute(key, partial(_read_timing, path)).arrays
    all_starts_s, scan_blocks = timing["time"].T
    words, onsets_s = timing["words"], timing["onsets_s"]
    check_layout((np.diff(onsets_s) > 0).all(), path, "words in order of onset")
    blocks = []
    for number in np.unique(scan_blocks).astype(int).tolist():
        starts_s = all_starts_s[scan_blocks == number]
        check_layout(np.allclose(np.diff(starts_s), tr_s), path, f"a scan every {tr_s:g} s")
        is_in_block = (onsets_s >= starts_s[0]) & (onsets_s < starts_s[-1] + tr_s)
        check_layout(is_in_block.any(), path, f"words in block {number}")
        block_words, block_onsets_s = words[is_in_block].tolist(), onsets_s[is_in_block].tolist()
        blocks.append(_Block(number, block_words, block_onsets_s, float(starts_s[0])))
    word_count = sum(len(block.words) for block in blocks)
    check_layout(word_count == len(words), path, "each word in exactly one block")
    return blocks


def _get_block_times(blocks: Iterable[_Block]) -> list[object]:
    return [(block.number, block.first_scan_s, block.onsets_s) for block in blocks]


def _read_recording(path: Path, tr_s: float, expected_blocks: Sequence[_Block]) -> Recording:
    # The subjects' files differ in typography, so compare only the times of their words.
    check_layout(
        _get_block_times(_read_blocks(path, tr_s)) == _get_block_times(expected_blocks),
        path,
        "the same word onsets as the first subject",
    )
    variables = _load_variables(path, "data", "time", "meta")
    data, meta = variables["data"], variables["meta"]
    scan_blocks = variables["time"][:, 1].astype(int)
    check_layout(len(data) == len(scan_blocks), path, "a row for each scan in 'data'")
    check_layout((np.diff(scan_blocks) >= 0).all(), path, "blocks in increasing order")
    numbers, first_scans = np.unique(scan_blocks, return_index=True)
    views = np.split(data, first_scans[1:])  # a copy of this much data would take seconds
    responses = {f"block{number}": view for number, view in zip(numbers, views, strict=True)}

    has_fields = all(name in meta for name in _META_FIELDS)
    check_layout(has_fields, path, f"the fields {', '.join(_META_FIELDS)} in 'meta'")
    # MATLAB may store integers as unsigned, where subtracting 1 would wrap around.
    coordinates, labels = meta["colToCoord"].astype(int), meta["colToROInum"].astype(int)
    has_all_voxels = len(coordinates) == len(labels) == data.shape[1]
    check_layout(has_all_voxels, path, "a position and a region for each voxel")
    geometry = _build_geometry(meta, coordinates, path)
    regions = _get_region_names(meta, labels, path)
    positions_mm = _compute_region_centers(meta, coordinates, regions, path)
    return Recording(make_array_loaders(responses, path), regions.tolist(), positions_mm, geometry)


def _build_geometry(meta: Mapping[str, Any], coordinates: np.ndarray, path: Path) -> Geometry:
    """Convert MATLAB's 1-based `coordinates`, (voxel_count, 3), to NIfTI's 0-based grid."""
    column_numbers = meta["coordToCol"].astype(int)
    indices = tuple(coordinates.T - 1)
    is_in_grid = ((coordinates >= 1) & (coordinates <= column_numbers.shape)).all()
    check_layout(
        is_in_grid and np.array_equal(column_numbers[indices], np.arange(len(coordinates)) + 1),
        path,
        "coordToCol to invert colToCoord, counting from 1",
    )
    affine = meta["matrix"].astype(float)
    affine[:3, 3] += affine[:3, :3].sum(axis=1)
    space = {"shape": list(column_numbers.shape), "affine": affine.tolist(), "code": "mni"}
    return Geometry(np.ravel_multi_index(indices, column_numbers.shape), space)


def _get_region_names(meta: Mapping[str, Any], labels: np.ndarray, path: Path) -> np.ndarray:
    """Convert 1-based `labels` to names. Both 0 and the last label mean no region."""
    names = [str(name) for name in meta["ROInumToName"]]
    check_layout(names[-1] == _UNLABELED_REGION, path, f"{_UNLABELED_REGION} as the last region")
    check_layout(0 <= labels.min() <= labels.max() <= len(names), path, "a name for each region")
    return np.array(["", *names[:-1], ""])[labels]


def _compute_region_centers(
    meta: Mapping[str, Any], coordinates: np.ndarray, regions: np.ndarray, path: Path
) -> dict[str, list[float]]:
    homogeneous = np.column_stack([coordinates, np.ones(len(coordinates))])
    voxels_mm = homogeneous @ meta["matrix"].astype(float)[:3].T
    centers_mm = {}
    for name in sorted(set(regions.tolist()) - {""}):
        center_mm = voxels_mm[regions == name].mean(axis=0)
        if name.endswith("_L"):
            check_layout(center_mm[0] < 0, path, f"{name} at x < 0")
        elif name.endswith("_R"):
            check_layout(center_mm[0] > 0, path, f"{name} at x > 0")
        centers_mm[name] = center_mm.tolist()
    return centers_mm
