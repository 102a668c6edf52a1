"""The figures of the `latency` kind: curves over time, layers against time, and channel maps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from restabench.reports.components import Figure, Panel
from restabench.reports.figures.charts import Point, Series, build_dot_chart
from restabench.reports.figures.glass_brain import build_brain_map_chart
from restabench.reports.figures.sensor_map import render_sensor_map
from restabench.reports.figures.style import get_category_style
from restabench.reports.figures.time_courses import render_time_curves, render_time_heatmap
from restabench.reports.panels.conditions import (
    Conditions,
    compute_means,
    format_conditions,
    format_dataset_name,
    get_default_conditions,
)
from restabench.reports.panels.curves import (
    build_control_series,
    build_layer_series,
    build_model_series,
    describe_bands,
)
from restabench.reports.panels.view import ResultView
from restabench.reports.result_index import get_model_role
from restabench.results.scores import get_labels
from restabench.specs.significance import P_VALUE_SUFFIX, SIGNIFICANCE_LEVEL

_MAX_REGIONS = 8
_MAX_LISTED_CHANNELS = 15
_TEST = f"p ≤ {SIGNIFICANCE_LEVEL}, corrected over all times and layers"
_MAPS = {
    "head": ("on the scalp", "a sensor, averaged over the subjects who have it", render_sensor_map),
    "mni": ("on the electrodes", "an electrode at its MNI position", build_brain_map_chart),
}


def build_panels(view: ResultView) -> Iterator[Panel]:
    """Yield the curves and the heatmap of each metric of `view`, and then its channels."""
    for metric in view.spec["metrics"]:
        if (scores := view.load_scores(metric)) is None:
            continue
        conditions = get_default_conditions(scores, exclude="delay_s")
        regions = get_labels(scores, "region")
        for region in regions if len(regions) <= _MAX_REGIONS else [conditions["region"]]:
            yield _build_curves(view, scores, conditions | {"region": region})
        if len(get_labels(scores, "layer")) > 1:
            yield _build_heatmap(view, scores, conditions)
    if (scores := view.load_scores("r_partial")) is not None:
        yield from _build_channel_figures(view, scores)


def build_comparison(views: Sequence[ResultView]) -> Iterator[Figure]:
    """Yield the curves of the trained models in `views`, for each metric that two of them have."""
    views = [view for view in views if get_model_role(view.result) == "model"]
    for metric in views[0].spec["metrics"] if views else ():
        series: list[Series] = []
        for view in sorted(views, key=lambda view: str(view.result.model)):
            if (scores := view.load_scores(metric)) is not None:
                conditions = get_default_conditions(scores, exclude="delay_s")
                layer, times_s = view.select_layer(scores), get_labels(scores, "delay_s")
                curve = build_model_series(view, scores, "delay_s", conditions | {"layer": layer})
                label, style = f"{curve.label}, {layer}", get_category_style(len(series))
                series.append(curve._replace(label=label, style=style, has_band=False))
        if len(series) > 1:
            dataset = format_dataset_name(view.result.dataset, view.result.simulated)
            title = ", ".join([dataset, *format_conditions(conditions)])
            values = np.transpose([curve.values for curve in series])
            labels, intervals = [s.label for s in series], [s.intervals for s in series]
            data = view.tabulate("delay_s", times_s, labels, values, intervals)
            yield Figure(
                f"{metric} by time",
                "Each model at the layer that the ranking selected, or else its middle layer.",
                render_time_curves(title, times_s, series, metric, np.zeros(len(times_s), bool)),
                replace(data, title=title),
            )


def _load_p_values(view: ResultView, scores: xr.DataArray, conditions: Conditions) -> np.ndarray:
    """Return the p-values of `scores` at `conditions`, as (layer_count, time_count), or NaN."""
    if (p_values := view.load_scores(f"{scores.name}{P_VALUE_SUFFIX}")) is None:
        return np.full([scores.sizes["layer"], scores.sizes["delay_s"]], np.nan)
    return compute_means(p_values, "layer", "delay_s", **conditions)


def _build_curves(view: ResultView, scores: xr.DataArray, conditions: Conditions) -> Figure:
    metric, times_s = str(scores.name), get_labels(scores, "delay_s")
    layer, region = view.select_layer(scores), conditions["region"]
    p_values = _load_p_values(view, scores, conditions)[get_labels(scores, "layer").index(layer)]
    is_significant = p_values <= SIGNIFICANCE_LEVEL
    controls = build_control_series(view, metric, "delay_s", conditions, len(times_s))
    layers = build_layer_series(view, scores, "delay_s", conditions)
    series = [*controls, *layers]
    # Without their markers, the controls look alike, so they share a legend entry.
    drawn = [curve._replace(label="controls", in_legend=not i) for i, curve in enumerate(controls)]
    title = view.format_title(**conditions)
    if is_significant.any():
        test = f" The bar marks the times at which {layer} is significant ({_TEST})."
    elif np.isnan(p_values).all():
        test = " There are too few words for a test."
    else:
        test = f" {layer} is significant at no time ({_TEST})."
    return Figure(
        f"{metric} by time" if region == "all" else f"{metric} by time, in {region}",
        "A peak is the latency at which the recordings are most like the layer; dashed lines are "
        f"controls.{describe_bands(series)}{test}",
        render_time_curves(title, times_s, [*drawn, *layers], metric, is_significant),
        view.tabulate(
            "delay_s",
            times_s,
            [*(curve.label for curve in series), f"{layer} corrected p"],
            np.transpose([*(curve.values for curve in series), p_values]),
            [curve.intervals for curve in series],
        ),
    )


def _build_heatmap(view: ResultView, scores: xr.DataArray, conditions: Conditions) -> Figure:
    metric, times_s = str(scores.name), get_labels(scores, "delay_s")
    layers, title = get_labels(scores, "layer"), view.format_title(**conditions)
    values = compute_means(scores, "layer", "delay_s", **conditions)
    p_values = _load_p_values(view, scores, conditions)
    columns = [*layers, *(f"{layer} corrected p" for layer in layers)]
    return Figure(
        f"{metric} of layers against time",
        f"Blue is a match. Lines mark the significant times ({_TEST}).",
        render_time_heatmap(title, times_s, layers, values, p_values <= SIGNIFICANCE_LEVEL, metric),
        view.tabulate("delay_s", times_s, columns, np.vstack([values, p_values]).T),
    )


def _build_channel_figures(view: ResultView, scores: xr.DataArray) -> Iterator[Figure]:
    details, layer = view.result.details, view.select_layer(scores)
    context = get_default_conditions(scores)["context"]
    maps = [m for m in details["channel_maps"] if (m["context"], m["layer"]) == (context, layer)]
    if not maps:
        return
    title = view.format_title(context=context, layer=layer, delay_s=maps[0]["delay_s"])
    time = "at the time when the layer's curve peaks, which these same data select"
    channels = _average_sensors(pd.DataFrame(details["channels"] | {"value": maps[0]["values"]}))
    for space, (location, marker, render_map) in _MAPS.items():
        if len(located := channels[channels["spaces"] == space]):
            labels, values = list(located.index), located["value"].to_numpy(float)
            positions_mm = np.array(located["positions_mm"].tolist(), float)
            columns = ["x_mm", "y_mm", "z_mm", "r_partial"]
            approximate = ", approximate positions" if details["positions_approximate"] else ""
            yield Figure(
                f"r_partial {location}",
                f"Each marker is {marker}, {time}.",
                render_map(title + approximate, labels, positions_mm, values, "r_partial"),
                view.tabulate("channel", labels, columns, np.column_stack([positions_mm, values])),
            )
    ranked = channels["value"].sort_values(ascending=False)
    listed = ranked.head(_MAX_LISTED_CHANNELS).items()
    yield Figure(
        "r_partial by channel",
        f"The highest of {len(ranked)} channels, {time}.",
        build_dot_chart(title, [(str(k), [Point(str(k), r)]) for k, r in listed], "r_partial"),
        view.tabulate("channel", list(ranked.index), ["r_partial"], ranked.to_numpy()[:, None]),
    )


def _average_sensors(channels: pd.DataFrame) -> pd.DataFrame:
    """Label the `channels` that have a value. Subjects share a sensor, but not an electrode."""
    channels = channels.dropna(subset="value").astype({"value": float})
    is_shared = (channels["spaces"] == "head") | (channels["subjects"].nunique() < 2)
    labels = channels["names"].where(
        is_shared, channels["subjects"].fillna("") + " " + channels["names"]
    )
    reductions = {"value": "mean", "positions_mm": "first", "spaces": "first"}
    return channels.groupby(labels, sort=False).agg(reductions)
