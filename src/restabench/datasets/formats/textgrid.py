"""Praat's TextGrids, in the long, short and chronological forms.

All three are a sequence of strings and numbers, in which labels such as `xmin =` have no meaning.
praatio is not used, because it rejects the chronological form.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from restabench.datasets.timed_words import ParsedWords, TimedWord
from restabench.datasets.tokens import is_marker
from restabench.datasets.validation import MAX_WORD_FILE_CHARACTERS
from restabench.errors import RestabenchError, format_cause, format_suggestion
from restabench.io.text import read_limited_text
from restabench.paths import format_path

_TOKEN = re.compile(
    r"""
    "(?P<string>(?:[^"]++|"")*+)"
    | (?<![^\s=]) (?P<numeral>[-+]?[\d.]++(?:[eE][-+]?\d+)?) (?!\S)
    | !.*  # a comment
    """,
    re.VERBOSE,
)
# In order of preference: "words" or "A - words", then "words_A" or "Word (Ann)".
_WORD_TIER_NAMES = [
    re.compile(pattern, re.IGNORECASE) for pattern in (r"\bwords?$", r"(?<![a-z])words?(?![a-z])")
]

_MAX_OVERLAP_FRACTION = 0.8


class Interval(NamedTuple):
    """A labeled time span. A point has `start_s == end_s`."""

    start_s: float
    end_s: float
    label: str


class Tier(NamedTuple):
    """A named sequence of intervals or points."""

    name: str
    intervals: list[Interval]


def read_tiers(path: Path) -> list[Tier]:
    """Read every tier of the TextGrid `path`."""
    text = read_limited_text(path, MAX_WORD_FILE_CHARACTERS)
    try:
        return _Parser(text).parse_tiers()
    except (ValueError, IndexError, OverflowError) as error:
        raise RestabenchError(
            f"{format_path(path)}: not a valid TextGrid ({format_cause(error)}). "
            "Open it in Praat, and choose 'Save as text file'."
        ) from error


def parse_textgrid(path: Path, tier_names: Sequence[str]) -> ParsedWords:
    """Parse the words of the TextGrid `path`.

    They are in the tiers `tier_names`, or else in every speaker's tier of words, or else in the
    only tier.
    """
    tiers = read_tiers(path)
    matches = ([tier for tier in tiers if name.search(tier.name)] for name in _WORD_TIER_NAMES)
    word_tiers = next(filter(None, matches), [])
    if tier_names:
        selected = [_find_tier(tiers, name, path) for name in dict.fromkeys(tier_names)]
    else:
        selected = word_tiers or tiers
        is_ambiguous = not word_tiers or any(
            _are_simultaneous(*pair) for pair in combinations(selected, 2)
        )
        if len(selected) != 1 and is_ambiguous:
            reason = f"{len(selected)} tiers could contain the words"
            raise _build_tier_error(path, reason, "", tiers)
    labels = [
        (speaker, *interval)
        for speaker, tier in enumerate(selected)
        for interval in tier.intervals
        if interval.label
    ]
    words = [
        TimedWord(label, start_s, end_s, (index,), speaker=speaker)
        for index, (speaker, start_s, end_s, label) in enumerate(labels)
    ]
    notes = [
        f"Left out the tier {tier.name!r}, which 'words_in' does not list."
        for tier in word_tiers
        if tier not in selected
    ]
    return ParsedWords(words, notes=notes)


def _find_tier(tiers: Sequence[Tier], name: str, path: Path) -> Tier:
    matches = [tier for tier in tiers if tier.name.lower() == name.lower()]
    if len(matches) != 1:
        raise _build_tier_error(path, f"{len(matches)} tiers are called {name!r}", name, tiers)
    return matches[0]


def _build_tier_error(path: Path, reason: str, name: str, tiers: Sequence[Tier]) -> RestabenchError:
    hint = format_suggestion(name, [tier.name for tier in tiers])
    return RestabenchError(
        f"{format_path(path)}: {reason}. Name each speaker's tier in the run's 'words_in'. {hint}"
    )


def _are_simultaneous(*tiers: Tier) -> bool:
    """Speakers take turns, whereas two versions of one speaker's words cover the same times."""
    shorter, longer = sorted(
        ([span for span in tier.intervals if not is_marker(span.label)] for tier in tiers), key=len
    )
    starts_s = [span.start_s for span in longer]
    overlap_count = 0
    for start_s, end_s, _ in shorter:
        midpoint_s = (start_s + end_s) / 2
        index = bisect_right(starts_s, midpoint_s) - 1
        overlap_count += index >= 0 and midpoint_s <= longer[index].end_s
    return overlap_count > _MAX_OVERLAP_FRACTION * len(shorter)


def _tokenize(text: str) -> Iterator[str | float]:
    for match in _TOKEN.finditer(text):
        if match.lastgroup == "numeral":
            yield float(match["numeral"])
        elif match.lastgroup == "string":
            yield match["string"].replace('""', '"').strip()


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = _tokenize(text)

    def parse_tiers(self) -> list[Tier]:
        is_chronological = "chronological" in self._read_token(str)
        if not is_chronological and (object_class := self._read_token(str)) != "TextGrid":
            raise ValueError(f"the object class is {object_class!r:.60}")
        self._skip_time_domain()
        tier_count = int(self._read_token(float))
        if is_chronological:
            return self._read_interleaved_tiers(tier_count)
        return [self._read_tier() for _ in range(tier_count)]

    def _read_tier(self) -> Tier:
        name, has_end = self._read_tier_header()
        interval_count = int(self._read_token(float))
        return Tier(name, [self._read_interval(has_end) for _ in range(interval_count)])

    def _read_interleaved_tiers(self, tier_count: int) -> list[Tier]:
        headers = [self._read_tier_header() for _ in range(tier_count)]
        tiers = [Tier(name, []) for name, _ in headers]
        for tier_number in self._tokens:
            index = int(tier_number) - 1
            _, has_end = headers[index]
            tiers[index].intervals.append(self._read_interval(has_end))
        return tiers

    def _read_tier_header(self) -> tuple[str, bool]:
        """Return the tier's name, and whether it has intervals rather than points."""
        tier_class, name = self._read_token(str), self._read_token(str)
        self._skip_time_domain()
        return name, tier_class.startswith("Interval")

    def _read_interval(self, has_end: bool) -> Interval:
        start_s = self._read_token(float)
        end_s = self._read_token(float) if has_end else start_s
        return Interval(start_s, end_s, self._read_token(str))

    def _skip_time_domain(self) -> None:
        self._read_token(float)
        self._read_token(float)

    def _read_token[Token](self, expected_type: type[Token]) -> Token:
        token = next(self._tokens, None)
        if not isinstance(token, expected_type):
            actual = "the end of the file" if token is None else f"{token!r:.60}"
            raise ValueError(f"expected a {expected_type.__name__}, found {actual}")
        return token
