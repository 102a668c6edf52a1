"""The footer of a page: where its numbers come from, and the commands that reproduce it."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from restabench.reports.result_index import get_model_role, group_results
from restabench.results.result import Result

_HASH_LENGTH = 12


class ReportArguments(NamedTuple):
    """The arguments of `build_site`, with the directories as a user would type them."""

    results: Sequence[str]
    site: str
    reference: bool
    figure_formats: Sequence[str]


class Provenance(NamedTuple):
    """The content of a footer: labeled texts, and shell commands."""

    entries: Sequence[tuple[str, str]]
    commands: Sequence[str]


def build_provenance(results: Sequence[Result], arguments: ReportArguments) -> Provenance:
    """Build the footer of a page that shows `results`, in a report with `arguments`."""
    command = ["restabench", "report", *arguments.results, "--site", arguments.site]
    if not arguments.reference:
        command.append("--no-reference")
    for file_format in arguments.figure_formats:
        command += ["--figures", file_format]
    entries = list(_describe_results(results)) if results else []
    return Provenance(entries, [*format_run_commands(results, arguments), shlex.join(command)])


def format_run_commands(results: Sequence[Result], arguments: ReportArguments) -> list[str]:
    """Format the commands that compute `results` into the first directory of `arguments`."""
    # A command cannot name an object in memory.
    results = [result for result in results if not result.provenance.get("from_python")]
    commands = _build_run_commands(results, arguments.results[0])
    return [shlex.join(["restabench", *command]) for command in commands]


def _describe_results(results: Sequence[Result]) -> Iterator[tuple[str, str]]:
    records = [result.provenance for result in results]
    dates = sorted({record["created"].partition("T")[0] for record in records})
    packages = (package for record in records for package in record["packages"].items())
    yield "Scored on", dates[0] if len(dates) == 1 else f"{dates[0]} to {dates[-1]}"
    yield "Method version", _join_unique(record["method_version"] for record in records)
    yield "Device", _join_unique(record["device"] for record in records)
    yield "Packages", _join_unique(f"{name} {version}" for name, version in packages)
    yield "Hashes of the data", _join_unique(map(_format_dataset_hash, results))
    models = [
        result.provenance["models"]["model"]
        for result in results
        if get_model_role(result) == "model"
    ]
    if models:
        versions = (
            f"{model['name']} {(model['revision'] or model['fingerprint'])[:_HASH_LENGTH]}"
            for model in models
        )
        yield "Precision", _join_unique(model["precision"] for model in models)
        yield "Weights", _join_unique(versions)


def _join_unique(values: Iterable[object]) -> str:
    return ", ".join(sorted({str(value) for value in values}))


def _format_dataset_hash(result: Result) -> str:
    dataset = result.provenance["dataset"]
    text = f"{result.dataset} {dataset['hash'][:_HASH_LENGTH]}"
    return text if dataset["subjects"] else f"{text} (text)"


def _build_run_commands(results: Sequence[Result], output_directory: str) -> Iterator[list[str]]:
    """Yield the arguments of one `run` command for each dataset and set of models."""
    by_dataset = group_results(results, lambda result: result.provenance["dataset"]["argument"])
    for dataset, dataset_results in by_dataset.items():
        specs_by_models: dict[tuple[str, ...], list[str]] = {}
        by_spec = group_results(dataset_results, lambda result: result.provenance["spec_argument"])
        for spec, spec_results in by_spec.items():
            specs_by_models.setdefault(_get_model_arguments(spec_results), []).append(spec)
        for models, specs in specs_by_models.items():
            options = [argument for model in models for argument in ("--model", model)]
            yield ["run", *sorted(specs), *options, "--dataset", dataset, "--out", output_directory]


def _get_model_arguments(results: Sequence[Result]) -> tuple[str, ...]:
    models = [
        model
        for result in results
        for side, model in result.provenance["models"].items()
        if side in ("model", "other")
    ]
    # A run adds twins and controls automatically, so they are named only if nothing else is.
    requested = [model for model in models if model["role"] == "model"] or models
    return tuple(sorted({model["argument"] for model in requested}))
