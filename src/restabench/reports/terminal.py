"""Scores as plain text: a short summary, a table for each dataset and spec, and the verdicts."""

from collections.abc import Iterable, Sequence

from restabench.io.files import compute_digest
from restabench.ranking.boards import Leaderboard
from restabench.ranking.staleness import format_rescore_command
from restabench.ranking.stored import find_stale_reasons
from restabench.ranking.verdicts import Ranking, Verdict, build_ranking
from restabench.registries.kinds import get_kind
from restabench.registries.lazy import import_object
from restabench.reports.terminal_boards import format_board
from restabench.reports.terminal_grid import format_table, strip_control_characters
from restabench.reports.terminal_series import format_series_tables, list_earlier_checkpoints
from restabench.results.failures import Failure
from restabench.results.result import Result


def format_score_tables(
    results: Sequence[Result], reference: bool = False, failures: Sequence[Failure] = ()
) -> list[str]:
    """Format all of `results` as paragraphs: tables, notes, rankings, and then the verdicts.

    `reference` and `failures` are as in `build_ranking`.
    """
    ranking = build_ranking(results, reference, failures)
    paragraphs = [
        *_format_spec_tables(results),
        _format_notes(results),
        *map(format_board, [*ranking.boards, *ranking.indices]),
        format_verdicts(ranking.verdicts),
    ]
    return [strip_control_characters(paragraph) for paragraph in paragraphs if paragraph]


def format_run_tables(results: Sequence[Result], ranking: Ranking, is_verbose: bool) -> list[str]:
    """Format the `results` of one run as paragraphs, starting with the main board of `ranking`.

    The other tables follow if `is_verbose`, or if the run ranks nothing. Unless `is_verbose`, a
    series is shown by its last checkpoint, and by one table of its steps.
    """
    scopes = {(result.dataset, result.spec) for result in results}

    def has_new_results(board: Leaderboard) -> bool:
        return any((board.dataset, spec) in scopes for spec in board.specs)

    boards = list(filter(has_new_results, ranking.boards))
    indices = [
        index
        for index in ranking.indices
        if any(not row.is_reference for row in index.ranked_rows)
        and any(map(has_new_results, index.parts.values()))
    ]
    shown_boards = [*indices, *boards] if is_verbose else indices or boards
    series_tables = list(format_series_tables(results, shown_boards))
    hidden_models = set() if is_verbose else list_earlier_checkpoints(results)
    results = [result for result in results if result.model not in hidden_models]
    paragraphs = [format_board(board, is_verbose, hidden_models) for board in shown_boards]
    paragraphs += series_tables
    if is_verbose or not boards:
        paragraphs += _format_spec_tables(results)
    elif indices or any(get_kind(result.kind).terminal_table for result in results):
        paragraphs.append("For the other tables, add -v, or use `restabench scores`.")
    paragraphs.append(_format_notes(results))
    return [strip_control_characters(paragraph) for paragraph in paragraphs if paragraph]


def format_verdicts(verdicts: Iterable[Verdict]) -> str:
    """Format `verdicts` as one paragraph."""
    return strip_control_characters("\n".join(line for item in verdicts for line in item.lines))


def _format_spec_tables(results: Sequence[Result]) -> list[str]:
    groups: dict[tuple[str, str | None], list[Result]] = {}
    with_reasons = zip(results, find_stale_reasons(results), strict=True)
    for result, reason in sorted(with_reasons, key=lambda x: (not x[0].simulated, x[0].dataset)):
        groups.setdefault((_compute_comparability_key(result), reason), []).append(result)
    tables = []
    for (_, stale_reason), group in groups.items():
        first = group[0]
        if not (reference := get_kind(first.kind).terminal_table):
            continue
        title = f"{first.spec} on {first.dataset}{' (simulated)' if first.simulated else ''}"
        text = format_table(title, import_object(reference)(group))
        if stale_reason:
            command = format_rescore_command(first)
            text = f"STALE: {text}\nStale: {stale_reason}. Score each again, as in: {command}"
        tables.append(text)
    return tables


def _format_notes(results: Sequence[Result]) -> str:
    return "\n".join(dict.fromkeys(f"{r.dataset}: {note}" for r in results for note in r.notes))


def _compute_comparability_key(result: Result) -> str:
    """Results with different settings or data are not comparable, even under the same names."""
    settings, dataset_hash = result.provenance["spec"], result.provenance["dataset"]["hash"]
    return compute_digest(result.dataset, result.spec, settings, dataset_hash)
