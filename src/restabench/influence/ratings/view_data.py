"""The content of the side file that reports are built from. It quotes the dataset's text."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from restabench.influence.ratings.explanation import explain_text

if TYPE_CHECKING:
    from restabench.influence.ratings.training import TrainingOutput

MAX_LISTED_TERMS = 20
TARGET_EXAMPLE_CHARACTERS = 700

type TermValues = list[tuple[str, float]]


def list_top_terms(terms: Sequence[str], values: np.ndarray) -> dict[str, TermValues]:
    """List the `terms` with the most negative (`down`) and most positive (`up`) `values`."""
    return {
        "down": _select_extreme_terms(terms, values, sign=-1),
        "up": _select_extreme_terms(terms, values, sign=1),
    }


def build_views(output: TrainingOutput) -> dict[str, Any]:
    """Build the word lists and the explained examples of `output`, serializable as JSON."""
    model, terms = output.model, output.model.vocabulary.terms
    contextual_gradients = model.compute_gradients("output", output.held_out_counts)
    examples = [
        explain_text(model, output.held_out_texts[index], float(output.held_out_ratings[index]))
        for index in _select_examples(output.held_out_texts, output.held_out_ratings)
    ]
    return {
        "alone": list_top_terms(terms, model.compute_gradients("output")),
        "in_context": list_top_terms(terms, contextual_gradients),
        "units": [
            _select_extreme_terms(terms, weights, sign=1)
            for weights in model.compute_gradients("hidden").T
        ],
        "unit_weights": model.network.w2.tolist(),
        "examples": [asdict(example) for example in examples],
    }


def _select_extreme_terms(terms: Sequence[str], values: np.ndarray, sign: int) -> TermValues:
    """Select the `terms` whose `values` have the given `sign`, largest magnitude first."""
    order = np.argsort(-sign * values, kind="stable")[:MAX_LISTED_TERMS]
    return [(terms[index], float(values[index])) for index in order if sign * values[index] > 0]


def _select_examples(texts: Sequence[str], ratings: np.ndarray) -> list[int]:
    """Return the index of a review from the top decile of `ratings`, and of one from the bottom.

    They are chosen by length alone, so that the predictions cannot bias the selection.
    """
    length_errors = np.array([abs(len(text) - TARGET_EXAMPLE_CHARACTERS) for text in texts])
    low, high = np.quantile(ratings, [0.1, 0.9])
    indices = [
        int(np.where(is_in_decile, length_errors, np.inf).argmin())
        for is_in_decile in (ratings >= high, ratings <= low)
    ]
    return list(dict.fromkeys(indices))
