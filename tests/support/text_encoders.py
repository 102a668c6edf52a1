"""A user's model with a `represent` method, built from a function."""

import numpy as np


def embed_words(text):
    """Average a fixed random vector for each word of `text`."""
    vectors = [np.random.RandomState(list(word.encode())).randn(30) for word in text.split()]
    return np.mean(vectors, axis=0)


class FunctionEncoder:
    """Represents a text by `encode(text, unit_start, texts)`, where `texts` is its batch."""

    def __init__(self, encode):
        self._encode = encode

    def represent(self, texts, unit_starts):
        pairs = zip(texts, unit_starts, strict=True)
        return [self._encode(text, unit_start, texts) for text, unit_start in pairs]
