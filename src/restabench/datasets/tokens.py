"""From a file's entries to words: markers are dropped, and the parts of a word are joined."""

import math
import unicodedata
from collections.abc import Sequence

import regex

from restabench.datasets.timed_words import TimedWord

# Pauses, breaths, laughs and noises, as the common aligners and recognizers mark them.
_NOISES = (
    "laugh(s|ter|ing)?|music|applause|noise|inaudible|unintelligible|cough(s|ing)?|sighs?"
    "|breath(es)?|silence|pause"
)
_MARKER = regex.compile(
    rf"""(?: sp | !?sil | spn | \#+ | [\u266a\u266b]+ | sent(ence)?[_-](start|end)
    | \{{.*\}} | \[.*\] | <.*> | \(\(.*\)\) | [(*]({_NOISES})[)*]
    ) (?P<punctuation>[.,;:!?]*)""",
    regex.IGNORECASE | regex.VERBOSE,
)
# In cased text, these are acronyms unless they are in lower case.
_SHORT_MARKERS = {"br", "cg", "lg", "ls", "ns"}
_UNKNOWN_WORD = regex.compile(r"[<\[](unk|oov)[>\]]", regex.IGNORECASE)
_TREEBANK_TOKENS = {"``": "\u201c", "''": "\u201d", "-LRB-": "(", "-RRB-": ")"}
# Recognizers and subword tokenizers start each word with one of these.
_WORD_PREFIXES = " \u0120\u2581"

_SPOKEN_SYMBOLS = "&@\u00a7"
_PUNCTUATION = regex.compile(rf"[[\p{{P}}`]--[{_SPOKEN_SYMBOLS}]]+", regex.V1)
_OPENING_MARKS = regex.compile(r"[\p{Ps}\p{Pi}`\u00bf\u00a1]+")
_CLOSING_QUOTES = {"\u201e": "\u201c", "\u00ab": "\u00bb", "\u00bb": "\u00ab", '"': '"', "'": "'"}
_SPACED_DASHES = ("--", "\u2013")

# Each of these matches two adjacent entries, joined by a line break, that are one printed word.
_JOINED_PAIR = regex.compile(
    r"""
      \w \n (?:'(?:s|d|m|ll|re|ve)|n't) \W*$ | n \n 't \W*$  # did n't, don 't
    | (?<![\w'])(?:[cdjlmnst]|(?:jus|lors|puis|quoi|pres|quel)?qu|aujourd|un|dov|com|cos|anch|senz
        |quest|(?:a|da|de|ne|su|que)ll)' \n [aeiouyh\u00e0-\u00ff\u0153]  # l' eau, dell' arte
    | \w \n (?:-\p{L}|\#\#\w)  # est -ce, play ##ing
    """,
    regex.IGNORECASE | regex.VERBOSE,
)


def is_marker(label: str) -> bool:
    """Return whether `label` is empty, or marks something other than speech."""
    return not label or bool(_MARKER.fullmatch(label))


def is_unknown_word(label: str) -> bool:
    """Return whether `label` stands for a spoken word that the aligner's dictionary lacks."""
    return bool(_UNKNOWN_WORD.fullmatch(label))


