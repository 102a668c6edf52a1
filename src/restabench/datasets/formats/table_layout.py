"""The layout of a numeric table: its separator, its header and its columns of text."""

import re
from collections.abc import Collection, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np

from restabench.errors import RestabenchError, format_suggestion
from restabench.io.delimited import MAX_HEADER_LINES, Row, split_rows
from restabench.io.tables import normalize_column_name, parse_number
from restabench.io.workbooks import is_workbook
from restabench.paths import format_path

MISSING_MARKERS = {"", "na", "n/a", "nan", "#n/a", "null"}
# The comma is last, because it is the decimal mark where another separator is used.
SEPARATORS = "\t;|,"
INDEX_COLUMN_NAME = re.compile(
    r"|unnamed_0|index|row|t|(tr|scan|vol|volume|frame|sample|trial|time(_?point)?|onset|seconds)"
    r"(_(s|sec|ms|id|idx|index|no|nr|num|number))?"
)

_MAX_SAMPLE_ROWS = 40
_MAX_SAMPLE_CHARACTERS = 500_000
# Such a cell stands for a value, so its row is never a title or a row of units.
_PLACEHOLDER = re.compile(
    r"[-.,?\d\u2013\u2014]+|#\S+[!?]|none|censored|missing|error", re.IGNORECASE
)
_PLAIN_NUMBERS = re.compile(r"[-+\d,eE]*\.[-+\d.,eE]*")
_DECIMAL_COMMA_NUMBER = re.compile(r"[-+\u2212]?\d+(,\d+)?([eE][-+]?\d+)?")
# No integer is written as -0 or 05.
_DECIMAL_COMMA_EVIDENCE = re.compile(r"[-\u2212]0,|,0\d|^[^,]*$|\d\s+\S")
# A row of integers is a header if it is at most this probable as a row of values.
_MAX_INTEGER_ROW_PROBABILITY = 0.01


class TableOptions(NamedTuple):
    """The keys of `RunCard` that settle how a table is read."""

    columns: Sequence[str] | None = None
    ignore_columns: Sequence[str | int] | None = None
    id_columns: Sequence[str] | None = None
    header: bool | None = None
    decimal_mark: str | None = None
    empty_rows: str | None = None
    transpose: bool = False


class Layout(NamedTuple):
    """How to parse the lines of a table.

    separator : the character between cells. A space stands for any whitespace.
    header : the cells of the header, or of the longest title
    text_columns : the indices of the columns that are not parsed as numbers
    body_start : the index of the first line after the titles and the header
    notes : remarks on lines that were taken for something other than values
    """

    separator: str
    header: list[str]
    text_columns: frozenset[int]
    body_start: int
    notes: list[str]


def detect_layout(lines: Sequence[str], path: Path, options: TableOptions) -> Layout:
    """Detect the layout of `lines`, the text of the table `path`, as far as `options` leave it."""
    sample_lines = _sample_lines(lines)
    header_row = None
    if options.columns:
        separator, header_row = _find_named_header(lines, options.columns, path)
    elif is_workbook(path):
        separator = "\t"
    else:
        separator = _detect_separator(lines, sample_lines, path, options.decimal_mark)
    sample = [
        row.cells
        for number, line in sample_lines.items()
        for row in split_lines([line], separator, path, number)
    ]
    text_columns = _find_text_columns(sample)
    if header_row and options.columns:
        names = [normalize_column_name(cell) for cell in _align_header(header_row.cells, sample)]
        selected = set(map(normalize_column_name, options.columns))
        text_columns = {
            index
            for index, name in enumerate(names)
            if name not in selected
            and (index in text_columns or not INDEX_COLUMN_NAME.fullmatch(name))
        }
    layout = Layout(separator, [], frozenset(text_columns), 0, [])
    layout = _find_header(lines, layout, header_row, sample, path, options.header)
    return layout._replace(header=_align_header(layout.header, sample))


def split_lines(
    lines: Sequence[str], separator: str, path: Path, first_line_number: int
) -> list[Row]:
    """Split `lines` of `path`, which start at `first_line_number`, at `separator`."""
    text = "\n".join(lines)
    if separator != " ":
        return list(split_rows(text, separator, path, first_line_number))
    rows = split_rows(text.replace("\t", " "), separator, path, first_line_number)
    return [Row(number, [cell for cell in cells if cell]) for number, cells in rows]


def is_text(cell: str) -> bool:
    """Return whether `cell` is neither a number nor the marker of a missing value."""
    return parse_number(cell) is None and cell.lower() not in MISSING_MARKERS


