"""Word frequencies on the Zipf scale, from `wordfreq`."""

from collections.abc import Sequence

import numpy as np


def compute_zipf_frequencies(words: Sequence[str], language: str) -> np.ndarray | None:
    """Return the Zipf frequency of each of `words`, which is 0 for an unknown word.

    Returns None if `wordfreq` has no word list for `language`, or lacks its tokenizer.
    """
    import wordfreq

    if language.replace("_", "-").partition("-")[0].lower() not in wordfreq.available_languages():
        return None
    try:
        frequencies = {word: wordfreq.zipf_frequency(word, language) for word in set(words)}
    except ImportError:  # Chinese, Japanese and Korean need `wordfreq[cjk]`
        return None
    return np.array([frequencies[word] for word in words])
