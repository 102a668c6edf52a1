"""`restabench list`: list the bundled suites, specs, datasets and models."""

import argparse
import textwrap

from restabench.cli.arguments import Subparsers

_DIRECTORY_BY_CATEGORY = {
    "suites": "benchmark",
    "specs": "specs",
    "datasets": "brain",
    "models": "models",
}
_LINE_WIDTH = 100


def add_commands(commands: Subparsers) -> None:
    """Add `list` to `commands`."""
    parser = commands.add_parser("list", help="list the suites, specs, datasets and models")
    parser.set_defaults(handler=_print_listing)
    parser.add_argument(
        "category", nargs="?", choices=list(_DIRECTORY_BY_CATEGORY), help="Default: all categories."
    )


def _print_listing(options: argparse.Namespace) -> int:
    categories = [options.category] if options.category else list(_DIRECTORY_BY_CATEGORY)
    for category in categories:
        descriptions = _read_descriptions(category)
        indent = max(map(len, descriptions)) + 4
        print(category.capitalize())
        for name, description in descriptions.items():
            line = f"  {name}".ljust(indent) + description
            print(textwrap.fill(line, _LINE_WIDTH, subsequent_indent=" " * indent))
        print()
    return 0


def _read_descriptions(category: str) -> dict[str, str]:
    from restabench.specs.catalog import list_bundled_datasets, list_bundled_files
    from restabench.specs.model_card import ALL_CONTROLS, CONTROLS
    from restabench.specs.yaml_loader import read_yaml

    if category == "datasets":
        paths = list_bundled_datasets()
    else:
        paths = list_bundled_files(_DIRECTORY_BY_CATEGORY[category])
    descriptions = {
        name: read_yaml(path).data.get("description", "") for name, path in paths.items()
    }
    if category == "models":
        descriptions |= dict.fromkeys(ALL_CONTROLS, "A control, scored on request.")
        descriptions |= dict.fromkeys(CONTROLS, "A control, scored alongside every model.")
    return descriptions
