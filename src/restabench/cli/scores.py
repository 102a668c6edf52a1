"""`restabench scores`: print stored results as summary tables or as CSV."""

import argparse
import sys
from typing import TYPE_CHECKING

from restabench.cli.arguments import Subparsers, parse_path
from restabench.cli.report import add_reference_option

if TYPE_CHECKING:
    import pandas as pd


def add_commands(commands: Subparsers) -> None:
    """Add `scores` to `commands`."""
    parser = commands.add_parser("scores", help="print stored scores")
    parser.set_defaults(handler=_print_scores)
    parser.add_argument(
        "result_directory", metavar="DIR", type=parse_path, help="The directory of results."
    )
    parser.add_argument("--csv", action="store_true", help="Print every score, as the long table.")
    add_reference_option(parser)


def _print_scores(options: argparse.Namespace) -> int:
    from restabench.ranking.stored import load_stored_results
    from restabench.reports.influence_table import format_influence_tables
    from restabench.reports.terminal import format_score_tables
    from restabench.results.failures import read_failures
    from restabench.results.table import build_score_table

    stored = load_stored_results(options.result_directory)
    if not options.csv:
        results = [item.result for item in stored]
        failures = read_failures(options.result_directory)
        current = ((item.path, item.result) for item in stored if not item.stale_reason)
        tables = format_score_tables(results, options.reference, failures)
        print("\n\n".join([*format_influence_tables(current), *tables]))
        return 0
    for index, (_, result, stale_reason) in enumerate(stored):  # one at a time, to limit memory use
        table = build_score_table([result], [stale_reason])
        _escape_formulas(table)
        table.to_csv(sys.stdout, index=False, header=index == 0)
    return 0


def _escape_formulas(table: pd.DataFrame) -> None:
    """Escape, in place, the labels in `table` that a spreadsheet would evaluate as formulas."""
    from restabench.reports.exports import escape_formula

    for column in table.columns[table.dtypes == "object"]:
        labels = [value for value in table[column].unique() if isinstance(value, str)]
        replacements = {
            label: escaped for label in labels if (escaped := escape_formula(label)) != label
        }
        if replacements:
            table[column] = table[column].replace(replacements)
