"""Finding the stored result that a gate compares a model with."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from restabench.errors import RestabenchError, format_names
from restabench.evaluate.job import Job
from restabench.io.files import sanitize_filename
from restabench.paths import format_path
from restabench.ranking.staleness import (
    describe_other_data,
    describe_other_method,
    describe_other_settings,
    get_data_versions,
)
from restabench.results.result import Result
from restabench.results.serialization import list_result_paths, read_result
from restabench.results.table_storage import ResultTables
from restabench.specs.catalog import list_bundled_files, resolve_path
from restabench.specs.checkpoints import is_model_directory
from restabench.specs.model_card import ALL_CONTROLS
from restabench.specs.model_choice import ModelChoice, find_model


def find_baseline_directory(
    name: str, job: Job, identify_model: Callable[[ModelChoice], object]
) -> Path | None:
    """Return the directory of results that `name` refers to in `job`, or None if it is a model.

    `identify_model` raises for a model that does not exist.
    """
    path = resolve_path(name, job.spec_file.directory)
    if _is_result_directory(name, job):
        return path
    if path.exists():
        return None
    try:
        identify_model(find_model(name, job.spec_file.directory))
    except RestabenchError as error:  # a missing directory looks like a hub id
        raise RestabenchError(
            f"{error}\nIf {name!r} is for stored results, create it: {_format_command(job, path)}"
        ) from error
    return None


def load_baseline(
    directory: Path, job: Job, result: Result, result_path: Path | None, metric: str
) -> ResultTables:
    """Load the result in `directory` that has `metric` and is comparable with that of `job`.

    That is `result`, which is stored at `result_path`.
    """
    location, command = format_path(directory), _format_command(job, directory)
    candidates = [
        (path, stored)
        for path in list_result_paths(directory)
        if sanitize_filename(result.dataset) in path.parts
        and _is_candidate(stored := read_result(path), job, metric)
    ]
    if not candidates:
        raise RestabenchError(
            f"{location} has no trained model's {metric} from a spec of kind {result.kind!r} on "
            f"{result.dataset}. Store it: {command}"
        )
    reference_names = set(_list_reference_names(job))
    preferences: Sequence[Callable[[Path, Result], bool]] = [
        # Storing a baseline also stores the models that the spec names.
        lambda path, stored: stored.model not in reference_names,
        # A result is its own baseline only in the run that stores the baseline.
        lambda path, stored: result_path is None or path.resolve() != result_path.resolve(),
        lambda path, stored: _describe_mismatch(stored, result) is None,
        lambda path, stored: stored.model == result.model,
    ]
    for is_preferred in preferences:
        candidates = [item for item in candidates if is_preferred(*item)] or candidates
    path, stored = next((x for x in candidates if x[1].spec == result.spec), candidates[0])
    if mismatch := _describe_mismatch(stored, result):
        raise RestabenchError(
            f"{format_path(path)} is not comparable: {mismatch}. Delete {location}, and score the "
            f"baseline's model again: {_format_command(job, directory, stored)}"
        )
    if len(names := sorted({str(stored.model) for _, stored in candidates})) > 1:
        raise RestabenchError(
            f"{location} has results of several models: {format_names(names)}. Store each "
            "baseline in its own directory."
        )
    return ResultTables(stored, path)


def _is_result_directory(name: str, job: Job) -> bool:
    path = resolve_path(name, job.spec_file.directory)
    is_model_name = name in ALL_CONTROLS or name in list_bundled_files("models")
    return path.is_dir() and not is_model_name and not is_model_directory(path)


def _list_reference_names(job: Job) -> Iterator[str]:
    for entry in job.spec.expect:
        for reference in [*entry.reference_models, *entry.gates.values()]:
            with suppress(RestabenchError):  # that entry will report it
                if isinstance(reference, str) and not _is_result_directory(reference, job):
                    yield find_model(reference, job.spec_file.directory).name


def _is_candidate(stored: Result, job: Job, metric: str) -> bool:
    _, dataset, _, other_model = job.scope
    role = stored.provenance["models"].get("model", {}).get("role", "model")
    expected = dataset, other_model, job.spec.kind, "model"
    is_match = (stored.dataset, stored.other_model, stored.kind, role) == expected
    # An earlier method may lack the metric, and is then reported as outdated.
    return is_match and (metric in stored.metrics or bool(describe_other_method(stored)))


def _describe_mismatch(stored: Result, result: Result) -> str | None:
    # A score does not depend on which other metrics were computed.
    old, new = (item.provenance["spec"] | {"metrics": None} for item in (stored, result))
    old["region"], new["region"] = (item.details.get("region") for item in (stored, result))
    return (
        describe_other_method(stored)
        or describe_other_data(stored, get_data_versions(result))
        or describe_other_settings(old, new)
    )


def _format_command(job: Job, directory: Path, stored: Result | None = None) -> str:
    """Format the command that stores a baseline of `job`, with the model of `stored` if given."""
    words = ["restabench", "run", job.spec_argument, "--dataset", job.dataset_argument]
    if job.model:
        words += [
            "--model",
            stored.provenance["models"]["model"]["argument"] if stored else "MODEL",
        ]
    return shlex.join([*words, "--out", format_path(directory)])
