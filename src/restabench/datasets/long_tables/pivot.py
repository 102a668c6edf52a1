"""From the rows of a long table to its words in order, and a response matrix for each subject."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from restabench.datasets.long_tables.rows import (
    build_row_error,
    format_location,
    get_distinct_cells,
    match_conditions,
    parse_column,
    read_rows,
)
from restabench.datasets.long_tables.word_responses import WordResponses
from restabench.datasets.validation import MAX_UNITS_PER_RUN, check_response_size
from restabench.errors import RestabenchError
from restabench.paths import format_path
from restabench.specs.word_level import LongTable


def read_long_table(
    layout: LongTable, paths: Sequence[Path], words_path: Path | None, covariates: Sequence[str]
) -> WordResponses:
    """Read the tables `paths`, and pivot them as `layout` describes.

    The text and the `covariates` come from the table `words_path`, or else from those tables.
    """
    return pivot_rows(layout, *read_tables(layout, paths, words_path, covariates), covariates)


def read_tables(
    layout: LongTable, paths: Sequence[Path], words_path: Path | None, covariates: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the rows of `paths` and of `words_path`, with `covariates` and `layout`'s columns."""
    keys = _list_key_columns(layout)
    text_columns = [*keys, layout.word, *covariates]
    columns = [layout.subject, *keys, *layout.responses, *layout.select, *layout.valid]
    if layout.region:
        columns.append(layout.region)
    if words_path is None:
        return read_rows(paths, [*columns, *text_columns]), None
    rows = read_rows(paths, columns, [layout.word])
    return rows, read_rows([words_path], text_columns, layout.select)


def pivot_rows(
    layout: LongTable, rows: pd.DataFrame, word_rows: pd.DataFrame | None, covariates: Sequence[str]
) -> WordResponses:
    """Order the words, and arrange each subject's responses by word.

    Parameters
    ----------
    layout : the meaning of the columns, and the filters
    rows : one for each subject and word, from `read_tables`
    word_rows : one for each word. If None, the words are those of `rows`.
    covariates : columns with one value for each word
    """
    label = format_path(Path(rows.index[0][0]))
    rows = _filter_rows(rows, match_conditions(rows, layout.select), "select", label)
    if word_rows is None:
        word_rows = rows
    else:
        conditions = {name: value for name, value in layout.select.items() if name in word_rows}
        word_rows = _filter_rows(
            word_rows, match_conditions(word_rows, conditions), "select", label
        )
    words, word_keys = _order_words(layout, word_rows, covariates)
    if word_rows is rows:
        _check_no_gaps(layout, words, word_keys)

    rows = _filter_rows(rows, match_conditions(rows, layout.valid), "valid", label)
    word_indices = _locate_words(layout, rows, words, word_keys)
    subjects, subject_indices = _index_labels(rows, layout.subject, layout.anonymize)
    regions, region_indices = layout.responses, np.zeros(len(rows), int)
    if layout.region:
        regions, region_indices = _index_labels(rows, layout.region)
    shape = len(subjects), len(words), len(regions)
    check_response_size([shape[0] * shape[1], shape[2]], label)
    cell_indices = np.ravel_multi_index((subject_indices, word_indices, region_indices), shape)
    _check_no_duplicates(rows, cell_indices)

    values = np.full(shape, np.nan, np.float32)
    for offset, name in enumerate(layout.responses):
        values.flat[cell_indices + offset] = _parse_responses(rows, name, layout.log)
    notes = _mask_incomplete_rows(values)
    return WordResponses(
        texts=words[layout.word].tolist(),
        passages=_index_passages(layout, word_keys).tolist(),
        covariates={name: words[name].tolist() for name in covariates},
        subjects=subjects,
        regions=regions,
        values=values,
        notes=notes,
    )


def _list_key_columns(layout: LongTable) -> list[str]:
    return [*(layout.passage or []), *([layout.position] if layout.position else [])]


