"""`restabench schema`: print the schema of the YAML files."""

import argparse
import json

from restabench.cli.arguments import Subparsers


def add_commands(commands: Subparsers) -> None:
    """Add `schema` to `commands`."""
    parser = commands.add_parser("schema", help="print the JSON Schema of specs or cards")
    parser.set_defaults(handler=_print_schema)
    parser.add_argument(
        "file_type",
        nargs="?",
        choices=("spec", "model", "dataset"),
        default="spec",
        help="The type of file. Default: spec.",
    )
    parser.add_argument(
        "--markdown", action="store_true", help="Print the Markdown reference of all file types."
    )


def _print_schema(options: argparse.Namespace) -> int:
    from restabench.specs.reference import build_json_schema, render_reference

    if options.markdown:
        print(render_reference(), end="")
    else:
        print(json.dumps(build_json_schema(options.file_type), indent=1))
    return 0
