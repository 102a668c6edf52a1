"""Selecting scores across results by the labels of the long table's columns."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from restabench.errors import RestabenchError, format_suggestion
from restabench.results.selection import SCOPE_COLUMNS, ScoreSelection, select_scores
from restabench.results.table import COLUMNS
from restabench.results.table_storage import ResultTables

# A mean never mixes the labels of these columns, unless they are given as a list.
IDENTITY_COLUMNS = (*SCOPE_COLUMNS, "metric")

_LABEL_COLUMNS = [name for name in COLUMNS if name not in ("value", "reason", "simulated", "stale")]
# The other labels of these columns are parts of `all`.
_COLUMNS_DEFAULTING_TO_ALL = ("region", "segment")
_DERIVED_METRIC_SUFFIXES = ("_ceiling", "_share")


def check_columns(names: Iterable[str]) -> None:
    """Raise unless each of `names` is a column by which scores can be selected."""
    for name in names:
        if name not in _LABEL_COLUMNS:
            hint = format_suggestion(name, _LABEL_COLUMNS)
            raise RestabenchError(f"unknown column {name!r}. {hint}")


def query_scores(
    sources: Sequence[ResultTables], labels: Mapping[str, Any], by: Sequence[str] = ()
) -> list[ScoreSelection]:
    """Select `labels` in `sources`, and raise if a label matches nothing.

    Parameters
    ----------
    sources : the results to search
    labels : a label, or a list of them, for each column. Numbers may be given as text.
    by : columns that keep all their labels. Otherwise `region` and `segment` default to `all`.

    Returns
    -------
    A selection for each matching result and metric. Ceilings and shares must be named.
    """
    check_columns([*labels, *by])
    for index, name in enumerate(SCOPE_COLUMNS):
        if name in labels:
            matches = _match_labels(name, labels[name], [s.result.scope[index] for s in sources])
            sources = [source for source in sources if source.result.scope[index] in matches]
    metrics = list(dict.fromkeys(m for source in sources for m in source.result.metrics))
    if "metric" in labels:
        metrics = _match_labels("metric", labels["metric"], metrics)
    else:
        metrics = [metric for metric in metrics if not metric.endswith(_DERIVED_METRIC_SUFFIXES)]
    selections = [s for source in sources for m in metrics for s in select_scores(source, m, {})]
    for name in labels:
        if name not in IDENTITY_COLUMNS:
            selections = _narrow_selections(selections, name, labels[name], "model" in labels)
    for name in _COLUMNS_DEFAULTING_TO_ALL:
        if name not in labels and name not in by:
            selections = [selection.select({name: "all"}) or selection for selection in selections]
    return selections


def has_any_layer(selection: ScoreSelection) -> bool:
    """Return whether `selection` is of a control, whose one layer stands for every layer."""
    model = selection.source.result.provenance["models"].get("model", {})
    return model.get("role") == "control" and "L0" in selection.list_labels("layer")


def _narrow_selections(
    selections: Sequence[ScoreSelection], name: str, requested: Any, keeps_controls: bool
) -> list[ScoreSelection]:
    is_exempt = [name == "layer" and keeps_controls and has_any_layer(s) for s in selections]
    if all(is_exempt):
        return list(selections)
    matches = _match_labels(name, requested, [x for s in selections for x in s.list_labels(name)])
    narrowed = [
        selection if exempt else selection.select({name: matches})
        for selection, exempt in zip(selections, is_exempt, strict=True)
    ]
    return [selection for selection in narrowed if selection]


def _match_labels(name: str, requested: Any, available: Sequence[Any]) -> list[Any]:
    """Return the labels of `available` that `requested` names, for the column `name`."""
    labels = list(dict.fromkeys(label for label in available if label is not None))
    matches = []
    is_list = isinstance(requested, Iterable) and not isinstance(requested, str)
    for item in requested if is_list else [requested]:
        spellings = [item, str(item)]
        with suppress(TypeError, ValueError):
            spellings.append(float(item))
        if not (item_matches := [label for label in labels if label in spellings]):
            hint = format_suggestion(item, map(str, labels)) if labels else "Remove that column."
            raise RestabenchError(f"no selected score has {name} {item!r}. {hint}")
        matches += item_matches
    if not matches:
        raise RestabenchError(f"the list of labels for {name!r} is empty.")
    return matches
