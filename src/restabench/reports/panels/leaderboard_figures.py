"""The figures of a leaderboard: intervals, scores against model size, and paired differences."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from restabench.ranking.boards import Leaderboard, LeaderboardRow
from restabench.ranking.entries import REFERENCE_SUFFIX
from restabench.reports.components import INTERVAL_COLUMNS, Column, Figure, Table
from restabench.reports.figures.charts import Point, build_dot_chart
from restabench.reports.figures.heatmap import build_heatmap_chart
from restabench.reports.figures.layout import Legend
from restabench.reports.figures.scatter import build_scatter_chart
from restabench.reports.figures.style import BLUE, GRAY, SKY_BLUE, VERMILION, Style
from restabench.reports.panels.leaderboard import format_leaderboard_name
from restabench.results.intervals import Estimate

_STYLES = {
    "model": Style(BLUE),
    "reference model": Style(SKY_BLUE, "^"),
    "untrained twin": Style(VERMILION, "D", hollow=True),
    "control": Style(GRAY, "s"),
}
_BASELINE_STYLE = Style(GRAY, marker=None, dashed=True, line_width=1.4)
_DIFFERENCE_COLUMNS = (Column("Difference", 4), *INTERVAL_COLUMNS)
_MAX_PAIRED_ROWS = 60
_MAX_NARROW_ROWS = 20


def get_row_style(row: LeaderboardRow) -> Style:
    """Return the style of the markers of `row`."""
    return _STYLES[_get_category(row)]


def build_interval_figure(board: Leaderboard) -> Figure:
    """Plot the score and interval of each row of `board`."""
    name = format_leaderboard_name(board)
    rows = [(row.model, [_build_point(row)]) for row in [*board.ranked_rows, *board.baseline_rows]]
    title = f"{board.metric} on {name}, with 95% intervals"
    return Figure(
        f"Intervals on {name}",
        "An interval that includes 0 could be chance; to compare two rows, see their difference.",
        build_dot_chart(title, rows, board.metric, _build_legend(board.rows)),
    )


def build_parts_figure(board: Leaderboard, row: LeaderboardRow) -> Figure:
    """Plot the score of `row` on each dataset of the index `board`, and their mean."""
    estimates = {**row.parts, board.dataset: row.score}
    rows = [(name, [Point(name, *estimate)]) for name, estimate in estimates.items()]
    title = f"{row.model} on each dataset, with 95% intervals"
    columns = [Column("Dataset"), Column(board.metric, 4), *INTERVAL_COLUMNS]
    return Figure(
        "Index by dataset",
        f"Each score as a percentage of GPT-2's. The {board.dataset} index is their mean.",
        build_dot_chart(title, rows, "GPT-2 = 100"),
        Table(title, columns, [[name, *estimate] for name, estimate in estimates.items()]),
    )


def build_size_figure(board: Leaderboard) -> Figure | None:
    """Plot the scores of `board` against parameter counts, or return None if no row has a count."""
    rows = [row for row in board.rows if row.metadata.get("n_parameters")]
    if not rows:
        return None
    points = []
    for row in rows:
        point = _build_point(row)
        if row.role == "twin":  # its interval would overlap that of its model
            point = point._replace(low=None)
        points.append((row.metadata["n_parameters"], point))
    baselines = []
    if control := _find_best_control(board):
        label = f"best control: {control.model}"
        baselines.append(Point(label, control.score.value, style=_BASELINE_STYLE))

    title = f"{board.metric} on {format_leaderboard_name(board)}, by the size of the model"
    x_label = "parameters (log scale)"
    columns = [Column("Model"), Column("Parameters", 0), Column(board.metric, 4), *INTERVAL_COLUMNS]
    data_rows = [[_format_row_name(row), row.metadata["n_parameters"], *row.score] for row in rows]
    return Figure(
        "Score against size",
        "If size helps, the dots rise to the right; if training helps, they lie above the twins.",
        build_scatter_chart(title, points, baselines, x_label, board.metric, _build_legend(rows)),
        Table(title, columns, data_rows, simulated=board.simulated),
    )


def build_difference_heatmap(board: Leaderboard) -> Figure | None:
    """Plot the paired differences of `board` without twins, or return None with under two rows."""
    rows = [row for row in board.rows if row.role != "twin"][:_MAX_PAIRED_ROWS]
    if len(rows) < 2:
        return None
    models, labels = [row.model for row in rows], list(map(_format_row_name, rows))
    values = np.full((len(rows), len(rows)), np.nan)
    signs = np.zeros(values.shape, int)
    for row_index, column_index in np.ndindex(values.shape):
        if difference := rows[row_index].differences.get(models[column_index]):
            values[row_index, column_index] = difference.value
            if difference.is_above_zero or difference.negate().is_above_zero:
                signs[row_index, column_index] = np.sign(difference.value)

    if rows[0].score.low is not None:
        caption = "▲ marks a row significantly above its column, and ▼ below; the rest are tied."
    else:
        caption = "Blue rows score above their column, but there are too few data for intervals."
    title = f"Row minus column in {board.metric} on {format_leaderboard_name(board)}"
    columns = [Column("Model"), Column("Minus"), *_DIFFERENCE_COLUMNS]
    data_rows = [
        [_format_row_name(row), _format_row_name(other), *row.differences[other.model]]
        for row, other in permutations(board.rows, 2)
    ]
    return Figure(
        "Paired differences",
        caption,
        build_heatmap_chart(
            title, values, labels, labels, "difference", diverging=True, signs=signs
        ),
        Table(title, columns, data_rows, simulated=board.simulated),
        wide=len(rows) > _MAX_NARROW_ROWS,
    )


def build_best_control_figure(board: Leaderboard) -> Figure | None:
    """Plot each model of `board` minus the best control, or return None if either is missing."""
    control = _find_best_control(board)
    rows = [row for row in board.rows if row.role == "model"]
    if not control or not rows:
        return None
    name = format_leaderboard_name(board)
    return _build_difference_figure(
        board,
        [(row, row.differences[control.model]) for row in rows],
        title="Against the best control",
        caption=f"A model beats {control.model} only if its whole interval lies to the right of 0.",
        chart_title=f"Each model minus {control.model} on {name}, with 95% intervals",
    )


def build_baseline_figure(board: Leaderboard, row: LeaderboardRow) -> Figure | None:
    """Plot `row` minus each control and its twin, or return None if it has no baselines."""
    differences = [
        (other, row.differences[other.model])
        for other in board.rows
        if other.model in row.baselines
    ]
    if not differences:
        return None
    name = format_leaderboard_name(board)
    return _build_difference_figure(
        board,
        differences,
        title="Against the baselines",
        caption="The model is better only where the whole interval lies to the right of 0.",
        chart_title=f"{row.model} on {name}, minus each baseline, with 95% intervals",
    )


def _build_difference_figure(
    board: Leaderboard,
    differences: Sequence[tuple[LeaderboardRow, Estimate]],
    *,
    title: str,
    caption: str,
    chart_title: str,
) -> Figure:
    plot_rows = [
        (row.model, [Point(row.model, *difference, get_row_style(row))])
        for row, difference in differences
    ]
    legend = _build_legend([row for row, _ in differences])
    x_label = f"difference in {board.metric}"
    chart = build_dot_chart(chart_title, plot_rows, x_label, legend if len(legend) > 1 else ())
    columns = [Column("Model"), *_DIFFERENCE_COLUMNS]
    data_rows = [(_format_row_name(row), *difference) for row, difference in differences]
    data = Table(chart_title, columns, data_rows, simulated=board.simulated)
    return Figure(title, caption, chart, data)


def _find_best_control(board: Leaderboard) -> LeaderboardRow | None:
    return next((row for row in board.rows if row.role == "control"), None)


def _build_point(row: LeaderboardRow) -> Point:
    return Point(row.model, *row.score, get_row_style(row))


def _build_legend(rows: Sequence[LeaderboardRow]) -> Legend:
    categories = set(map(_get_category, rows))
    return [(category, style) for category, style in _STYLES.items() if category in categories]


def _get_category(row: LeaderboardRow) -> str:
    if row.role == "model":
        return "reference model" if row.is_reference else "model"
    return "untrained twin" if row.role == "twin" else "control"


def _format_row_name(row: LeaderboardRow) -> str:
    """Name `row` where no style can mark it as a reference."""
    return (
        row.model.removesuffix(REFERENCE_SUFFIX) + REFERENCE_SUFFIX
        if row.is_reference
        else row.model
    )
