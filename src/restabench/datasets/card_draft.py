"""Drafting a dataset card from the files in a study's directory."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from restabench.datasets.epochs.draft import draft_epochs_card
from restabench.datasets.file_discovery import (
    ATLAS_FILENAME,
    IMAGE_SUFFIXES,
    SUBJECT_NAME,
    convert_to_pattern,
    create_dataset_name,
    find_response_patterns,
    find_word_files,
    group_word_versions,
    list_files,
    remove_suffixes,
)
from restabench.datasets.file_patterns import find_files, get_first_path
from restabench.datasets.formats import images
from restabench.datasets.formats.trial_tables import read_trials
from restabench.datasets.run_pairing import Pairing, infer_run_name, pair_runs, tokenize_path
from restabench.errors import RestabenchError

_MASK_FILENAME = re.compile("mask", re.IGNORECASE)
_REST_TASK = re.compile(
    r"(?<![a-z])(task-rest[a-z0-9]*|rest|resting(state)?)(?![a-z])", re.IGNORECASE
)
_RAW_SCANS = re.compile(r"(?!.*_(space|desc)-)[^/]*_bold\.nii(\.gz)?")
_LABEL_TABLE_SUFFIXES = (".tsv", ".csv", ".txt", ".xml")


def draft_card(directory: Path, tr_s: float | None = None) -> str:
    """Draft the card of the study in `directory`. Without `tr_s`, the TR is read from its images.

    Returns YAML, with a comment at each value that the user must check or fill in.
    """
    files = list_files(directory)
    if not tr_s and (text := draft_epochs_card(directory, files)):
        return text
    kind, word_files = find_word_files(directory, files)
    response_patterns = find_response_patterns(files, word_files)
    rest_patterns = [pattern for pattern in response_patterns if _is_rest(pattern, word_files)]
    response_patterns = [pattern for pattern in response_patterns if pattern not in rest_patterns]
    all_patterns = {convert_to_pattern(file) for file in files}
    has_images = bool(response_patterns) and response_patterns[0].lower().endswith(IMAGE_SUFFIXES)
    lines = [_format_entry("name", create_dataset_name(directory)), f"kind: {kind}"]
    if kind == "timecourse":
        if has_images and not tr_s:
            tr_s = _read_tr_s(directory, response_patterns[0])
        comment = "" if tr_s else "FILL IN: seconds from one scan to the next"
        lines.append(_format_entry("tr_s", tr_s, comment))
    if has_images and not response_patterns[0].endswith(".ptseries.nii"):
        lines += _draft_mask_and_atlas(response_patterns[0], all_patterns)
    lines.append("runs:")
    lines += _draft_runs(directory, files, kind, response_patterns, word_files)
    lines += [f"# Left out, as a rest run: {json.dumps(pattern)}" for pattern in rest_patterns]
    return "\n".join(lines) + "\n"


def _is_rest(pattern: str, word_files: Sequence[str]) -> bool:
    match = _REST_TASK.search(PurePosixPath(pattern).name)
    # A story may have a name such as `restaurant`.
    name = match[0].lower().removeprefix("task-") if match else ""
    return bool(name) and not any(name in tokenize_path(file) for file in word_files)


def _format_entry(key: str, value: object, comment: str = "") -> str:
    line = f"{key}:"
    if value is not None:
        # A JSON string is valid YAML, and its quotes keep a name such as 007 a string.
        line += f" {json.dumps(value, ensure_ascii=False)}"
    return f"{line}  # {comment}" if comment else line


def _read_tr_s(directory: Path, pattern: str) -> float | None:
    from restabench.datasets.formats import cifti, surfaces, volumes

    first_subject_files = next(iter(find_files(directory, pattern).values()))
    path = get_first_path(first_subject_files)
    if pattern.lower().endswith(images.SURFACE_SUFFIXES):
        header_tr_s = surfaces.read_header_tr_s(path)
    elif pattern.lower().endswith(images.CIFTI_SUFFIXES):
        header_tr_s = cifti.read_header_tr_s(path)
    else:
        header_tr_s = volumes.read_header_tr_s(path)
    return images.read_sidecar_seconds(path, "RepetitionTime") or header_tr_s


def _get_image_kind(pattern: str) -> tuple[str, ...] | None:
    """Return the suffixes of the images that share a space with `pattern`."""
    kinds = (images.CIFTI_SUFFIXES, images.VOLUME_SUFFIXES, images.SURFACE_ATLAS_SUFFIXES)
    return next((suffixes for suffixes in kinds if pattern.lower().endswith(suffixes)), None)


def _draft_mask_and_atlas(response_pattern: str, all_patterns: Collection[str]) -> Iterator[str]:
    kind = _get_image_kind(response_pattern)
    # A mask or segmentation with a task in its name belongs to a single run.
    candidates = [
        pattern
        for pattern in sorted(all_patterns)
        if _get_image_kind(pattern) == kind and "task-" not in pattern
    ]
    for key, regex in (("mask", _MASK_FILENAME), ("regions", ATLAS_FILENAME)):
        matches = [pattern for pattern in candidates if regex.search(PurePosixPath(pattern).name)]
        if len(matches) != 1:
            yield from (f"# {_format_entry(key, pattern)}" for pattern in matches)
            continue
        yield _format_entry(key, matches[0])
        tables = (remove_suffixes(matches[0]) + suffix for suffix in _LABEL_TABLE_SUFFIXES)
        names_table = next((table for table in tables if table in all_patterns), None)
        if key == "regions" and names_table and kind == images.VOLUME_SUFFIXES:
            yield _format_entry("region_names", names_table)


def _draft_runs(
    directory: Path,
    files: Sequence[str],
    kind: str,
    response_patterns: Sequence[str],
    word_files: Sequence[str],
) -> Iterator[str]:
    all_patterns = {convert_to_pattern(file) for file in files}
    if response_patterns:
        pairings = pair_runs(response_patterns, word_files)
    else:  # each word file is a run
        pairings = {word_file: Pairing(word_file) for word_file in word_files}
    name_counts: Counter[str] = Counter()
    for run_path, (word_file, comment) in pairings.items():
        name = infer_run_name(run_path, list(pairings), word_file)
        response_entries = list(_draft_response_entries(run_path, all_patterns))
        versions: Mapping[str | None, list[str]] = {word_file: []}
        if word_file and response_patterns and SUBJECT_NAME.search(word_file):
            versions = _list_word_versions(directory, files, word_file, run_path) or versions
            if not any(versions.values()):
                comment = comment or "CHECK: these times must hold for every subject"
        for version_file, subjects in versions.items():
            name_counts[name] += 1
            unique_name = name if name_counts[name] == 1 else f"{name}-{name_counts[name]}"
            entries = [_format_entry("words", version_file, comment)]
            if subjects:
                entries.append(_format_entry("subjects", subjects, "the others' words differ"))
            if kind == "timecourse":
                hint = "CHECK: when the first scan starts, on the words' clock"
                entries.append(_format_entry("first_scan_s", 0, hint))
            elif version_file and _needs_passages_in(directory / version_file):
                hint = "FILL IN: the column of passage labels, or all, or none"
                entries.append(_format_entry("passages_in", None, hint))
            if response_patterns:
                entries += response_entries
            yield f"  - {_format_entry('name', unique_name)}"
            yield from (f"    {entry}" for entry in entries)


def _needs_passages_in(path: Path) -> bool:
    """The table has been read with `passages_in` set, so no other error can occur."""
    try:
        read_trials(path, None)
    except RestabenchError:
        return True
    return False


def _list_word_versions(
    directory: Path, files: Sequence[str], word_file: str, response_pattern: str
) -> dict[str | None, list[str]]:
    """If the subjects' counterparts of `word_file` differ, list the subjects of each version."""
    versions = group_word_versions(directory, files, word_file)
    if len(versions) < 2:
        return {}
    recorded = find_files(directory, response_pattern)
    return {
        file: subjects
        for file, all_subjects in versions.items()
        if (subjects := [subject for subject in all_subjects if subject in recorded])
    }


def _draft_response_entries(pattern: str, all_patterns: Collection[str]) -> Iterator[str]:
    """Name the responses, and the mask and confounds that fMRIPrep writes beside them."""
    is_raw = _RAW_SCANS.fullmatch(PurePosixPath(pattern).name)
    comment = "CHECK: named like raw scans, but responses must be preprocessed" if is_raw else ""
    yield _format_entry("responses", pattern, comment)
    mask = pattern.replace("desc-preproc_bold", "desc-brain_mask")
    if mask != pattern and mask in all_patterns:
        yield _format_entry("mask", mask)
    stem = re.split(r"_(?:echo|hemi|space|res|den|desc)-|_bold", pattern)[0]
    for suffix in ("timeseries", "regressors"):
        confounds = f"{stem}_desc-confounds_{suffix}.tsv"
        if confounds in all_patterns:
            yield _format_entry("confounds", confounds)
