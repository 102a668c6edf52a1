"""The panel of the `describe` kind: statistics of the stimuli."""

from collections.abc import Iterator

import numpy as np

from restabench.reports.components import Column, Panel, Table
from restabench.reports.panels.conditions import compute_means
from restabench.reports.panels.view import ResultView
from restabench.results.scores import get_labels

_COLUMN_BY_METRIC = {
    "n_words": Column("Words", 0),
    "n_unique_words": Column("Distinct words", 0),
    "n_sentences": Column("Sentences", 0),
    "words_per_sentence": Column("Words per sentence", 1),
    "n_units": Column("Units", 0),
}
_TIMING_COLUMN_BY_KEY = {
    "run": Column("Run"),
    "lag_s": Column("Lag (s)", 0),
    "tr_s": Column("TR (s)", 2),
    "stated_tr_s": Column("Stated TR (s)", 2),
    "orientation": Column("Orientation"),
    "z": Column("z", 1),
    "verdict": Column("Evidence"),
}


def build_panels(view: ResultView) -> Iterator[Panel]:
    """Yield a table with a row for each run in `view`, and one of their timing."""
    scores_by_column = {
        column: scores
        for metric, column in _COLUMN_BY_METRIC.items()
        if (scores := view.load_scores(metric)) is not None
    }
    runs = get_labels(next(iter(scores_by_column.values())), "run")
    counts = np.transpose([compute_means(scores, "run") for scores in scores_by_column.values()])
    yield Table(
        "The text in numbers",
        [Column("Run"), *scores_by_column],
        [[run, *row] for run, row in zip(runs, counts.tolist(), strict=True)],
        "A unit is the words of one scan, or one row of a table of trials.",
        view.result.simulated,
    )
    if estimates := view.result.details.get("timing"):
        yield Table(
            "Timing, estimated from the responses",
            list(_TIMING_COLUMN_BY_KEY.values()),
            [[estimate[key] for key in _TIMING_COLUMN_BY_KEY] for estimate in estimates],
            "The lag and the TR at which the word rate best predicts the responses. In fMRI, a lag "
            "of 4 to 6 s is typical. With weak evidence, both may be due to chance.",
            view.result.simulated,
        )
