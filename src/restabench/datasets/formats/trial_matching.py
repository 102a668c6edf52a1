"""Matching the rows of a table of responses to trials, by the columns that both tables have."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from restabench.datasets.formats.matrices import NumericTable
from restabench.datasets.formats.table_layout import TableOptions
from restabench.errors import RestabenchError, format_names
from restabench.io.tables import Table, normalize_column_name, parse_number
from restabench.paths import format_path

ID_COLUMN_NAME = re.compile(
    r"(\w+_)?id|(item|stim|stimulus|sent|sentence|word)_?(id|idx|index|n\w*)?"
)

type Key = tuple[str | float, ...]


class TrialMatch(NamedTuple):
    """How a table of responses relates to its trials.

    shared_columns : the indices of the columns that the table of trials has too
    rows : the trial of each non-empty row, or None if rows pair with trials by position
    """

    shared_columns: Sequence[int]
    rows: np.ndarray | None
    trial_count: int
    notes: list[str]


def match_trials(table: NumericTable, trials: Table, options: TableOptions) -> TrialMatch:
    """Match the rows of `table` to those of `trials`, by `options.id_columns` or shared columns."""
    table = table.select_rows(~table.is_empty)
    trial_count = len(trials.line_numbers)
    shared = _find_shared_columns(table, trials, options)
    identifiers = _select_identifiers(table, shared, trials, options)
    if not identifiers:
        return TrialMatch(list(shared), None, trial_count, [])
    names = format_names([table.get_name(column) for column in identifiers])
    row_keys = list(zip(*(_get_keys(table, column) for column in identifiers), strict=True))
    trial_keys = list(
        zip(*(_parse_keys(trials.columns[shared[column]]) for column in identifiers), strict=True)
    )
    if row_keys == trial_keys:
        return TrialMatch(list(shared), np.arange(trial_count), trial_count, [])

    def build_error(key: Key, problem: str) -> RestabenchError:
        line = f":{table.line_numbers[row_keys.index(key)]}" if key in row_keys else ""
        value = ", ".join(f"{part:.15g}" if isinstance(part, float) else part for part in key)
        return RestabenchError(
            f"{format_path(table.path)}{line}: {names} {value!r:.80} {problem}. Correct it, or "
            "list the columns that identify a trial in the run's 'id_columns' ([] pairs the "
            "rows by position)."
        )

    for keys, path in ((trial_keys, trials.path), (row_keys, table.path)):
        key, count = Counter(keys).most_common(1)[0]
        if count > 1:
            raise build_error(key, f"occurs {count} times in {path.name}")
    trial_by_key = {key: index for index, key in enumerate(trial_keys)}
    for key in row_keys:
        if key not in trial_by_key:
            raise build_error(key, f"is not in {trials.path.name}")
    note = f"Its rows are matched to the trials by {names}."
    if absent_count := trial_count - len(row_keys):
        note += f" It has no row for {absent_count} of them."
    rows = np.array([trial_by_key[key] for key in row_keys])
    return TrialMatch(list(shared), rows, trial_count, [note])


def _find_shared_columns(
    table: NumericTable, trials: Table, options: TableOptions
) -> dict[int, str]:
    """Map columns of `table` to the columns of `trials` that have the same name."""
    trial_names = {trials.original_names.get(name, name): name for name in trials.columns}
    responses = {normalize_column_name(name) for name in options.columns or ()}
    names = [table.get_name(column) for column in range(table.values.shape[1])]
    shared = {
        column: trial_names[name]
        for column, name in enumerate(names)
        if name in trial_names and name not in responses
    }
    # `item` in one table and `item_id` in the other are one column, if their values agree.
    for column, name in enumerate(names):
        if column not in shared and name not in responses and ID_COLUMN_NAME.fullmatch(name):
            keys = set(_get_keys(table, column))
            for original_name, trial_name in trial_names.items():
                is_same_stem = _strip_id_suffix(original_name) in ("", _strip_id_suffix(name))
                if (
                    (is_same_stem or name == "id")
                    and ID_COLUMN_NAME.fullmatch(original_name)
                    and original_name not in names
                    and keys.issubset(_parse_keys(trials.columns[trial_name]))
                ):
                    shared.setdefault(column, trial_name)
    return shared


def _strip_id_suffix(name: str) -> str:
    return re.sub(r"_?(id|idx|index|no|nr|num|number)$", "", name)


def _select_identifiers(
    table: NumericTable, shared: dict[int, str], trials: Table, options: TableOptions
) -> list[int]:
    if options.id_columns is None:
        ignored = {normalize_column_name(str(name)) for name in options.ignore_columns or ()}
        # A measurement that both tables have may be rounded differently.
        return [
            column
            for column in shared
            if table.get_name(column) not in ignored
            and all(isinstance(key, str) or key % 1 == 0 for key in _get_keys(table, column))
        ]
    columns = {table.get_name(column): column for column in shared}
    for name in options.id_columns:
        if normalize_column_name(name) not in columns:
            raise RestabenchError(
                f"{format_path(table.path)}: 'id_columns' lists {name!r}, which must be a column "
                f"of both this table and {trials.path.name}. Add it, or correct the name."
            )
    return [columns[normalize_column_name(name)] for name in options.id_columns]


def _get_keys(table: NumericTable, column: int) -> list[str | float]:
    if column in table.texts:
        return _parse_keys(table.texts[column])
    return ["" if np.isnan(value) else value for value in table.values[:, column].tolist()]


def _parse_keys(cells: Iterable[str]) -> list[str | float]:
    """Spreadsheets rewrite 007 as 7, and pandas rewrites 7 as 7.0."""
    keys: list[str | float] = []
    for cell in cells:
        value = parse_number(cell)
        keys.append(value if value is not None and np.isfinite(value) else cell)
    return keys
