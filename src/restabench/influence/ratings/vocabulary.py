"""The terms of a rating model, and the conversion of texts to sparse term counts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from restabench.influence.ratings.phrases import Bigram, find_phrases, join_phrases
from restabench.influence.ratings.tokens import Corpus, tokenize


@dataclass(frozen=True)
class Vocabulary:
    """The words and phrases in `terms`. `phrases` has the bigrams that each pass merges."""

    terms: list[str]
    phrases: list[list[Bigram]]

    @cached_property
    def index_by_term(self) -> dict[str, int]:
        """Each term's index in `terms`."""
        return {term: index for index, term in enumerate(self.terms)}

    def tokenize(self, texts: Iterable[str]) -> Corpus:
        """Split `texts` into words and phrases, including those that are not in `terms`."""
        corpus = tokenize(texts)
        for bigrams in self.phrases:
            corpus = join_phrases(corpus, bigrams)
        return corpus

    def count_terms(self, corpus: Corpus) -> csr_array:
        """Count `terms` in each text of `corpus`. Returns (text_count, term_count)."""
        column_by_id = [self.index_by_term.get(term, -1) for term in corpus.terms]
        columns = np.array(column_by_id, np.int32)[corpus.term_ids]
        unknown_positions = np.flatnonzero(columns < 0)
        columns = np.delete(columns, unknown_positions)
        row_offsets = corpus.offsets - np.searchsorted(unknown_positions, corpus.offsets)
        counts = csr_array(
            (np.ones(len(columns), np.float32), columns, row_offsets.astype(np.int32)),
            shape=(len(corpus), len(self.terms)),
        )
        counts.sum_duplicates()
        return counts


def fit_vocabulary(
    texts: Iterable[str], min_count: int, phrase_passes: int
) -> tuple[Vocabulary, csr_array]:
    """Build the vocabulary of `texts`, and return it with their (text_count, term_count) counts.

    Parameters
    ----------
    texts : the training texts
    min_count : the number of occurrences that makes a word or a phrase a term
    phrase_passes : how many times bigrams are merged. Each pass doubles the longest phrase.
    """
    corpus = tokenize(texts)
    phrases = []
    for _ in range(phrase_passes):
        bigrams = find_phrases(corpus, min_count)
        corpus = join_phrases(corpus, bigrams)
        phrases.append(bigrams)
    frequent_ids = np.flatnonzero(np.bincount(corpus.term_ids) >= min_count)
    vocabulary = Vocabulary(sorted(corpus.terms[term_id] for term_id in frequent_ids), phrases)
    return vocabulary, vocabulary.count_terms(corpus)
