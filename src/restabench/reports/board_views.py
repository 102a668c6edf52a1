"""What the templates show of a leaderboard: its rows, a model's standing, and the differences."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

from restabench.ranking.boards import Leaderboard, LeaderboardRow
from restabench.reports.components import Figure, Panel, Table
from restabench.reports.figures.layout import Limits, compute_limits
from restabench.reports.panels import leaderboard, leaderboard_figures, training
from restabench.reports.result_index import ResultIndex

# Margins are stored as integers, with this many more decimals than are displayed.
_EXTRA_DECIMALS = 2


class RowView(NamedTuple):
    """A row, with the values of its cells that need computing."""

    row: LeaderboardRow
    color: str
    rank_range: str | None
    layers: Sequence[str]
    ceiling_share: float | None
    has_failed: bool


class BoardView(NamedTuple):
    """The variables of `ranking.html`. `limits` are those of the bars that show intervals."""

    board: Leaderboard
    name: str
    ranked: Sequence[RowView]
    baselines: Sequence[RowView]
    secondary_metrics: Sequence[str]
    limits: Limits
    table: Table
    interval_figure: Figure | None
    panels: Sequence[Panel]


class Standing(NamedTuple):
    """One model on one board. Without a score there, `view` is None."""

    board: Leaderboard
    view: RowView | None
    panels: Sequence[Panel]


def build_board_view(index: ResultIndex, board: Leaderboard) -> BoardView:
    """Build the table and the figures of `board`, which is one of those in `index`."""
    figures = [
        training.build_training_figure(training.collect_board_scores(board)),
        leaderboard_figures.build_size_figure(board),
        leaderboard_figures.build_best_control_figure(board),
    ]
    values = [value for row in board.rows for value in row.score if value is not None]
    return BoardView(
        board=board,
        name=leaderboard.format_leaderboard_name(board),
        ranked=[_build_row_view(index, board, row) for row in board.ranked_rows],
        baselines=[_build_row_view(index, board, row) for row in board.baseline_rows],
        secondary_metrics=leaderboard.list_secondary_metrics(board),
        limits=compute_limits([0.0, *values]),
        table=leaderboard.build_ranking_table(board),
        interval_figure=leaderboard_figures.build_interval_figure(board) if board.rows else None,
        panels=[figure for figure in figures if figure],
    )


def build_standing(index: ResultIndex, board: Leaderboard, model: str) -> Standing | None:
    """Build the standing of `model` on `board`, or return None if it has none to show.

    On a dataset of an index, the index's table of datasets shows the score, so only the other
    metrics are added.
    """
    if (row := board.get_row(model)) is None or (
        row.is_reference and not _has_user_part(board, model)
    ):
        is_unranked = any(unranked.model == model for unranked in board.unranked)
        return Standing(board, None, []) if is_unranked else None
    panels: list[Panel | None] = [leaderboard_figures.build_baseline_figure(board, row)]
    if board.is_index:
        panels += [
            leaderboard_figures.build_parts_figure(board, row) if row.rank else None,
            leaderboard.build_parts_table(board, row),
        ]
    elif any(parent.get_row(model) for parent in index.list_parent_boards(board)):
        if len(row.estimates) == 1:
            return None
        panels = [leaderboard.build_estimates_table(board, row)]
    else:
        panels.append(leaderboard.build_estimates_table(board, row))
    return Standing(board, _build_row_view(index, board, row), [panel for panel in panels if panel])


def encode_differences(boards: Sequence[Leaderboard]) -> list[dict[str, Any]]:
    """Encode the paired differences on each of `boards` for the script, in about 7 bytes a pair.

    A difference follows from two `scores`, and its interval is symmetric, so a pair needs only its
    margin. `margins` are in the order of `combinations(models, 2)`, in multiples of `margin_unit`.
    A negative one marks an interval that contains 0, which rounding must not decide.
    """
    encoded = []
    for board in boards:
        decimals = 1 if board.is_index else board.decimals
        margin_unit, margins = 10.0 ** -(decimals + _EXTRA_DECIMALS), []
        for row, other in combinations(board.rows, 2):
            difference, margin = row.differences[other.model], None
            if difference.high is not None:
                margin = max(1, round((difference.high - difference.value) / margin_unit))
                margin *= -1 if difference.contains_zero else 1
            margins.append(margin)
        encoded.append(
            {
                "name": leaderboard.format_leaderboard_name(board),
                "metric": board.metric,
                "decimals": decimals,
                "models": [row.model for row in board.rows],
                "scores": [round(row.score.value, decimals + 4) for row in board.rows],
                "margin_unit": margin_unit,
                "margins": margins,
            }
        )
    return encoded


def _has_user_part(board: Leaderboard, model: str) -> bool:
    """Return whether the index of `model` on `board` includes a result of the user's."""
    rows = (part.get_row(model) for part in board.parts.values())
    return any(row and not row.is_reference for row in rows)


def _build_row_view(index: ResultIndex, board: Leaderboard, row: LeaderboardRow) -> RowView:
    datasets = board.scales or [board.dataset]
    return RowView(
        row=row,
        color=leaderboard_figures.get_row_style(row).color,
        rank_range=leaderboard.format_rank_range(row),
        layers=leaderboard.list_selected_layers(row),
        ceiling_share=leaderboard.compute_ceiling_share(board, row),
        has_failed=any(
            failure.model == row.model
            and failure.dataset in datasets
            and failure.spec in board.specs
            for failure in index.ranking.failures
        ),
    )
