"""`restabench inputs`, and `restabench validate` for a model."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from restabench.errors import RestabenchError

if TYPE_CHECKING:
    from restabench.specs.model_choice import ModelChoice

_DEFAULT_CONTEXT = "3"
_VERDICTS = {True: "ok", False: "FAILED", None: "n/a"}


def add_commands(commands: Any) -> None:
    """Add `inputs` to `commands`, the subparsers of the main parser."""
    description = "print the text of each unit as JSON lines, to compute vectors elsewhere"
    parser = commands.add_parser("inputs", help=description, description=description)
    parser.add_argument("dataset", help="a dataset's name, or the path of its card")
    parser.add_argument(
        "--context",
        action="append",
        help=f"a number of sentences, or 'all'; repeatable (default: {_DEFAULT_CONTEXT})",
    )
    parser.set_defaults(handler=_print_inputs)


def _print_inputs(options: argparse.Namespace) -> int:
    from restabench.datasets.loading import load_dataset
    from restabench.specs.catalog import find_dataset
    from restabench.specs.fields import check_context
    from restabench.stimuli.inputs import build_text_inputs

    values = options.context or [_DEFAULT_CONTEXT]
    try:
        contexts = [check_context(int(value) if value.isdecimal() else value) for value in values]
    except ValueError as error:
        raise RestabenchError(f"--context: {error}") from error
    for run in load_dataset(find_dataset(options.dataset)).runs:
        for context in contexts:
            for index, (text, unit_start, _) in enumerate(build_text_inputs(run, context)):
                row = {"run": run.name, "context": context, "unit": index}
                print(json.dumps({**row, "text": text, "unit_start": unit_start}))
    return 0


def validate_model(model: ModelChoice, device: str) -> int:
    """Load `model` onto `device`, print each conformance check, and return the exit status."""
    from restabench.devices import select_device
    from restabench.extraction.conformance import check_model
    from restabench.models.loading import identify_model, load_model
    from restabench.models.protocol import UnitModel

    loaded_model = load_model(model, identify_model(model), select_device(device))
    metadata = {"family": model.card.family, **loaded_model.metadata}
    print(f"{model.name}: {', '.join(f'{key} {value}' for key, value in metadata.items())}")
    if isinstance(loaded_model, UnitModel):
        print("It reads no text, so no check applies. Its vectors are checked when it is scored.")
        return 0
    status = 0
    for check in check_model(loaded_model, model.card.pooling):
        print(f"  {_VERDICTS[check.passed]:7}{check.name}: {check.message}.")
        if check.passed is False:
            status = 1
    return status
