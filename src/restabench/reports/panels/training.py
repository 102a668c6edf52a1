"""Training curves: the scores of a series of checkpoints, against their step."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from restabench.ranking.boards import Leaderboard
from restabench.reports.components import INTERVAL_COLUMNS, Column, Figure, Table
from restabench.reports.figures.charts import Point
from restabench.reports.figures.steps import render_step_curves
from restabench.reports.figures.style import GRAY, Style, get_category_style
from restabench.reports.panels.conditions import (
    format_conditions,
    format_dataset_name,
    get_default_conditions,
    get_default_label,
)
from restabench.reports.result_index import get_model_role
from restabench.results.aggregation import tabulate_means
from restabench.results.intervals import Estimate
from restabench.results.result import Result
from restabench.results.scores import get_labels
from restabench.specs.layers import find_middle_layer

_N400_LATENCY_S = 0.4
_CONTROL_STYLE = Style(GRAY, None, dashed=True, line_width=1.1)


class StepScores(NamedTuple):
    """The scores of one spec on one dataset, or on an index.

    Attributes
    ----------
    scope : names the dataset, and the conditions that are held fixed
    curves : for each series, the score at each step, in order
    controls : the score of each control
    twins : for each series, the name and the score of its untrained twin, if that was scored
    """

    scope: str
    metric: str
    curves: dict[str, dict[int, Estimate]]
    controls: dict[str, Estimate]
    twins: dict[str, tuple[str, Estimate]]
    simulated: bool


def collect_board_scores(board: Leaderboard) -> StepScores | None:
    """Collect the series on `board`, or return None if none has two steps."""
    if not (curves := _group_curves((row.result, row.score) for row in board.rows)):
        return None
    controls = {row.model: row.score for row in board.rows if row.role == "control"}
    twins = {
        row.result.series: (twin.model, twin.score)
        for row in board.rows
        if row.result.series and row.twin and (twin := board.get_row(row.twin))
    }
    scope = format_dataset_name(board.dataset, board.simulated)
    return StepScores(scope, board.metric, curves, controls, twins, board.simulated)


def collect_spec_scores(results: Sequence[Result]) -> StepScores | None:
    """Collect the series in `results`, which are of one spec on one dataset.

    The curves show its main metric at the middle layer: the best layer of each checkpoint would
    inflate them. Return None if no series has two steps.
    """
    results = [result for result in results if result.other_model is None]
    if (first := next((result for result in results if result.series), None)) is None:
        return None
    for metric in [*first.provenance["spec"].get("metrics", []), "gain", *first.metrics]:
        scores = first.load_scores(metric)
        if scores is not None and not any(str(name).startswith("other_") for name in scores.dims):
            break
    else:
        return None
    conditions = get_default_conditions(scores) | {"variant": get_default_label(scores, "variant")}
    if first.kind == "latency":  # the first time of an epoch precedes the word
        times_s = [time_s for time_s in get_labels(scores, "delay_s") if time_s is not None]
        conditions["delay_s"] = min(times_s, key=lambda x: abs(x - _N400_LATENCY_S), default=None)
    selected = [
        (result, *selection)
        for result in results
        if (result.series or get_model_role(result) == "control")
        and (selection := _select_estimate(result, metric, conditions))
    ]
    if not (curves := _group_curves((result, estimate) for result, _, estimate in selected)):
        return None
    layers = {layer for result, layer, _ in selected if result.series}
    conditions["layer"] = layers.pop() if len(layers) == 1 else "middle"
    controls = {str(result.model): value for result, _, value in selected if not result.series}
    scope = [format_dataset_name(first.dataset, first.simulated), *format_conditions(conditions)]
    return StepScores(", ".join(scope), metric, curves, controls, {}, first.simulated)


def build_training_figure(scores: StepScores | None) -> Figure | None:
    """Draw `scores` against the step, with the best control and the twins. None gives None."""
    if scores is None:
        return None
    curves, baselines = [], {}
    if scores.controls:
        name = max(scores.controls, key=lambda name: scores.controls[name].value)
        baselines[name] = Point(name, scores.controls[name].value, style=_CONTROL_STYLE)
    for index, (series, curve) in enumerate(scores.curves.items()):
        style = get_category_style(index)
        points = [(step, Point(f"{series}, step {step}", *x, style)) for step, x in curve.items()]
        curves.append((series, points))
        if series in scores.twins:
            name, estimate = scores.twins[series]
            twin_style = _CONTROL_STYLE._replace(color=style.color)
            baselines.setdefault(name, Point(name, estimate.value, style=twin_style))
    chart = render_step_curves(scores.scope, curves, list(baselines.values()), scores.metric)
    rows: list[list[Any]] = [
        [series, step, *estimate]
        for series, curve in scores.curves.items()
        for step, estimate in curve.items()
    ]
    unpaired = dict(scores.twins.values()) | scores.controls
    rows += [[name, None, *estimate] for name, estimate in unpaired.items()]
    columns = [Column("model"), Column("step", 0), Column(scores.metric, 4), *INTERVAL_COLUMNS]
    caption = "The score of each checkpoint, with its 95% interval where it has one."
    if baselines:
        caption += " Dashed lines are baselines: the best control, and any untrained twin."
    data = Table(scores.scope, columns, rows, simulated=scores.simulated)
    return Figure(f"{scores.metric} by training step", caption, chart, data)


def _select_estimate(
    result: Result, metric: str, conditions: dict[str, Any]
) -> tuple[str, Estimate] | None:
    """Return the middle layer of `result` and its score at `conditions`, if that is defined."""
    if (scores := result.load_scores(metric)) is None:
        return None
    layer = find_middle_layer(get_labels(scores, "layer"))
    means = tabulate_means(result, metric, ["layer"], layer=layer, **conditions)
    if (means := means.dropna(subset="value")).empty:
        return None
    value, low, high = means[["value", "low", "high"]].iloc[0].tolist()
    return layer, Estimate(value, low, high) if means["low"].notna().all() else Estimate(value)


def _group_curves(scores: Iterable[tuple[Result, Estimate]]) -> dict[str, dict[int, Estimate]]:
    curves: dict[str, dict[int, Estimate]] = {}
    for result, estimate in scores:
        if result.series and result.step is not None:
            curves.setdefault(result.series, {})[result.step] = estimate
    if all(len(curve) < 2 for curve in curves.values()):
        return {}
    return {series: dict(sorted(curves[series].items())) for series in sorted(curves)}
