"""Panels of the `variance-partition` kind."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from restabench.reports.components import Figure, Panel
from restabench.reports.figures.charts import Point, build_dot_chart
from restabench.reports.figures.style import BLUE, GRAY, TEXT_COLOR, Style
from restabench.reports.panels.conditions import Conditions, compute_means, get_default_conditions
from restabench.reports.panels.curves import (
    build_control_series,
    build_curve_figure,
    build_model_series,
)
from restabench.reports.panels.view import ResultView
from restabench.results.scores import get_labels

_PART_STYLES = {
    "variance_alone": Style(TEXT_COLOR, "s", hollow=True),
    "unique_variance": Style(BLUE),
    "shared_variance": Style(GRAY, "^"),
}
_PART_NAMES = {"variance_alone": "alone", "unique_variance": "unique", "shared_variance": "shared"}


def build_panels(view: ResultView) -> Iterator[Panel]:
    """Yield the parts of each space in `view`, and the model's unique part by layer and region."""
    if (unique := view.load_scores("unique_variance")) is None:
        return
    conditions = get_default_conditions(unique)
    yield _build_partition_figure(view, unique, conditions | {"layer": view.select_layer(unique)})
    model_conditions = conditions | {"variant": get_labels(unique, "variant")[0]}
    if len(layers := get_labels(unique, "layer")) > 1:
        controls = build_control_series(
            view, "unique_variance", "layer", model_conditions, len(layers)
        )
        yield build_curve_figure(
            view,
            [*controls, build_model_series(view, unique, "layer", model_conditions)],
            title="Unique variance by layer",
            caption="The fraction of variance that each layer explains beyond all baselines.",
            dimension="layer",
            labels=layers,
            y_label="unique_variance",
            conditions=conditions,
        )
    if len(regions := get_labels(unique, "region")) > 1:
        labels = get_default_conditions(unique, exclude="region")
        labels["layer"] = view.select_layer(unique)
        selection = labels | {"variant": model_conditions["variant"]}
        means = compute_means(unique, "region", **selection)
        intervals = view.compute_intervals(unique, "region", **selection)
        yield view.tabulate("region", regions, ["unique_variance"], means[:, None], [intervals])


def _build_partition_figure(
    view: ResultView, unique: xr.DataArray, conditions: Conditions
) -> Figure:
    spaces = get_labels(unique, "variant")
    names = [str(view.result.model), *spaces[1:]]
    # The value, the low end and the high end of each part: (part_count, 3, space_count).
    parts = np.stack([_compute_estimates(view, metric, conditions) for metric in _PART_STYLES])
    rows = [
        (f"{name}: {_PART_NAMES[metric]}", [Point(name, *parts[j, :, i])._replace(style=style)])
        for i, name in enumerate(names)
        for j, (metric, style) in enumerate(_PART_STYLES.items())
        if not np.isnan(parts[j, 0, i])
    ]
    total = view.load_scores("total_variance")
    if total is not None:
        intervals = view.compute_intervals(total, **conditions)
        low, high = (None, None) if intervals is None else intervals.tolist()
        value = float(compute_means(total, **conditions))
        rows.insert(
            0, ("all together", [Point("all", value, low, high, style=Style(TEXT_COLOR, "D"))])
        )
    absent = [name for name, value in zip(names, parts[0, 0], strict=True) if np.isnan(value)]
    caption = (
        "Held-out variance that each space explains beyond word rate, with 95% intervals. Unique "
        "is what is lost without the space, and shared is the rest of what it explains alone."
    )
    if absent:
        caption += f" Not applicable to this model: {', '.join(absent)}."
    return Figure(
        "Variance partition",
        caption,
        build_dot_chart(view.format_title(**conditions), rows, "fraction of variance"),
        view.tabulate("space", names, list(_PART_STYLES), parts[:, 0].T, list(parts[:, 1:])),
    )


def _compute_estimates(view: ResultView, metric: str, conditions: Conditions) -> np.ndarray:
    scores = view.result.load_scores(metric)
    assert scores is not None
    means = compute_means(scores, "variant", **conditions)
    intervals = view.compute_intervals(scores.rename(metric), "variant", **conditions)
    return np.vstack([means, np.full((2, len(means)), np.nan) if intervals is None else intervals])
