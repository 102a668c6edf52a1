"""Tokenization. Words are split as segtok splits them, but each distinct chunk only once."""

import html
import unicodedata
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import regex

_HTML_LINE_BREAK = regex.compile(r"(?i)<br ?/?>|</?p>")
_HTML_ENTITY = regex.compile(r"&#?\w{1,8};")
# Attributes must have values, so that "a <b and c> d" stays text.
_HTML_TAG = regex.compile(
    r"""</?[A-Za-z][\w-]{0,30}+(?:\s++[\w:-]++=(?:"[^"<>]*+"|'[^'<>]*+'|[^\s<>"']++))*+\s*+/?>"""
)
_ALPHANUMERICS = r"[\p{L}\p{M}\p{Nd}\p{Nl}]++"
_INNER_PUNCTUATION = r"[.,'\u2019\u2010\u2011-]|(?<=\d):(?=\d)"
_WORD = rf"{_ALPHANUMERICS}(?:(?:{_INNER_PUNCTUATION}){_ALPHANUMERICS})*+"
_REPEATED_SYMBOL = r"([^\s\p{C}])\1*+"
_TOKEN = regex.compile(f"{_WORD}|{_REPEATED_SYMBOL}")
_DIGIT = regex.compile(r"\d")


@dataclass(frozen=True)
class Corpus:
    """Tokenized texts, concatenated.

    Attributes
    ----------
    terms : the distinct tokens, which are words or phrases
    term_ids : (token_count,), each token's index in `terms`
    offsets : (text_count + 1,), so that text i is `term_ids[offsets[i]:offsets[i + 1]]`
    """

    terms: list[str]
    term_ids: np.ndarray
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def get_tokens(self, text_index: int) -> list[str]:
        """Return the tokens of the text at `text_index`."""
        term_ids = self.term_ids[self.offsets[text_index] : self.offsets[text_index + 1]]
        return [self.terms[term_id] for term_id in term_ids.tolist()]


def decode_html(text: str) -> str:
    """Return `text` as it is displayed: in NFC, with HTML line breaks and entities decoded."""
    if "<" in text:
        text = _HTML_LINE_BREAK.sub("\n", text)
    if "&" in text:
        text = _HTML_ENTITY.sub(lambda match: html.unescape(match[0]), text)
    return unicodedata.normalize("NFC", text)


def tokenize(texts: Iterable[str]) -> Corpus:
    """Split `texts` into lowercase tokens, with every digit replaced by 0 and no HTML tags."""
    cache = _ChunkCache()
    term_ids, offsets = array("i"), [0]
    for text in texts:
        chunks = _blank_html_tags(decode_html(text)).split()
        term_ids.fromlist([*chain.from_iterable(map(cache.__getitem__, chunks))])
        offsets.append(len(term_ids))
    return Corpus(list(cache.id_by_term), np.array(term_ids, np.int32), np.array(offsets))


def find_token_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and stop of each token of `text`, as indices into `decode_html(text)`."""
    return [match.span() for match in _TOKEN.finditer(_blank_html_tags(decode_html(text)))]


class _ChunkCache(dict[str, list[int]]):
    """Maps a whitespace-delimited chunk to its term ids, and tokenizes it on first lookup."""

    def __init__(self) -> None:
        self.id_by_term: dict[str, int] = {}

    def __missing__(self, chunk: str) -> list[int]:
        if chunk.isascii() and chunk.isalpha():
            tokens = [chunk.lower()]
        else:
            tokens = [_normalize_token(match[0]) for match in _TOKEN.finditer(chunk)]
        term_ids = [self.id_by_term.setdefault(token, len(self.id_by_term)) for token in tokens]
        self[chunk] = term_ids
        return term_ids


def _blank_html_tags(text: str) -> str:
    """Replace each tag by spaces of the same length, which preserves character offsets."""
    return _HTML_TAG.sub(lambda match: " " * len(match[0]), text) if "<" in text else text


def _normalize_token(token: str) -> str:
    # Digits are masked, so that a review that mentions its rating does not leak it.
    return _DIGIT.sub("0", token.lower()).replace("\u2019", "'")
