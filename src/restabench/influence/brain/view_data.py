"""The word lists and highlighted texts of brain influence, as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from restabench.influence.ratings.view_data import list_top_terms
from restabench.stimuli.inputs import strip_punctuation
from restabench.stimuli.run import Run

# The influence of a single occurrence reflects its position in the story more than the word.
MIN_TERM_COUNT = 2


def build_brain_views(
    influence: Mapping[Run, np.ndarray], regions: Sequence[str]
) -> dict[str, Any]:
    """Build the views of `regions`. `influence` has (region_count, word_count) for each run."""
    words = [strip_punctuation(word).lower() for run in influence for word in run.words]
    terms, term_indices, counts = np.unique(words, return_inverse=True, return_counts=True)
    is_listed = (counts >= MIN_TERM_COUNT) & (terms != "")

    def build_region_view(index: int) -> dict[str, Any]:
        by_run = {run.name: values[index] for run, values in influence.items()}
        means = np.bincount(term_indices, np.concatenate(list(by_run.values()))) / counts
        return {
            "lists": list_top_terms(terms[is_listed].tolist(), means[is_listed]),
            "runs": {
                name: [float(f"{value:.4g}") for value in values.tolist()]
                for name, values in by_run.items()
            },
        }

    return {
        "least_count": MIN_TERM_COUNT,
        "words": {run.name: list(run.words) for run in influence},
        "breaks": {run.name: _find_passage_breaks(run) for run in influence},
        "regions": {name: build_region_view(i) for i, name in enumerate(regions)},
    }


def _find_passage_breaks(run: Run) -> list[int]:
    """Return the index of the first word of each passage of trials."""
    if run.sampling.passages is None:
        return []
    return [run.units[i].start for i in sorted(set(run.passage_starts))]