def _filter_rows(rows: pd.DataFrame, mask: np.ndarray, key: str, label: str) -> pd.DataFrame:
    if not mask.any():
        raise RestabenchError(f"{label}: no row meets the conditions of {key!r}. Check them.")
    return rows if mask.all() else rows[mask]


def _get_sort_key(label: str) -> list[str | int]:
    """Order the numbers within labels by value, so that `item2` precedes `item10`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d{1,18})", label))]


def _index_labels(
    rows: pd.DataFrame, name: str, anonymize: bool = False
) -> tuple[list[str], np.ndarray]:
    """Return the sorted labels in the column `name`, and each row's index into them."""
    cells, codes = get_distinct_cells(rows, name)
    if "" in cells:
        message = f"{name} is empty. Fill it in, or remove the row."
        raise build_row_error(rows, codes == cells.index(""), message)
    if anonymize:
        return [f"{index + 1:03}" for index in range(len(cells))], codes
    # A table that has passed through a data frame may have 3.0 for 3.
    cells = [re.sub(r"^(\d+)[.,]0$", r"\1", cell) for cell in cells]
    indices = {label: i for i, label in enumerate(sorted(set(cells), key=_get_sort_key))}
    return list(indices), np.array([indices[cell] for cell in cells])[codes]


def _build_keys(layout: LongTable, rows: pd.DataFrame) -> pd.MultiIndex:
    """Return the passage labels and the position of each row. Their codes are in reading order."""
    levels = [_index_labels(rows, name) for name in layout.passage or []]
    if layout.position:
        codes, positions = pd.factorize(parse_column(rows, layout.position, False), sort=True)
        levels.append((positions, codes))
    return pd.MultiIndex(*zip(*levels, strict=True))


def _order_words(
    layout: LongTable, rows: pd.DataFrame, covariates: Sequence[str]
) -> tuple[pd.DataFrame, pd.MultiIndex]:
    """Return the first row of each word, in reading order, and its key."""
    for name in layout.passage or []:
        _check_passage_labels(rows, name)
    keys = _build_keys(layout, rows)
    flat_codes = np.ravel_multi_index(keys.codes, keys.levshape)
    _, first_rows, word_indices = np.unique(flat_codes, return_index=True, return_inverse=True)
    if len(first_rows) > MAX_UNITS_PER_RUN:
        raise RestabenchError(
            f"{format_path(Path(rows.index[0][0]))}: it has {len(first_rows):,} distinct words, "
            f"and the limit is {MAX_UNITS_PER_RUN:,}. Read some of its passages, with 'select'."
        )
    for name in (layout.word, *covariates):
        cells, codes = get_distinct_cells(rows, name)
        if name == layout.word and "" in cells:
            message = f"{name} is empty. Fill it in, or remove the row."
            raise build_row_error(rows, codes == cells.index(""), message)
        if (differs := codes != codes[first_rows][word_indices]).any():
            row = int(differs.argmax())
            other_row = first_rows[word_indices[row]]
            hint = "A covariate must be the same for every subject."
            if name == layout.word:
                hint = "If the text differs by condition, add that column to 'passage'."
            message = (
                f"{name} is {cells[codes[row]]!r:.60}, but {cells[codes[other_row]]!r:.60} at "
                f"{format_location(rows, other_row)}, which has the same "
                f"{' and '.join(_list_key_columns(layout))}. {hint}"
            )
            raise build_row_error(rows, differs, message)
    return rows.iloc[first_rows], keys[first_rows]


def _check_passage_labels(rows: pd.DataFrame, name: str) -> None:
    """A stray label among numbers, such as `NA`, would become a passage of its own."""
    cells, codes = get_distinct_cells(rows, name)
    is_text = np.array([not re.fullmatch(r"-?[0-9.,]+", cell) for cell in cells])[codes]
    if is_text.sum() == 1 and len(cells) > 2:
        cell = cells[codes[is_text.argmax()]]
        message = f"{name} is {cell!r:.60}, but a number in every other row. Correct it."
        raise build_row_error(rows, is_text, message)


