"""Keeping apart the results of different specs, datasets and models that have one name.

A result records hashes of where each of its inputs came from. An input conflicts with a stored
result if its location and its content both differ, so an edited or a moved file does not.
A dataset or a spec in memory has no location, so its content alone identifies it.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from restabench.errors import RestabenchError
from restabench.evaluate.job import Job
from restabench.evaluate.provenance import hash_model_directory
from restabench.io.files import compute_digest, sanitize_filename
from restabench.paths import format_path
from restabench.ranking.staleness import describe_other_data, list_data_versions
from restabench.results.result import Result
from restabench.results.serialization import get_result_path, list_result_paths, read_result
from restabench.specs.catalog import format_argument, is_bundled
from restabench.specs.model_choice import ModelChoice

_HASH_LENGTH = 12
_MODEL_ROLES = ("model", "other")


def hash_sources(job: Job, output_directory: Path) -> dict[str, list[str]]:
    """Hash the location of the spec, the dataset and the models of `job`.

    A location has a hash relative to `output_directory`, which survives a move of the project,
    and an absolute one, which survives a move of the results. A match of either identifies it.
    """
    hashes = {}
    for role, path in _get_source_paths(job).items():
        locations = []
        if role in _MODEL_ROLES:  # a hub id, a control, or the name that a loaded model was given
            locations = ["memory" if job.models[role].loaded else "name"]
        if path is not None:
            locations = ["bundled" if is_bundled(path) else str(path.resolve())]
            with suppress(ValueError):  # they are on different Windows drives
                relative_path = os.path.relpath(path.resolve(), output_directory.resolve())
                locations.append(Path(relative_path).as_posix())
        hashes[role] = [compute_digest(location)[:_HASH_LENGTH] for location in locations]
    return hashes


def check_sources(
    job: Job, output_directory: Path, dataset: Mapping[str, Any], fingerprints: Mapping[str, str]
) -> None:
    """Raise if `output_directory` has results of another input with the name of one of `job`.

    Parameters
    ----------
    job : a job whose result is about to be written
    output_directory : where it would be written
    dataset : the provenance of its dataset
    fingerprints : of its models, by role
    """
    hashes, paths = hash_sources(job, output_directory), _get_source_paths(job)
    names = dict(zip(("spec", "dataset", *_MODEL_ROLES), job.scope, strict=True))
    own_path = get_result_path(output_directory, *job.scope)
    for role in hashes:
        related_paths = _list_related_paths(job, role, output_directory)
        # Results that share a name have passed this check, so the smallest represents them all.
        by_size = sorted(related_paths, key=_get_size_bytes)
        smallest = by_size[:1]
        if not hashes[role]:  # only some specs record the responses
            smallest = list({path.name: path for path in reversed(by_size)}.values())
        for path in dict.fromkeys([own_path, *smallest]):
            try:
                stored = read_result(path)
            except RestabenchError:  # it is absent or corrupt
                continue
            if _has_source(stored, job, role, hashes[role]):
                continue
            if _has_content(stored, job, role, dataset, fingerprints):
                continue
            category = "model" if role in _MODEL_ROLES else role
            source_path = paths[role]
            source = format_path(source_path) if source_path else names[role]
            fix = "Give it a card with a unique name" if category == "model" else "Rename it"
            if not hashes[role] or (category == "model" and job.models[role].loaded):
                fix = "Give it another `name`"
            raise RestabenchError(
                f"{source}: {format_path(output_directory)} holds results of another {category} "
                f"that is also called {names[role]!r}, from {_get_argument(stored, role)}, such as "
                f"{format_path(path)}. {fix}, choose another output directory, or delete those "
                "results."
            )


def _get_source_paths(job: Job) -> dict[str, Path | None]:
    models = {role: job.models[role] for role in _MODEL_ROLES if role in job.models}
    return {
        "spec": job.spec_file.path,
        "dataset": job.dataset.path,
        **{role: _get_model_path(model) for role, model in models.items()},
    }


def _get_model_path(model: ModelChoice) -> Path | None:
    return Path(model.card.source) if model.is_named_after_directory else model.card_path


def _list_related_paths(job: Job, role: str, output_directory: Path) -> Iterable[Path]:
    """List the results that the input `role` of `job` could make stale."""
    dataset_directory = output_directory / sanitize_filename(job.dataset.card.name)
    if role == "dataset":
        # Those without a model may cover the text only, so they cannot represent the others.
        paths = list_result_paths(dataset_directory)
        return [p for p in paths if p.parent != dataset_directory or not job.dataset.path]
    if role == "spec":
        stem = sanitize_filename(job.spec_file.name)
        return [p for p in list_result_paths(dataset_directory) if p.name.split(".")[0] == stem]
    if role == "model":
        directories = output_directory.glob(f"*/{sanitize_filename(job.models[role].name)}/")
        return [path for directory in directories for path in list_result_paths(directory)]
    return []


def _get_size_bytes(path: Path) -> float:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # a concurrent update has compressed it
        return float("inf")


def _get_argument(stored: Result, role: str) -> str:
    if role == "spec":
        return stored.provenance["spec_argument"]
    records = {"dataset": stored.provenance["dataset"], **stored.provenance["models"]}
    return records[role]["argument"]


def _has_source(stored: Result, job: Job, role: str, hashes: list[str]) -> bool:
    if "sources" in stored.provenance:
        return not set(hashes).isdisjoint(stored.provenance["sources"][role])
    if not hashes:
        return False
    # Results of release 0.1 record only paths relative to an unknown working directory.
    if role in _MODEL_ROLES:
        model = job.models[role]
        if directory_hash := stored.provenance["models"][role].get("folder_id"):
            return directory_hash == hash_model_directory(model)
        argument = model.argument
    else:
        argument = format_argument(_get_source_paths(job)[role] or Path())
    shorter, longer = sorted((argument, _get_argument(stored, role)), key=len)
    return f"/{longer}".endswith(f"/{shorter}")


def _has_content(
    stored: Result, job: Job, role: str, dataset: Mapping[str, Any], fingerprints: Mapping[str, str]
) -> bool:
    if role == "spec":
        return stored.provenance["spec"] == job.spec.dump_settings()
    if role == "dataset":
        return describe_other_data(stored, list_data_versions(dataset)) is None
    return stored.provenance["models"][role]["fingerprint"] == fingerprints[role]
