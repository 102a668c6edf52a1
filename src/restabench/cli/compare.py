"""`restabench compare`: a paired difference of two means of stored scores."""

import argparse
import sys

from restabench.cli.arguments import Subparsers, parse_path

_LABELS = "COLUMN=LABEL,..."


def add_commands(commands: Subparsers) -> None:
    """Add `compare` to `commands`."""
    parser = commands.add_parser(
        "compare",
        help="test the difference of two means of stored scores",
        description="Print a minus b, with its 95% interval and p-value. "
        "A column that is repeated in one option is averaged over its labels.",
    )
    parser.set_defaults(handler=_print_contrasts)
    parser.add_argument(
        "result_directory", metavar="DIR", type=parse_path, help="The directory of results."
    )
    for name in ("spec", "dataset"):
        parser.add_argument(f"--{name}", metavar="NAME", help=f"Select this {name}.")
    for option, help_text in {
        "--where": "The labels that both sides share.",
        "--a": "The labels of the first side.",
        "--b": "The labels of the side to subtract. Without it, a is tested against 0.",
    }.items():
        parser.add_argument(
            option, metavar=_LABELS, type=_parse_labels, required=option == "--a", help=help_text
        )
    parser.add_argument(
        "--by",
        metavar="COLUMN,...",
        type=lambda text: [name.strip() for name in text.split(",")],
        default=[],
        help="Give a row for each label of these columns, with Holm's correction.",
    )
    parser.add_argument("--csv", action="store_true", help="Print CSV, and not a table.")


def _parse_labels(text: str) -> dict[str, list[str]]:
    labels: dict[str, list[str]] = {}
    for item in text.split(","):
        name, separator, label = (part.strip() for part in item.partition("="))
        if not (name and separator and label):
            raise argparse.ArgumentTypeError(f"expected COLUMN=LABEL, got {item!r}")
        labels.setdefault(name, []).append(label)
    return labels


def _print_contrasts(options: argparse.Namespace) -> int:
    from restabench.ranking.contrasts import compare
    from restabench.ranking.queries import check_columns
    from restabench.reports.exports import escape_formula
    from restabench.reports.terminal import strip_control_characters

    labels = {name: label for name in ("spec", "dataset") if (label := getattr(options, name))}
    labels |= options.where or {}
    check_columns(labels)
    table = compare(options.result_directory, options.a, options.b, options.by, **labels)
    if options.csv:
        escaped = table.map(lambda cell: escape_formula(cell) if isinstance(cell, str) else cell)
        escaped.to_csv(sys.stdout, index=False)
        return 0
    notes = table.pop("note").dropna().unique()
    is_simulated = table.pop("simulated")
    if "dataset" in table:
        table.loc[is_simulated, "dataset"] += " (simulated)"
    elif is_simulated.any():
        notes = [*notes, "the data are simulated"]
    formatters = dict.fromkeys(["value", "low", "high"], "{:z.4f}".format)
    formatters |= dict.fromkeys(["p_value", "p_adjusted"], "{:.2g}".format)
    lines = [table.to_string(index=False, formatters=formatters, na_rep="-")]
    print(strip_control_characters("\n".join([*lines, *(f"Note: {note}." for note in notes)])))
    return 0
