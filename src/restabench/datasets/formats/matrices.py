"""Parsing a numeric table, with one row for each line, so that no row is lost unnoticed."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from restabench.datasets.formats.table_layout import (
    INDEX_COLUMN_NAME,
    MISSING_MARKERS,
    Layout,
    TableOptions,
    detect_layout,
    has_content,
    is_numbering,
    split_lines,
)
from restabench.errors import RestabenchError
from restabench.io.delimited import read_table_text
from restabench.io.tables import normalize_column_name, parse_number
from restabench.paths import format_path

SUMMARY_LABEL = re.compile(
    r"(grand )?(totals?|sum|mean|average|avg|median|std|sd|sem|min|max|count|summe|gesamt|"
    r"mittelwert|somme|moyenne|suma|totale?|合计|总计|合計):?",
    re.IGNORECASE,
)

_THOUSANDS_NUMBER = re.compile(r"-?[1-9]\d{0,2},\d{3}")
# Times may be rounded, so a step of an index may be off by this fraction.
_NAMED_INDEX_TOLERANCE = 0.2
_UNNAMED_INDEX_TOLERANCE = 1e-3
_MIN_ROWS_FOR_GAPS = 8


@dataclass(frozen=True)
class NumericTable:
    """The rows of a table after its header, including the empty ones.

    Attributes
    ----------
    path : the file that it was read from
    values : (row_count, column_count), with NaN for a missing value and in a column of text
    names : the name of each column, or None if the file has no header
    texts : the cells of each column of text, (row_count,), by its index
    line_numbers : (row_count,)
    is_empty : (row_count,), whether every cell of the row is empty
    may_be_spacing : (row_count,), whether an empty row is of a kind that also separates blocks
    notes : remarks on lines that are not among the rows
    """

    path: Path
    values: np.ndarray
    names: list[str] | None
    texts: dict[int, np.ndarray]
    line_numbers: np.ndarray
    is_empty: np.ndarray
    may_be_spacing: np.ndarray
    notes: Sequence[str]

    def select_rows(self, rows: np.ndarray | slice) -> NumericTable:
        """Return the table with only `rows`, which are flags, indices or a slice."""
        return replace(
            self,
            values=self.values[rows],
            texts={column: cells[rows] for column, cells in self.texts.items()},
            line_numbers=self.line_numbers[rows],
            is_empty=self.is_empty[rows],
            may_be_spacing=self.may_be_spacing[rows],
        )

    def get_name(self, column: int) -> str:
        """Return the normalized name of `column`, or "" if it has none."""
        return normalize_column_name(self.names[column]) if self.names else ""

    def get_row_positions(self, column: int) -> np.ndarray | None:
        """If `column` numbers the rows, return the position of each non-empty row, from 0."""
        name = self.get_name(column)
        if not (INDEX_COLUMN_NAME.fullmatch(name) if name else column == 0):
            return None
        steps = np.diff(self.values[~self.is_empty, column])
        if self.values.shape[1] == 1 or len(steps) < 2 or not (steps > 0).all():
            return None
        steps /= np.sort(steps)[len(steps) // 4]
        counts = np.round(steps)
        tolerance = _NAMED_INDEX_TOLERANCE if name else _UNNAMED_INDEX_TOLERANCE
        max_count = 4 * len(steps) if name or len(steps) >= _MIN_ROWS_FOR_GAPS else len(steps)
        if counts.min() < 1 or counts.sum() > max_count or np.abs(steps - counts).max() > tolerance:
            return None
        return np.cumsum([0, *counts]).astype(int)


def read_matrix(path: Path) -> tuple[np.ndarray, list[str] | None]:
    """Read the table `path`, whose row count the caller checks, without its empty rows.

    A first column that only numbers the rows is dropped.

    Returns
    -------
    values : (row_count, column_count), with NaN for a missing value
    names : the name of each column, or None if the file has no header
    """
    table = read_numeric_table(path, TableOptions())
    for cells in table.texts.values():
        row = int(np.argmax(cells != ""))
        raise _build_row_error(path, table.line_numbers[row], repr(str(cells[row])))
    start = 0 if table.get_row_positions(0) is None else 1
    names = table.names and table.names[start:]
    return table.values[~table.is_empty, start:], None if is_numbering(names or []) else names


def read_numeric_table(path: Path, options: TableOptions) -> NumericTable:
    """Parse the text file or workbook `path`. `options` settle what is ambiguous."""
    lines = read_table_text(path).split("\n")
    while lines and not lines[-1].strip(" "):
        lines.pop()
    layout = detect_layout(lines, path, options)
    notes = [*layout.notes, *_remove_labeled_summaries(lines, layout, path)]
    body = lines[layout.body_start :]
    line_numbers = np.arange(len(body)) + layout.body_start + 1
    is_empty = np.array([not has_content(line) for line in body], bool)
    texts: dict[int, list[str]] = {}
    parsed = _parse_plain_numbers(body, layout, options)
    if parsed is None:
        parsed, texts = _parse_cells(body, layout, options.decimal_mark, path)
    values = np.full((len(body), parsed.shape[1]), math.nan)
    values[~is_empty] = parsed
    columns, names = _select_columns(values, layout, options, path)
    all_texts = {}
    for position in np.flatnonzero(np.isin(columns, list(texts))).tolist():
        all_texts[position] = np.full(len(body), "", object)
        all_texts[position][~is_empty] = texts[columns[position]]

    # pandas writes a censored scan as `,,` or `""`. A bare line break may be only spacing.
    is_bare = np.array([not line.strip(" ") for line in body], bool)
    is_leading = np.logical_and.accumulate(is_empty)
    may_be_spacing = is_bare | (is_leading & (names is None))
    is_double_spaced = is_bare.sum() > 2 and is_bare[np.argmin(is_bare) + 1 :: 2].all()
    is_spacing = is_bare & (is_double_spaced | (is_leading & (len(columns) > 1 or not names)))
    values = values if len(columns) == values.shape[1] else values[:, columns]
    table = NumericTable(
        path, values, names, all_texts, line_numbers, is_empty, may_be_spacing, notes
    )
    if options.empty_rows == "censored" or not is_spacing.any():
        return table
    return table.select_rows(~is_spacing)


def _remove_labeled_summaries(lines: list[str], layout: Layout, path: Path) -> list[str]:
    """Remove the last `lines` that have a label such as Total instead of a number."""
    notes: list[str] = []
    for index in reversed(range(layout.body_start + 1, len(lines))):
        for _, cells in split_lines([lines[index]], layout.separator, path, index + 1):
            column, label = next((i, cell) for i, cell in enumerate(cells) if cell)
            if column in layout.text_columns or not SUMMARY_LABEL.fullmatch(label):
                del lines[index + 1 if notes else len(lines) :]
                return notes
            notes.insert(0, f"Line {index + 1} is a summary ({label}), and is left out.")
    return notes


def _parse_plain_numbers(
    lines: Sequence[str], layout: Layout, options: TableOptions
) -> np.ndarray | None:
    """Parse with NumPy, which is faster than pandas on wide tables. Return None if it cannot."""
    lines = list(filter(has_content, lines))
    if layout.text_columns:
        return None
    # NumPy merges consecutive tabs, which may be padding. Under a header, they are empty cells.
    cells = lines[0].split("\t")
    keeps_tabs = layout.separator == "\t" and (
        options.transpose or len(layout.header) == len(cells)
    )
    delimiter = "\t" if keeps_tabs else layout.separator.strip() or None
    try:
        return np.loadtxt(lines, delimiter=delimiter, ndmin=2, comments=None)
    except ValueError:
        return None


def _parse_cells(
    lines: Sequence[str], layout: Layout, decimal_mark: str | None, path: Path
) -> tuple[np.ndarray, dict[int, list[str]]]:
    """Parse cell by cell, which accepts missing values and decimal commas, and locates errors."""
    texts: dict[int, list[str]] = {column: [] for column in layout.text_columns}
    rows = split_lines(lines, layout.separator, path, layout.body_start + 1)
    rows = [row for row in rows if has_content(lines[row.line_number - layout.body_start - 1])]
    width = max(len(rows[0].cells), max(texts, default=0) + 1)
    for line_number, cells in rows:
        if len(cells) < width and texts.keys() >= set(range(len(cells), width)):
            cells += [""] * (width - len(cells))
        if len(cells) != width:
            raise _build_row_error(path, line_number, f"{len(cells)} cells, after rows of {width}")
        for column, column_cells in texts.items():
            column_cells.append(cells[column])
            cells[column] = ""
    row_texts = ["\t".join(cells) for _, cells in rows]
    has_points = any("." in text for text in row_texts)
    comma_cells = [
        (number, cell)
        for (number, cells), text in zip(rows, row_texts, strict=True)
        if "," in text
        for cell in cells
        if "," in cell
    ]
    if comma_cells and not decimal_mark:
        is_grouped = all(_THOUSANDS_NUMBER.fullmatch(cell) for _, cell in comma_cells)
        has_hundreds = is_grouped and re.search(r"(?<![\d,])\d{3}(?![\d,])", "\t".join(row_texts))
        if has_points or has_hundreds:
            raise RestabenchError(
                f"{format_path(path)}:{comma_cells[0][0]}: found {comma_cells[0][1]!r}, whose "
                "comma may be a decimal mark or separate thousands. Use one decimal mark, and "
                "name it in the run's 'decimal_mark'."
            )
    group_mark = {".": ",", ",": ".", None: ""}[decimal_mark]
    values = np.empty((len(rows), width))
    for index, (line_number, cells) in enumerate(rows):
        if group_mark:
            pattern = rf"(?<=\d)[{group_mark}](?=\d{{3}}(?!\d))"
            cells = [re.sub(pattern, "", cell) for cell in cells]
        values[index] = [_parse_value(cell, line_number, path) for cell in cells]
    return values, texts


def _parse_value(cell: str, line_number: int, path: Path) -> float:
    if (value := parse_number(cell)) is not None:
        return value
    if cell.lower() in MISSING_MARKERS:
        return math.nan
    raise _build_row_error(path, line_number, repr(cell))


def _build_row_error(path: Path, line_number: int, actual: str) -> RestabenchError:
    return RestabenchError(
        f"{format_path(path)}:{line_number}: found {actual}. Each row must contain only numbers. "
        "Leave a missing value empty. Remove any other column, or list the responses' 'columns'."
    )


def _select_columns(
    values: np.ndarray, layout: Layout, options: TableOptions, path: Path
) -> tuple[np.ndarray, list[str] | None]:
    """Drop a spreadsheet's padding. An empty column that has a name is a voxel without data."""
    header, width = layout.header, values.shape[1]
    has_values = ~np.isnan(values).all(axis=0)
    has_values[list(layout.text_columns)] = True
    names = [name for name in header if name]
    if len(header) == width and 2 * len(names) >= has_values.sum():
        columns = np.flatnonzero(has_values | (np.array(header) != ""))
        return columns, [header[column] for column in columns]
    columns = np.arange(width - has_values[::-1].argmax())
    if len(names) == len(columns):
        return columns, names
    is_integer = (np.nan_to_num(values) % 1 == 0).all()
    if options.columns or (layout.separator == "," and is_integer and 2 * len(names) == width):
        raise RestabenchError(
            f"{format_path(path)}: its header has {len(names)} names, but its rows have {width} "
            "cells. If commas are also decimal marks, save it with tabs or semicolons."
        )
    return columns, None
