"""One curve of a spec for every model, in one figure."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr

from restabench.reports.components import Figure
from restabench.reports.figures.charts import Series, build_curve_chart
from restabench.reports.figures.heatmap import build_heatmap_chart
from restabench.reports.figures.style import CATEGORY_COLORS, get_category_style
from restabench.reports.panels.conditions import (
    compute_means,
    format_conditions,
    format_dataset_name,
    get_default_conditions,
    get_default_label,
)
from restabench.reports.panels.curves import AXIS_LABELS, describe_bands
from restabench.reports.panels.view import ResultView
from restabench.reports.result_index import get_model_role
from restabench.results.scores import get_labels

_MAX_BANDS = 3


def build_comparison_figure(
    views: Sequence[ResultView],
    metric: str,
    dimension: str,
    *,
    caption: str,
    select_layer: Callable[[ResultView, xr.DataArray], str],
    diverging: bool,
) -> Figure | None:
    """Compare the models' curves. With more models than colors, the figure is a heatmap.

    Parameters
    ----------
    views : the results of one spec on one dataset. Twins and controls are left out.
    metric : the metric to show
    dimension : the dimension on the x axis
    caption : how to read the figure
    select_layer : returns the layer to show, given a model's view and scores
    diverging : whether a heatmap's colors diverge from 0

    Returns None without at least two models and two labels of `dimension`.
    """
    models = [
        (view, scores)
        for view in sorted(views, key=lambda view: str(view.result.model))
        if get_model_role(view.result) == "model"
        and (scores := view.load_scores(metric)) is not None
    ]
    if len(models) < 2:
        return None
    first_view, first_scores = models[0]
    if len(labels := get_labels(first_scores, dimension)) < 2:
        return None

    conditions = get_default_conditions(first_scores, exclude=dimension)
    series = []
    for index, (view, scores) in enumerate(models):
        layer, variant = select_layer(view, scores), get_default_label(scores, "variant")
        selection = conditions | {"layer": layer, "variant": variant}
        curve = Series(
            f"{view.result.model}, {layer}",
            compute_means(scores, dimension, **selection),
            get_category_style(index),
            intervals=view.compute_intervals(scores, dimension, **selection),
            has_band=len(models) <= _MAX_BANDS,
        )
        series.append(curve)
    names, values = [curve.label for curve in series], np.array([curve.values for curve in series])

    dataset = format_dataset_name(first_view.result.dataset, first_view.result.simulated)
    title, x_label = ", ".join([dataset, *format_conditions(conditions)]), AXIS_LABELS[dimension]
    if len(series) <= len(CATEGORY_COLORS):
        chart = build_curve_chart(title, labels, series, x_label, metric)
    else:
        columns = [f"{label:g}" if isinstance(label, float) else label for label in labels]
        chart = build_heatmap_chart(
            title, values, names, columns, metric, diverging=diverging, x_label=x_label
        )
    intervals = [curve.intervals for curve in series]
    data = first_view.tabulate(dimension, labels, names, values.T, intervals)
    caption += describe_bands(series)
    return Figure(f"{metric} by {dimension.removesuffix('_s')}", caption, chart, data)
