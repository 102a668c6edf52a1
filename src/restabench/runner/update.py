"""Updating a leaderboard's results from a directory of model cards."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from restabench.errors import RestabenchError, format_suggestion
from restabench.evaluate.evaluator import Evaluator
from restabench.evaluate.job import InvalidJob, Job, get_execution_order
from restabench.evaluate.outcome import Outcome
from restabench.evaluate.plan import Planner
from restabench.paths import format_path
from restabench.ranking.stored import mark_as_current
from restabench.results.serialization import (
    compress_result,
    get_result_path,
    list_result_paths,
    read_result,
    write_result,
)
from restabench.specs.model_card import ALL_CONTROLS, TWIN_SUFFIX
from restabench.specs.model_choice import ModelChoice, find_model


class UpdatedJob(NamedTuple):
    """A job whose result was missing or stale, with the outcome of evaluating it."""

    name: str
    model_name: str | None
    outcome: Outcome


class LeaderboardUpdate:
    """Scores the model cards whose results are missing or stale.

    Parameters
    ----------
    card_directory : the directory of model cards. An invalid card fails without stopping the rest.
    result_directory : the directory of stored results
    suite : the name or path of the suite to run
    selected_names : the models to score, by default all. The others keep their results.
    device : "auto", "cpu", "cuda" or "mps"
    strict : whether an unavailable dataset is a failure instead of a skip
    """

    def __init__(
        self,
        card_directory: Path,
        result_directory: Path,
        suite: str,
        selected_names: Sequence[str] = (),
        device: str = "auto",
        strict: bool = False,
    ) -> None:
        self._result_directory = result_directory
        self._suite = suite
        self._selected_names = selected_names
        self._device = device
        self._strict = strict
        self._models, self._invalid_cards = _load_cards(card_directory)
        for name in selected_names:
            if name not in self._models:
                hint = format_suggestion(name, self._models)
                raise RestabenchError(f"no card on the leaderboard is named {name!r}. {hint}")

    def run(self) -> Iterator[UpdatedJob]:
        """Evaluate and yield each job that is not current, and compress all results."""
        jobs = self._plan_jobs()
        evaluator = Evaluator(jobs, self._result_directory, self._device, side_files=False)
        used_paths = []
        with closing(evaluator):
            for job in jobs:
                if isinstance(job, InvalidJob):
                    yield UpdatedJob(job.name, None, evaluator.evaluate(job))
                    continue
                outcome = self._evaluate_if_stale(evaluator, job)
                if outcome is not None and outcome.status != "skipped":
                    yield UpdatedJob(job.name, job.model.name if job.model else None, outcome)
                result_path = get_result_path(self._result_directory, *job.scope)
                if result_path.exists():
                    if job.model:
                        _update_description(result_path, job.model.card.description)
                    compress_result(result_path)
                    if outcome is None or outcome.result_path:
                        used_paths.append(get_result_path(self._result_directory, *job.scope))
        if used_paths:
            mark_as_current(self._result_directory, used_paths)

    def find_orphaned_models(self) -> list[str]:
        """Return the models that have results but no card. Their results are never deleted."""
        twin_names = [name + TWIN_SUFFIX for name in self._models]
        known_names = {*ALL_CONTROLS, *self._models, *twin_names}
        result_paths = list_result_paths(self._result_directory)
        stored_names = {read_result(path).model for path in result_paths}
        return sorted(name for name in stored_names if name and name not in known_names)

    def _plan_jobs(self) -> list[Job | InvalidJob]:
        models = [
            model
            for name, model in self._models.items()
            if not self._selected_names or name in self._selected_names
        ]
        # Without pairs of models, no result depends on which other cards exist.
        jobs = [*self._invalid_cards, *Planner(models, pairs=False).plan(self._suite)]
        return [jobs[index] for index in get_execution_order(jobs)]

    def _evaluate_if_stale(self, evaluator: Evaluator, job: Job) -> Outcome | None:
        with suppress(Exception, SystemExit):  # `evaluate` reports the same error in its outcome
            if evaluator.is_current(job):
                return None
        return evaluator.evaluate(job, self._strict)


def _load_cards(directory: Path) -> tuple[dict[str, ModelChoice], list[InvalidJob]]:
    """Return the leaderboard's models by name, and a failing job for each invalid card."""
    paths = sorted(
        path for path in directory.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml")
    )
    if not paths:
        raise RestabenchError(
            f"{format_path(directory)}: no model cards (*.yaml) found. Run this in the root of a "
            "checkout, or give the directory with --cards."
        )
    models: dict[str, ModelChoice] = {}
    invalid_cards = []
    for path in paths:
        try:
            model = find_model(path)
        except RestabenchError as error:
            invalid_cards.append(InvalidJob(path.name, str(error)))
            continue
        if model.name in models:
            message = f"{format_path(path)}: another card is also named {model.name!r}. Rename one."
            invalid_cards.append(InvalidJob(path.name, message))
        elif model.card.leaderboard:
            models[model.name] = model
    return models, invalid_cards


def _update_description(result_path: Path, description: str) -> None:
    """Store a card's new `description` in its result. It affects no score, so nothing is rerun."""
    result = read_result(result_path)
    metadata = result.provenance["models"]["model"]
    if metadata["description"] != description:
        metadata["description"] = description
        write_result(result, result_path)