def has_content(line: str) -> bool:
    """Return whether `line` has a cell that is not empty."""
    return bool(line.strip(f' "{SEPARATORS}'))


def _sample_lines(lines: Sequence[str]) -> dict[int, str]:
    """Return some rows of values by line number. The first rows may be titles."""
    indices = [index for index, line in enumerate(lines) if has_content(line)]
    indices = indices[min(len(indices) // 2, MAX_HEADER_LINES) :]
    if not indices:
        return {}
    row_count = min(_MAX_SAMPLE_ROWS, max(3, _MAX_SAMPLE_CHARACTERS // len(lines[indices[0]])))
    return {index + 1: lines[index] for index in indices[:row_count]}


def _find_text_columns(sample: Sequence[Sequence[str]]) -> set[int]:
    """Return the columns that have more text than numbers in the rows `sample`."""
    return {
        index
        for index, cells in enumerate(zip_longest(*sample, fillvalue=""))
        if not _PLAIN_NUMBERS.fullmatch("".join(cells))
        and sum(map(is_text, cells)) > sum(parse_number(cell) is not None for cell in cells)
    }


def _find_named_header(lines: Sequence[str], columns: Sequence[str], path: Path) -> tuple[str, Row]:
    """Return the separator and the first row that has all of `columns`."""
    required = {normalize_column_name(column) for column in columns}
    closest: list[str] = []
    for number, line in enumerate(lines[:MAX_HEADER_LINES], 1):
        for separator in SEPARATORS + " ":
            names = [normalize_column_name(cell) for cell in line.split(separator)]
            if required.issubset(names):
                return separator, split_lines([line], separator, path, number)[0]
            if number == 1 or required.intersection(names):
                closest = max(closest, names, key=lambda row: (len(required & {*row}), len(row)))
    missing_name = min(required.difference(closest))
    raise RestabenchError(
        f"{format_path(path)}: found no column {missing_name!r}, which 'columns' lists. "
        f"{format_suggestion(missing_name, filter(None, closest))}"
    )


def _detect_separator(
    lines: Sequence[str], sample_lines: dict[int, str], path: Path, decimal_mark: str | None
) -> str:
    sample = [line.strip() for line in sample_lines.values()]
    whitespace = " " if any(len(line.split()) > 1 for line in sample) else "\t"
    for separator in SEPARATORS.removesuffix(","):
        if 2 * sum(separator in line for line in sample) > len(sample):
            return separator
    comma_count = sum("," in line for line in sample)
    if comma_count and any(map(_PLAIN_NUMBERS.fullmatch, lines[:MAX_HEADER_LINES])):
        return ","
    may_be_decimal = all(
        _DECIMAL_COMMA_NUMBER.fullmatch(token)
        or token.lower() in MISSING_MARKERS
        or token.isalpha()
        for token in " ".join(sample).split()
    )
    if not comma_count or not may_be_decimal:
        return "," if 2 * comma_count > len(sample) else whitespace
    # Each line is either two integers, or numbers with a decimal comma.
    if decimal_mark:
        return "," if decimal_mark == "." else whitespace
    titles = [line for line in lines[: min(sample_lines) - 1] if re.search(r"[^\W\deE]", line)]
    titles = [line for line in titles if line.strip().lower() not in MISSING_MARKERS]
    if any(map(_DECIMAL_COMMA_EVIDENCE.search, sample)):
        return whitespace
    if titles:
        return "," if "," in titles[-1] else whitespace
    line_number, line = next(iter(sample_lines.items()))
    raise RestabenchError(
        f"{format_path(path)}:{line_number}: {line!r:.40} is either one number or two integers. "
        """Set the run's 'decimal_mark' to "," for one column, or to "." for two."""
    )


def _align_header(header: list[str], sample: Sequence[Sequence[str]]) -> list[str]:
    """Remove NumPy's comment sign. R writes no header cell above its row names, so add one."""
    names = [name for name in header if name != "#"]
    if not names or not sample:
        return names
    names[0] = names[0].removeprefix("#").strip()
    is_short = len(names) == mode(map(len, sample)) - 1 and any(row[-1] for row in sample)
    has_row_names = all(is_text(row[0]) or row[0].isdecimal() for row in sample)
    return ["", *names] if is_short and has_row_names else names


def _find_header(
    lines: Sequence[str],
    layout: Layout,
    header_row: Row | None,
    sample: Sequence[Sequence[str]],
    path: Path,
    has_header: bool | None,
) -> Layout:
    """Fill in the header of `layout`, and the line on which the values start."""
    text_rows = [header_row] if header_row else []
    start = header_row.line_number if header_row else 0
    width = mode(map(len, sample)) if sample else 0
    indices = (index for index in range(start, len(lines)) if has_content(lines[index]))
    for index in islice(indices, MAX_HEADER_LINES):
        for row in split_lines([lines[index]], layout.separator, path, index + 1):
            best = header_row or max(text_rows, key=_rank_header, default=Row(0, []))
            is_named = bool(header_row) or 2 * _rank_header(best)[0] > width
            if _is_text_row(row.cells, layout.text_columns, is_named):
                text_rows.append(row)
                continue
            if has_header is None and not is_named:
                has_header = _is_numeric_header(row, sample, layout, path)
            if has_header and not is_named:
                note = f"Line {row.line_number} has only integers, and is read as the header."
                notes = [] if is_numbering(row.cells) and width > 1 else [note]
                return layout._replace(header=row.cells, body_start=row.line_number, notes=notes)
            notes = [
                f"Line {number} has text under the header, and is left out."
                for number, _ in text_rows
                if number > best.line_number
            ]
            body_start = text_rows[-1].line_number if text_rows else 0
            return layout._replace(header=best.cells, body_start=body_start, notes=notes)
    raise RestabenchError(
        f"{format_path(path)}: found no row that contains only numbers. If only some of its "
        "columns are responses, list them in the run's 'columns'."
    )


def is_numbering(names: Sequence[str]) -> bool:
    """Return whether the non-empty `names` only count the columns, from 0 or 1."""
    names = [name for name in names if name]
    return any(names == [str(start + i) for i in range(len(names))] for start in (0, 1))


def _is_text_row(cells: Sequence[str], text_columns: Collection[int], is_named: bool) -> bool:
    """A single invalid cell among numbers is an error to report, not a header."""
    value_cells = [cell for index, cell in enumerate(cells) if index not in text_columns]
    numbers = [cell for cell in value_cells if parse_number(cell) is not None]
    texts = [cell for cell in value_cells if is_text(cell) and not _PLACEHOLDER.fullmatch(cell)]
    if not numbers and not texts:  # a title, or the identifier of a censored row
        return not value_cells or (not is_named and not any(value_cells))
    is_label_and_integers = cells[0] in texts and all(map(str.isdecimal, numbers))
    return len(texts) > len(numbers) or (is_label_and_integers and not is_named)


def _rank_header(row: Row) -> tuple[int, int]:
    """A title has fewer cells than the header, and a row of units has fewer distinct cells."""
    return len(row.cells) - row.cells.count(""), len(set(row.cells))


def _is_numeric_header(
    row: Row, sample: Sequence[Sequence[str]], layout: Layout, path: Path
) -> bool:
    """Detect a header such as 17, 53, 18. Read as values, it would shift every scan by one."""
    parsed = {i: parse_number(x) for i, x in enumerate(row.cells) if i not in layout.text_columns}
    parsed = {i: value for i, value in parsed.items() if value is not None and np.isfinite(value)}
    labels = np.array(list(parsed.values()), float)
    rows = [cells for cells in sample if cells != row.cells and len(cells) >= len(row.cells)]
    if not rows or not len(labels) or labels.min() < 0:
        return False
    values = np.array([[parse_number(cells[i]) for i in parsed] for cells in rows], float)
    values = values[np.isfinite(values)]
    is_distinct = len(set(labels)) == len(labels)
    steps = np.diff(labels)
    if not len(values) or (not is_distinct and labels.max() == 0):
        return False
    if (labels % 1 == 0).all():
        if len(labels) > 2 and (steps == 1).all() and labels[0] <= 1:
            return True
        integer_fraction = np.mean(values % 1 == 0)
        is_improbable = integer_fraction ** len(labels) <= _MAX_INTEGER_ROW_PROBABILITY
        is_outlier = np.median(np.abs(labels - values.mean())) > 5 * values.std() > 0
        is_pair = len(labels) == 2 and (steps[0] == 1 or is_outlier) and integer_fraction < 1
        if is_distinct and (is_pair or (is_improbable and (len(labels) > 2 or not labels.any()))):
            return True
        is_ambiguous = integer_fraction < 0.5 or (is_outlier and len(rows) > 2)
    else:  # such as the times of a transposed table
        is_ambiguous = len(labels) > 3 and steps[0] > 0 and np.allclose(steps, steps[0])
    if is_ambiguous:
        raise RestabenchError(
            f"{format_path(path)}:{row.line_number}: {', '.join(row.cells):.40} may be the names "
            "of the columns or the first row of values. Set the run's 'header' to true or false."
        )
    return False
