"""Tables as CSV, Markdown and LaTeX. Names come from users, so each format escapes them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from restabench.reports.components import Cell, Column, Table, format_cell, is_missing

# pandas' `escape="latex"` lacks the last five.
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be parsed as arguments of the preceding line break.
        "[": "{[}",
        "*": "{*}",
    }
)


def escape_formula(text: str) -> str:
    """Prefix `text` with a quote if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def escape_markdown(text: str) -> str:
    """Convert `text` to one line that Markdown renders literally."""
    escaped = re.sub(r"([\\`*_\[\]|#!~$@])", r"\\\1", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def escape_latex(text: str) -> str:
    """Convert `text` to one line that LaTeX typesets literally."""
    return " ".join(text.split()).translate(_LATEX_ESCAPES)


def format_csv(rows: Iterable[Sequence[Cell]]) -> str:
    """Format `rows` as CSV, with floats to six significant digits and formulas escaped."""
    output = io.StringIO()
    csv.writer(output).writerows(map(_format_csv_cell, row) for row in rows)
    return output.getvalue()


def export_csv(table: Table) -> str:
    """Format `table` as CSV, with a header row."""
    table = _add_warning_column(table)
    return format_csv([[column.title for column in table.columns], *table.rows])


def export_markdown(table: Table) -> str:
    """Format `table` as a GitHub Flavored Markdown table."""
    table = _add_warning_column(table)
    header = [escape_markdown(column.title) for column in table.columns]
    alignments = ["---" if column.decimals is None else "---:" for column in table.columns]
    rows = [header, alignments, *_format_rows(table, escape_markdown)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def export_latex(table: Table) -> str:
    """Format `table` as a LaTeX table with a caption."""
    # pandas' `Styler.to_latex` gives the same text, but takes seconds for a large report.
    table = _add_warning_column(table)
    header = [escape_latex(column.title) for column in table.columns]
    alignments = "".join("l" if column.decimals is None else "r" for column in table.columns)
    header_line, *row_lines = (
        " & ".join(row) + r" \\" for row in [header, *_format_rows(table, escape_latex)]
    )
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape_latex(f'{table.title}. {table.caption}')}}}",
        rf"\begin{{tabular}}{{{alignments}}}",
        *(r"\toprule", header_line, r"\midrule", *row_lines, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


class ExportFormat(NamedTuple):
    """A file format that tables can be downloaded in."""

    name: str
    suffix: str
    export: Callable[[Table], str]


EXPORT_FORMATS = (
    ExportFormat("CSV", ".csv", export_csv),
    ExportFormat("Markdown", ".md", export_markdown),
    ExportFormat("LaTeX", ".tex", export_latex),
)


def _format_csv_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape_formula(cell)
    if is_missing(cell):
        return ""
    return f"{cell:.6g}" if isinstance(cell, float) else str(cell)


def _add_warning_column(table: Table) -> Table:
    """Add a column that says if `table` is simulated or stale, so that no excerpt hides it."""
    flags = {"simulated": table.simulated, "stale": table.stale}
    if not (warning := ", ".join(name for name, is_set in flags.items() if is_set)):
        return table
    rows = [[*row, warning] for row in table.rows]
    return replace(table, columns=[*table.columns, Column("Data")], rows=rows)


def _format_rows(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    return [
        [
            escape(format_cell(cell, column.decimals))
            for cell, column in zip(row, table.columns, strict=True)
        ]
        for row in table.rows
    ]
