"""The expectations that test a paired difference: `significantly_above` and `not_below`."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from restabench.evaluate.expectations import (
    EmptySelectionError,
    compute_means,
    format_score_name,
    get_conditions,
)
from restabench.ranking.contrasts import Contrast, compute_contrast
from restabench.ranking.queries import has_any_layer
from restabench.results.selection import ScoreSelection, select_scores
from restabench.results.table_storage import ResultTables
from restabench.results.variance import CONFIDENCE_LEVEL
from restabench.specs.expectation import Expectation

# Equal weights give scores that differ by less than this between machines.
_ROUNDING_ERROR = 1e-4


class _Reference(NamedTuple):
    """The scores to subtract. Their layer is the best of `candidate_count`."""

    selections: list[ScoreSelection]
    candidate_count: int = 1


def find_gate_failures(
    expectation: Expectation, key: str, source: ResultTables, reference: ResultTables | float
) -> list[str]:
    """Return a message for each condition at which the result of `source` fails a gate.

    Parameters
    ----------
    expectation : selects the scores
    key : `significantly_above` or `not_below`
    source : the tested result
    reference : the result or the number that `expectation` names under `key`
    """
    try:
        rows = compute_means(source.result, expectation.selection).to_dict("records")
    except EmptySelectionError as error:
        return [str(error)]
    failures = []
    for row in rows:
        conditions = get_conditions(row)
        score_name = format_score_name(expectation, conditions)
        if math.isnan(row["value"]):
            failures.append(f"{score_name} is undefined")
            continue
        try:
            problem = _test_condition(expectation, key, source, reference, conditions, len(rows))
        except EmptySelectionError as error:
            return [f"in {expectation.gates[key]}, {error}"]
        if problem:
            failures.append(f"{score_name} is {row['value']:.4g}, but was expected {problem}")
    return failures


def _test_condition(
    expectation: Expectation,
    key: str,
    source: ResultTables,
    reference: ResultTables | float,
    conditions: Mapping[str, Any],
    condition_count: int,
) -> str | None:
    """Describe how the score at `conditions`, one of `condition_count`, fails. None if it holds."""
    labels = expectation.selection | dict(conditions)
    scores = select_scores(source, expectation.metric, labels)
    if isinstance(reference, ResultTables):
        subtracted = _select_reference(expectation, reference, labels)
        contrast = compute_contrast(scores, subtracted.selections)
    else:
        subtracted, (statistic, note) = _Reference([]), compute_contrast(scores)
        contrast = Contrast(statistic._replace(value=statistic.value - reference), note)
    difference, p_value = contrast.statistic.value, contrast.statistic.compute_p_value()
    # Bonferroni's correction covers each choice that favors a significant result. All conditions
    # must be significantly above, which needs none, whereas any one of them can be below.
    if key == "significantly_above":
        test_count = _count_candidates(source, labels) if expectation.layer == "best" else 1
    else:
        test_count = condition_count * subtracted.candidate_count
    is_significant = p_value is not None and p_value * test_count < 1 - CONFIDENCE_LEVEL
    if key == "significantly_above":
        holds = is_significant and difference > _ROUNDING_ERROR
        expected = f"significantly above {expectation.significantly_above}"
    else:
        is_tolerated = difference >= -max(expectation.tolerance, _ROUNDING_ERROR)
        # Without an interval, nothing shows that a larger drop is chance.
        holds = is_tolerated or (p_value is not None and not is_significant)
        expected = f"not below {expectation.not_below} (tolerance {expectation.tolerance:g})"
    return None if holds else f"{expected}: {_describe_contrast(contrast, test_count)}"


def _select_reference(
    expectation: Expectation, reference: ResultTables, labels: Mapping[str, Any]
) -> _Reference:
    """Select `labels` in `reference`, at its best layer if that is requested or it lacks theirs."""
    metric = expectation.metric
    selections = select_scores(reference, metric, labels)
    if selections and expectation.layer != "best" and not has_any_layer(selections[0]):
        return _Reference(selections)
    # The choice covers the same rows as for the tested result, so equal results select one layer.
    best_layer = compute_means(reference.result, expectation.selection | {"layer": "best"})["layer"]
    if not (
        selections := select_scores(reference, metric, {**labels, "layer": best_layer.iloc[0]})
    ):
        raise EmptySelectionError(f"no row has {format_score_name(expectation, labels)}")
    return _Reference(selections, _count_candidates(reference, labels))


def _count_candidates(source: ResultTables, labels: Mapping[str, Any]) -> int:
    """Count the layers of `source` that have the other `labels`."""
    other_labels = {name: label for name, label in labels.items() if name != "layer"}
    selections = select_scores(source, labels["metric"], other_labels)
    return len({layer for selection in selections for layer in selection.list_labels("layer")})


def _describe_contrast(contrast: Contrast, test_count: int) -> str:
    value, low, high = contrast.statistic.estimate()
    details = []
    if (p_value := contrast.statistic.compute_p_value()) is not None:
        details = [f"95% interval {low:.3g} to {high:.3g}"]
        if test_count > 1:
            details.append(f"p = {min(1, p_value * test_count):.2g} over {test_count} comparisons")
    details += filter(None, [contrast.note])
    return f"the difference is {value:.3g} ({'; '.join(details)})"
