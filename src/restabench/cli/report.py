"""`restabench report`: build the HTML report from stored results."""

import argparse

from restabench.cli.arguments import Subparsers, parse_path
from restabench.paths import DEFAULT_OUTPUT_DIRECTORY


def add_commands(commands: Subparsers) -> None:
    """Add `report` to `commands`."""
    parser = commands.add_parser("report", help="build the report from stored results")
    parser.set_defaults(handler=_build_report)
    parser.add_argument(
        "result_directories",
        nargs="*",
        type=parse_path,
        default=[parse_path(DEFAULT_OUTPUT_DIRECTORY)],
        metavar="DIR",
        help=f"The directories of results. Default: {DEFAULT_OUTPUT_DIRECTORY}.",
    )
    parser.add_argument(
        "--site",
        type=parse_path,
        help="The directory for the pages. Default: site, in the first DIR.",
    )
    parser.add_argument(
        "--figures",
        action="append",
        default=[],
        choices=("pdf", "png"),
        help="Also export each figure in this format. Repeatable.",
    )
    add_reference_option(parser)


def add_reference_option(parser: argparse.ArgumentParser) -> None:
    """Add `--no-reference` to `parser`."""
    parser.add_argument(
        "--no-reference",
        dest="reference",
        action="store_false",
        help="Leave out the reference results that come with restabench.",
    )


def _build_report(options: argparse.Namespace) -> int:
    from restabench.reports.site import build_site
    from restabench.runner.summary import SITE_DIRECTORY_NAME

    directories = options.result_directories
    site_directory = options.site or directories[0] / SITE_DIRECTORY_NAME
    index_path = build_site(
        directories, site_directory, reference=options.reference, figure_formats=options.figures
    )
    print(index_path)
    return 0
