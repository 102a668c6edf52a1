"""Tables with named columns: the header search, and the conversion of cells to numbers."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path

from restabench.errors import RestabenchError, format_names, format_suggestion
from restabench.io.delimited import MAX_HEADER_LINES, Row, read_table_text, split_rows
from restabench.io.text import MAX_CHARACTERS, UnrecognizedFileError
from restabench.paths import format_path

type Aliases = Mapping[str, Sequence[str]]

_SEPARATORS = "\t,;|"
_MIN_ROWS_FOR_TOTAL = 20
_TOTAL_TOLERANCE = 1e-4
_MAX_LISTED_COLUMNS = 15
_MAX_LISTED_PROBLEMS = 20
_GROUPED_NUMBER = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
_THREE_DIGIT_INTEGER = re.compile(r"-?[1-9]\d\d")
_MARKDOWN_RULE = re.compile(r"(:?-+:?)?")


class RowProblems:
    """Collects the invalid rows of the file `path`, so that one error reports them all."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._problems: list[tuple[int, str]] = []

    def add(self, position: int, message: str, is_line: bool = True) -> None:
        """Record `message`, with the cause and the fix, for the row at `position`.

        That is its line if `is_line`, and otherwise its number among the file's entries.
        """
        location = f":{position}" if is_line else f": entry {position}"
        self._problems.append((position, f"{format_path(self._path)}{location}: {message}"))

    def raise_if_any(self) -> None:
        """Raise an error that lists the recorded rows, in the file's order."""
        problems = sorted(self._problems)
        lines = [message for _, message in problems[:_MAX_LISTED_PROBLEMS]]
        if others := [str(position) for position, _ in problems[_MAX_LISTED_PROBLEMS:]]:
            lines.append(f"Also invalid: {format_names(others, max_count=200)}.")
        if lines:
            raise RestabenchError("\n".join(lines))


@dataclass(frozen=True)
class Table:
    """A table whose cells stay text, so that `NA` and `007` remain words.

    Attributes
    ----------
    path : the file that it was read from
    columns : the cells of each column, by normalized name or by the name that an alias stands for
    line_numbers : the line number of each row
    original_names : the normalized name that each column has in the file
    """

    path: Path
    columns: dict[str, list[str]]
    line_numbers: list[int]
    original_names: dict[str, str]

    def select_rows(self, mask: Sequence[bool]) -> Table:
        """Return the rows for which `mask`, with one flag per row, is true."""
        columns = {name: list(compress(cells, mask)) for name, cells in self.columns.items()}
        return Table(
            self.path, columns, list(compress(self.line_numbers, mask)), self.original_names
        )

    def get_column(self, name: str) -> list[str]:
        """Return the cells of the column whose header in the file is `name`, in any letter case."""
        keys = {original: key for key, original in self.original_names.items() if key}
        if (key := keys.get(normalize_column_name(name))) is None:
            raise RestabenchError(
                f"{format_path(self.path)}: found no column {name!r}. "
                f"{format_suggestion(name, keys)}"
            )
        return self.columns[key]

    def build_error(self, row_index: int, message: str) -> RestabenchError:
        """Build an error that prefixes `message` with the file and line of row `row_index`."""
        return RestabenchError(
            f"{format_path(self.path)}:{self.line_numbers[row_index]}: {message}"
        )

    def parse_numbers(
        self,
        name: str,
        missing_markers: Collection[str] = (),
        problems: RowProblems | None = None,
        *,
        check_thousands: bool = True,
    ) -> list[float]:
        """Parse the column `name` as finite numbers.

        A cell whose lower-case text is among `missing_markers` becomes NaN. Invalid cells raise
        one error or, if `problems` is given, are added to it and become NaN. With
        `check_thousands`, a number such as `1,712` among integers is invalid.
        """
        cells, collector = self.columns[name], problems or RowProblems(self.path)
        if check_thousands and (index := find_grouped_number(cells)) is not None:
            collector.add(
                self.line_numbers[index],
                f"{self.original_names[name]} {cells[index]!r} may have a thousands separator. "
                "Save the column without one.",
            )
        has_decimal_points = any("." in cell for cell in cells)
        values = []
        for line_number, cell in zip(self.line_numbers, cells, strict=True):
            value = parse_number(cell)
            if has_decimal_points and "," in cell:
                value = None
                collector.add(
                    line_number,
                    f"{name} {cell!r} has a comma, but the column uses decimal points. "
                    "Use one decimal mark, and no thousands separator.",
                )
            elif value is None or not math.isfinite(value):
                value = None
                if cell.lower() not in missing_markers:
                    collector.add(
                        line_number,
                        f"{self.original_names[name]} is {cell!r:.60}. "
                        "Give a number, or remove the row.",
                    )
            values.append(math.nan if value is None else value)
        if problems is None:
            collector.raise_if_any()
        return values


