"""Panels of the `alignment` kind: the paper's Figures 6 to 9."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from restabench.reports.components import Figure, Panel, Table
from restabench.reports.figures.charts import Point, build_dot_chart
from restabench.reports.figures.style import BLUE, GRAY, Style
from restabench.reports.panels.comparison import build_comparison_figure
from restabench.reports.panels.conditions import (
    Conditions,
    compute_means,
    get_default_conditions,
    get_default_label,
    is_pooled_region,
)
from restabench.reports.panels.curves import (
    build_control_series,
    build_curve_figure,
    build_layer_series,
    build_model_series,
)
from restabench.reports.panels.regions import build_region_figures
from restabench.reports.panels.view import ResultView
from restabench.results.scores import get_labels

_CURVE_DIMENSIONS = ("delay_s", "context")
_CAPTIONS = {
    "delay_s": "Blood flow follows the words by 4 to 6 s, so a real match peaks there; dashed "
    "lines are controls.",
    "context": "A rising curve means that earlier sentences make the layer more like the brain; "
    "dashed lines are controls.",
    "layer": "The higher a layer is above the dashed controls, the better it fits.",
}
_RANDOM_PREFIX = "random:"
_SEGMENT_STYLE = Style(BLUE)
_RANDOM_STYLE = Style(GRAY, "D", hollow=True)


def build_panels(view: ResultView) -> Iterator[Panel]:
    """Yield a figure for each dimension that the spec of `view` varies."""
    metric = view.spec["metrics"][0]
    if (scores := view.load_scores(metric)) is None:
        return
    regions = get_labels(scores, "region")
    curve_regions = [region for region in regions if is_pooled_region(region)] or regions[:1]
    varied = [name for name in _CURVE_DIMENSIONS if len(get_labels(scores, name)) > 1]
    for dimension in varied:
        for region in curve_regions:
            yield _build_curves(view, scores, metric, dimension, region)

    breakdowns = list(build_region_figures(view, scores, metric))
    if len(get_labels(scores, "segment")) > 1:
        breakdowns.insert(0, _build_segment_figure(view, scores, metric))
    yield from breakdowns
    if not breakdowns and varied != ["context"]:
        if len(get_labels(scores, "layer")) > 1:
            yield _build_curves(view, scores, metric, "layer", get_default_label(scores, "region"))
        yield _build_metric_table(view, scores)


def build_comparison(views: Sequence[ResultView]) -> Iterator[Figure]:
    """Yield the curves of all models in `views` by delay and by context."""
    for dimension in _CURVE_DIMENSIONS:
        figure = build_comparison_figure(
            views,
            views[0].spec["metrics"][0],
            dimension,
            caption="Each model at the layer that the ranking selected, or else its middle layer.",
            select_layer=ResultView.select_layer,
            diverging=True,
        )
        if figure:
            yield figure


def _build_curves(
    view: ResultView, scores: xr.DataArray, metric: str, dimension: str, region: str
) -> Figure:
    conditions = get_default_conditions(scores, exclude=dimension) | {"region": region}
    labels = get_labels(scores, dimension)
    series = build_control_series(view, metric, dimension, conditions, len(labels))
    if dimension == "layer":
        series.append(build_model_series(view, scores, dimension, conditions))
    else:
        series += build_layer_series(view, scores, dimension, conditions)
    title = f"{metric} by {dimension.removesuffix('_s')}"
    return build_curve_figure(
        view,
        series,
        title=title if region == "all" else f"{title}, in {region}",
        caption=_CAPTIONS[dimension],
        dimension=dimension,
        labels=labels,
        y_label=metric,
        conditions=conditions,
    )


def _build_segment_figure(view: ResultView, scores: xr.DataArray, metric: str) -> Figure:
    labels, layers = get_labels(scores, "segment"), get_labels(scores, "layer")
    conditions, layer = get_default_conditions(scores, exclude="segment"), view.select_layer(scores)
    means = compute_means(scores, "segment", "layer", **conditions)
    intervals = view.compute_intervals(scores, "segment", "layer", **conditions)
    estimates = means[None] if intervals is None else np.array([means, *intervals])
    estimate_by_label = dict(
        zip(labels, estimates[..., layers.index(layer)].T.tolist(), strict=True)
    )
    rows = []
    for segment in labels:
        if segment.startswith(_RANDOM_PREFIX):
            continue
        points = [Point(segment, *estimate_by_label[segment])._replace(style=_SEGMENT_STYLE)]
        if (random_label := _RANDOM_PREFIX + segment) in estimate_by_label:
            points.append(
                Point(random_label, estimate_by_label[random_label][0], style=_RANDOM_STYLE)
            )
        rows.append((segment, points))
    legend = [("the segment", _SEGMENT_STYLE)]
    if len(rows) < len(labels):
        legend.append(("as many random units", _RANDOM_STYLE))
    caption = (
        "A segment matters only as far as its dot lies beyond the same number of random units."
    )
    layer_intervals = [] if intervals is None else list(intervals.transpose(2, 0, 1))
    return Figure(
        f"{metric} by segment",
        caption if intervals is None else f"{caption} The bars are 95% intervals.",
        build_dot_chart(view.format_title(**conditions, layer=layer), rows, metric, legend),
        view.tabulate("segment", labels, layers, means, layer_intervals),
    )


def _build_metric_table(view: ResultView, scores: xr.DataArray) -> Table:
    metrics, conditions = view.spec["metrics"], get_default_conditions(scores)
    estimates = {
        f"{view.result.model}, {view.select_layer(scores)}": _estimate_metrics(
            view, metrics, conditions
        )
    }
    for control in view.controls:
        estimates[str(control.result.model)] = _estimate_metrics(control, metrics, conditions)
    ceilings = _estimate_metrics(view, [f"{metric}_ceiling" for metric in metrics], conditions)
    if np.isfinite(ceilings).any():
        estimates["noise ceiling"] = ceilings
    values, *ends = np.transpose(list(estimates.values()))
    intervals = [pair if np.isfinite(pair).any() else None for pair in np.stack(ends, axis=1)]

    caption = f"{view.format_title(**conditions)}."
    if {"rsa", "rsa_rowwise"} & set(metrics):
        caption += " Noise can score high in plain rsa and rsa_rowwise, so they never rank."
    table = view.tabulate("Space", list(estimates), metrics, values.T, intervals)
    return replace(table, title="Each measure beside the controls", caption=caption)


def _estimate_metrics(
    view: ResultView, metrics: Sequence[str], conditions: Conditions
) -> np.ndarray:
    """Return (metric_count, 3): the mean of each of `metrics`, and the ends of its interval."""
    estimates = np.full((len(metrics), 3), np.nan)
    for estimate, metric in zip(estimates, metrics, strict=True):
        if (scores := view.load_scores(metric)) is not None:
            selection = {**conditions, "layer": view.select_layer(scores)}
            estimate[0] = compute_means(scores, **selection)
            if (interval := view.compute_intervals(scores, **selection)) is not None:
                estimate[1:] = interval
    return estimates
