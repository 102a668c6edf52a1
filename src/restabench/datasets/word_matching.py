"""Matching spoken words to a printed text, from which they may deviate.

Both are cut into *atoms*: runs of letters, or single characters in scripts without spaces.
"""

import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex

from restabench.datasets.timed_words import TimedWord
from restabench.datasets.tokens import is_unknown_word
from restabench.stimuli import spacing

_UNSPACED_LETTER = rf"[[{spacing.UNSPACED_CHARACTERS}]&&[\p{{L}}\p{{N}}]]"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}\u200c\u200d]--{_UNSPACED_LETTER}]"
ATOM = regex.compile(
    rf"{_UNSPACED_LETTER}\p{{M}}*+|{_LETTER}++(?:['\u2019]{_LETTER}++)*+|[&+=@]", regex.V1
)
_IGNORED_IN_KEYS = regex.compile(r"[\p{Mn}'\u2019\u200c\u200d]")
_MAX_COMPOUND_ATOMS = 3
_ANCHOR_LENGTH = 6
# Beyond this many pairs of keys, `SequenceMatcher` ignores frequent keys, to bound its time.
_MAX_EXACT_PAIRS = 4_000_000


class Span(NamedTuple):
    """The spoken words `start:stop` stand for the printed atoms `atom_start:atom_stop`."""

    start: int
    stop: int
    atom_start: int
    atom_stop: int
    is_match: bool


def find_spans(
    words: Sequence[TimedWord], printed_atoms: Sequence[str], refine: bool
) -> Iterator[Span]:
    """Divide all spoken `words`, and all `printed_atoms`, into spans that correspond.

    With `refine`, words also match if they are divided differently, or are unknown.
    """
    printed_keys = list(map(_get_key, printed_atoms))
    word_keys = [
        [] if is_unknown_word(word.text) else list(map(_get_key, ATOM.findall(word.text)))
        for word in words
    ]
    matches = match_keys([key for keys in word_keys for key in keys], printed_keys)
    matched_spans = []
    for index, (start, stop) in enumerate(pairwise(accumulate(map(len, word_keys), initial=0))):
        first = matches.get(start, -1)
        if start < stop and all(matches.get(i) == first + i - start for i in range(start, stop)):
            matched_spans.append(Span(index, index + 1, first, first + stop - start, True))
    start = atom_start = 0
    end = Span(len(words), len(words), len(printed_keys), len(printed_keys), True)
    for span in [*matched_spans, end]:
        if start < span.start or atom_start < span.atom_start:
            gap = Span(start, span.start, atom_start, span.atom_start, False)
            if refine:
                yield from _refine_span(gap, word_keys, printed_keys)
            else:
                yield gap
        if span is not end:
            yield span
        start, atom_start = span.stop, span.atom_stop


def _refine_span(
    span: Span, word_keys: Sequence[Sequence[str]], printed_keys: Sequence[str]
) -> Iterator[Span]:
    """Match the words of `span` that are only divided differently ("l", "eau"), or are unknown."""
    start, stop, atom_start, atom_stop, _ = span
    index, atom_index, spoken, printed = start, atom_start, "", ""
    while spoken.startswith(printed) or printed.startswith(spoken):
        if len(spoken) <= len(printed) and index < stop:
            is_unknown = not word_keys[index] and index == start
            spoken += "".join(word_keys[index])
            index += 1
            if is_unknown and atom_index < atom_stop:
                # The last word of a span stands for a whole compound, as "<unk>" for "ha-ha".
                is_compound = index == stop and atom_stop - atom_index <= _MAX_COMPOUND_ATOMS
                atom_index = atom_stop if is_compound else atom_index + 1
        elif len(spoken) > len(printed) and atom_index < atom_stop:
            printed += printed_keys[atom_index]
            atom_index += 1
        else:
            break
        if spoken == printed and atom_index > atom_start:
            yield Span(start, index, atom_start, atom_index, True)
            start, atom_start, spoken, printed = index, atom_index, "", ""
    if start < stop or atom_start < atom_stop:
        yield Span(start, stop, atom_start, atom_stop, False)


@lru_cache(maxsize=2**16)
def _get_key(atom: str) -> str:
    """Aligners drop case, and often accents and apostrophes."""
    folded = unicodedata.normalize("NFKD", atom).casefold().replace("\u0131", "i")
    return _IGNORED_IN_KEYS.sub("", folded)


def match_keys(left_keys: Sequence[str], right_keys: Sequence[str]) -> dict[int, int]:
    """Return the index in `right_keys` of each matched index of `left_keys`, in increasing order.

    `SequenceMatcher` takes quadratic time, so it only fills the gaps between anchors: phrases that
    occur exactly once in each sequence.
    """
    matches = {}
    left_start = right_start = 0
    end = len(left_keys), len(right_keys)
    for left_stop, right_stop in [*_find_anchors(left_keys, right_keys), end]:
        left, right = left_keys[left_start:left_stop], right_keys[right_start:right_stop]
        if left == right:
            blocks: Sequence[tuple[int, int, int]] = [(0, 0, len(left))]
        else:
            is_large = len(left) * len(right) > _MAX_EXACT_PAIRS
            blocks = SequenceMatcher(None, left, right, autojunk=is_large).get_matching_blocks()
        for left_offset, right_offset, length in blocks:
            for i in range(length):
                matches[left_start + left_offset + i] = right_start + right_offset + i
        left_start, right_start = left_stop, right_stop
    return matches


def _find_anchors(left_keys: Sequence[str], right_keys: Sequence[str]) -> list[tuple[int, int]]:
    """Return the longest chain of (left, right) starts of unique phrases that both increase."""
    right_starts = _find_unique_phrases(right_keys)
    pairs = [
        (left_start, right_starts[phrase])
        for phrase, left_start in _find_unique_phrases(left_keys).items()
        if phrase in right_starts
    ]
    # Patience sorting: `tails[n]` is the pair that ends the best chain of n + 1 pairs.
    tails: list[int] = []
    predecessors = []
    for index, (_, right_start) in enumerate(pairs):
        length = bisect_left(tails, right_start, key=lambda tail: pairs[tail][1])
        predecessors.append(tails[length - 1] if length else -1)
        tails[length : length + 1] = [index]
    chain = []
    index = tails[-1] if tails else -1
    while index >= 0:
        chain.append(pairs[index])
        index = predecessors[index]
    return chain[::-1]


def _find_unique_phrases(keys: Sequence[str]) -> dict[tuple[str, ...], int]:
    phrases = list(zip(*(keys[offset:] for offset in range(_ANCHOR_LENGTH)), strict=False))
    counts = Counter(phrases)
    return {phrase: start for start, phrase in enumerate(phrases) if counts[phrase] == 1}
