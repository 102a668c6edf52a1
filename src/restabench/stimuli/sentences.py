"""Sentence segmentation. Each `find_ends_*` function returns one flag per word."""

from collections.abc import Sequence
from itertools import pairwise

import regex

_TITLES = {"Mr.", "Mrs.", "Ms.", "Dr.", "St.", "Prof."}
_LOWER_CASE_TITLES = {title.lower() for title in _TITLES}
_DOTTED_ABBREVIATION = regex.compile(r"(?:\p{L}\.){2,}")
_OPENING_MARKS = " \"'`([{\u2018\u201c\u00ab"
# Greek's question mark is a semicolon. German closes quotes with marks that open English ones.
_TERMINATOR = regex.compile(
    r"""(\p{Sentence_Terminal}|(?<=\p{Greek});)[\s"'\p{Pe}\p{Pf}\p{Pi}]*$""", regex.REVERSE
)
_MIN_LOWER_CASE_STARTS = 3
_MIN_PAUSE_AFTER_OFFSET_S = 0.5
_MIN_PAUSE_BETWEEN_ONSETS_S = 1.0
_MAX_SENTENCE_WORDS = 40
# A transcript with fewer sentence ends than this counts as unpunctuated, despite stray periods.
_MAX_WORDS_PER_SENTENCE_END = 100


def find_ends_by_punctuation(words: Sequence[str]) -> list[bool]:
    """Flag the `words` that end in one of Unicode's sentence terminators, except abbreviations.

    In a text that capitalizes its sentences, no sentence ends before a word in lower case.
    """
    next_words = [*words[1:], ""]
    terminators = {
        index: match[1] for index, word in enumerate(words) if (match := _TERMINATOR.match(word))
    }
    starts = [
        next_words[index]
        for index, terminator in terminators.items()
        if terminator == "." and not is_abbreviation(words[index])
    ]
    lower_case_count = sum(map(str.islower, starts))
    text = "".join(words)
    has_capitalization = text not in (text.lower(), text.upper()) and (
        lower_case_count < _MIN_LOWER_CASE_STARTS or 2 * lower_case_count <= len(starts)
    )
    sentence_ends = [False] * len(words)
    for index, terminator in terminators.items():
        if has_capitalization and terminator.isascii():
            is_title = words[index].lstrip(_OPENING_MARKS) in _TITLES
            sentence_ends[index] = not is_title and not next_words[index].islower()
        else:
            sentence_ends[index] = not is_abbreviation(words[index])
    return sentence_ends


def is_abbreviation(word: str) -> bool:
    """Return whether `word` is a title, or has a period after each letter, in any case."""
    word = word.lstrip(_OPENING_MARKS).lower()
    return word in _LOWER_CASE_TITLES or bool(_DOTTED_ABBREVIATION.fullmatch(word))


def is_punctuated(words: Sequence[str]) -> bool:
    """Return whether `words` have enough punctuation to be segmented by it."""
    return sum(find_ends_by_punctuation(words)) * _MAX_WORDS_PER_SENTENCE_END >= len(words)


def find_ends_by_pause(onsets_s: Sequence[float], offsets_s: Sequence[float] | None) -> list[bool]:
    """Flag the words that precede a pause or reach the maximum sentence length, and the last word.

    Parameters
    ----------
    onsets_s : the start of each word, in seconds
    offsets_s : the end of each word, in seconds. If None, pauses are measured between onsets.
    """
    min_pause_s = _MIN_PAUSE_AFTER_OFFSET_S if offsets_s else _MIN_PAUSE_BETWEEN_ONSETS_S
    sentence_ends = []
    word_count = 0
    for pause_start_s, next_onset_s in zip(offsets_s or onsets_s, onsets_s[1:], strict=False):
        word_count += 1
        pause_s = round(next_onset_s - pause_start_s, 6)
        is_end = pause_s >= min_pause_s or word_count == _MAX_SENTENCE_WORDS
        sentence_ends.append(is_end)
        if is_end:
            word_count = 0
    return [*sentence_ends, True]


def find_ends_by_label(labels: Sequence[str]) -> list[bool]:
    """Flag the last word of each sentence, given the sentence `labels` of all words."""
    return [label != next_label for label, next_label in pairwise(labels)] + [True]


def infer_sentence_ends(
    run_name: str,
    words: Sequence[str],
    onsets_s: Sequence[float],
    offsets_s: Sequence[float] | None = None,
) -> tuple[list[bool], list[str]]:
    """Flag sentence ends by the punctuation of `words`, or else by `onsets_s` and `offsets_s`.

    Returns one flag per word, and a note that names `run_name` if pauses were used.
    """
    if is_punctuated(words):
        return find_ends_by_punctuation(words), []
    note = f"Run {run_name!r} has no punctuation, so its sentences end at pauses."
    return find_ends_by_pause(onsets_s, offsets_s), [note]
