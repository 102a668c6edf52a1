"""SubRip (.srt) and WebVTT (.vtt) subtitles that time each word."""

import html
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from restabench.datasets.timed_words import ParsedWords, TimedWord
from restabench.datasets.validation import MAX_WORD_FILE_CHARACTERS
from restabench.io.tables import RowProblems
from restabench.io.text import UnrecognizedFileError, read_limited_text
from restabench.paths import format_path

_TIMESTAMP = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[.,]\d{1,9})?"
_CUE_TIMES = re.compile(rf"\s*({_TIMESTAMP})\s*-->\s*({_TIMESTAMP})(\s.*)?")
_INLINE_TIMESTAMP = re.compile(rf"<({_TIMESTAMP})>")
_HIGHLIGHTED_WORD = re.compile(r"<u>([^<]*)</u>")
_STYLE_TAG = re.compile(r"</?(?:[biucv]|font|lang|ruby)(?:[ .][^<>]*)?>|\{\\[^{}]*\}", re.I)


class _Cue(NamedTuple):
    line_number: int
    start_s: float
    end_s: float
    lines: list[str]


def parse_subtitles(path: Path) -> ParsedWords:
    """Parse `path`, whose cues are single words, highlight one word, or have inline timestamps."""
    problems = RowProblems(path)
    cues = _parse_cues(read_limited_text(path, MAX_WORD_FILE_CHARACTERS), problems)
    if not cues:
        raise UnrecognizedFileError(
            f"{format_path(path)}: found no cue with times such as "
            "'00:00:01,000 --> 00:00:01,400'. Export it again as SRT or WebVTT."
        )
    if any(_INLINE_TIMESTAMP.search(line) for cue in cues for line in cue.lines):
        cues = list(_split_at_timestamps(cues))
    elif 2 * len(highlighted_cues := _keep_highlighted_words(cues)) >= len(cues):
        cues = highlighted_cues
    words = [
        TimedWord(_remove_markup(" ".join(cue.lines)), cue.start_s, cue.end_s, (index,))
        for index, cue in enumerate(cues)
    ]
    return ParsedWords(words, [cue.line_number for cue in cues], problems=problems)


def _parse_cues(text: str, problems: RowProblems) -> list[_Cue]:
    cues: list[_Cue] = []
    is_in_cue = False
    for line_number, line in enumerate(text.split("\n"), 1):
        if match := _CUE_TIMES.fullmatch(line):
            if is_in_cue and cues[-1].lines[1:] and cues[-1].lines[-1].strip().isdecimal():
                cues[-1].lines.pop()  # this cue's number, with no empty line before it
            cues.append(_Cue(line_number, _parse_seconds(match[1]), _parse_seconds(match[2]), []))
            is_in_cue = True
        elif "-->" in line:
            problems.add(line_number, f"invalid times {line!r:.60}. Write them as 00:00:01,000.")
            is_in_cue = False
        elif not line:
            is_in_cue = False
        elif is_in_cue and line.strip():
            cues[-1].lines.append(line)
    return cues


def _split_at_timestamps(cues: Sequence[_Cue]) -> Iterator[_Cue]:
    """Yield a cue for each word. YouTube's captions repeat the previous line above a new one."""
    previous_text = None
    for cue in cues:
        for line in cue.lines:
            first_word, *parts = _INLINE_TIMESTAMP.split(line)
            text = _remove_markup(_INLINE_TIMESTAMP.sub("", line))
            if parts or text != previous_text:
                starts_s = [cue.start_s, *map(_parse_seconds, parts[::2])]
                for start_s, word in zip(starts_s, [first_word, *parts[1::2]], strict=True):
                    if _remove_markup(word):
                        yield _Cue(cue.line_number, start_s, math.nan, [word])
            previous_text = text


def _keep_highlighted_words(cues: Sequence[_Cue]) -> list[_Cue]:
    """Whisper's `--highlight_words` repeats a phrase for each word, and underlines that word."""
    return [
        cue._replace(lines=words)
        for cue in cues
        if (words := _HIGHLIGHTED_WORD.findall(" ".join(cue.lines)))
    ]


def _remove_markup(text: str) -> str:
    return html.unescape(_STYLE_TAG.sub("", text)).strip()


def _parse_seconds(timestamp: str) -> float:
    fields = reversed(timestamp.replace(",", ".").split(":"))
    return round(sum(float(field) * 60**power for power, field in enumerate(fields)), 9)
