"""Panels of the `probe` kind (the paper's Figure 10) and the `encoding` kind."""

from collections.abc import Iterator

import xarray as xr

from restabench.reports.components import Figure, Panel
from restabench.reports.figures.charts import Series
from restabench.reports.figures.style import BLUE, PALE_BLUE, Style
from restabench.reports.panels.conditions import Conditions, compute_means, get_default_conditions
from restabench.reports.panels.curves import (
    build_control_series,
    build_curve_figure,
    build_model_series,
    get_control_style,
)
from restabench.reports.panels.generic import build_means_table
from restabench.reports.panels.regions import build_region_figures
from restabench.reports.panels.view import ResultView
from restabench.results.scores import get_labels

_PROBE_METRIC = "explained_variance"
_SUBJECT_STYLE = Style(PALE_BLUE, marker=None, line_width=0.9)
_MEAN_STYLE = Style(BLUE, line_width=2.6)
_ENCODING_CAPTIONS = {
    "gain": "How much held-out r the layer adds to word rate alone; uninformative features fall a "
    "little below 0, as the dashed controls show.",
    "r": "Held-out correlation of predicted and real responses; the dashed line is word rate "
    "alone.",
    "r_partial": "Held-out correlation of predicted and real responses, once word rate, word "
    "frequency and drift are removed from both.",
    "unique_variance": "The fraction of variance that the layer explains beyond the spaces that "
    "the spec controls for.",
}


def build_probe_panels(view: ResultView) -> Iterator[Panel]:
    """Yield the explained variance of `view` by delay and by region."""
    if (scores := view.load_scores(_PROBE_METRIC)) is None:
        return
    if len(get_labels(scores, "delay_s")) > 1:
        yield _build_delay_figure(view, scores)
    else:
        yield build_means_table(view)
    yield from build_region_figures(view, scores, _PROBE_METRIC)


def build_encoding_panels(view: ResultView) -> Iterator[Panel]:
    """Yield each metric of `view` by layer, and the gain by region."""
    if (gain := view.load_scores("gain")) is None:
        return
    has_one_layer = len(get_labels(gain, "layer")) == 1
    if not has_one_layer:
        for metric in _ENCODING_CAPTIONS:
            if (scores := view.load_scores(metric)) is not None:
                yield _build_layer_figure(view, scores, metric, get_default_conditions(gain))
    if has_one_layer or len(get_labels(gain, "context")) > 1:
        yield build_means_table(view)
    yield from build_region_figures(view, gain, "gain")


def _build_delay_figure(view: ResultView, scores: xr.DataArray) -> Figure:
    delays_s, layer = get_labels(scores, "delay_s"), view.select_layer(scores)
    conditions = get_default_conditions(scores, exclude="delay_s")
    subject_means = compute_means(scores, "subject", "delay_s", **conditions, layer=layer)
    series = [
        Series(subject, values, _SUBJECT_STYLE, in_legend=False)
        for subject, values in zip(get_labels(scores, "subject"), subject_means, strict=True)
    ]
    series += build_control_series(view, _PROBE_METRIC, "delay_s", conditions, len(delays_s))
    means = compute_means(scores, "delay_s", **conditions, layer=layer)
    series.append(Series("mean of subjects", means, _MEAN_STYLE))
    return build_curve_figure(
        view,
        series,
        title="Explained variance by delay",
        caption="Each pale line is a subject; above 0, the layer predicts held-out scans better "
        "than their mean does.",
        dimension="delay_s",
        labels=delays_s,
        y_label=_PROBE_METRIC,
        conditions=conditions | {"layer": layer},
    )


def _build_layer_figure(
    view: ResultView, scores: xr.DataArray, metric: str, conditions: Conditions
) -> Figure:
    layers = get_labels(scores, "layer")
    if metric == "r" and (nuisance := view.load_scores("r_nuisance")) is not None:
        values = compute_means(nuisance, "layer", **conditions)
        baselines = [Series("r_nuisance", values, get_control_style("word-rate"))]
    else:
        baselines = build_control_series(view, metric, "layer", conditions, len(layers))
    return build_curve_figure(
        view,
        [*baselines, build_model_series(view, scores, "layer", conditions)],
        title=f"{metric} by layer",
        caption=_ENCODING_CAPTIONS[metric],
        dimension="layer",
        labels=layers,
        y_label=metric,
        conditions=conditions,
    )
