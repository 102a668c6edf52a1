"""Restoring the case, punctuation and spacing of an aligner's words from the printed story.

Words that match take the printed spelling, and the marks between them go to their word.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from restabench.datasets.timed_words import TimedWord
from restabench.datasets.tokens import clean_text
from restabench.datasets.word_matching import ATOM, Span, find_spans
from restabench.stimuli import spacing
from restabench.stimuli.inputs import strip_punctuation
from restabench.stimuli.sentences import is_abbreviation

_MARKUP = regex.compile(r"\*+|(?<![\p{L}\p{N}])_+|_+(?![\p{L}\p{N}])|(?<!\S)#+(?=\s)")
_OPENING_MARK = regex.compile(r"[\p{Ps}\p{Pi}`\u00bf\u00a1]")
_SENTENCE_END = regex.compile(r"\.\W*\s|(?!\.)\p{Sentence_Terminal}")
_OPENING_QUOTES = "`(\"'\u201c\u2018\u00ab"
# After a sentence, a dash that stands alone introduces a speaker's turn.
_DIALOGUE_DASH = regex.compile(r"(?<=[\p{Sentence_Terminal}:]\W*\s)\p{Pd}+ ")


class _Gap(NamedTuple):
    """The marks between two atoms: those of the word before, and those of the word after."""

    closing: str
    has_space: bool
    opening: str


def restore_punctuation(
    spoken_words: Sequence[TimedWord], printed_text: str, keep_compounds: bool = True
) -> tuple[list[TimedWord], float]:
    """Give words the case, punctuation and spacing of a text, from which they may deviate.

    Parameters
    ----------
    spoken_words : the aligner's words
    printed_text : the story
    keep_compounds : whether to keep hyphens and the printed spacing. Otherwise one space separates
        all spoken words, and only quotes and parentheses open one.

    Returns the words, and the fraction of `spoken_words` that matched the text.
    """
    text = clean_text(_MARKUP.sub("", printed_text))
    atoms = list(ATOM.finditer(text))
    bounds = [0, *(bound for atom in atoms for bound in atom.span()), len(text)]
    gaps = [_split_gap(text[a:b]) for a, b in zip(bounds[::2], bounds[1::2], strict=True)]
    gaps[0] = _Gap("", True, text[: bounds[1]])
    gaps[-1] = _Gap(text[bounds[-2] :], True, "")
    spans = find_spans(spoken_words, [atom[0] for atom in atoms], refine=keep_compounds)
    if keep_compounds:
        spans = _split_at_sentence_ends(spans, gaps)
    else:
        gaps = list(map(_separate_gap, gaps))
    is_cjk = spacing.is_mostly_cjk([word.text for word in spoken_words])

    words: list[TimedWord] = []
    match_count, previous_atom_stop = 0, None
    for span in spans:
        span_words = list(spoken_words[span.start : span.stop])
        before, after = gaps[span.atom_start], gaps[span.atom_stop]
        if not span_words:  # the speaker skipped these atoms, but a sentence may end after them
            if words and words[-1].text[-1].isalnum() and after.closing != "-":
                words[-1] = words[-1]._replace(text=words[-1].text + after.closing)
            continue
        if span.atom_start == span.atom_stop:
            words += span_words
            previous_atom_stop = None
            continue
        printed = text[atoms[span.atom_start].start() : atoms[span.atom_stop - 1].end()]
        if span.is_match:
            match_count += len(span_words)
            span_words = [_join_words(span_words, printed)]
        elif is_abbreviation(printed + after.closing):  # "mister" for "Mr." ends no sentence
            after = after._replace(closing="")
        first, *others = _add_marks(span_words, printed, before.opening, after.closing)
        if previous_atom_stop != span.atom_start:
            words.append(first)
        elif before.has_space:
            words.append(first._replace(text=spacing.mark_space(words[-1].text, first.text)))
        elif spacing.find_separators([words[-1].text, first.text], is_cjk)[1]:
            words[-1] = words[-1].join(first, words[-1].text + first.text)
        else:
            words.append(first)
        words += others
        previous_atom_stop = span.atom_stop
    return words, match_count / len(spoken_words)


@lru_cache(maxsize=2**10)
def _split_gap(marks: str) -> _Gap:
    if " " not in marks:
        match = _OPENING_MARK.search(marks)
        index = match.start() if match else len(marks)
        return _Gap(marks[:index], False, marks[index:])
    # Marks that touch an atom belong to it. French also sets marks apart with spaces.
    first_space, index = marks.index(" "), marks.rindex(" ") + 1
    for pattern in (_OPENING_MARK, _DIALOGUE_DASH):
        if match := pattern.search(marks, pos=first_space if pattern is _OPENING_MARK else 0):
            index = min(index, marks.rindex(" ", 0, match.start()) + 1)
    return _Gap(marks[: index - 1], True, marks[index:])


def _separate_gap(gap: _Gap) -> _Gap:
    closing = "" if gap.closing == "-" else gap.closing.replace(" ", "")
    return _Gap(closing, True, gap.opening[len(gap.opening.rstrip(_OPENING_QUOTES)) :])


def _split_at_sentence_ends(spans: Iterable[Span], gaps: Sequence[_Gap]) -> Iterator[Span]:
    """Divide the words of each unmatched span among its sentences, in proportion to their atoms."""
    for span in spans:
        start, stop, atom_start, atom_stop, is_match = span
        for index in range(0) if is_match else range(atom_start + 1, atom_stop):
            if _SENTENCE_END.search(gaps[index].closing + (" " if gaps[index].has_space else "")):
                middle = start + (stop - start) * (index - atom_start) // (atom_stop - atom_start)
                yield Span(start, middle, atom_start, index, False)
                start, atom_start = middle, index
        yield Span(start, stop, atom_start, atom_stop, is_match)


def _join_words(words: Sequence[TimedWord], text: str) -> TimedWord:
    joined = words[0]._replace(text=text)
    for word in words[1:]:
        joined = joined.join(word, text)
    return joined


def _add_marks(
    words: Sequence[TimedWord], printed: str, opening: str, closing: str
) -> list[TimedWord]:
    """Even where the speaker used other `words` than `printed`, its sentence boundaries apply."""
    texts = [word.text for word in words]
    if printed[0].isupper():
        texts[0] = texts[0][0].upper() + texts[0][1:]
    if opening and not texts[0].startswith(opening):
        texts[0] = opening + texts[0]
    if closing:
        core = strip_punctuation(texts[-1]) or texts[-1]
        texts[-1] = texts[-1][: texts[-1].rindex(core) + len(core)] + closing
    return [word._replace(text=text) for word, text in zip(words, texts, strict=True)]
