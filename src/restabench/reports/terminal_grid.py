"""Aligning the columns of a plain-text table."""

import io
import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import rich.console
import rich.table
import rich.text

from restabench.results.intervals import Estimate

# Wider than any table, so that rich neither wraps nor truncates a value.
_CONSOLE_WIDTH = 1_000_000

type TerminalCell = str | int | float | Estimate | None


class TerminalTable(NamedTuple):
    """The content of a terminal table. NaN is shown as `-`.

    Columns of floats and estimates are right-aligned, as are the indices in `right_aligned`.
    """

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[TerminalCell]]
    right_aligned: Collection[int] = ()


def strip_control_characters(text: str) -> str:
    """Replace the control characters in `text`, except newlines, with `?`.

    Names come from users' files, and must not send escape sequences to the terminal.
    """
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def format_table(title: str, table: TerminalTable) -> str:
    """Format `table` below a line with `title` and its caption."""
    caption = f"{title}: {table.caption}"
    if not table.rows:
        return caption
    if any(isinstance(cell, Estimate) for row in table.rows for cell in row):
        caption += "; ± gives the 95% interval"
    grid = rich.table.Table(box=None, padding=(0, 0, 0, 2))
    for index, name in enumerate(table.header):
        is_numeric = index in table.right_aligned or any(
            isinstance(row[index], float | Estimate) for row in table.rows
        )
        grid.add_column(_format_cell(name), justify="right" if is_numeric else "left")
    for row in table.rows:
        grid.add_row(*map(_format_cell, row))
    output = io.StringIO()
    console = rich.console.Console(
        file=output, width=_CONSOLE_WIDTH, height=1, color_system=None, force_jupyter=False
    )
    console.print(grid)
    return "\n".join([caption, *(line.rstrip() for line in output.getvalue().splitlines())])


def _format_cell(cell: TerminalCell) -> rich.text.Text:
    """Format `cell` as `Text`, in which rich interprets neither markup nor emoji codes."""
    if isinstance(cell, Estimate):
        margin = "" if cell.high is None else f"±{cell.high - cell.value:.4f}"
        text = f"{cell.value:z.4f}{margin}"
    elif not isinstance(cell, float):
        text = "" if cell is None else strip_control_characters(str(cell))
    elif math.isnan(cell):
        text = "-"
    else:
        is_count = cell.is_integer() and cell > 1
        text = f"{cell:.0f}" if is_count else f"{cell:z.4f}"
    return rich.text.Text(text)
