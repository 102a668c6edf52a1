"""The influence of each term of one text on a rating model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from restabench.influence.ratings.highlighting import (
    TermInfluence,
    format_activations,
    format_top_terms,
    highlight_terms,
)
from restabench.influence.ratings.model import NetworkLayer, RatingModel
from restabench.influence.ratings.tokens import Corpus, decode_html, find_token_spans

MAX_PREFIX_SENTENCES = 3

_SENTENCE_END = re.compile(r"[.!?]+$")


@dataclass(frozen=True)
class Explanation:
    """Every form of influence in one text. The field names are keys of the side file.

    Attributes
    ----------
    pieces : substrings that concatenate to the text, each with its index in `terms`, or None if
        the model ignores it
    terms : the distinct terms of the text that are in the model's vocabulary
    output, output_alone : (term_count,), the context-sensitive and the context-independent
        gradients of the rating
    hidden, hidden_alone : (term_count, unit_count), the same for the hidden units
    prediction : the predicted rating
    activations : (unit_count,), from 0 to 1
    rating : the true rating, if it is known
    truncated : the explanation of the first sentences, as a separate text
    """

    pieces: list[tuple[str, int | None]]
    terms: list[str]
    output: list[float]
    output_alone: list[float]
    hidden: list[list[float]]
    hidden_alone: list[list[float]]
    prediction: float
    activations: list[float]
    rating: float | None = None
    truncated: Explanation | None = None

    def __str__(self) -> str:
        return self.format_text()

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Rebuild an explanation from `fields`, the output of `dataclasses.asdict`."""
        truncated = cls.from_json(fields["truncated"]) if fields["truncated"] else None
        return cls(**{**fields, "truncated": truncated})

    def get_influences(
        self, of: NetworkLayer = "output", context: bool = True
    ) -> list[TermInfluence]:
        """Return each term's influence on the output, or on the unit that it raises most.

        `of` selects the layer, and `context` the context-sensitive gradients. A term that lowers
        every hidden unit has the influence 0.
        """
        if of == "output":
            return list(map(TermInfluence, self.output if context else self.output_alone))
        return [
            TermInfluence(max(*gradients, 0), unit=gradients.index(max(gradients)))
            for gradients in (self.hidden if context else self.hidden_alone)
        ]

    def format_text(
        self, of: NetworkLayer = "output", context: bool = True, use_color: bool = False
    ) -> str:
        """Format the highlighted text, the prediction and the top terms for a terminal.

        `of` and `context` are those of `get_influences`. Without `use_color`, each influential
        term is followed by its influence in brackets.
        """
        influences = self.get_influences(of, context)
        lines = [
            highlight_terms(self.pieces, influences, use_color),
            "",
            f"Predicted rating: {self.prediction:.2f}",
        ]
        if of == "hidden":
            lines.append(f"Activations: {format_activations(self.activations, use_color)}")
        if self.terms:
            target = "rating" if of == "output" else "strongest unit"
            scope = "in this text" if context else "independent of context"
            lines.append(f"Influence on the {target}, {scope}:")
            lines += format_top_terms(self.terms, influences)
        else:
            lines.append("None of these words is in the model's vocabulary.")
        return "\n".join(lines)


def explain_text(model: RatingModel, text: str, rating: float | None = None) -> Explanation:
    """Explain the prediction of `model` for `text`, whose true `rating` is kept for display."""
    corpus = model.vocabulary.tokenize([text])
    tokens = corpus.get_tokens(0)
    displayed_text = decode_html(text)
    spans = _merge_phrase_spans(find_token_spans(text), tokens)

    truncated = None
    if prefix_length := _choose_prefix_length(tokens):
        prefix = Corpus(corpus.terms, corpus.term_ids[:prefix_length], np.array([0, prefix_length]))
        _, prefix_stop = spans[prefix_length - 1]
        truncated = _explain_tokens(
            model, prefix, displayed_text[:prefix_stop], spans[:prefix_length]
        )
    explanation = _explain_tokens(model, corpus, displayed_text, spans)
    return replace(explanation, rating=rating, truncated=truncated)


def _merge_phrase_spans(
    word_spans: Sequence[tuple[int, int]], tokens: Sequence[str]
) -> list[tuple[int, int]]:
    """Return a span for each of `tokens`. That of a phrase covers several `word_spans`."""
    spans = []
    first_word = 0
    for token in tokens:
        last_word = first_word + token.count(" ")
        spans.append((word_spans[first_word][0], word_spans[last_word][1]))
        first_word = last_word + 1
    return spans


def _choose_prefix_length(tokens: Sequence[str]) -> int:
    """Count the tokens of the first sentences that end in the first half, or else that half."""
    half_length = len(tokens) // 2
    sentence_stops = [
        index + 1 for index, token in enumerate(tokens[:half_length]) if _SENTENCE_END.search(token)
    ]
    return max(sentence_stops[:MAX_PREFIX_SENTENCES], default=half_length)


def _explain_tokens(
    model: RatingModel, corpus: Corpus, text: str, spans: Sequence[tuple[int, int]]
) -> Explanation:
    """Explain the single text of `corpus`, whose tokens are at `spans` in `text`."""
    vocabulary = model.vocabulary
    index_by_term: dict[str, int] = {}
    pieces: list[tuple[str, int | None]] = []
    position = 0
    for token, (start, stop) in zip(corpus.get_tokens(0), spans, strict=True):
        if token in vocabulary.index_by_term:
            term_index = index_by_term.setdefault(token, len(index_by_term))
            pieces += [(text[position:start], None), (text[start:stop], term_index)]
            position = stop
    pieces.append((text[position:], None))

    counts = vocabulary.count_terms(corpus)
    rows = [vocabulary.index_by_term[term] for term in index_by_term]
    return Explanation(
        pieces=[(substring, term_index) for substring, term_index in pieces if substring],
        terms=list(index_by_term),
        output=model.compute_gradients("output", counts)[rows].tolist(),
        output_alone=model.compute_gradients("output")[rows].tolist(),
        hidden=model.compute_gradients("hidden", counts)[rows].tolist(),
        hidden_alone=model.compute_gradients("hidden")[rows].tolist(),
        prediction=float(model.network.predict(counts)[0]),
        activations=model.network.compute_activations(counts)[0].tolist(),
    )
