"""The curve figures that several kinds share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from restabench.reports.components import Figure
from restabench.reports.figures.charts import Series, build_curve_chart
from restabench.reports.figures.style import GRAY, MARKERS, Style, get_category_style
from restabench.reports.panels.conditions import Conditions, compute_means
from restabench.reports.panels.view import ResultView
from restabench.results.scores import get_labels
from restabench.specs.model_card import CONTROLS

AXIS_LABELS = {"delay_s": "delay (s)", "context": "context (sentences)"}

_MAX_SPACED_LAYERS = 5


def get_control_style(name: str) -> Style:
    """Return the style of the control `name`, which has the same marker in every figure."""
    index = list(CONTROLS).index(name) if name in CONTROLS else len(CONTROLS)
    return Style(GRAY, MARKERS[index % len(MARKERS)], hollow=True, dashed=True, line_width=1.1)


def build_curve_figure(
    view: ResultView,
    series: Sequence[Series],
    *,
    title: str,
    caption: str,
    dimension: str,
    labels: Sequence[Any],
    y_label: str,
    conditions: Conditions | None = None,
) -> Figure:
    """Build a figure of curves, with all their values and intervals as its data.

    Parameters
    ----------
    view : the result that the curves are from
    series : the curves, each with a value for each of `labels`
    title, caption : shown above the figure
    dimension, labels : the dimension on the x axis, and its labels
    y_label : the label of the y axis
    conditions : the labels at which the other dimensions are held
    """
    chart_title = view.format_title(**(conditions or {}))
    chart = build_curve_chart(
        chart_title, labels, series, AXIS_LABELS.get(dimension, dimension), y_label
    )
    values = np.transpose([curve.values for curve in series])
    names, intervals = [curve.label for curve in series], [curve.intervals for curve in series]
    data = view.tabulate(dimension, labels, names, values, intervals)
    return Figure(title, caption + describe_bands(series), chart, data)


def describe_bands(series: Sequence[Series]) -> str:
    """Return a sentence on the bands of `series`, to append to a caption. It may be empty."""
    names = [curve.label for curve in series if curve.band is not None]
    if len(names) > 1:
        return " The bands are 95% intervals."
    return f" The band is the 95% interval of {names[0]}." if names else ""


def build_model_series(
    view: ResultView, scores: xr.DataArray, dimension: str, conditions: Conditions
) -> Series:
    """Build one curve of `scores` along `dimension` at `conditions`, named after `view`'s model."""
    means = compute_means(scores, dimension, **conditions)
    intervals = view.compute_intervals(scores, dimension, **conditions)
    return Series(str(view.result.model), means, intervals=intervals)


def build_layer_series(
    view: ResultView, scores: xr.DataArray, dimension: str, conditions: Conditions
) -> list[Series]:
    """Build a curve of `scores` along `dimension` at `conditions` for each layer.

    The visible ones are a few evenly spaced layers, and the layer that `view` selects. Only that
    one has a band, since more would hide each other.
    """
    layers = get_labels(scores, "layer")
    spaced = np.linspace(0, len(layers) - 1, min(len(layers), _MAX_SPACED_LAYERS))
    selected_index = layers.index(view.select_layer(scores))
    visible = {*spaced.round().astype(int).tolist(), selected_index}
    styles = {index: get_category_style(rank) for rank, index in enumerate(sorted(visible))}
    means = compute_means(scores, "layer", dimension, **conditions)
    intervals = view.compute_intervals(scores, "layer", dimension, **conditions)
    return [
        Series(
            str(layer),
            means[index],
            styles.get(index, Style()),
            visible=index in visible,
            intervals=None if intervals is None else intervals[:, index],
            has_band=index == selected_index,
        )
        for index, layer in enumerate(layers)
    ]


def build_control_series(
    view: ResultView, metric: str, dimension: str, conditions: Conditions, point_count: int
) -> list[Series]:
    """Build a curve of `metric` along `dimension` at `conditions` for each control of `view`.

    A control has one layer, so along layers its value is repeated `point_count` times.
    """
    series = []
    for control in view.controls:
        if (scores := control.load_scores(metric)) is not None:
            name = str(control.result.model)
            values = np.resize(compute_means(scores, dimension, **conditions), point_count)
            intervals = control.compute_intervals(scores, dimension, **conditions)
            if intervals is not None:
                intervals = np.broadcast_to(intervals, (2, point_count))
            style = get_control_style(name)
            series.append(Series(name, values, style, intervals=intervals, has_band=False))
    return series
