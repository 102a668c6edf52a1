"""Timed words, as a parser returns them and after normalization."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from restabench.io.tables import RowProblems

# In lower case, the ways in which files say that a word has no time.
MISSING_TIMES = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})


class TimedWord(NamedTuple):
    """One entry of a file, or several that were joined. An unknown time is NaN.

    Attributes
    ----------
    text : the label, which may be a word, a part of one, punctuation or a marker
    start_s, end_s : its times
    entry_indices : the file's entries that it consists of. The first gives it its start.
    segment_start_s : the start of the recognizer's segment, if it is the first word of one
    speaker : the index of its tier. Each speaker's words are in order, and listed together.
    """

    text: str
    start_s: float
    end_s: float
    entry_indices: tuple[int, ...]
    segment_start_s: float = math.nan
    speaker: int = 0

    def join(self, other: TimedWord, text: str) -> TimedWord:
        """Return the word `text`, which consists of this word and then the spoken part `other`."""
        return self._replace(
            text=text,
            start_s=other.start_s if math.isnan(self.start_s) else self.start_s,
            end_s=other.end_s,
            entry_indices=self.entry_indices + other.entry_indices,
        )


@dataclass(frozen=True)
class ParsedWords:
    """The entries of a file, before normalization.

    Attributes
    ----------
    words : the entries
    line_numbers, sentence_labels, annotations : by entry index, if the format has them
    printed_text : the whole text with its punctuation, if the file has it too
    notes : how the file was read
    problems : the invalid rows that the parser found, to report with those of normalization
    """

    words: Sequence[TimedWord]
    line_numbers: Sequence[int] | None = None
    sentence_labels: Sequence[str] | None = None
    annotations: Mapping[str, Sequence[bool]] = field(default_factory=dict)
    printed_text: str | None = None
    notes: Sequence[str] = ()
    problems: RowProblems | None = None


@dataclass(frozen=True)
class Transcript:
    """The words of one run, in order.

    Every field except `notes`, which describe how the file was read, has one entry per word.
    `onsets_s` never decrease. `raw_onsets_s` are the file's, with NaN for an untimed word.
    """

    words: Sequence[str]
    onsets_s: Sequence[float]
    offsets_s: Sequence[float] | None = None
    sentence_labels: Sequence[str] | None = None
    annotations: Mapping[str, Sequence[bool]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    raw_onsets_s: Sequence[float] | None = None
