"""Tables of responses: which of their columns are voxels, and which rows are scans or trials."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from restabench.datasets.formats.matrices import SUMMARY_LABEL, NumericTable, read_numeric_table
from restabench.datasets.formats.table_layout import INDEX_COLUMN_NAME, TableOptions, is_numbering
from restabench.datasets.formats.trial_matching import ID_COLUMN_NAME, match_trials
from restabench.datasets.source import FileResponses
from restabench.datasets.validation import MIN_ROWS_PER_RUN
from restabench.errors import RestabenchError, format_names, format_suggestion
from restabench.io.tables import Table, normalize_column_name
from restabench.paths import format_path

_GROUP_COLUMN_NAME = re.compile(r"(sub|subj|subject|participant|run|session|story|task|tr)(_id)?")
_MAX_SUMMARY_ROWS = 5
# A sample of this many columns is evidence enough for a row of totals.
_MAX_SUMMARY_COLUMNS = 200
# Tolerances of a sum or mean, in standard deviations of the column. Values may be rounded.
_EXACT_TOLERANCE = 1e-6
_ROUNDED_TOLERANCE = 0.005
_MIN_COLUMNS_FOR_ROUNDED_MATCH = 3


def read_response_table(
    path: Path, options: TableOptions, trials: Table | None = None
) -> FileResponses:
    """Read a table of responses, as (row_count, column_count). A censored row is all NaN.

    Parameters
    ----------
    path : a text file or a workbook
    options : the card's keys that settle what is ambiguous
    trials : the table of the run's trials, whose order the rows take. None for a time course.
    """
    table = read_numeric_table(path, options)
    columns = _resolve_listed_columns(table, options)
    if options.transpose:
        return _read_transposed(table, columns, options)
    if trials and trials.path.samefile(path):
        if not options.columns:
            raise RestabenchError(
                f"{format_path(path)}: it contains both the trials and their responses. "
                "List the responses in the run's 'columns'."
            )
        table = table.select_rows(np.isin(table.line_numbers, trials.line_numbers))
        return _build_responses(table, table.values, columns, [])
    if not trials or len(trials.line_numbers) not in (len(table.values), (~table.is_empty).sum()):
        table = _drop_summary_rows(table, columns)
    match = match_trials(table, trials, options) if trials else None
    if not options.columns:
        shared_columns = match.shared_columns if match else ()
        columns = _drop_label_columns(table, columns, shared_columns, options)
    if match and match.rows is not None:
        values, notes = _scatter_rows(table, match.rows, match.trial_count), match.notes
    elif trials:
        values, notes = _align_to_trials(table, len(trials.line_numbers), options), []
    else:
        values, notes = _align_to_scans(table, options)
    return _build_responses(table, values, columns, notes)


def _build_responses(
    table: NumericTable, values: np.ndarray, columns: list[int], notes: list[str]
) -> FileResponses:
    names = [table.names[column] for column in columns] if table.names else []
    notes = [f"{table.path.name}: {note}" for note in [*table.notes, *notes]]
    return FileResponses(
        values.take(columns, axis=1),
        table.path,
        names=None if is_numbering(names) else names,
        notes=notes,
    )


def _resolve_listed_columns(table: NumericTable, options: TableOptions) -> list[int]:
    """Apply `columns` and `ignore_columns`."""
    column_count = table.values.shape[1]
    if not options.columns and not options.ignore_columns:
        return list(range(column_count))
    names = [table.get_name(i) or str(i + 1) for i in range(column_count)]

    def get_column(name: str | int) -> int:
        key = normalize_column_name(str(name))
        if names.count(key) != 1:
            raise RestabenchError(
                f"{format_path(table.path)}: expected one column {name!r}, found "
                f"{names.count(key)}. {format_suggestion(key, names)}"
            )
        return names.index(key)

    ignored = set(map(get_column, options.ignore_columns or ()))
    listed = map(get_column, options.columns) if options.columns else range(column_count)
    return [column for column in listed if column not in ignored]


def _read_transposed(
    table: NumericTable, columns: list[int], options: TableOptions
) -> FileResponses:
    """Each row is a voxel, and a first column of text names it."""
    table = _drop_summary_rows(table.select_rows(~table.may_be_spacing), columns)
    names = table.texts[0].tolist() if 0 in table.texts and 0 in columns else None
    if not options.columns:
        columns = _drop_label_columns(table, columns, [0] if names else [], options)
    responses = _build_responses(table, table.values, columns, [])
    return responses._replace(values=responses.values.T, names=names)


def _drop_summary_rows(table: NumericTable, columns: list[int]) -> NumericTable:
    """Drop the last rows, from one that is the sum or the mean of those above it."""
    rows = np.flatnonzero(~table.is_empty)
    values = table.values[:, columns[:: 1 + len(columns) // _MAX_SUMMARY_COLUMNS]]
    # Identifiers are integers, and a spreadsheet may or may not sum them.
    is_fractional = (np.nan_to_num(values[rows[: len(rows) // 2 + 1]]) % 1 != 0).any(axis=0)
    values = values[:, is_fractional] if is_fractional.any() else values
    is_labeled = np.zeros(len(values), bool)
    for row in rows[-_MAX_SUMMARY_ROWS:]:
        is_labeled[row] = any(SUMMARY_LABEL.fullmatch(cells[row]) for cells in table.texts.values())
    for position in range(max(3, len(rows) - _MAX_SUMMARY_ROWS), len(rows)):
        row = rows[position]
        is_candidate = is_labeled[row] or (
            position >= MIN_ROWS_PER_RUN and position >= len(rows) - 2
        )
        if is_candidate and _is_summary(
            values[row], values[rows[:position]], bool(is_labeled[row])
        ):
            note = (
                f"Line {table.line_numbers[row]} is the total or mean of the rows above it. "
                "It is left out, with any later line."
            )
            table = table.select_rows(slice(rows[position - 1] + 1))
            return replace(table, notes=[*table.notes, note])
    return table


def _is_summary(row: np.ndarray, above: np.ndarray, is_labeled: bool) -> bool:
    is_usable = np.isfinite(row) & ~np.isinf(above).any(axis=0)
    is_usable &= np.fmax.reduce(above) > np.fmin.reduce(above)
    row, above = row[is_usable], above[:, is_usable]
    if not row.any():
        return is_labeled
    mean, deviation = np.nanmean(above, axis=0), np.nanstd(above, axis=0)
    is_outlier = (np.abs(row - mean) > np.nanmax(np.abs(above - mean), axis=0)).any()
    is_supported = is_labeled or len(row) >= _MIN_COLUMNS_FOR_ROUNDED_MATCH
    tolerance = deviation * (_ROUNDED_TOLERANCE if is_supported else _EXACT_TOLERANCE)
    sum_tolerance = tolerance
    if is_outlier or is_labeled:  # rounding errors add up
        sum_tolerance = 2 * _ROUNDED_TOLERANCE * deviation * np.sqrt(len(above))
    is_sum = (np.abs(row - np.nansum(above, axis=0)) <= sum_tolerance).all()
    return bool(is_sum or (is_supported and (np.abs(row - mean) <= tolerance).all()))


def _drop_label_columns(
    table: NumericTable, columns: list[int], shared_columns: Collection[int], options: TableOptions
) -> list[int]:
    """Drop the columns that label the rows, and reject those that may."""
    values = table.values[~table.is_empty]
    values[np.isinf(values)] = np.nan
    steps = np.diff(values, axis=0)
    is_long = len(values) >= MIN_ROWS_PER_RUN
    is_integer = ~(np.floor(values) < values).any(axis=0)
    is_constant = ~(np.fmax.reduce(values) > np.fmin.reduce(values))
    is_increasing = (steps > 0).all(axis=0) & (len(steps) > 1)
    is_evenly_spaced, steps = is_increasing.copy(), steps[:, is_increasing]
    is_evenly_spaced[is_increasing] = np.isclose(steps, steps[:1], rtol=1e-3).all(axis=0)
    fractional_count = np.count_nonzero(~is_integer & ~is_increasing)
    is_suspect = is_long & (is_evenly_spaced | (is_integer & ~is_constant & (fractional_count > 0)))
    may_be_label = is_integer | is_increasing | is_constant
    dropped = {column for column in shared_columns if is_integer[column]}
    # A measurement that the trial table has too may be a stimulus property or a response.
    suspects = [column for column in columns if column in shared_columns and column not in dropped]
    suspects = suspects if options.ignore_columns is None else []
    for column in columns:
        if column in dropped or not may_be_label[column]:
            continue
        name = table.get_name(column)
        is_label_name = INDEX_COLUMN_NAME.fullmatch(name) or ID_COLUMN_NAME.fullmatch(name)
        cells = table.texts.get(column)
        if cells is not None and len(set(cells[~table.is_empty])) > 1:
            suspects.append(column)
        elif (
            cells is not None
            or table.get_row_positions(column) is not None
            or (name and is_label_name and is_increasing[column])
            or (is_constant[column] and _GROUP_COLUMN_NAME.fullmatch(name))
        ):
            dropped.add(column)
        elif options.ignore_columns is None and (
            is_suspect[column] or (name and is_label_name and not is_constant[column])
        ):
            suspects.append(column)
    if suspects:
        labels = [(table.names and table.names[i]) or str(i + 1) for i in suspects]
        raise RestabenchError(
            f"{format_path(table.path)}: the values of column {format_names(labels)} look like "
            "labels, not responses. List such columns in the run's 'ignore_columns' ([] keeps "
            "all), or list the responses in 'columns'. Rows then pair with scans or trials by "
            "position, unless the table of trials has the same identifier column."
        )
    return [column for column in columns if column not in dropped]


def _scatter_rows(table: NumericTable, positions: np.ndarray, row_count: int) -> np.ndarray:
    """Put each non-empty row at its position among `row_count` rows. The others are NaN."""
    values = np.full((row_count, table.values.shape[1]), np.nan)
    values[positions] = table.values[~table.is_empty]
    return values


def _align_to_trials(table: NumericTable, trial_count: int, options: TableOptions) -> np.ndarray:
    """The number of trials settles whether empty rows count."""
    if options.empty_rows == "skip" or (~table.is_empty).sum() == trial_count:
        return table.values[~table.is_empty]
    return table.values[:trial_count] if table.is_empty[trial_count:].all() else table.values


def _align_to_scans(table: NumericTable, options: TableOptions) -> tuple[np.ndarray, list[str]]:
    """Return one row for each scan. A column that numbers the scans settles their positions."""
    rows = np.flatnonzero(~table.is_empty)
    for column in np.flatnonzero(table.values[rows[-1]] > table.values[rows[0]]).tolist():
        if (positions := table.get_row_positions(column)) is None:
            continue
        # Rows that were blanked at either end have lost their numbers too.
        first, last = table.values[rows[[0, -1]], column]
        is_counted = options.empty_rows != "skip" and first > 1.5 * (last - first) / positions[-1]
        positions = positions + (rows[0] if is_counted else 0)
        gap_count = positions[-1] + 1 - len(positions)
        note = f"Its row numbers skip {gap_count} scans, which are read as censored."
        return _scatter_rows(table, positions, positions[-1] + 1), [note] if gap_count else []
    if options.empty_rows == "skip":
        return table.values[rows], []
    if options.empty_rows is None and table.may_be_spacing.any():
        raise RestabenchError(
            f"{format_path(table.path)}:{table.line_numbers[table.may_be_spacing][0]}: this empty "
            "line is either a censored scan or spacing, and the times of all later scans depend "
            "on which. Set the run's 'empty_rows' to 'censored' or 'skip'."
        )
    return table.values, []
