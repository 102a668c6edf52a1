"""Boards that combine several datasets in one index, whose scales a bundled suite defines."""

from collections.abc import Mapping, Sequence

from restabench.errors import format_names
from restabench.ranking.boards import (
    INDEX_METRIC,
    STANDARD_SPECS,
    Leaderboard,
    LeaderboardRow,
    UnrankedModel,
    rank_rows,
)
from restabench.results.intervals import Statistic, average_independent
from restabench.specs.catalog import list_bundled_files
from restabench.specs.suite import Suite
from restabench.specs.yaml_loader import read_yaml
from restabench.versions import METHOD_VERSION

# The bundled suites that have an `index`. The first one gives the verdict.
INDEX_SUITES = ("overall", "reading")


def load_index_suite(name: str) -> Suite:
    """Read the bundled suite `name`."""
    return read_yaml(list_bundled_files("benchmark")[name]).parse(Suite)


def build_index_boards(boards: Sequence[Leaderboard]) -> list[Leaderboard]:
    """Combine `boards` into each index for which they have at least one dataset."""
    index_boards = []
    for name in INDEX_SUITES:
        suite = load_index_suite(name)
        if suite.index is None or suite.index.method_version != METHOD_VERSION:
            continue
        parts = {}
        for run in suite.runs:
            candidates = [
                board
                for spec in [*run.specs, *STANDARD_SPECS]
                for board in boards
                if (board.dataset, board.metric) == (run.dataset, suite.index.metric)
                and spec in board.specs
                and not board.simulated
            ]
            if candidates:
                parts[run.dataset] = candidates[0]
        if parts:
            index_boards.append(_build_index_board(name, parts, suite.index.scales))
    return index_boards


def _build_index_board(
    name: str, parts: Mapping[str, Leaderboard], scales: Mapping[str, float]
) -> Leaderboard:
    rows_by_model: dict[str, dict[str, LeaderboardRow]] = {}
    user_models = []
    for dataset, board in parts.items():
        for row in board.rows:
            rows_by_model.setdefault(row.model, {})[dataset] = row
        user_models += [row.model for row in board.rows if not row.is_reference]
        user_models += [unranked.model for unranked in board.unranked]

    def compute_difference(first: str, second: str) -> Statistic:
        return average_independent(
            [
                row.difference_statistics[second].scale(100 / scales[dataset])
                for dataset, row in rows_by_model[first].items()
            ]
        )

    rows = [_build_row(rows, scales) for rows in rows_by_model.values() if len(rows) == len(scales)]
    unranked = [
        _describe_missing_datasets(model, missing, parts)
        for model in dict.fromkeys(user_models)
        if (missing := [name for name in scales if name not in rows_by_model.get(model, {})])
    ]
    notes = [board.reference_note for board in parts.values() if board.reference_note]
    return Leaderboard(
        name,
        name,
        INDEX_METRIC,
        "all",
        simulated=False,
        rows=rank_rows(rows, compute_difference),
        unranked=unranked,
        subject_count=min(board.subject_count for board in parts.values()),
        block_count=min(board.block_count for board in parts.values()),
        specs=sorted({spec for board in parts.values() for spec in board.specs}),
        parts=parts,
        scales=scales,
        reference_note=" ".join(notes) or None,
    )


def _build_row(rows: Mapping[str, LeaderboardRow], scales: Mapping[str, float]) -> LeaderboardRow:
    """Combine `rows`, which has the row of one model on each dataset."""
    scaled = {name: row.statistic.scale(100 / scales[name]) for name, row in rows.items()}
    first = next(iter(rows.values()))
    statistic = average_independent(list(scaled.values()))
    return LeaderboardRow(
        result=first.result,
        model=first.model,
        statistic=statistic,
        is_reference=any(row.is_reference for row in rows.values()),
        twin=first.twin,
        estimates={INDEX_METRIC: statistic.estimate()},
        parts={name: part.estimate() for name, part in scaled.items()},
    )


def _describe_missing_datasets(
    model: str, datasets: Sequence[str], parts: Mapping[str, Leaderboard]
) -> UnrankedModel:
    causes = {
        dataset: "stale" if unranked.stale else "undefined"
        for dataset, board in parts.items()
        for unranked in board.unranked
        if unranked.model == model
    }
    labels = [f"{name} ({causes[name]})" if name in causes else name for name in datasets]
    return UnrankedModel(model, f"it lacks {format_names(labels)}", "stale" in causes.values())
