"""The tables, figures and pages of a report, independent of any output format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from restabench.reports.figures.chart import Chart

type Cell = str | float | int | None


class Column(NamedTuple):
    """A table column. With `decimals`, it holds numbers, which are rounded and right-aligned."""

    title: str
    decimals: int | None = None


INTERVAL_COLUMNS = (Column("95% low", 4), Column("95% high", 4))


@dataclass(frozen=True)
class Table:
    """A table, with a caption on how to read it. Exports say if it is `simulated` or `stale`."""

    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    simulated: bool = False
    stale: bool = False


@dataclass(frozen=True)
class Figure:
    """A figure, with a caption on how to read it.

    `chart` is what is drawn, and `data` holds its numbers. A `wide` figure spans the page.
    """

    title: str
    caption: str
    chart: Chart
    data: Table | None = None
    wide: bool = False


type Panel = Table | Figure


class StandalonePage(NamedTuple):
    """A page of a site that shows one result. `template` is rendered with `context`."""

    title: str
    file_name: str
    template: str
    context: dict[str, Any]


def group_interval_columns(table: Table) -> list[tuple[int, bool]]:
    """List the index of each column of `table` that is not an end of an interval.

    With each is whether the two columns after it are its interval.
    """
    suffixes = tuple(column.title for column in INTERVAL_COLUMNS)
    is_end = [column.title.endswith(suffixes) for column in table.columns]
    groups, index = [], 0
    while index < len(is_end):
        has_interval = is_end[index + 1 : index + 3] == [True, True]
        groups.append((index, has_interval))
        index += 3 if has_interval else 1
    return groups


def is_missing(cell: Cell) -> bool:
    """Return whether `cell` is None or NaN."""
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def format_cell(cell: Cell, decimals: int | None) -> str:
    """Format `cell`, rounding a number to `decimals`. A missing value is empty."""
    if is_missing(cell):
        return ""
    if isinstance(cell, str):
        return cell
    return f"{cell:g}" if decimals is None else f"{cell:z.{decimals}f}"
