"""Pairing files of responses with files of words by their paths, for the draft of a card."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from restabench.datasets.file_discovery import (
    convert_to_pattern,
    get_acquisition_entities,
    remove_suffixes,
)

# Tokens of a path that do not distinguish runs.
_GENERIC_TOKENS = {
    *("subject", "sub", "task", "func", "bold", "hemi", "run", "ses"),
    *("words", "word", "events", "align"),
}
_VERSION_ENTITY = re.compile(r"(?<![A-Za-z])(space|res|den|desc|echo)-[A-Za-z0-9]+")


class Pairing(NamedTuple):
    """The words of a run, or None if its path does not tell, and a comment for the user."""

    word_file: str | None
    comment: str = ""


_UNPAIRED = Pairing(None, "FILL IN: which file holds this run's words, or remove the run")


def pair_runs(response_patterns: Sequence[str], word_files: Sequence[str]) -> dict[str, Pairing]:
    """Pair each of `response_patterns` with one of `word_files`, by name and then by number."""
    pairings = dict.fromkeys(response_patterns, _UNPAIRED)
    matches = {pattern: _match_by_name(pattern, word_files) for pattern in response_patterns}
    matched_files = {file for files in matches.values() for file in files}
    unmatched_files = tuple(file for file in word_files if file not in matched_files)
    patterns_by_candidates = defaultdict(list)
    for pattern, files in matches.items():
        patterns_by_candidates[files or unmatched_files].append(pattern)
    for candidates, patterns in patterns_by_candidates.items():
        if len(candidates) > 1:
            pairings |= _pair_by_number(patterns, candidates)
        elif candidates:
            is_certain = len(patterns) == 1 and (matches[patterns[0]] or len(pairings) == 1)
            comment = "" if is_certain else "CHECK: the names do not show that these are its words"
            pairings |= dict.fromkeys(patterns, Pairing(candidates[0], comment))
    return pairings


def infer_run_name(run_path: str, run_paths: Sequence[str], word_file: str | None) -> str:
    """Name the run `run_path`, one of `run_paths`, by its BIDS entities, `word_file` or tokens."""
    if entities := re.findall(r"(?:ses|task|run)-[A-Za-z0-9]+", PurePosixPath(run_path).name):
        return "-".join(entities).replace("task-", "")
    if len(run_paths) == 1 and word_file:
        return PurePosixPath(word_file).stem
    shared_tokens = set.intersection(*map(tokenize_path, run_paths))
    path_tokens = tokenize_path(run_path)
    distinctive_parts = [
        part
        for part in re.findall(r"[a-z]+\d*|\d+", run_path.lower())
        if tokenize_path(part) - shared_tokens and tokenize_path(part) & path_tokens
    ]
    return "-".join(dict.fromkeys(distinctive_parts)) or "run"


def tokenize_path(path: str) -> set[str]:
    """Return the words and numbers in `path` that may identify a run."""
    return {token.lstrip("0") for token in _split_path(path)} - _GENERIC_TOKENS


def _split_path(path: str) -> list[str]:
    stem = _VERSION_ENTITY.sub("", remove_suffixes(convert_to_pattern(path)))
    return re.findall(r"[^\W\d_]+|\d+", stem.lower())


def _get_names(path: str) -> set[str]:
    return {token for token in tokenize_path(path) if token.isalpha()}


def _match_by_name(pattern: str, word_files: Sequence[str]) -> tuple[str, ...]:
    """Return the files with the same BIDS entities, or else those that share the most words."""
    if entities := set(get_acquisition_entities(pattern)):
        entities_by_file = {file: set(get_acquisition_entities(file)) for file in word_files}
        if same := [file for file, other in entities_by_file.items() if other == entities]:
            return tuple(same)
        # Events of another run or task never apply, whatever else their paths share.
        word_files = [file for file, other in entities_by_file.items() if other <= entities]
    overlaps = {file: len(_get_names(pattern) & _get_names(file)) for file in word_files}
    max_overlap = max([1, *overlaps.values()])
    return tuple(file for file, overlap in overlaps.items() if overlap == max_overlap)


def _pair_by_number(patterns: Sequence[str], word_files: Sequence[str]) -> dict[str, Pairing]:
    """Numbers count only if both series have the same length: run 2 may be the first part."""
    run_numbers, word_numbers = _get_varying_numbers(patterns), _get_varying_numbers(word_files)
    if not run_numbers or len(run_numbers) != len(word_numbers):
        return {}
    is_same = run_numbers.keys() == word_numbers.keys()
    comment = "" if is_same else "CHECK: paired by order, since the numbers differ"
    pairs = zip(sorted(run_numbers.items()), sorted(word_numbers.items()), strict=True)
    return {pattern: Pairing(word_file, comment) for (_, pattern), (_, word_file) in pairs}


def _get_varying_numbers(paths: Sequence[str]) -> dict[tuple[int, ...], str]:
    """Index `paths` by the numbers in which they differ. If they differ otherwise, return none."""
    tokens = [_split_path(path) for path in paths]
    if len(set(map(len, tokens))) > 1:
        return {}
    varying = [column for column in zip(*tokens, strict=True) if len(set(column)) > 1]
    if not varying or not all(token.isdecimal() for column in varying for token in column):
        return {}
    numbers = [tuple(map(int, row)) for row in zip(*varying, strict=True)]
    return dict(zip(numbers, paths, strict=True))
