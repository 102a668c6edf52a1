"""Means of stored scores and their paired differences, with intervals and p-values."""

from collections.abc import Mapping, Sequence
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from restabench.errors import RestabenchError, format_names
from restabench.ranking.queries import IDENTITY_COLUMNS, has_any_layer, query_scores
from restabench.ranking.stored import load_stored_results
from restabench.results.aggregation import tabulate_selection
from restabench.results.intervals import Statistic
from restabench.results.means import average_scores
from restabench.results.residual_sums import add_residuals, estimate_variance
from restabench.results.selection import ScoreSelection
from restabench.results.table_storage import ResultTables
from restabench.results.variance import MIN_BLOCKS

type Labels = Mapping[str, Any]


class Contrast(NamedTuple):
    """A `statistic`, and a `note` on why its interval is absent or conservative, if it is."""

    statistic: Statistic
    note: str | None = None


def summarize(
    directory: str | PathLike[str], by: str | Sequence[str] = (), **labels: Any
) -> pd.DataFrame:
    """Average the scores that are stored below `directory`, with 95% intervals.

    Parameters
    ----------
    directory : the output directory of a run
    by : the columns of the long table that get a row for each label. Spec, dataset, model and
        metric always do. `region` and `segment` are `all` unless they are named. Any other column
        is averaged over.
    **labels : a label, or a list of them, for each column to select

    Returns
    -------
    The columns above, and `value`, `low`, `high`, `simulated` and `stale`. `low` and `high` are
    NaN for a score without an interval.
    """
    by = _list_columns(by)
    sources, stale_reasons = _load_sources(directory)
    columns = list(dict.fromkeys([*IDENTITY_COLUMNS, *by]))
    parts = [
        tabulate_selection(selection, columns).assign(
            simulated=selection.source.result.simulated, stale=selection.source in stale_reasons
        )
        for selection in query_scores(sources, labels, by)
    ]
    return _drop_unused_columns(pd.concat(parts, ignore_index=True), by)


def compare(
    directory: str | PathLike[str],
    a: Labels,
    b: Labels | None = None,
    by: str | Sequence[str] = (),
    **labels: Any,
) -> pd.DataFrame:
    """Subtract one mean of the scores below `directory` from another, paired by subject and time.

    Parameters
    ----------
    directory : the output directory of a run
    a, b : the labels that select each side, such as `{"layer": "L7"}`. A list is averaged over.
        Without `b`, the mean of `a` is tested against 0.
    by : the columns that get a row for each label. So do spec, dataset, model and metric, unless
        `a` or `b` names them. Other columns are as in `summarize`.
    **labels : the labels that both sides share

    Returns
    -------
    The columns above; `value`, `low` and `high`; the two-sided `p_value`; `p_adjusted`, which has
    Holm's correction over all rows; `simulated`; and a `note` if the interval is not exact.
    """
    by, sides = _list_columns(by), [a] if b is None else [a, b]
    side_columns = {name for side in sides for name in side}
    if conflicts := sorted(side_columns.intersection(by)):
        raise RestabenchError(f"{conflicts[0]!r} is in both 'by' and a side. Remove one of them.")
    columns = [name for name in dict.fromkeys([*IDENTITY_COLUMNS, *by]) if name not in side_columns]
    if "step" in side_columns:  # each step of a series is another model
        columns = ["series" if name == "model" else name for name in columns if name != "series"]
    sources, stale_reasons = _load_sources(directory)
    selections = [query_scores(sources, {**labels, **side}, by) for side in sides]
    rows = []
    for group in _list_groups(selections, columns):
        selected = [_select_group(side, group, "model" in side_columns) for side in selections]
        if all(selected):
            _check_comparable([s for side in selected for s in side], stale_reasons)
            statistic, note = compute_contrast(*selected)
            estimate = statistic.estimate()._asdict() | {"p_value": statistic.compute_p_value()}
            simulated = selected[0][0].source.result.simulated
            rows.append({**group, **estimate, "simulated": simulated, "note": note})
    if not rows:
        raise RestabenchError(f"a and b have no {format_names(columns)} in common.")
    table = pd.DataFrame(rows).astype(dict.fromkeys(["low", "high", "p_value"], float))
    table.insert(len(columns) + 4, "p_adjusted", adjust_holm(table["p_value"].to_numpy()))
    return _drop_unused_columns(table, by)


