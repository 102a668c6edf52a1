"""Series of checkpoints as plain text: one short table each, in place of a row for every step."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from restabench.ranking.boards import Leaderboard
from restabench.ranking.staleness import get_ranking_criterion
from restabench.reports.panels.training import collect_board_scores, collect_spec_scores
from restabench.reports.result_index import group_results
from restabench.reports.terminal_grid import TerminalCell, TerminalTable, format_table
from restabench.results.result import Result

_MAX_ROWS = 8


def list_earlier_checkpoints(results: Iterable[Result]) -> set[str]:
    """Return the names of the models in `results` that a later step of their series follows."""
    checkpoints = sorted((r for r in results if r.series), key=lambda result: result.step or 0)
    final_models = {result.series: result.model for result in checkpoints}
    return {str(r.model) for r in checkpoints if r.model != final_models[r.series]}


def format_series_tables(results: Sequence[Result], boards: Sequence[Leaderboard]) -> Iterator[str]:
    """Tabulate each series of `results` by step: on `boards`, or else for each spec and dataset."""
    names = {result.series for result in results if result.series}
    if not names:
        return
    if boards:
        tables = [(board.spec, collect_board_scores(board)) for board in boards]
    else:
        unranked = [result for result in results if not get_ranking_criterion(result)]
        groups = group_results(unranked, lambda result: (result.dataset, result.spec))
        tables = [(spec, collect_spec_scores(group)) for (_, spec), group in groups.items()]
    for spec, scores in tables:
        if scores is None:
            continue
        rows: list[list[TerminalCell]] = []
        caption = f"{scores.metric} by training step"
        for series in sorted(names.intersection(scores.curves)):
            points = list(scores.curves[series].items())
            indices = np.unique(np.linspace(0, len(points) - 1, _MAX_ROWS).round().astype(int))
            rows += [[series, *points[index]] for index in indices]
            if len(indices) < len(points):
                caption = f"{scores.metric} at some training steps (the report has all)"
        if rows:
            table = TerminalTable(caption, ["series", "step", scores.metric], rows, [1])
            yield format_table(f"{spec} on {scores.scope}", table)