def normalize_column_name(cell: str) -> str:
    """Normalize the header `cell`, so that `Onset (s)`, `onset-s` and `ONSET_S` are equal."""
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def parse_number(cell: str) -> float | None:
    """Parse `cell`, whose decimal mark is a point or a comma. Return None if it is not numeric."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def find_grouped_number(cells: Sequence[str]) -> int | None:
    """Return the index of a cell such as `1,712`, whose mark may separate thousands.

    That requires all other `cells` to be like it or to be integers, some with three digits.
    """
    marked_indices = [i for i, cell in enumerate(cells) if "." in cell or "," in cell]
    is_grouped = all(_GROUPED_NUMBER.fullmatch(cells[i]) for i in marked_indices)
    if marked_indices and is_grouped and any(map(_THREE_DIGIT_INTEGER.fullmatch, cells)):
        return marked_indices[0]
    return None


def has_total_row(values: Sequence[float], is_labeled: bool = False) -> bool:
    """Return whether the last of `values` is the sum of the others, as in a spreadsheet.

    Unless the row `is_labeled` as a total, the sum must also exceed every other value.
    """
    if len(values) < _MIN_ROWS_FOR_TOTAL:
        return False
    *terms, last = values
    is_sum = abs(last - math.fsum(terms)) <= _TOTAL_TOLERANCE * math.fsum(map(abs, terms))
    return is_sum and (is_labeled or last > max(terms))


def read_table(
    path: Path,
    required: Sequence[str],
    aliases: Aliases | None = None,
    multiline: bool = False,
    max_characters: int = MAX_CHARACTERS,
    max_rows: int | None = None,
) -> Table:
    """Read a table whose header is the first line that has the required columns.

    Parameters
    ----------
    path : a workbook, or a text file separated by tabs, commas, semicolons or bars
    required : the normalized names of the columns that must exist
    aliases : alternative names for a column, in order of preference
    multiline : whether a quoted cell may contain line breaks
    max_characters : the limit on the size of the file
    max_rows : the limit on the row count, without the header
    """
    rows = iterate_rows(path, required, aliases, multiline, max_characters)
    header = next(rows)
    body = list(islice(rows, max_rows + 1) if max_rows else rows)
    if max_rows and len(body) > max_rows:
        raise RestabenchError(
            f"{format_path(path)}: it has over {max_rows:,} rows, which is the limit. Split it."
        )
    return build_table(path, header, body, aliases or {})


def iterate_rows(
    path: Path,
    required: Sequence[str],
    aliases: Aliases | None = None,
    multiline: bool = False,
    max_characters: int = MAX_CHARACTERS,
) -> Iterator[Row]:
    """Yield the header of the table `path`, and then each row. See `read_table` for parameters."""
    text_lines = read_table_text(path, max_characters, multiline).split("\n", MAX_HEADER_LINES)
    header_index, separator = _find_header(
        text_lines[:MAX_HEADER_LINES], required, aliases or {}, path
    )
    rows = split_rows(
        "\n".join(text_lines[header_index:]), separator, path, header_index + 1, multiline
    )
    yield next(rows)
    for row in islice(rows, 1):
        if separator != "|" or not all(map(_MARKDOWN_RULE.fullmatch, row.cells)):
            yield row
    yield from rows


def _resolve_names(header_cells: Sequence[str], aliases: Aliases) -> list[str]:
    names = [normalize_column_name(cell) for cell in header_cells]
    for canonical_name, alternatives in aliases.items():
        matches = [name for name in (canonical_name, *alternatives) if name in names]
        if matches:
            names = [canonical_name if name == matches[0] else name for name in names]
    return names


def _find_header(
    text_lines: Sequence[str], required: Sequence[str], aliases: Aliases, path: Path
) -> tuple[int, str]:
    """Return the index of the header among `text_lines`, and the separator that it uses."""
    for index, line in enumerate(text_lines):
        for separator in _SEPARATORS:
            if set(required).issubset(_resolve_names(line.split(separator), aliases)):
                return index, separator
    candidates = [
        _resolve_names(re.split(f"[{_SEPARATORS}]", line[:10_000]), aliases) for line in text_lines
    ]
    closest = max(
        filter(any, candidates), key=lambda names: len(set(required) & set(names)), default=[]
    )
    missing_name = next((name for name in required if name not in closest), required[0])
    actual_names = [name[:30] for name in closest if name][:_MAX_LISTED_COLUMNS]
    raise UnrecognizedFileError(
        f"{format_path(path)}: found no column {missing_name!r}. The header needs "
        f"{' and '.join(required)}, separated by tabs, commas or semicolons. "
        f"It has: {', '.join(actual_names) or 'nothing'}."
    )


def build_table(path: Path, header: Row, body: Sequence[Row], aliases: Aliases) -> Table:
    """Build the table of `path` from its `header` and `body`. See `read_table` for `aliases`."""
    names = _resolve_names(header.cells, aliases)
    for name, count in Counter(names).items():
        if name and count > 1:
            raise RestabenchError(
                f"{format_path(path)}:{header.line_number}: two columns are called {name!r}. "
                "Rename one of them."
            )
    if not body:
        raise RestabenchError(f"{format_path(path)}: there are no rows under the header.")
    problems = RowProblems(path)
    for line_number, cells in body:
        if any(cells[len(names) :]):
            problems.add(
                line_number,
                f"{len(cells)} cells under {len(names)} columns. "
                "Put quotes around a cell that contains the separator.",
            )
    problems.raise_if_any()
    columns = {
        name: [cells[index] if index < len(cells) else "" for _, cells in body]
        for index, name in enumerate(names)
        if name
    }
    original_names = dict(zip(names, map(normalize_column_name, header.cells), strict=True))
    return Table(path, columns, [row.line_number for row in body], original_names)