def _index_passages(layout: LongTable, word_keys: pd.MultiIndex) -> np.ndarray:
    passage_codes = np.array(word_keys.codes)[: len(layout.passage or [])]
    return np.cumsum([0, *np.diff(passage_codes).any(axis=0)])


def _check_no_gaps(layout: LongTable, words: pd.DataFrame, word_keys: pd.MultiIndex) -> None:
    """A word that was removed for every subject would be absent from the model's input."""
    if not layout.position:
        return
    positions = np.asarray(word_keys.get_level_values(-1))
    is_start = np.diff(_index_passages(layout, word_keys), prepend=-1) > 0
    previous = np.roll(positions, 1)
    has_gap = ~is_start & (positions - previous > 1)
    if len(np.unique(positions)) < len(positions):  # positions restart in each passage
        has_gap |= is_start & (positions > min(positions.min(), 1))
    if has_gap.any():
        position = positions[has_gap.argmax()]
        message = (
            f"no row has the word before {layout.position} {position:g} of this passage, so the "
            "model would read an incomplete text. Keep rejected rows and filter them with "
            "'valid', or name a table with the whole text in 'words'."
        )
        raise build_row_error(words, has_gap, message)


def _locate_words(
    layout: LongTable, rows: pd.DataFrame, words: pd.DataFrame, word_keys: pd.MultiIndex
) -> np.ndarray:
    """Return the index of each row's word, after checking that both tables agree on it."""
    indices: np.ndarray = word_keys.get_indexer(_build_keys(layout, rows))
    key_names = " and ".join(_list_key_columns(layout))
    if (indices < 0).any():
        message = f"the table of 'words' has no row with this {key_names}. Add it."
        raise build_row_error(rows, indices < 0, message)
    if layout.word in rows:
        actual = rows[layout.word].to_numpy(object)
        expected = words[layout.word].to_numpy(object)[indices]
        if (differs := actual != expected).any():
            row = int(differs.argmax())
            message = (
                f"{layout.word} is {actual[row]!r:.60}, but {expected[row]!r:.60} at "
                f"{format_location(words, indices[row])}, which has the same {key_names}. "
                "Check that both tables number the words alike."
            )
            raise build_row_error(rows, differs, message)
    return indices


def _check_no_duplicates(rows: pd.DataFrame, cell_indices: np.ndarray) -> None:
    if (is_duplicate := pd.Index(cell_indices).duplicated()).any():
        first_row = int((cell_indices == cell_indices[is_duplicate.argmax()]).argmax())
        message = (
            f"this subject already has a response to this word, at "
            f"{format_location(rows, first_row)}. Keep one with 'select', or name the column that "
            "distinguishes them in 'passage' or 'region'."
        )
        raise build_row_error(rows, is_duplicate, message)


def _parse_responses(rows: pd.DataFrame, name: str, should_log: bool) -> np.ndarray:
    values = parse_column(rows, name)
    if not should_log:
        return values
    if (values <= 0).any():
        message = (
            f"{name} is {values[values <= 0][0]:g}, which has no logarithm. To treat such rows as "
            f"missing, add 'valid: {{{name}: {{above: 0}}}}'."
        )
        raise build_row_error(rows, values <= 0, message)
    return np.log(values)


def _mask_incomplete_rows(values: np.ndarray) -> list[str]:
    """Where a subject lacks some columns of a word, set the others to NaN. Return notes."""
    is_nan = np.isnan(values)
    has_column = ~is_nan.all(axis=1, keepdims=True)
    is_incomplete = (is_nan & has_column).any(axis=2) & ~is_nan.all(axis=2)
    if not is_incomplete.any():
        return []
    values[is_incomplete] = np.nan
    return [f"{is_incomplete.sum():,} rows lack some of their responses, and count as missing."]
