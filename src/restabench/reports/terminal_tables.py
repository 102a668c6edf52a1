"""The terminal table of each kind. Each function takes comparable results of one spec."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from restabench.reports.terminal_grid import TerminalCell, TerminalTable
from restabench.results.aggregation import tabulate_means
from restabench.results.intervals import Estimate
from restabench.results.result import Result

_CONDITIONS = ("delay_s", "context", "segment", "region", "variant")
_MODEL_COLUMNS = ("model", "metric", "layer", *_CONDITIONS)
_STABILITY_DIMENSIONS = ("variant", "context", "layer")
_MAX_COLUMNS = 9


def tabulate_metrics(results: Sequence[Result]) -> TerminalTable:
    """Tabulate every metric of `results`, by model, or by run if they have none. The default."""
    if results[0].model is not None:
        return _tabulate_by_model(_collect_means(results, _MODEL_COLUMNS), "metric")
    means = _collect_means(results, ["dataset", "run", "metric"])
    return _pivot("scores", means, ["run" if means["run"].notna().any() else "dataset"], "metric")


def tabulate_encoding(results: Sequence[Result]) -> TerminalTable:
    """Tabulate the main metrics of the `encoding` `results`, with the gain first."""
    metrics = ["gain", "r_partial", "r", "r_nuisance", "unique_variance"]
    return _tabulate_by_model(_collect_means(results, _MODEL_COLUMNS, metrics), "metric")


def tabulate_alignment(results: Sequence[Result]) -> TerminalTable:
    """Tabulate the first metric of the `alignment` `results`, by the condition that they vary."""
    return _tabulate_by_condition(results, _get_first_metric(results))


def tabulate_probe(results: Sequence[Result]) -> TerminalTable:
    """Tabulate the explained variance of the `probe` `results`, by the condition that they vary."""
    return _tabulate_by_condition(results, "explained_variance")


def tabulate_cross_model(results: Sequence[Result]) -> TerminalTable:
    """Tabulate the score of the closest layers of each pair of models in `results`."""
    metric = _get_first_metric(results)
    spaces = ["layer", "context", "other_layer", "other_context"]
    means = _collect_means(results, ["model", "other_model", *spaces], [metric])
    maxima = means.groupby(["model", "other_model"], sort=False)["value"].max().reset_index()
    return _pivot(f"{metric} of the closest layers", maxima, ["model"], "other_model")


def tabulate_stability(results: Sequence[Result]) -> TerminalTable:
    """Tabulate the context sensitivity of `results`, or else each label against the first."""
    metric = _get_first_metric(results)
    metrics = ["content_sensitivity", "context_sensitivity"]
    sensitivity = _collect_means(results, _MODEL_COLUMNS, metrics)
    if (sensitivity["metric"] == "content_sensitivity").any():
        contexts = sensitivity["context"]
        selected = sensitivity[contexts == (1 if (contexts == 1).any() else contexts.iloc[0])]
        description = f"{metric} of context c with c + 1, at the same positions (content) or not"
        return _tabulate_by_model(selected, "metric", description, expand_single_model=True)
    if not sensitivity.empty:
        description = f"{metric} of context c with c + 1 (the shift of positions counts too)"
        return _tabulate_by_model(sensitivity, "context", description, expand_single_model=True)

    other_columns = [f"other_{name}" for name in _STABILITY_DIMENSIONS]
    means = _collect_means(results, [*_MODEL_COLUMNS, *other_columns], [metric])
    dimension, *diagonals = (name for name in _STABILITY_DIMENSIONS if means[name].nunique() > 1)
    for name in diagonals:
        means = means[means[name] == means[f"other_{name}"]]
    first_label = means[dimension].iloc[0]
    means = means[means[f"other_{dimension}"] == first_label]
    description = f"{metric} by {dimension}"
    table = _tabulate_by_model(means, dimension, description, expand_single_model=True)
    return table._replace(caption=f"{table.caption}, against {first_label}")


def tabulate_brain_brain(results: Sequence[Result]) -> TerminalTable:
    """Tabulate the reliability of each region of `results`, between subjects if possible."""
    means = _collect_means(results, ["region", "other_region", "metric"])
    is_within_region = means["other_region"].isna() | (means["other_region"] == means["region"])
    means, caption = means[is_within_region].dropna(subset="value"), "between subjects"
    if means.empty:
        means, caption = _collect_means(results, ["region", "metric"]), "between regions"
    return _pivot(caption, means, ["region"], "metric")


def _get_first_metric(results: Sequence[Result]) -> str:
    return results[0].provenance["spec"]["metrics"][0]


def _collect_means(
    results: Sequence[Result], by: Sequence[str], metrics: Sequence[str] | None = None
) -> pd.DataFrame:
    """Average `metrics` (by default, all) of each result into a table of `by` and `value`."""
    tables = [
        tabulate_means(result, metric, by)
        for result in results
        for metric in metrics or result.metrics
    ]
    if tables := [table for table in tables if not table.empty]:
        return pd.concat(tables, ignore_index=True)
    return pd.DataFrame(columns=[*by, "value"]).astype({"value": float})


def _tabulate_by_condition(results: Sequence[Result], metric: str) -> TerminalTable:
    means = _collect_means(results, _MODEL_COLUMNS, [metric])
    for name in _CONDITIONS:
        # Regions that do not fit in columns get rows.
        if 1 < means[name].nunique() <= (_MAX_COLUMNS if name == "region" else math.inf):
            description = f"{metric} by {name}"
            return _tabulate_by_model(means, name, description, name == "delay_s")
    return _tabulate_by_model(means, "metric")


def _tabulate_by_model(
    means: pd.DataFrame, dimension: str, description: str = "", expand_single_model: bool = False
) -> TerminalTable:
    """Tabulate each model's best layer, in each region, with other conditions at one label.

    Parameters
    ----------
    means : a table of `_MODEL_COLUMNS` and `value`
    dimension : the column of `means` whose labels become the table's columns
    description : the start of the caption
    expand_single_model : whether to list every layer if only one model has several
    """
    caption_parts = [description] if description else []
    has_region_rows = dimension != "region" and means["region"].nunique() > 1
    selection = means
    for name in _CONDITIONS:
        if name != dimension and (labels := list(means[name].dropna().unique())):
            label = "all" if "all" in labels else labels[0]
            selection = selection[(selection[name] == label) | selection[name].isna()]
            if name == "region" and has_region_rows:
                continue
            means = means[(means[name] == label) | means[name].isna()]
            if label != "all" or name == "context":
                caption_parts.append(f"{name} {_format_label(label)}")

    index_columns = ["model"] if dimension == "layer" else ["model", "layer"]
    multilayer_count = (means.groupby("model")["layer"].nunique() > 1).sum()
    if dimension != "layer" and multilayer_count > (1 if expand_single_model else 0):
        candidates = selection[selection["metric"] == selection["metric"].iloc[0]]
        best = candidates.sort_values("value", ascending=False).drop_duplicates("model")
        means = means.merge(best[index_columns])
        caption_parts.append("best layer (chosen on these scores)")
    if has_region_rows:
        index_columns.append("region")
    return _pivot(", ".join(caption_parts) or "scores", means, index_columns, dimension)


def _pivot(
    caption: str, means: pd.DataFrame, index_columns: Sequence[str], dimension: str
) -> TerminalTable:
    """Give each label of `dimension` a column. Of too many labels, the highest scoring are kept.

    `DataFrame.pivot` would sort the labels, which have mixed types and a meaningful order.
    """
    labels = list(means[dimension].unique())
    if len(labels) > _MAX_COLUMNS and dimension != "metric":
        highest = means.groupby(dimension, sort=False)["value"].max().nlargest(_MAX_COLUMNS).index
        labels = [label for label in labels if label in highest]
    values_by_row: dict[tuple[Any, ...], dict[Any, TerminalCell]] = {}
    # A table of maxima has no intervals.
    cells = means.reindex(columns=[*index_columns, dimension, "value", "low", "high"])
    for *row_labels, label, value, low, high in cells.to_numpy(object):
        values = values_by_row.setdefault(tuple(row_labels), {})
        if not math.isnan(value):
            values[label] = value if pd.isna(low) else Estimate(value, low, high)
    rows = [
        [*row_labels, *(values.get(label, math.nan) for label in labels)]
        for row_labels, values in values_by_row.items()
    ]
    return TerminalTable(caption, [*index_columns, *map(_format_label, labels)], rows)


def _format_label(label: Any) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)