def clean_text(text: str) -> str:
    """Convert `text` to NFC, collapse its whitespace, and remove invisible separators."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", regex.sub("[\u00ad\u200b\ufeff]", "", text))
    return " ".join(text.split())


def join_subwords(entries: Sequence[TimedWord]) -> list[TimedWord]:
    """Clean the text of `entries`. If most start with a space, the others continue a word."""
    has_prefix = [entry.text.startswith(tuple(_WORD_PREFIXES)) for entry in entries]
    uses_prefixes = 2 * sum(has_prefix) > len(entries)
    words: list[TimedWord] = []
    for entry, starts_word in zip(entries, has_prefix, strict=True):
        text = clean_text(entry.text.lstrip(_WORD_PREFIXES) if uses_prefixes else entry.text)
        if uses_prefixes and words and not starts_word and not is_marker(text):
            words[-1] = words[-1].join(entry, words[-1].text + text)
        else:
            words.append(entry._replace(text=_TREEBANK_TOKENS.get(text, text)))
    return words


def drop_markers(entries: Sequence[TimedWord]) -> list[TimedWord]:
    """Drop the markers among `entries`, except for their punctuation. Unknown words are kept."""
    words = []
    for entry in entries:
        match = _MARKER.fullmatch(entry.text)
        # "sp." is an abbreviation, and "Sil" is a name.
        is_word = (
            match and entry.text[0].isalpha() and (match["punctuation"] or entry.text.istitle())
        )
        if not match or is_word or is_unknown_word(entry.text):
            words.append(entry)
        elif match["punctuation"] and words and words[-1].text[-1:].isalnum():
            words.append(entry._replace(text=match["punctuation"]))
    if _is_upper_case([word.text for word in words if not is_unknown_word(word.text)]):
        words = [word._replace(text=word.text.lower()) for word in words]
    return [word for word in words if word.text and word.text not in _SHORT_MARKERS]


def join_word_parts(entries: Sequence[TimedWord]) -> list[TimedWord]:
    """Attach punctuation to its word, and join clitics, elisions and suffixes."""
    words: list[TimedWord] = []
    opening_marks = ""
    expected_quotes: list[str] = []
    for entry in entries:
        text = entry.text
        if not _PUNCTUATION.fullmatch(text):
            if not opening_marks and words and _continues_word(words[-1].text, text):
                words[-1] = words[-1].join(entry, words[-1].text + text.removeprefix("##"))
            else:
                words.append(entry._replace(text=opening_marks + text))
            opening_marks = ""
        elif _opens(text, words[-1].text if words else "", expected_quotes) or opening_marks:
            opening_marks += text
        else:
            # Punctuation is not spoken, so its times are ignored.
            space = " " if text in _SPACED_DASHES else ""
            words[-1] = words[-1]._replace(text=words[-1].text + space + text)
    if words and opening_marks:
        words[-1] = words[-1]._replace(text=words[-1].text + opening_marks)
    return words


def drop_repeated_entries(entries: Sequence[TimedWord]) -> list[TimedWord]:
    """Merge each of `entries` that repeats the text and the times of the previous one.

    A table with a row for each subword token repeats its words in this way.
    """
    words: list[TimedWord] = []
    for entry in entries:
        if words and _is_repetition(words[-1], entry):
            words[-1] = words[-1].join(entry, entry.text)
        else:
            words.append(entry)
    # If words are timed only to their scan, "had had" is two words with the same times.
    is_coarse = 2 * len({word.start_s for word in words}) <= len(words)
    return list(entries) if is_coarse else words


def _is_repetition(previous: TimedWord, entry: TimedWord) -> bool:
    has_same_end = previous.end_s == entry.end_s or math.isnan(entry.end_s)
    return previous.text == entry.text and previous.start_s == entry.start_s and has_same_end


def _is_upper_case(texts: Sequence[str]) -> bool:
    """Some aligners write every word in upper case. An acronym in Chinese text is not that."""
    return "".join(texts).isupper() and 2 * sum(map(str.isupper, texts)) > len(texts)


def _continues_word(previous_text: str, text: str) -> bool:
    pair = f"{previous_text}\n{text}".replace("\u2019", "'")
    return any(mark in pair for mark in "'-#") and bool(_JOINED_PAIR.search(pair))


def _opens(marks: str, previous_text: str, expected_quotes: list[str]) -> bool:
    """Return whether `marks` belong to the next word. Updates the stack `expected_quotes`."""
    if expected_quotes and marks.endswith(expected_quotes[-1]) and previous_text:
        expected_quotes.pop()
        return False
    is_possessive = marks == "'" and previous_text.endswith("s")
    if marks in _CLOSING_QUOTES and not is_possessive:
        expected_quotes.append(_CLOSING_QUOTES[marks])
        return True
    return not previous_text or bool(_OPENING_MARKS.fullmatch(marks))
