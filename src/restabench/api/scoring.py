"""Scoring a model from Python."""

from __future__ import annotations  # `inspect.signature` must not evaluate the typing-only names

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from restabench.api.arguments import Reference, resolve_dataset
from restabench.errors import NotApplicableError, RestabenchError
from restabench.specs.model_card import ALL_CONTROLS, TWIN_SUFFIX
from restabench.specs.model_choice import ModelChoice, SeriesPoint, resolve_model
from restabench.specs.series import find_models

if TYPE_CHECKING:
    import pandas as pd

    from restabench.datasets.dataset import Dataset
    from restabench.evaluate.job import Job


def score(
    model: Any,
    dataset: Dataset | Reference,
    spec: Mapping[str, Any] | Reference = "delay",
    *,
    tokenizer: Any = None,
    device: str = "auto",
    output_directory: Reference | None = None,
    controls: bool = False,
    name: str | None = None,
    step: int | None = None,
) -> pd.DataFrame:
    """Score one model, or each checkpoint of a series. A spec's `expect` is ignored.

    Parameters
    ----------
    model, tokenizer, device : as in `represent`. A control's name is a valid `model`.
    dataset : a dataset's name, its card's path, or a `Dataset`
    spec : the name or path of a spec or a suite, or a mapping with the keys of a spec's file. Its
        name in results is its key `name`, or else its `kind`.
    output_directory : where to store the results, for `summarize`, `compare` and `plot`
    controls : whether to score the spec's controls and the untrained twin too
    name : the name in results of a loaded `model`. Storing its results requires one.
    step : the training step of a loaded `model`, which makes `name` the name of a series

    Returns
    -------
    The long table, with one row for each score.
    """
    from restabench.evaluate.evaluator import Evaluator
    from restabench.ranking.stored import mark_as_current
    from restabench.results.serialization import get_result_path
    from restabench.results.table import build_score_table

    directory = None if output_directory is None else Path(output_directory).expanduser().absolute()
    models = _resolve_models(model, tokenizer, name, step, is_stored=directory is not None)
    jobs = _plan_jobs(models, dataset, spec, controls)
    results, skip_error = [], None
    with closing(Evaluator(jobs, directory, device)) as evaluator:
        for job in jobs:
            try:
                results.append(evaluator.get_result(job))
            except NotApplicableError as error:
                message = f"{job.spec_file.name} does not apply: {error}."
                skip_error = skip_error or NotApplicableError(message)
    baseline_scopes = {job.scope for job in jobs if job.is_baseline}
    if skip_error and all(result.scope in baseline_scopes for result in results):
        raise skip_error
    if directory and results:
        mark_as_current(directory, [get_result_path(directory, *r.scope) for r in results])
    return build_score_table(results)


def _resolve_models(
    model: Any, tokenizer: Any, name: str | None, step: int | None, is_stored: bool
) -> list[ModelChoice]:
    if isinstance(model, str | PathLike):
        if name is not None or step is not None:
            raise RestabenchError(
                "name and step are for a loaded model. Remove them, or use a card."
            )
        return find_models(model if isinstance(model, str) else Path(model))
    choice = resolve_model(model, tokenizer)
    if name is None:
        # Two models in memory can have one default name, and nothing else tells them apart.
        if is_stored or step is not None:
            raise RestabenchError(
                "a loaded model needs a name with output_directory or step. Pass name='my-model'."
            )
        return [choice]
    if not (isinstance(name, str) and name) or name in ALL_CONTROLS or name.endswith(TWIN_SUFFIX):
        raise RestabenchError(
            f"name must be a non-empty string that names no control or twin, got {name!r}."
        )
    if step is None:
        return [choice.rename(name)]
    if not isinstance(step, Integral) or step < 0:
        raise RestabenchError(f"step must be a non-negative integer, got {step!r}.")
    return [replace(choice.rename(f"{name}@{step}"), point=SeriesPoint(name, int(step)))]


def _plan_jobs(
    models: Sequence[ModelChoice],
    dataset: Dataset | Reference,
    spec: Mapping[str, Any] | Reference,
    controls: bool,
) -> list[Job]:
    """Return the jobs in execution order, and raise if one is invalid."""
    from restabench.evaluate.job import (
        DatasetChoice,
        InvalidJob,
        LoadedDataset,
        get_execution_order,
    )
    from restabench.evaluate.plan import Planner
    from restabench.evaluate.spec_files import parse_spec_mapping
    from restabench.specs.catalog import find_any_dataset

    choice: DatasetChoice
    if isinstance(dataset, str | PathLike):
        choice = find_any_dataset(str(dataset))
    else:
        data = resolve_dataset(dataset)
        choice = LoadedDataset(data.settings, data)
    planner = Planner(models, [choice], controls=controls)
    if isinstance(spec, Mapping):
        jobs = planner.plan_spec(parse_spec_mapping(spec), choice)
    else:
        jobs = []
        for job in planner.plan(str(spec)):
            if isinstance(job, InvalidJob):
                raise RestabenchError(job.message)
            jobs.append(job)
    return [jobs[index] for index in get_execution_order(jobs)]
