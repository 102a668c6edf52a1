"""The figures of brain regions that several kinds share."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from restabench.reports.components import Figure
from restabench.reports.figures.charts import Point, build_dot_chart
from restabench.reports.figures.glass_brain import build_brain_map_chart
from restabench.reports.figures.heatmap import build_heatmap_chart
from restabench.reports.panels.conditions import (
    Conditions,
    compute_means,
    get_default_conditions,
    is_pooled_region,
)
from restabench.reports.panels.view import ResultView
from restabench.results.scores import get_labels, select_labels

_MAX_HEATMAP_REGIONS = 40


def build_region_figures(view: ResultView, scores: xr.DataArray, metric: str) -> Iterator[Figure]:
    """Yield regions by subjects, their intervals and a brain map, if several regions are named.

    `scores` are those of `metric` in `view`. They are shown at one layer.
    """
    regions = [region for region in get_labels(scores, "region") if not is_pooled_region(region)]
    if len(regions) < 2:
        return
    conditions = get_default_conditions(scores, exclude="region")
    conditions["layer"] = view.select_layer(scores)
    intervals = view.compute_intervals(scores, "region", **conditions, region=regions)
    scores = select_labels(scores, **conditions, region=regions)
    means = compute_means(scores, "region")
    values = np.column_stack([compute_means(scores, "region", "subject"), means])
    columns = [*get_labels(scores, "subject"), "mean"]
    order = np.argsort(-np.nan_to_num(means, nan=-np.inf), kind="stable")[:_MAX_HEATMAP_REGIONS]
    chart = build_heatmap_chart(
        view.format_title(**conditions),
        np.roll(values[order], 1, axis=1),  # the mean is first, so that it is never scrolled away
        [regions[index] for index in order],
        [columns[-1], *columns[:-1]],
        metric,
        diverging=True,
        x_label="subject",
    )
    truncation = f" (the top {len(order)} of {len(regions)})" if len(order) < len(regions) else ""
    yield Figure(
        f"{metric} by region and subject",
        f"Regions are sorted by their mean{truncation}; a row that is blue throughout holds for "
        "every subject.",
        chart,
        view.tabulate("region", regions, columns, values, [*[None] * len(columns[1:]), intervals]),
    )
    if intervals is not None:
        points = [Point(regions[index], means[index], *intervals[:, index]) for index in order]
        rows = [(point.label, [point]) for point in points]
        yield Figure(
            f"{metric} by region",
            f"The mean of each region{truncation}, with its 95% interval. The intervals are not "
            "corrected for the number of regions.",
            build_dot_chart(view.format_title(**conditions), rows, metric),
            view.tabulate("region", regions, [metric], means[:, None], [intervals]),
        )
    if brain_map := build_brain_map(view, regions, means, metric, conditions):
        yield brain_map


def build_brain_map(
    view: ResultView,
    regions: Sequence[str],
    values: np.ndarray,
    metric: str,
    conditions: Conditions,
) -> Figure | None:
    """Build a brain map, or return None if `view` has a position for none of `regions`.

    `values` has the shape (region_count,), and holds `metric` at `conditions`.
    """
    position_by_region = view.result.details.get("positions_mm", {})
    indices = [index for index, region in enumerate(regions) if region in position_by_region]
    if not indices:
        return None
    regions, values = [regions[index] for index in indices], values[indices]
    positions_mm = np.array([position_by_region[region] for region in regions], float)
    columns = ["x_mm", "y_mm", "z_mm", metric]
    chart_title, position = view.format_title(**conditions), "MNI position"
    if view.result.details.get("positions_approximate"):
        chart_title, position = f"{chart_title}, approximate positions", f"approximate {position}"
        columns[:3] = [f"approximate {name}" for name in columns[:3]]
    return Figure(
        f"{metric} on the brain",
        f"Each marker is a region at its {position}, colored by its mean over subjects.",
        build_brain_map_chart(chart_title, regions, positions_mm, values, metric),
        view.tabulate("region", regions, columns, np.column_stack([positions_mm, values])),
    )