def compute_contrast(a: Sequence[ScoreSelection], b: Sequence[ScoreSelection] = ()) -> Contrast:
    """Subtract the mean of the selections `b` from that of `a`. All are of one dataset."""
    terms = [(1 / len(a), selection) for selection in a] + [(-1 / len(b), s) for s in b]
    value = sum(weight * float(average_scores(selection.scores)) for weight, selection in terms)
    if np.isnan(value):
        return Contrast(Statistic(value), "a score is undefined")
    parts = [(weight, r) for weight, s in terms if (r := s.compute_residuals()) is not None]
    if len(parts) < len(terms):
        return Contrast(Statistic(value), "no interval is stored for this selection of scores")
    residuals = add_residuals(parts)
    statistic = Statistic.from_variance(value, estimate_variance(residuals))
    if statistic.variance is None:
        return Contrast(statistic, f"an interval needs {MIN_BLOCKS} blocks of time or passages")
    if residuals.by_cell is None:
        return Contrast(statistic, "the interval is conservative, since there are no full tables")
    return Contrast(statistic)


def adjust_holm(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's correction to `p_values`, (test_count,). NaN stays, and is not counted."""
    order = np.argsort(p_values)
    factors = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(factors * p_values[order]).clip(max=1)
    return adjusted


def _list_columns(by: str | Sequence[str]) -> list[str]:
    return [by] if isinstance(by, str) else list(by)


def _load_sources(
    directory: str | PathLike[str],
) -> tuple[list[ResultTables], dict[ResultTables, str]]:
    """Return the results below `directory`, and the reason for each one that is stale."""
    stored = load_stored_results(Path(directory).expanduser())
    stored.sort(key=lambda item: (item.result.series or "", item.result.step or 0))
    reasons = {ResultTables(result, path): reason for path, result, reason in stored}
    return list(reasons), {source: reason for source, reason in reasons.items() if reason}


def _list_groups(
    sides: Sequence[Sequence[ScoreSelection]], columns: Sequence[str]
) -> list[dict[str, Any]]:
    combinations = dict.fromkeys(
        labels
        for side in sides
        for selection in side
        for labels in product(*map(selection.list_labels, columns))
    )
    return [dict(zip(columns, labels, strict=True)) for labels in combinations]


def _select_group(
    side: Sequence[ScoreSelection], group: Labels, keeps_controls: bool
) -> list[ScoreSelection]:
    without_layer = {name: label for name, label in group.items() if name != "layer"}
    selections = [
        selection.select(without_layer if keeps_controls and has_any_layer(selection) else group)
        for selection in side
    ]
    return [selection for selection in selections if selection]


def _check_comparable(
    selections: Sequence[ScoreSelection], stale_reasons: Mapping[ResultTables, str]
) -> None:
    for selection in selections:
        if reason := stale_reasons.get(selection.source):
            result = selection.source.result
            raise RestabenchError(
                f"the result of {result.spec!r} for {result.model!r} on {result.dataset!r} is "
                f"stale: {reason}. Run it again, or select other scores."
            )
    if len(datasets := sorted({s.source.result.dataset for s in selections})) > 1:
        raise RestabenchError(
            f"a paired difference needs one dataset, but the sides have {format_names(datasets)}. "
            "For the index over datasets, use the leaderboard."
        )


def _drop_unused_columns(table: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    is_unused = "other_model" in table and table["other_model"].isna().all()
    return table.drop(columns="other_model") if is_unused and "other_model" not in by else table
