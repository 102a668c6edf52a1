"""Reference tokens from segtok, and reference phrases from gensim."""

import re
from collections import Counter

from support.peers import run_gensim

from restabench.influence.ratings.tokens import decode_html


def tokenize_with_segtok(text):
    """Apply restabench's normalization to `text`, and split it with segtok."""
    from segtok.tokenizer import word_tokenizer

    return word_tokenizer(re.sub(r"\d", "0", decode_html(text).lower()).replace("\u2019", "'"))


def strip_punctuation_tokens(tokens):
    """Drop punctuation. segtok leaves a full stop on a word, and an apostrophe on a plural."""
    return [token.strip(".'") for token in tokens if any(map(str.isalnum, token))]


def join_phrases_with_gensim(tokenized_texts, min_count):
    """Fit gensim's `Phrases` to `tokenized_texts`, and apply it once."""
    return run_gensim("phrases", texts=tokenized_texts, min_count=min_count)["texts"]


def compute_token_agreement(actual_texts, expected_texts):
    """Return the fraction of tokens that both tokenizations have in the same text."""
    pairs = list(zip(actual_texts, expected_texts, strict=True))
    shared_count = sum((Counter(actual) & Counter(expected)).total() for actual, expected in pairs)
    return shared_count / sum(max(len(actual), len(expected)) for actual, expected in pairs)
