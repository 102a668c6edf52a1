"""The parser of all tables: it splits delimited text into rows that keep their line numbers.

It uses the csv module, because `pandas.read_csv` reports no line numbers. Its C engine also pads
short rows and merges the rows after an unclosed quote without an error, and both of its engines
take over a second for a header of 20,000 voxels.
"""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from restabench.errors import RestabenchError
from restabench.io.text import MAX_CHARACTERS, read_limited_text
from restabench.io.workbooks import WORKBOOK_SUFFIX, convert_workbook_to_tsv, is_workbook
from restabench.paths import format_path

# The header is searched for in this many lines, since titles may precede it.
MAX_HEADER_LINES = 50

_UNSUPPORTED_WORKBOOK_SUFFIXES = (".xls", ".ods", ".numbers")
_CLOSING_FENCE = re.compile(r"\n *`{3,}[\s,;]*\Z")


class Row(NamedTuple):
    """The stripped cells of one row, and the line on which it starts, counted from 1."""

    line_number: int
    cells: list[str]


def read_table_text(
    path: Path, max_characters: int = MAX_CHARACTERS, multiline: bool = False
) -> str:
    """Read the text file or workbook `path` as delimited text of at most `max_characters`.

    With `multiline`, a workbook's cells keep their line breaks.
    """
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_WORKBOOK_SUFFIXES:
        raise RestabenchError(
            f"{format_path(path)}: {suffix} workbooks are not supported. "
            f"Save it as 'CSV UTF-8' or as {WORKBOOK_SUFFIX}."
        )
    if is_workbook(path):
        return convert_workbook_to_tsv(path, max_characters, multiline)
    text = read_limited_text(path, max_characters)
    # A table that was copied from Markdown may end in a code fence.
    fence = _CLOSING_FENCE.search(text, max(0, text.rfind("\n", 0, max(0, text.rfind("```")))))
    return text[: fence.start() + 1] if fence else text


def split_rows(
    text: str, separator: str, path: Path, first_line_number: int = 1, multiline: bool = False
) -> Iterator[Row]:
    """Yield the rows of `text` that have a non-empty cell.

    Parameters
    ----------
    text : delimited text, with "\\n" line endings
    separator : the character between cells
    path : the file that `text` came from, for error messages
    first_line_number : the line of that file on which `text` starts
    multiline : whether a quoted cell may contain line breaks. Otherwise that is an error.
    """
    is_unquoted = separator == "\t" and _has_literal_quotes(text, multiline)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(
        (line[0] for line in re.finditer(r".*\n|.+", text)),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=multiline,
    )
    line_number = first_line_number
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            next_line_number = first_line_number + reader.line_num
            spans_lines = next_line_number > line_number + 1
            if spans_lines and not multiline and any("\n" in cell for cell in cells):
                raise csv.Error("a quote is never closed on this line")
            if any(cells):
                yield Row(line_number, cells)
            line_number = next_line_number
    except csv.Error as error:
        raise RestabenchError(
            f"{format_path(path)}:{line_number}: {error}. "
            "Double the quotes inside a cell, or save it as TSV."
        ) from error


def _has_literal_quotes(tsv: str, multiline: bool) -> bool:
    """Many programs write TSV without quoting, and then a word may start with a quote."""
    if '"' not in tsv:
        return False
    character = '[^"]' if multiline else r'[^"\t\n]'
    quoted_cell = rf'(?<![^\t\n]) *"(?:{character}++|"")*+" *(?![^\t\n])'
    return '"' in re.sub(quoted_cell, "", tsv)
