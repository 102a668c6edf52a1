"""The tables of a leaderboard."""

from collections import Counter
from collections.abc import Sequence

from restabench.ranking.boards import STANDARD_SPECS, Leaderboard, LeaderboardRow
from restabench.ranking.leaderboard import METRICS
from restabench.reports.components import INTERVAL_COLUMNS, Cell, Column, Table
from restabench.reports.panels.conditions import format_dataset_name

_ANSWERS = {True: "yes", False: "no", None: None}


def format_leaderboard_name(board: Leaderboard) -> str:
    """Name the dataset or the index of `board`, and its spec unless that is a shipped one."""
    name = format_dataset_name(board.dataset, board.simulated)
    return name if board.is_index or board.spec in STANDARD_SPECS else f"{name}, {board.spec}"


def list_secondary_metrics(board: Leaderboard) -> list[str]:
    """List the metrics that `board` has estimates of but is not ranked by."""
    present = {metric for row in board.rows for metric in row.estimates}
    return [metric for metric in METRICS if metric in present and metric != board.metric]


def list_selected_layers(row: LeaderboardRow) -> list[str]:
    """List the layers that the folds of `row` selected, most frequent first. A control has none."""
    if row.role == "control":
        return []
    return [layer for layer, _ in Counter(row.layers).most_common()]


def compute_ceiling_share(board: Leaderboard, row: LeaderboardRow) -> float | None:
    """Return the share of the noise ceiling of `row` on `board`. A baseline has none."""
    return board.compute_ceiling_share(row) if row.role == "model" else None


def format_rank_range(row: LeaderboardRow) -> str | None:
    """Format the plausible ranks of `row`, as in `1 to 6`. A baseline has none."""
    if row.rank is None:
        return None
    return f"{row.rank_low} to {row.rank_high}" if row.rank_low != row.rank_high else f"{row.rank}"


def build_ranking_table(board: Leaderboard) -> Table:
    """Tabulate the trained models of `board` and then its baselines, for export."""
    rows = [*board.ranked_rows, *board.baseline_rows]
    decimals = 1 if board.is_index else 4
    cells: dict[Column, Sequence[Cell]] = {
        Column("Rank", 0): [row.rank for row in rows],
        Column("Rank range"): list(map(format_rank_range, rows)),
        Column("Model"): [row.model for row in rows],
        Column("Role"): [row.role for row in rows],
    }
    if any(row.is_reference for row in rows):
        cells[Column("Reference")] = [_ANSWERS[row.is_reference] for row in rows]
    for index, title in enumerate([board.metric, *(column.title for column in INTERVAL_COLUMNS)]):
        cells[Column(title, decimals)] = [row.score[index] for row in rows]
    cells |= {
        Column("Significant"): [_ANSWERS[row.significant] for row in rows],
        Column("Beats baselines"): [_ANSWERS[row.beats_baselines] for row in rows],
        Column("Tied with"): [", ".join(row.tied_models) for row in rows],
    }
    for dataset in board.scales:
        cells[Column(dataset, decimals)] = [row.parts[dataset].value for row in rows]
    for metric in list_secondary_metrics(board):
        estimates = (row.estimates.get(metric) for row in rows)
        cells[Column(metric, 4)] = [estimate and estimate.value for estimate in estimates]
    optional_cells: dict[Column, Sequence[Cell]] = {
        Column("p", 3): [row.p_value for row in rows],
        Column(f"Share of {board.ceiling_metric} ceiling", 2): [
            compute_ceiling_share(board, row) for row in rows
        ],
        Column("Layers"): [", ".join(list_selected_layers(row)) or None for row in rows],
    }
    for column, values in optional_cells.items():
        if any(value is not None for value in values):
            cells[column] = values
    cells[Column("Parameters", 0)] = [row.metadata.get("n_parameters") for row in rows]

    criterion = "the mean over the datasets, with GPT-2 = 100" if board.is_index else board.metric
    caption = (
        f"Ranked by {criterion}{board.layer_clause}. Controls and twins have "
        "no rank. Significant means that the 95% interval is above 0, and tied that the interval "
        f"of the paired difference contains 0. {board.caveat or ''}"
    )
    title = f"Ranking on {format_leaderboard_name(board)}"
    table_rows = list(zip(*cells.values(), strict=True))
    return Table(title, list(cells), table_rows, caption.strip(), board.simulated)


def build_estimates_table(board: Leaderboard, row: LeaderboardRow) -> Table:
    """Tabulate each headline metric of `row` on `board`, with its interval and p-value."""
    stored_tables = row.result.details["tables"]
    columns = [Column("Metric"), Column("Score", 4), *INTERVAL_COLUMNS, Column("p", 3)]
    rows = [
        [metric, *estimate, stored_tables[metric]["p_value"]]
        for metric, estimate in row.estimates.items()
    ]
    caption = (
        f"{row.model} on {format_leaderboard_name(board)}{board.layer_clause}. "
        "A score is significant if its interval is above 0. p does not decide that: it is how "
        "often shifted or permuted features score as well in these same subjects, so it can be "
        "small while the interval includes 0."
    )
    return Table("Headline scores", columns, rows, caption, board.simulated)


def build_parts_table(board: Leaderboard, row: LeaderboardRow) -> Table:
    """Tabulate the standing of `row` on each dataset of the index `board`."""
    metric = next(iter(board.parts.values())).metric
    columns = [Column("Dataset"), Column(metric, 4), *INTERVAL_COLUMNS]
    columns += [Column("Rank", 0), Column("Range"), Column("Beats baselines"), Column("Layers")]
    rows: list[list[Cell]] = [
        [
            dataset,
            *part_row.score,
            part_row.rank,
            format_rank_range(part_row),
            _ANSWERS[part_row.beats_baselines],
            ", ".join(list_selected_layers(part_row)),
        ]
        for dataset, part in board.parts.items()
        if (part_row := part.get_row(row.model))
    ]
    caption = f"{row.model} on each dataset{board.layer_clause}."
    while rows and not any(cells[-1] for cells in rows):  # a board without baselines or layers
        columns, rows = columns[:-1], [cells[:-1] for cells in rows]
    return Table("Scores by dataset", columns, rows, caption)
