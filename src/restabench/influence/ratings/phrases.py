"""Collocation detection, with the algorithm of gensim's `Phrases` on arrays of term ids.

A phrase is its words joined by spaces, which no token contains.
"""

# gensim itself cannot be a dependency: it has no build for Python 3.14. The tests compare this
# module with gensim, which they run under Python 3.13.

from collections.abc import Sequence

import numpy as np

from restabench.influence.ratings.tokens import Corpus

SCORE_THRESHOLD = 10.0

_END_OF_TEXT = -1
_HASH_FILTER_SIZE = 2**20

type Bigram = tuple[str, str]


def find_phrases(corpus: Corpus, min_count: int) -> list[Bigram]:
    """Return the sorted bigrams of `corpus` whose score exceeds `SCORE_THRESHOLD`.

    The score of (a, b) is `(count(a b) - min_count) / (count(a) * count(b)) * vocabulary_size`,
    where the vocabulary includes both terms and bigrams.
    """
    codes, bigram_counts = np.unique(_encode_bigrams(corpus), return_counts=True)
    is_bigram = codes != _END_OF_TEXT
    term_counts = np.bincount(corpus.term_ids, minlength=len(corpus.terms))
    vocabulary_size = np.count_nonzero(term_counts) + np.count_nonzero(is_bigram)

    is_frequent = is_bigram & (bigram_counts > min_count)
    left_ids, right_ids = np.divmod(codes[is_frequent], max(len(corpus.terms), 1))
    count_products = term_counts[left_ids] * term_counts[right_ids]
    scores = (bigram_counts[is_frequent] - min_count) / count_products * vocabulary_size
    selected = np.column_stack([left_ids, right_ids])[scores > SCORE_THRESHOLD]
    return sorted((corpus.terms[left], corpus.terms[right]) for left, right in selected.tolist())


def join_phrases(corpus: Corpus, bigrams: Sequence[Bigram]) -> Corpus:
    """Merge each occurrence of `bigrams` in `corpus` into one token.

    Merging is greedy from the left: of two bigrams that overlap, the first is merged.
    """
    id_by_term = {term: term_id for term_id, term in enumerate(corpus.terms)}
    present = [
        (left, right) for left, right in bigrams if left in id_by_term and right in id_by_term
    ]
    if not present:
        return corpus
    phrase_id_by_code = {}
    for left, right in present:
        code = id_by_term[left] * len(corpus.terms) + id_by_term[right]
        # Different bigrams can spell one phrase ("a b" + "c", "a" + "b c"), and share its id.
        phrase_id_by_code[code] = id_by_term.setdefault(f"{left} {right}", len(id_by_term))
    phrase_codes, phrase_ids = np.array(sorted(phrase_id_by_code.items())).T

    positions, phrase_indices = _find_codes(_encode_bigrams(corpus), phrase_codes)
    is_merged = _select_non_overlapping(positions)
    positions, phrase_indices = positions[is_merged], phrase_indices[is_merged]
    term_ids = corpus.term_ids.copy()
    term_ids[positions] = phrase_ids[phrase_indices]
    offsets = corpus.offsets - np.searchsorted(positions, corpus.offsets)
    return Corpus(list(id_by_term), np.delete(term_ids, positions + 1), offsets)


def _encode_bigrams(corpus: Corpus) -> np.ndarray:
    """Encode each token and its successor as `id * term_count + next_id`: (token_count,)."""
    codes = corpus.term_ids.astype(np.int64)
    codes *= len(corpus.terms)
    codes[:-1] += corpus.term_ids[1:]
    codes[corpus.offsets[corpus.offsets > 0] - 1] = _END_OF_TEXT
    return codes


def _find_codes(codes: np.ndarray, sorted_targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the `codes` that are in `sorted_targets`, and their indices there."""
    # A filter on the low bits rejects most codes, which saves their binary search.
    hash_mask = _HASH_FILTER_SIZE - 1
    hash_filter = np.zeros(_HASH_FILTER_SIZE, bool)
    hash_filter[sorted_targets & hash_mask] = True
    positions = np.flatnonzero(hash_filter[codes & hash_mask])
    indices = np.searchsorted(sorted_targets, codes[positions]).clip(max=len(sorted_targets) - 1)
    is_match = sorted_targets[indices] == codes[positions]
    return positions[is_match], indices[is_match]


def _select_non_overlapping(positions: np.ndarray) -> np.ndarray:
    """Return a mask of the first, third, fifth ... of each sequence of consecutive `positions`."""
    follows_previous = np.diff(positions, prepend=-2) == 1
    sequence_starts = np.maximum.accumulate(np.where(follows_previous, 0, positions))
    return (positions - sequence_starts) % 2 == 0
