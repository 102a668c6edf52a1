"""The default panel of a kind: a table of mean scores."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

import numpy as np
import xarray as xr

from restabench.reports.components import INTERVAL_COLUMNS, Column, Panel, Table
from restabench.reports.panels.conditions import compute_means
from restabench.reports.panels.view import ResultView
from restabench.results.scores import get_labels

_MAX_ROWS = 300


def build_panels(view: ResultView) -> Iterator[Panel]:
    """Yield the table of means of `view`, if it has any scores."""
    if view.result.scores:
        yield build_means_table(view)


def build_means_table(view: ResultView) -> Table:
    """Tabulate `view`, with a column for each metric and a row for each combination of labels."""
    result = view.result
    scores_by_metric = {
        metric: scores
        for metric in result.metrics
        if (scores := result.load_scores(metric)) is not None
    }
    first_scores = next(iter(scores_by_metric.values()))
    dimensions = [
        str(name)
        for name, size in first_scores.sizes.items()
        if size > 1 and name not in ("run", "subject")
    ]
    combinations = product(*(get_labels(first_scores, name) for name in dimensions))
    row_labels = list(islice(combinations, _MAX_ROWS))
    columns, rows = list(map(Column, dimensions)), [list(labels) for labels in row_labels]
    for metric, scores in scores_by_metric.items():
        arrays = {metric: compute_means(scores, *dimensions)}
        if (intervals := view.compute_intervals(scores.rename(metric), *dimensions)) is not None:
            titles = [f"{metric} {column.title}" for column in INTERVAL_COLUMNS]
            arrays |= dict(zip(titles, intervals, strict=True))
        for title, values in arrays.items():
            columns.append(Column(title, 4))
            cells = _look_up_values(scores, values, dimensions, row_labels)
            for row, cell in zip(rows, cells, strict=True):
                row.append(cell)

    caption = f"{view.format_title()}: means over runs, and then over subjects."
    if next(combinations, None) is not None:
        caption += f" These are the first {_MAX_ROWS} rows; `restabench scores` has them all."
    return Table(f"Scores of {result.spec}", columns, rows, caption, result.simulated)


def _look_up_values(
    scores: xr.DataArray,
    values: np.ndarray,
    dimensions: Sequence[str],
    row_labels: Sequence[Sequence[Any]],
) -> list[float | None]:
    """Return `values` at each of `row_labels`. They repeat where `scores` lacks a dimension."""
    combinations = product(*(get_labels(scores, name) for name in dimensions))
    value_by_labels = dict(zip(combinations, values.ravel().tolist(), strict=True))
    column = []
    for labels in row_labels:
        pairs = zip(dimensions, labels, strict=True)
        key = tuple(label if name in scores.dims else None for name, label in pairs)
        column.append(value_by_labels.get(key))
    return column
