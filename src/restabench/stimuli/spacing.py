"""The spaces between printed words. Chinese, Japanese and Thai, among others, have none."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import regex

# Chinese and Japanese, with their full-width punctuation.
_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\u30fb\u30fc\uff01-\uff65"
# These scripts have no spaces between words, but do have them between clauses.
_SOUTHEAST_ASIAN = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
UNSPACED_CHARACTERS = _CJK + _SOUTHEAST_ASIAN

_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED_CHARACTERS}]")
_CJK_CHARACTER = regex.compile(f"[{_CJK}]")
_SIGNIFICANT_CHARACTER = regex.compile(rf"[\p{{L}}\p{{N}}{UNSPACED_CHARACTERS}]")
_FULL_WIDTH_STOPS = r"\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f"
_WORD_BOUNDARY = regex.compile(
    rf"(?<=[{_FULL_WIDTH_STOPS}][\p{{Pe}}\p{{Pf}}]*)(?=[\p{{Ps}}\p{{Pi}}]*[[{_CJK}]--\p{{P}}])",
    regex.V1,
)
# A table of trials may give these a row, and so a response, of their own.
_ATTACHED_TOKENS = {*",.;:!?", "n't", "'s", "'d", "'m", "'ll", "'re", "'ve"}
# Matches two words, joined by a line break, after whose hyphen or dash no space is printed.
# A false start ("wa- was") and a suspended hyphen ("pre- and post-war") do have one.
_CLOSED_PAIR = regex.compile(
    r"(?<!\w)(?P<stem>\w++)-\n(?!(?P=stem)|(?:and|or|to|und|oder|et|ou|en|of)$)\w|\w\u2014\n\w",
    regex.IGNORECASE,
)


def find_separators(words: Sequence[str], is_cjk: bool | None = None) -> list[str]:
    """Return what is printed before each of `words`: a space, or nothing.

    Parameters
    ----------
    words : in order. A word that starts with a space always follows one.
    is_cjk : whether the text is Chinese or Japanese, in which a Latin word has no spaces around
        it either. By default, `is_mostly_cjk(words)`.
    """
    if is_cjk is None:
        is_cjk = is_mostly_cjk(words)
    return ["", *(_get_separator(*pair, is_cjk) for pair in pairwise(words))][: len(words)]


def is_mostly_cjk(words: Sequence[str]) -> bool:
    """Return whether most of `words` have a Chinese or Japanese character."""
    return 2 * sum(not word.isascii() and _has_cjk(word) for word in words) > len(words)


def add_separators(words: Sequence[str], is_cjk: bool | None = None) -> list[str]:
    """Return each of `words` with the space before it, if any. See `find_separators`."""
    separators = find_separators(words, is_cjk)
    return [separator + word.lstrip() for separator, word in zip(separators, words, strict=True)]


def join_words(words: Sequence[str], is_cjk: bool | None = None) -> str:
    """Return `words` as they would be printed. `is_cjk` is as for `find_separators`."""
    return "".join(add_separators(words, is_cjk))


def split_words(text: str) -> list[str]:
    """Split the printed `text` at spaces and full-width stops, so that `join_words` restores it."""
    words: list[str] = []
    for chunk in text.split():
        first, *others = _WORD_BOUNDARY.split(chunk)
        if words:
            first = mark_space(words[-1], first)
        words += [first, *others]
    return words


def mark_space(previous_word: str, word: str) -> str:
    """Return `word`, with a leading space if the space after `previous_word` could be lost.

    Between Chinese or Japanese characters, a space only marks a word or a line, and is not kept.
    """
    if _get_separator(previous_word, word, is_cjk=True):
        return word
    is_within_cjk = _has_cjk(_get_edges(previous_word)[1]) and _has_cjk(_get_edges(word)[0])
    return word if is_within_cjk else f" {word}"


def _get_separator(previous_word: str, word: str, is_cjk: bool) -> str:
    if word.startswith(" "):
        return " "
    if previous_word.endswith(("-", "\u2014")) and _CLOSED_PAIR.search(f"{previous_word}\n{word}"):
        return ""
    if word in _ATTACHED_TOKENS and not previous_word.endswith("."):  # as in ". . ."
        return ""
    if previous_word.isascii() and word.isascii():
        return " "
    left, right = _get_edges(previous_word)[1], _get_edges(word)[0]
    is_unspaced = (_UNSPACED_CHARACTER.match(left) and _UNSPACED_CHARACTER.match(right)) or (
        is_cjk and _has_cjk(left + right)
    )
    return "" if is_unspaced else " "


@lru_cache(maxsize=2**16)
def _get_edges(word: str) -> tuple[str, str]:
    """Return the first and last character of `word`, ignoring marks that all scripts share."""
    characters = _SIGNIFICANT_CHARACTER.findall(word) or [""]
    return characters[0], characters[-1]


def _has_cjk(text: str) -> bool:
    return bool(_CJK_CHARACTER.search(text))
