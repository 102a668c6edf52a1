"""Splitting a written word into the tokens that word-level models were trained on."""

import unicodedata

import regex  # in `re`, \w does not match the vowel signs of Indic scripts

_TO_ASCII = str.maketrans(
    dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | {"\u2026": "...", "\u2013": "-", "\u2014": "--"}
)
_TOKEN_PATTERN = regex.compile(
    r"""
      \d+(?:[.,:]\d+)+                 # 3.14, 10:30
    | (?:[^\W\d_]\.){2,}               # U.S.
    | (?:Mrs?|Ms|Dr|St|Prof)\.
    | [^\W_]+(?:[-'_][^\W_]+)*         # first-year, don't, New_York
    | \.{3} | -- | \S
    """,
    regex.VERBOSE,
)
# The Penn Treebank has "do n't", and the Billion Word Benchmark has "don 't".
TREEBANK_CLITICS = regex.compile(r"(.+?)(n't|'s|'re|'ve|'ll|'d|'m)", regex.IGNORECASE)
BILLION_WORD_CLITICS = regex.compile(r"(.+?)('t|'s|'re|'ve|'ll|'d|'m)", regex.IGNORECASE)


def split_punctuation(word: str) -> list[str]:
    """Split the punctuation marks off `word`, converting typographic ones to ASCII."""
    return _TOKEN_PATTERN.findall(unicodedata.normalize("NFC", word).translate(_TO_ASCII))


def split_clitic(token: str, pattern: regex.Pattern) -> list[str]:
    """Split `token` into its stem and its clitic, if it matches `pattern`."""
    match = pattern.fullmatch(token)
    return list(match.groups()) if match else [token]
