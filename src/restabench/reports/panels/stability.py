"""Panels of the `stability` kind: the paper's Figures 2, 4 and 5, and the variants."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from restabench.reports.components import Figure, Panel
from restabench.reports.figures.charts import Series
from restabench.reports.figures.heatmap import build_heatmap_chart
from restabench.reports.figures.style import get_category_style
from restabench.reports.panels.comparison import build_comparison_figure
from restabench.reports.panels.conditions import compute_means, get_default_label
from restabench.reports.panels.curves import build_curve_figure, build_layer_series
from restabench.reports.panels.view import ResultView
from restabench.results.scores import get_labels

# With more spaces than this, the heatmap labels each layer once.
_MAX_LABELED_SPACES = 16


class _CurveText(NamedTuple):
    title: str
    caption: str
    y_label: str


_CURVE_TEXTS = {
    "content_sensitivity": _CurveText(
        "Content sensitivity",
        "RSA of context c + 1 with c at the same token positions: the lower a point, the more the "
        "words of that extra sentence change the layer. A layer that sees no context is at 1.",
        "RSA of c with c + 1, same positions",
    ),
    "context_sensitivity": _CurveText(
        "Context sensitivity",
        "RSA of context c with c + 1. The extra sentence also moves the unit to later positions, "
        "so a low point may reflect position alone, as it does in the embedding layer. Content "
        "sensitivity, from the spec stability-content, holds positions fixed.",
        "RSA of c with c + 1",
    ),
    "sensitivity_change": _CurveText(
        "Change in context sensitivity",
        "The step from each point of the sensitivity curve to the next: near 0, more context "
        "makes no further difference.",
        "change",
    ),
}
_COMPARISON_CAPTIONS = {
    "content_sensitivity": "RSA of context c + 1 with c at the same positions, in the last layer: "
    "lower means that the words of the context count.",
    "context_sensitivity": "RSA of context c with c + 1 in the last layer: lower means that the "
    "context, or the position that it gives the unit, counts.",
}


def build_panels(view: ResultView) -> Iterator[Panel]:
    """Yield the figures of `view` that its layers, contexts and variants allow."""
    for metric in view.spec["metrics"]:
        if (scores := view.load_scores(metric)) is not None:
            if len(get_labels(scores, "layer")) * len(get_labels(scores, "context")) > 1:
                yield _build_space_heatmap(view, scores, metric)
            if len(get_labels(scores, "variant")) > 1:
                yield _build_variant_figure(view, scores, metric)
    for metric, text in _CURVE_TEXTS.items():
        if (scores := view.load_scores(metric)) is not None:
            yield _build_sensitivity_figure(view, scores, text)
    if (content := view.load_scores("content_sensitivity")) is not None:
        yield _build_sensitivity_by_layer_figure(view, content)
    scores = view.load_scores("first_to_last")
    if scores is not None and len(get_labels(scores, "context")) > 1:
        yield _build_first_to_last_figure(view, scores)


def build_comparison(views: Sequence[ResultView]) -> Iterator[Figure]:
    """Yield the sensitivity of the last layer of all models in `views`, by each measure."""
    for metric, caption in _COMPARISON_CAPTIONS.items():
        figure = build_comparison_figure(
            views,
            metric,
            "context",
            caption=caption,
            select_layer=lambda _, scores: get_labels(scores, "layer")[-1],
            diverging=False,
        )
        if figure:
            yield figure


def _build_space_heatmap(view: ResultView, scores: xr.DataArray, metric: str) -> Figure:
    layers, contexts = get_labels(scores, "layer"), get_labels(scores, "context")
    names = [f"{layer} c{context}" for layer in layers for context in contexts]
    variant = get_default_label(scores, "variant")
    dimensions = "layer", "context", "other_layer", "other_context"
    means = compute_means(scores, *dimensions, variant=variant, other_variant=variant)
    values = np.where(np.eye(len(names)), 1.0, means.reshape(len(names), len(names)))
    if len(names) > _MAX_LABELED_SPACES and len(layers) > 1 and len(contexts) > 1:
        labels = [layer for layer in layers for _ in contexts]
        x_label = f"layer; within each, context {contexts[0]} to {contexts[-1]}"
    else:
        labels, x_label = names, "layer and context"
    return Figure(
        "Every layer and context against every other",
        "Darker is more similar: a layer whose square on the diagonal is evenly dark ignores its "
        "context.",
        build_heatmap_chart(view.format_title(), values, labels, labels, metric, x_label=x_label),
        view.tabulate("space", names, names, values),
    )


def _build_variant_figure(view: ResultView, scores: xr.DataArray, metric: str) -> Figure:
    original, *variants = get_labels(scores, "variant")
    context = get_default_label(scores, "context")
    selection = {"context": context, "other_context": context, "other_variant": original}
    means = compute_means(scores, "variant", "layer", "other_layer", variant=variants, **selection)
    ends = view.compute_intervals(
        scores, "variant", "layer", "other_layer", variant=variants, **selection
    )
    series = [
        Series(
            variant,
            means[index].diagonal(),
            get_category_style(index),
            intervals=None if ends is None else ends[:, index].diagonal(axis1=1, axis2=2),
        )
        for index, variant in enumerate(variants)
    ]
    return build_curve_figure(
        view,
        series,
        title="Variants against the original",
        caption="At 1 a variant leaves the layer's space unchanged; the lower, the larger the "
        "change.",
        dimension="layer",
        labels=get_labels(scores, "layer"),
        y_label=metric,
        conditions={"context": context},
    )


def _build_sensitivity_figure(view: ResultView, scores: xr.DataArray, text: _CurveText) -> Figure:
    conditions = {"variant": get_default_label(scores, "variant")}
    return build_curve_figure(
        view,
        build_layer_series(view, scores, "context", conditions),
        title=text.title,
        caption=text.caption,
        dimension="context",
        labels=get_labels(scores, "context"),
        y_label=text.y_label,
    )


def _build_sensitivity_by_layer_figure(view: ResultView, content: xr.DataArray) -> Figure:
    contexts = get_labels(content, "context")
    # From context 0 to 1, the unit's own sentence is added, and from 1 to 2 the first earlier one.
    context = 1 if 1 in contexts else contexts[0]
    conditions = {"context": context, "variant": get_default_label(content, "variant")}
    series = []
    for index, metric in enumerate(("content_sensitivity", "context_sensitivity")):
        if (scores := view.load_scores(metric)) is not None:
            means = compute_means(scores, "layer", **conditions)
            ends = view.compute_intervals(scores, "layer", **conditions)
            series.append(Series(metric, means, get_category_style(index), intervals=ends))
    return build_curve_figure(
        view,
        series,
        title="Content against position",
        caption=f"RSA of context {context} with {context + 1}. Only content_sensitivity holds "
        "positions fixed, so the gap between the curves is due to position.",
        dimension="layer",
        labels=get_labels(content, "layer"),
        y_label=view.spec["metrics"][0],
        conditions={"context": context},
    )


def _build_first_to_last_figure(view: ResultView, scores: xr.DataArray) -> Figure:
    label = f"{get_labels(scores, 'layer')[0]} with {get_labels(scores, 'other_layer')[0]}"
    variant = get_default_label(scores, "variant")
    means = compute_means(scores, "context", variant=variant)
    ends = view.compute_intervals(scores, "context", variant=variant)
    return build_curve_figure(
        view,
        [Series(label, means, intervals=ends)],
        title="First layer against last",
        caption="A falling curve means that context moves the last layer away from the first.",
        dimension="context",
        labels=get_labels(scores, "context"),
        y_label=view.spec["metrics"][0],
    )
