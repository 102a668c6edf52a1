"""All boards of a set of results, and the verdict on each of the user's models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from restabench.errors import format_names
from restabench.ranking.boards import Leaderboard, LeaderboardRow
from restabench.ranking.indices import INDEX_SUITES, build_index_boards
from restabench.ranking.leaderboard import build_leaderboards
from restabench.ranking.references import load_references
from restabench.ranking.staleness import get_ranking_criterion
from restabench.results.failures import Failure
from restabench.results.result import Result

MAX_LISTED_NAMES = 4


class Verdict(NamedTuple):
    """The conclusion on one model.

    lines : plain sentences, each starting with the model's name
    has_failed : whether a job of the model failed in the last run
    """

    model: str
    lines: Sequence[str]
    has_failed: bool = False


@dataclass(frozen=True)
class Ranking:
    """Everything that a report or the terminal says about how models compare.

    Attributes
    ----------
    indices : the boards over several datasets, `overall` first. One may have no rows.
    boards : the board of each dataset, real datasets first
    verdicts : for each of the user's trained models, best first, and for each failed model
    failures : the jobs that failed in the last run
    """

    indices: Sequence[Leaderboard]
    boards: Sequence[Leaderboard]
    verdicts: Sequence[Verdict]
    failures: Sequence[Failure]

    def get_verdict(self, model: str) -> Verdict | None:
        """Return the verdict on `model`, if there is one."""
        return next((verdict for verdict in self.verdicts if verdict.model == model), None)


def build_ranking(
    results: Sequence[Result], reference: bool = False, failures: Sequence[Failure] = ()
) -> Ranking:
    """Rank the models of `results`.

    Parameters
    ----------
    results : the user's results, of any kinds. The stale ones are listed as unranked.
    reference : whether to add the shipped results, where their data and method match
    failures : from `read_failures`
    """
    boards = build_leaderboards(results, load_references(results) if reference else ())
    indices = build_index_boards(boards)
    trained = {
        str(result.model)
        for result in results
        if get_ranking_criterion(result) and result.provenance["models"]["model"]["role"] == "model"
    }
    best_first = [row.model for board in [*indices, *boards] for row in board.rows]
    models = [name for name in [*best_first, *sorted(trained)] if name in trained]
    models += [failure.model for failure in failures if failure.model]
    verdicts = []
    for model in dict.fromkeys(models):
        model_failures = [failure for failure in failures if failure.model == model]
        lines = _describe_model(model, indices, boards, model_failures) if model in trained else ()
        verdicts.append(
            Verdict(model, [*lines, *_describe_failures(model_failures)], bool(model_failures))
        )
    return Ranking(indices, boards, verdicts, failures)


def format_standing(board: Leaderboard, row: LeaderboardRow) -> str:
    """Describe the score, rank, ties and baselines of `row` on `board`, without its name."""
    score = board.format_estimate(row.score)
    text = score if board.is_index else f"{board.metric} {score}"
    if row.rank is None:
        text += ", a baseline"
    elif row.competitors:
        text += f", rank {row.rank} of {len(board.ranked_rows)}"
        text += f" (range {row.rank_low} to {row.rank_high})"
    else:
        text += ", the only trained model"
    sentences = [text]
    if tied := sorted(row.tied_models, key=lambda name: abs(row.differences[name].value)):
        sentences.append(f"Not distinguishable from {_format_alternatives(tied)}")
    if row.score.low is None:
        sentences.append("Too few data for an interval")
    elif not row.significant:
        sentences.append("Not significantly above zero")
    elif row.beats_baselines:
        sentences.append("Beats every baseline")
    elif row.unbeaten_baselines:
        sentences.append(f"Does not beat {_format_alternatives(row.unbeaten_baselines)}")
    elif row.baselines:
        sentences.append("Beats every control, but its twin has no score")
    return ". ".join(sentences) + "."


def _describe_model(
    model: str,
    indices: Sequence[Leaderboard],
    boards: Sequence[Leaderboard],
    failures: Sequence[Failure],
) -> Iterator[str]:
    """Describe `model` on each dataset that no index of it covers, and then on each index."""

    def has_failed_on(board: Leaderboard) -> bool:
        # The result of an earlier run may remain, and must not pass for that of the failed job.
        datasets = board.scales or [board.dataset]
        return any(f.dataset in datasets and f.spec in board.specs for f in failures)

    covered = [part for index in indices if index.get_row(model) for part in index.parts.values()]
    for board in [*boards, *reversed(indices)]:
        if any(board is part for part in covered) or has_failed_on(board):
            continue
        is_main = board.is_index and board.dataset == INDEX_SUITES[0]
        subject = model if is_main else f"{model} on {board.title}"
        if row := board.get_row(model):
            yield f"{subject}: {format_standing(board, row)}"
        for unranked in board.unranked:
            if unranked.model == model:
                problem = f"no {board.dataset} index" if board.is_index else "not ranked"
                hint = f" Score it again: {unranked.command}" if unranked.command else ""
                yield f"{subject}: {problem}: {unranked.reason}.{hint}"


def _describe_failures(failures: Sequence[Failure]) -> Iterator[str]:
    if failures:
        jobs = list(dict.fromkeys(f"{failure.spec} on {failure.dataset}" for failure in failures))
        cause = failures[0].message.partition("\n")[0]
        yield f"{failures[0].model}: FAILED in {format_names(jobs, 2)}: {cause}"


def _format_alternatives(names: Sequence[str]) -> str:
    if len(names) > MAX_LISTED_NAMES:
        listed_count = MAX_LISTED_NAMES - 1
        names = [*names[:listed_count], f"{len(names) - listed_count} others"]
    return f"{', '.join(names[:-1])} or {names[-1]}" if len(names) > 1 else names[0]
