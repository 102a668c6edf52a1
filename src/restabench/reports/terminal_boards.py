"""Leaderboards as plain text."""

from collections.abc import Collection, Iterator

from restabench.ranking.boards import Leaderboard, LeaderboardRow
from restabench.reports.terminal_grid import TerminalCell, TerminalTable, format_table

_BEATS_LABELS = {True: "yes", False: "no", None: ""}


def format_board(
    board: Leaderboard, is_complete: bool = True, hidden_models: Collection[str] = ()
) -> str:
    """Format `board`, without the rows of `hidden_models`.

    Unless `is_complete`, omit the twins of references and the index's parts.
    """
    if board.is_index:
        title = board.title
        caption = f"index over {len(board.scales)} datasets, with GPT-2 = 100"
    else:
        dataset = f"{board.dataset} (simulated)" if board.simulated else board.dataset
        title = f"{board.spec} on {dataset}"
        caption = f"{board.metric}{board.layer_clause}"
    if board.ceiling is not None:
        caption += f"; noise ceiling of {board.ceiling_metric}: {board.ceiling:.4f}"
    baselines = [
        row
        for row in board.baseline_rows
        if is_complete or not (row.is_reference and row.role == "twin")
    ]
    datasets = list(board.scales) if is_complete else []
    header = ["rank", "range", "model", board.metric, "95% interval", "beats baselines", "role"]
    ranked = [row for row in board.ranked_rows if row.model not in hidden_models]
    rows = [_list_cells(board, row, datasets) for row in [*ranked, *baselines]]
    numeric_columns = [header.index(board.metric), *range(len(header), len(header) + len(datasets))]
    table = TerminalTable(caption, [*header, *datasets], rows, right_aligned=numeric_columns)
    return "\n".join([format_table(title, table), *_list_remarks(board)])


def _list_cells(board: Leaderboard, row: LeaderboardRow, datasets: list[str]) -> list[TerminalCell]:
    value, low, high = (x if x is None else f"{x:z.{board.decimals}f}" for x in row.score)
    role = "your model" if row.role == "model" else row.role
    if row.is_reference:
        role = "reference" if row.role == "model" else f"reference {row.role}"
    return [
        row.rank,
        None if row.rank is None else f"{row.rank_low} to {row.rank_high}",
        row.model,
        value,
        "-" if low is None else f"{low} to {high}",
        _BEATS_LABELS[row.beats_baselines],
        role,
        *(f"{row.parts[dataset].value:z.0f}" for dataset in datasets),
    ]


def _list_remarks(board: Leaderboard) -> Iterator[str]:
    if any(row.is_reference for row in board.rows):
        yield "References are published results that come with restabench. They were not run here."
    yield from filter(None, [board.reference_note, board.caveat])
    for model, reason, _, command in board.unranked:
        hint = f" Score it again: {command}" if command else ""
        yield f"{model} is not ranked: {reason}.{hint}"
