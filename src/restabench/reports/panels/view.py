"""A result with the context that its panels need."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import xarray as xr

from restabench.reports.components import INTERVAL_COLUMNS, Column, Table
from restabench.reports.panels.conditions import (
    compute_means,
    format_conditions,
    format_dataset_name,
)
from restabench.reports.result_index import ResultIndex
from restabench.results.result import Result
from restabench.results.scores import get_labels
from restabench.specs.layers import find_middle_layer


@dataclass(frozen=True)
class ResultView:
    """The argument of a kind's `panels` function.

    Attributes
    ----------
    index : all results of the report
    result : the result to show
    page_model : the model whose page this is. In a result of two models, it can be either.
    spec_results : all results of this spec on the page: one for each other model, or just `result`
    """

    index: ResultIndex
    result: Result
    page_model: str | None = None
    spec_results: Sequence[Result] = ()

    @property
    def spec(self) -> dict[str, Any]:
        """The settings of the spec."""
        return self.result.provenance["spec"]

    @property
    def controls(self) -> list[ResultView]:
        """The controls' results that are comparable with this result."""
        return [ResultView(self.index, result) for result in self.index.find_controls(self.result)]

    def load_scores(self, metric: str) -> xr.DataArray | None:
        """Decode the scores of `metric`, or return None if none is defined."""
        return self.index.load_scores(self.result, metric)

    def compute_intervals(self, scores: xr.DataArray, *by: str, **labels: Any) -> np.ndarray | None:
        """Compute the 95% intervals of `compute_means(scores, *by, **labels)`.

        Parameters
        ----------
        scores : from `load_scores`, with no label selected yet
        *by : the dimensions to keep
        **labels : the label to select in each dimension, or a list for a dimension in `by`

        Returns
        -------
        (2, *by), the low and the high ends, with NaN where there is none. None if all are NaN.
        """
        selection = self.index.load_selection(self.result, str(scores.name))
        if selection is None or not selection.tables:
            return None
        labels = {name: label for name, label in labels.items() if name in scores.dims}
        if (selection := selection.select(labels)) is None:
            return None
        dimensions = [name for name in by if name in scores.dims]
        margins = selection.compute_margins(dimensions)
        for axis, name in enumerate(dimensions):
            if isinstance(labels.get(name), list):  # a selection keeps the stored order
                stored = selection.list_labels(name)
                margins = margins.take([stored.index(label) for label in labels[name]], axis)
        means = compute_means(scores, *by, **labels)
        margins = margins.reshape(means.shape)
        return None if np.isnan(margins).all() else np.array([means - margins, means + margins])

    def select_layer(self, scores: xr.DataArray) -> str:
        """Select the layer of `scores` for a figure that shows only one.

        It is the leaderboard's layer, or else the middle layer. Selecting by the values of `scores`
        would inflate them.
        """
        layers = get_labels(scores, "layer")
        selected = self.index.find_selected_layer(self.result)
        return selected if selected and selected in layers else find_middle_layer(layers)

    def format_title(self, **conditions: Any) -> str:
        """Name the model, the dataset and `conditions`, so that a download is self-contained."""
        dataset = format_dataset_name(self.result.dataset, self.result.simulated)
        model = self.page_model or self.result.model
        scope = f"{model} on {dataset}" if model else dataset
        return ", ".join([scope, *format_conditions(conditions)])

    def tabulate(
        self,
        index_title: str,
        row_labels: Sequence[Any],
        column_labels: Sequence[Any],
        values: np.ndarray,
        intervals: Sequence[np.ndarray | None] = (),
    ) -> Table:
        """Tabulate `values` of shape (row_count, column_count) under `column_labels`.

        The first column has the title `index_title`, and holds `row_labels`. `intervals` has an
        entry for each column of `values`: None, or the two columns to follow it, as (2, row_count).
        """
        columns, cells = [Column(index_title)], [list(row_labels)]
        for label, column, ends in zip_longest(column_labels, values.T.tolist(), intervals):
            columns.append(Column(str(label), 4))
            cells.append(column)
            if ends is not None:
                columns += [Column(f"{label} {title}", 4) for title, _ in INTERVAL_COLUMNS]
                cells += ends.tolist()
        rows = [list(row) for row in zip(*cells, strict=True)]
        return Table(self.format_title(), columns, rows, simulated=self.result.simulated)
