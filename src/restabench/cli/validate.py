"""`restabench validate`: check a spec, a suite, a dataset or a model without scoring it."""

import argparse
import sys
from typing import TYPE_CHECKING, Literal

from restabench.cli.arguments import Subparsers, parse_path
from restabench.cli.models import validate_model
from restabench.errors import RestabenchError
from restabench.paths import SPEC_SUFFIX, format_path
from restabench.registries.dataset_kinds import DATASET_KINDS
from restabench.registries.lazy import import_object
from restabench.runner.options import OPTIONS

if TYPE_CHECKING:
    from restabench.evaluate.job import Job


def add_commands(commands: Subparsers) -> None:
    """Add `validate` to `commands`."""
    parser = commands.add_parser("validate", help="check specs, suites, datasets and models")
    parser.set_defaults(handler=_validate_targets)
    parser.add_argument(
        "targets", nargs="+", metavar="FILE", help="A YAML file, a bundled name, or a model."
    )
    parser.add_argument("--device", **OPTIONS["device"])


def _validate_targets(options: argparse.Namespace) -> int:
    exit_status = 0
    for target in options.targets:
        try:
            exit_status |= _validate_target(target, options.device)
        except RestabenchError as error:
            print(error, file=sys.stderr)
            exit_status = 1
    return exit_status


def _validate_target(target: str, device: str) -> int:
    from restabench.specs.catalog import find_any_dataset
    from restabench.specs.series import find_models

    match _detect_target_type(target):
        case "spec":
            return _validate_spec(target)
        case "model":
            return validate_model(find_models(target)[-1], device)  # a series: its last checkpoint
        case "dataset":
            dataset_file = find_any_dataset(target)
            return import_object(DATASET_KINDS[dataset_file.card.kind].validate)(dataset_file)


def _detect_target_type(target: str) -> Literal["spec", "dataset", "model"]:
    """Classify `target` by its bundled name or its top-level keys. A suite counts as a spec."""
    from restabench.specs.catalog import list_bundled_datasets, list_bundled_files
    from restabench.specs.yaml_loader import read_yaml

    path = parse_path(target)
    if path.suffix.lower() not in (".yaml", ".yml"):
        if target in list_bundled_files("benchmark") or target in list_bundled_files("specs"):
            return "spec"
        return "dataset" if target in list_bundled_datasets() else "model"
    keys = read_yaml(path.absolute()).data.keys()
    # Only cards have a `name`, and only model cards have no `kind`.
    if path.name.endswith(SPEC_SUFFIX) or ("kind" in keys and not {"name", "tr_s"} & keys):
        return "spec"
    return "dataset" if {"kind", "runs", "tr_s"} & keys else "model"


def _validate_spec(target: str) -> int:
    from restabench.evaluate.job import InvalidJob, Job
    from restabench.evaluate.plan import Planner
    from restabench.specs.catalog import list_bundled_files

    jobs = Planner.from_references([], []).plan(target)
    if messages := dict.fromkeys(job.message for job in jobs if isinstance(job, InvalidJob)):
        raise RestabenchError("\n".join(messages))
    # The models of bundled specs are known to exist, so validating those needs no network.
    bundled_paths = set(list_bundled_files("specs").values())
    for job in jobs:
        if isinstance(job, Job) and job.spec_file.document.path not in bundled_paths:
            _check_named_models(job)
    print(f"{target}: valid. With one model, it has {len(jobs)} tests.")
    return 0


def _check_named_models(job: Job) -> None:
    """Check that each model that the spec of `job` names exists, without loading any."""
    from restabench.models.loading import identify_model

    try:
        for model in job.models.values():
            # The scored model is the user's choice at run time, and so are its variants.
            is_scored = job.model and model.card.source == job.model.card.source
            if not is_scored and not model.card.downloads:
                identify_model(model)
    except RestabenchError as error:
        raise RestabenchError(f"{format_path(job.spec_file.document.path)}: {error}") from error
