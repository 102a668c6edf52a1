"""Panels of the `brain-brain` kind: the reliability of a dataset."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from restabench.reports.components import Figure, Panel, Table
from restabench.reports.figures.heatmap import build_heatmap_chart
from restabench.reports.panels.conditions import compute_means, get_default_label
from restabench.reports.panels.regions import build_brain_map
from restabench.reports.panels.view import ResultView
from restabench.results.scores import get_labels

_PAIR_CAPTIONS = {
    "subject": "Blue cells are pairs of subjects whose responses share structure; a pale row is a "
    "subject who shares little.",
    "region": "Two regions of one subject, averaged over subjects: noise that they share counts "
    "too, so these are higher than RSA between subjects.",
}
_MAX_NARROW_LABELS = 30


def build_panels(view: ResultView) -> Iterator[Panel]:
    """Yield the reliability of each region in `view`, and heatmaps of subject and region pairs."""
    metric = view.spec["metrics"][0]
    ceiling_title = f"{metric} ceiling"
    scores_by_title = {
        f"{metric} between subjects": view.result.load_scores(metric, paired_column="subject"),
        ceiling_title: view.load_scores(f"{metric}_ceiling"),
        "r ceiling": view.load_scores("r_ceiling"),
    }
    columns = {
        title: _average_by_region(scores)
        for title, scores in scores_by_title.items()
        if scores is not None
    }
    if columns:
        yield _build_reliability_table(view, columns)
    if ceilings := columns.get(ceiling_title):
        values = np.array(list(ceilings.values()))
        if brain_map := build_brain_map(view, list(ceilings), values, ceiling_title, {}):
            yield brain_map
    for dimension in _PAIR_CAPTIONS:
        if (scores := view.result.load_scores(metric, paired_column=dimension)) is not None:
            yield _build_pair_heatmap(view, scores, metric, dimension)


def _average_by_region(scores: xr.DataArray) -> dict[str, float]:
    means = compute_means(scores, "region", delay_s=get_default_label(scores, "delay_s"))
    return dict(zip(get_labels(scores, "region"), means.tolist(), strict=True))


def _build_reliability_table(view: ResultView, columns: Mapping[str, Mapping[str, float]]) -> Table:
    regions = list(dict.fromkeys(region for column in columns.values() for region in column))
    values = [[column.get(region, np.nan) for column in columns.values()] for region in regions]
    return replace(
        view.tabulate("Region", regions, list(columns), np.array(values)),
        title="Reliability by region",
        caption="A ceiling is how well the rest of the data predict one subject: the target for "
        "a model.",
    )


def _build_pair_heatmap(
    view: ResultView, scores: xr.DataArray, metric: str, dimension: str
) -> Figure:
    conditions = {
        name: get_default_label(scores, name) for name in ("delay_s", "region") if name != dimension
    }
    labels = get_labels(scores, dimension)
    values = compute_means(scores, dimension, f"other_{dimension}", **conditions)
    title = view.format_title(**conditions)
    return Figure(
        f"Between {dimension}s",
        _PAIR_CAPTIONS[dimension],
        build_heatmap_chart(title, values, labels, labels, metric, diverging=True),
        view.tabulate(dimension, labels, labels, values),
        wide=len(labels) > _MAX_NARROW_LABELS,
    )
