"""Checking a result against the bounds in an entry of its spec's `expect:` list."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from restabench.errors import format_suggestion
from restabench.results.aggregation import tabulate_means
from restabench.results.result import Result
from restabench.specs.expectation import Expectation

# An expectation must hold at every label of each of these columns that it does not fix.
_CONDITION_COLUMNS = [
    *["layer", "context", "variant", "region", "delay_s", "segment"],
    *["other_model", "other_layer", "other_context", "other_variant", "other_region"],
]
_COLUMNS_DEFAULTING_TO_ALL = ("region", "segment")
_LAYER_COLUMNS = ("layer", "other_layer")


class EmptySelectionError(Exception):
    """An expectation selects no scores that it can test."""


def find_expectation_failures(
    expectation: Expectation, result: Result, references: Mapping[str, Result]
) -> list[str]:
    """Return a message for each way in which `result` violates `expectation`.

    `references` has the result of each of `expectation.reference_models`.
    """
    if not expectation.has_bounds:
        return []
    # A reference counts with its best layer.
    reference_selection = {
        name: label for name, label in expectation.selection.items() if name not in _LAYER_COLUMNS
    }
    try:
        means = compute_means(result, expectation.selection, expectation.peak)
        reference_means = {
            name: compute_means(reference, reference_selection)
            for name, reference in references.items()
        }
    except EmptySelectionError as error:
        return [str(error)]
    if peak := expectation.peak:
        other_columns = [name for name in _CONDITION_COLUMNS if name != peak]
        means = means.sort_values("value", ascending=False).drop_duplicates(other_columns)
    return [
        failure
        for row in means.to_dict("records")
        for failure in _check_row(expectation, row, reference_means)
    ]


def get_conditions(row: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the label of each condition that applies to `row`, a row of `compute_means`."""
    return {name: row[name] for name in _CONDITION_COLUMNS if pd.notna(row[name])}


def format_score_name(expectation: Expectation, conditions: Mapping[str, Any]) -> str:
    """Name the score of `expectation` at `conditions`, for a message."""
    labels = [f"{name} {label}" for name, label in conditions.items() if name != expectation.peak]
    return f"{expectation.metric} at {', '.join(labels)}" if labels else expectation.metric


def _check_row(
    expectation: Expectation, row: Mapping[Any, Any], reference_means: Mapping[str, pd.DataFrame]
) -> Iterator[str]:
    peak = expectation.peak
    conditions = get_conditions(row)
    score_name = format_score_name(expectation, conditions)
    if pd.isna(row["value"]):
        yield f"{score_name} is undefined"
        return
    reference_values = {}
    for model, means in reference_means.items():
        for name, label in conditions.items():
            if name not in _LAYER_COLUMNS:
                means = means[means[name] == label]
        reference_values[model] = means["value"].max()
    actual = row[peak] if peak else row["value"]
    observation = f"peaks at {peak} {actual}" if peak else f"is {actual:.4g}"
    for expected in _find_violated_bounds(expectation, actual, reference_values):
        yield f"{score_name} {observation}, but was expected {expected}"


def _find_violated_bounds(
    expectation: Expectation, actual: Any, reference_values: Mapping[str, float]
) -> Iterator[str]:
    if expectation.at is not None and actual != expectation.at:
        yield f"at {expectation.at}"
    value = math.inf if actual == "all" else actual
    if (bounds := expectation.between) and not bounds[0] <= value <= bounds[1]:
        yield f"between {bounds[0]:g} and {bounds[1]:g}"
    for direction, bound in (("above", expectation.above), ("below", expectation.below)):
        if bound is None:
            continue
        if isinstance(bound, str):
            limit = reference_values[bound]
            description = f"{bound} ({limit:.4g})"
        else:
            limit, description = bound, f"{bound:g}"
        if not (value > limit if direction == "above" else value < limit):
            yield f"{direction} {description}"


def compute_means(
    result: Result, selection: Mapping[str, Any], peak: str | None = None
) -> pd.DataFrame:
    """Average the scores of `result` in `selection`, for each combination of conditions.

    The column `peak` must vary. Raise `EmptySelectionError` if there is no score to test.
    """
    metric = selection["metric"]
    if metric not in result.metrics:
        hint = format_suggestion(metric, result.metrics)
        raise EmptySelectionError(f"no row has metric {metric!r}. {hint}")
    means = tabulate_means(result, metric, list(dict.fromkeys([*_CONDITION_COLUMNS, *selection])))
    for name, label in selection.items():
        if (name, label) == ("layer", "best"):
            continue
        if not (is_selected := means[name] == label).any():
            hint = format_suggestion(label, map(str, means[name].dropna().unique()))
            raise EmptySelectionError(f"no row has {name} {label!r}. {hint}")
        means = means[is_selected]
    for name in _COLUMNS_DEFAULTING_TO_ALL:
        if name not in selection and name != peak and (is_all := means[name] == "all").any():
            means = means[is_all]
    if peak and means[peak].nunique() < 2:
        raise EmptySelectionError(f"the selected rows do not vary in {peak}, so they have no peak")
    if selection.get("layer") == "best" and means["value"].notna().any():
        best_layer = means["layer"][means["value"].idxmax()]
        means = means if pd.isna(best_layer) else means[means["layer"] == best_layer]
    return means
