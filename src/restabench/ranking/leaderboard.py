"""Building the leaderboard of each dataset from stored results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from restabench.io.files import compute_digest
from restabench.ranking.boards import (
    STANDARD_SPECS,
    Leaderboard,
    LeaderboardRow,
    UnrankedModel,
    average_metric,
    rank_rows,
)
from restabench.ranking.differences import compute_differences
from restabench.ranking.entries import Entry, build_entries
from restabench.ranking.staleness import (
    StaleResult,
    describe_other_data,
    describe_other_method,
    format_rescore_command,
    get_data_versions,
    get_ranking_criterion,
    split_stale,
)
from restabench.results.intervals import BlockScores
from restabench.results.result import Result

METRICS = ("rsa_residual", "rsa_lag", "rsa_partial", "gain", "r_partial", "delta_log_likelihood")

_TABLE_COLUMNS = [
    *("dataset", "spec", "rank", "rank_low", "rank_high", "model", "role", "is_reference"),
    *("metric", "value", "low", "high", "p_value", "significant", "beats_baselines"),
    *("tied_with", "layers", "share", *METRICS, "simulated", "stale", "reason"),
]
_TABLE_DTYPES = dict.fromkeys(("rank", "rank_low", "rank_high"), "Int64") | {
    "is_reference": "bool",
    "beats_baselines": "boolean",
}


def build_leaderboards(
    results: Iterable[Result], references: Sequence[Result] = ()
) -> list[Leaderboard]:
    """Build the leaderboards of each dataset in `results`, real datasets first.

    Specs that differ only in their `metrics` share a board. Each of `references` joins the board
    whose data, method and settings it matches.
    """
    current, stale = split_stale(results)
    current = [result for result in current if get_ranking_criterion(result)]
    stale = [item for item in stale if get_ranking_criterion(item.result)]
    names = {str(result.model) for result in [*current, *(item.result for item in stale)]}
    entries = build_entries(current, references, names)

    # Later results overwrite earlier ones, so a stale result is used only if none is current.
    newest_by_spec = {
        (result.dataset, result.spec): result
        for result in [*(item.result for item in stale), *current]
    }
    groups: dict[str, list[Result]] = {}
    for result in newest_by_spec.values():
        key = compute_digest(result.dataset, _get_settings(result))
        groups.setdefault(key, []).append(result)
    boards = [_build_leaderboard(group, entries, stale) for group in groups.values()]
    return sorted(boards, key=lambda board: (board.simulated, board.dataset, board.spec))


def build_leaderboard_table(boards: Iterable[Leaderboard]) -> pd.DataFrame:
    """Tabulate `boards`, with a row for each dataset and model. Unscored rows have a `reason`."""
    records: list[dict[str, Any]] = []
    for board in boards:
        board_columns = {
            "dataset": board.dataset,
            "spec": board.spec,
            "metric": board.metric,
            "simulated": board.simulated,
        }
        records += [
            {
                **board_columns,
                **{name: getattr(row, name) for name in _TABLE_COLUMNS if hasattr(row, name)},
                **row.score._asdict(),
                "share": board.compute_ceiling_share(row),
                **{metric: estimate.value for metric, estimate in row.estimates.items()},
                "stale": False,
            }
            for row in board.rows
        ]
        records += [
            {**board_columns, **unranked._asdict(), "significant": False, "is_reference": False}
            for unranked in board.unranked
        ]
    return pd.DataFrame(records, columns=_TABLE_COLUMNS).astype(_TABLE_DTYPES)


def _get_settings(result: Result) -> Mapping[str, Any]:
    """Return the settings of the spec and the card that all results on one board share."""
    settings = {key: value for key, value in result.provenance["spec"].items() if key != "metrics"}
    return settings | {key: result.details.get(key, "") for key in ("metric", "region")}


def _build_leaderboard(
    newest_results: Sequence[Result], entries: Sequence[Entry], stale: Sequence[StaleResult]
) -> Leaderboard:
    """Build the board of `newest_results`, which has one result for each spec of the board."""
    specs = sorted((r.spec for r in newest_results), key=lambda s: (s not in STANDARD_SPECS, s))
    newest = newest_results[-1]
    dataset, metric, region = newest.dataset, *(get_ranking_criterion(newest) or ("", ""))
    entries = [entry for entry in entries if entry.result.dataset == dataset]
    user_entries = [e for e in entries if not e.is_reference and e.result.spec in specs]
    references: list[Entry] = []
    reference_note = None
    if user_entries:
        newest = user_entries[-1].result
        references, reference_note = _select_references(entries, newest)

    # The user's result precedes a reference, and one with more metrics precedes one with fewer.
    scored: dict[str, Entry] = {}
    for entry in sorted(
        [*user_entries, *references],
        key=lambda entry: (entry.is_reference, -len(entry.result.details["tables"])),
    ):
        if metric in entry.result.details["tables"]:
            scored.setdefault(str(entry.result.model), entry)
    if scored and metric == "rsa_residual":
        scored = _score_constant_controls([*references, *user_entries], scored, metric)
    unranked = {
        str(result.model): UnrankedModel(
            str(result.model), reason, stale=True, command=format_rescore_command(result)
        )
        for result, reason in stale
        if result.dataset == dataset and result.spec in specs
    }
    for result, *_ in user_entries:
        reason = _describe_undefined_metric(result, metric)
        unranked[str(result.model)] = UnrankedModel(str(result.model), reason, stale=False)
    board = Leaderboard(
        dataset,
        specs[0],
        metric,
        region,
        newest.simulated,
        rows=[],
        unranked=[item for name, item in unranked.items() if name not in scored],
        specs=specs,
        reference_note=reference_note,
    )
    return _add_rows(board, scored) if scored else board


def _score_constant_controls(
    entries: Sequence[Entry], scored: Mapping[str, Entry], metric: str
) -> dict[str, Entry]:
    """Extend `scored` with a score of 0 for each control in `entries` that has no `metric`.

    Its features are constant, as `position` is on unrelated sentences. It is still a baseline.
    """
    table = next(iter(scored.values())).result.details["tables"][metric]
    zeros = [[None if value is None else 0.0 for value in row] for row in table["values"]]
    zero_table = table | {"values": zeros, "layers": [], "p_value": None}
    controls = {}
    for entry in entries:
        result, tables = entry.result, entry.result.details["tables"]
        if result.provenance["models"]["model"]["role"] == "control" and metric not in tables:
            details = result.details | {"tables": tables | {metric: zero_table}}
            controls[str(result.model)] = entry._replace(result=replace(result, details=details))
    return {**controls, **scored}


def _select_references(entries: Sequence[Entry], result: Result) -> tuple[list[Entry], str | None]:
    """Return the references in `entries` that are comparable with `result`, or why none is."""
    references = [e for e in entries if e.is_reference and e.result.kind == result.kind]
    reasons = [_describe_mismatch(entry.result, result) for entry in references]
    matches = [entry for entry, reason in zip(references, reasons, strict=True) if not reason]
    if matches or not references:
        return matches, None
    return [], f"The reference models are left out on {result.dataset}: they were {reasons[0]}."


def _describe_mismatch(reference: Result, result: Result) -> str | None:
    if reason := (
        describe_other_method(reference)
        or describe_other_data(reference, get_data_versions(result))
    ):
        return reason
    actual, expected = _get_settings(reference), _get_settings(result)
    changes = [
        f"{key} {actual.get(key)}, not {expected.get(key)}"
        for key in {**actual, **expected}
        if actual.get(key) != expected.get(key)
    ]
    return f"scored with {'; '.join(changes)}" if changes else None


def _add_rows(board: Leaderboard, entries: Mapping[str, Entry]) -> Leaderboard:
    rows, block_scores = [], {}
    for name, (result, is_reference, twin) in entries.items():
        tables = result.details["tables"]
        decoded = {metric: BlockScores.from_stored(tables[metric], metric) for metric in tables}
        block_scores[name] = decoded[board.metric]
        statistics = {metric: scores.compute_statistic() for metric, scores in decoded.items()}
        rows.append(
            LeaderboardRow(
                result=result,
                model=name,
                statistic=statistics[board.metric],
                is_reference=is_reference,
                twin=twin,
                p_value=tables[board.metric]["p_value"],
                layers=tables[board.metric]["layers"],
                estimates={metric: value.estimate() for metric, value in statistics.items()},
            )
        )
    ceiling = average_metric(rows[0].result, f"{board.ceiling_metric}_ceiling")
    differences = compute_differences(block_scores)
    rows = rank_rows(rows, lambda first, second: differences[first, second])
    best_scores = block_scores[rows[0].model]
    return replace(
        board,
        rows=rows,
        ceiling=ceiling,
        subject_count=best_scores.subject_count,
        block_count=best_scores.block_count,
    )


def _describe_undefined_metric(result: Result, metric: str) -> str:
    blocks = [block for block in result.scores if block["fixed"].get("metric", metric) == metric]
    reasons = [reason for block in blocks for reason in block["reasons"]]
    return f"{metric} is undefined: {reasons[0]}" if reasons else f"{metric} is undefined"
