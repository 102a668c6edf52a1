"""The rows of long tables, as a frame of categorical text columns, and conditions on them.

A column has few distinct cells, so each is parsed once, however many rows there are.
"""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from restabench.datasets.covariates import MISSING_CELLS
from restabench.errors import RestabenchError
from restabench.io.tables import (
    Table,
    build_table,
    iterate_rows,
    normalize_column_name,
    parse_number,
)
from restabench.paths import format_path
from restabench.specs.word_level import Bounds, Condition

MAX_ROWS_PER_FILE = 5_000_000

# As strings, the cells of a whole table would take gigabytes.
_CELLS_PER_BATCH = 50_000

_BOOLEAN_CELLS = {
    **dict.fromkeys(("true", "t", "yes", "y", "x"), True),
    **dict.fromkeys(("false", "f", "no", "n", *MISSING_CELLS), False),
}


def read_rows(
    paths: Sequence[Path], required: Iterable[str], optional: Iterable[str] = ()
) -> pd.DataFrame:
    """Read some columns of the tables `paths`, end to end.

    Parameters
    ----------
    paths : tables that `read_table` accepts
    required : the columns that every table must have
    optional : columns that are read if every table has them

    Returns
    -------
    A categorical column for each name. The index has each row's path and line number.
    """
    required = list(dict.fromkeys(required))
    frames = [_read_frame(path, required, optional) for path in paths]
    names = [name for name in frames[0] if all(name in frame for frame in frames)]
    index = frames[0].index.append([frame.index for frame in frames[1:]])
    columns = {name: union_categoricals([frame[name] for frame in frames]) for name in names}
    return pd.DataFrame(columns, index)


def _read_frame(path: Path, required: Sequence[str], optional: Iterable[str]) -> pd.DataFrame:
    rows = iterate_rows(path, [normalize_column_name(name) for name in required])
    header = next(rows)
    # For each column, the code of each distinct cell, and the codes of each batch.
    cell_codes: dict[str, dict[str, int]] = {name: {} for name in [*required, *optional]}
    batch_codes: dict[str, list[np.ndarray]] = {}
    line_numbers: list[int] = []
    for batch in batched(rows, max(1, _CELLS_PER_BATCH // len(header.cells)), strict=False):
        table = build_table(path, header, batch, {})
        line_numbers += table.line_numbers
        if len(line_numbers) > MAX_ROWS_PER_FILE:
            raise RestabenchError(
                f"{format_path(path)}: it has over {MAX_ROWS_PER_FILE:,} rows, which is the limit."
            )
        for name, known in cell_codes.items():
            if cells := table.columns.get(normalize_column_name(name)):
                codes, distinct_cells = pd.factorize(np.array(cells, object))
                normalized = (unicodedata.normalize("NFC", cell) for cell in distinct_cells)
                mapping = np.array(
                    [known.setdefault(cell, len(known)) for cell in normalized], np.int32
                )
                batch_codes.setdefault(name, []).append(mapping[codes])
    if not line_numbers:
        raise RestabenchError(f"{format_path(path)}: there are no rows under the header.")
    columns = {
        name: pd.Categorical.from_codes(np.concatenate(parts), list(cell_codes[name]))
        for name, parts in batch_codes.items()
    }
    index_codes = [np.zeros(len(line_numbers), int), np.arange(len(line_numbers))]
    return pd.DataFrame(columns, pd.MultiIndex([[str(path)], line_numbers], index_codes))


def format_location(rows: pd.DataFrame, row_index: int) -> str:
    """Format the file and the line of row `row_index` of `rows`."""
    path, line_number = rows.index[row_index]
    return f"{format_path(Path(path))}:{line_number}"


def build_row_error(rows: pd.DataFrame, mask: np.ndarray, message: str) -> RestabenchError:
    """Build an error with `message`, for the first of `rows` at which `mask` is true."""
    return RestabenchError(f"{format_location(rows, int(mask.argmax()))}: {message}")


def get_distinct_cells(rows: pd.DataFrame, name: str) -> tuple[list[str], np.ndarray]:
    """Return the distinct cells of the column `name` of `rows`, and each row's index into them."""
    codes, cells = pd.factorize(rows[name])
    return list(cells), codes


def parse_column(rows: pd.DataFrame, name: str, allow_missing: bool = True) -> np.ndarray:
    """Parse the column `name` of `rows` as numbers. With `allow_missing`, `NA` becomes NaN."""
    values = np.empty(len(rows))
    # Each file may have its own decimal mark.
    for path, indices in rows.groupby(level=0).indices.items():
        file_rows = rows[[name]].iloc[indices]
        cells, codes = get_distinct_cells(file_rows, name)
        first_rows = np.unique(codes, return_index=True)[1]
        line_numbers = file_rows.index[first_rows].get_level_values(1).tolist()
        table = Table(Path(path), {name: cells}, line_numbers, {name: name})
        numbers = table.parse_numbers(name, MISSING_CELLS if allow_missing else ())
        values[indices] = np.array(numbers)[codes]
    return values


def match_conditions(rows: pd.DataFrame, conditions: Mapping[str, Condition]) -> np.ndarray:
    """Return a mask (row_count,) of the `rows` that meet all `conditions`, by column name."""
    mask = np.ones(len(rows), bool)
    for name, condition in conditions.items():
        if isinstance(condition, Bounds):
            values = parse_column(rows, name)
            mask &= values > (-math.inf if condition.above is None else condition.above)
            mask &= values < (math.inf if condition.below is None else condition.below)
        else:
            accepted = condition if isinstance(condition, list) else [condition]
            mask &= np.any([_match_value(rows, name, value) for value in accepted], axis=0)
    return mask


def _match_value(rows: pd.DataFrame, name: str, value: bool | float | str) -> np.ndarray:
    cells, codes = get_distinct_cells(rows, name)
    if isinstance(value, bool):
        flags = [_parse_boolean(cell) for cell in cells]
        if None in flags:
            index = flags.index(None)
            message = (
                f"{name} is {cells[index]!r:.60}, which is neither true nor false. "
                "List the accepted values in the card."
            )
            raise build_row_error(rows, codes == index, message)
        matches = [flag == value for flag in flags]
    elif isinstance(value, str):
        matches = [cell == value for cell in cells]
    else:
        matches = [parse_number(cell) == value for cell in cells]
    return np.array(matches, bool)[codes]


def _parse_boolean(cell: str) -> bool | None:
    number = parse_number(cell)
    return bool(number) if number in (0, 1) else _BOOLEAN_CELLS.get(cell.lower())
