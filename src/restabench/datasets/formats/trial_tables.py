"""Tables of trials: one sentence or word per row, grouped into passages."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import median

from restabench.datasets.formats.annotations import find_annotations
from restabench.datasets.validation import MAX_UNITS_PER_RUN
from restabench.errors import RestabenchError, format_names
from restabench.io.tables import (
    RowProblems,
    Table,
    has_total_row,
    normalize_column_name,
    parse_number,
    read_table,
)
from restabench.paths import format_path
from restabench.stimuli.sentences import find_ends_by_punctuation

SENTENCE_ALIASES = ("sentence_id", "sentence_number", "sentence_index")

_TEXT_ALIASES = ("text", "stimulus", "word", "sentence", "sentences")
_PASSAGE_ALIASES = ("passage_id", "passage_index", "passage_label", "passage_group")
_NUMBERING_SUFFIX = r"(_?(id|no|nr|num|number|index|idx|name))?"
# Names that suggest, but do not prove, that a column groups the rows into texts.
_STORY_COLUMN = re.compile(f"(passage|story|paragraph|article|document|doc){_NUMBERING_SUFFIX}")
_ITEM_COLUMN = re.compile(f"(item|trial|text|sent|sentence){_NUMBERING_SUFFIX}")
_TOTAL_LABEL = re.compile(r"((grand )?totals?|totale|totaal|sum|summe|suma|somme|gesamt):?", re.I)
_TOTAL_TOLERANCE = 1e-4
_MIN_WORDS_PER_SENTENCE = 3


@dataclass(frozen=True)
class Trials:
    """The rows of a trial table. Every field except `notes` has one entry per trial.

    Attributes
    ----------
    texts : the text of each trial
    passages : the passage label of each trial, or None if each is a passage by itself
    annotations : for each segment, one flag per trial
    columns : the cells of each requested extra column, by the name that it was requested with
    table : every column of these rows, with their line numbers
    notes : how the file was read
    """

    texts: Sequence[str]
    passages: Sequence[str] | None
    annotations: dict[str, list[bool]]
    columns: dict[str, list[str]]
    table: Table
    notes: Sequence[str] = ()


def read_trials(
    path: Path,
    words_in: str | Sequence[str] | None,
    response_columns: Sequence[str] = (),
    *,
    extra_columns: Sequence[str] = (),
    passages_in: str | None = None,
) -> Trials:
    """Read a table with one trial per row.

    Parameters
    ----------
    path : the table
    words_in : the column of texts, if it does not have a standard name
    response_columns : columns that contain responses, and so are not annotations
    extra_columns : other columns to return, such as covariates
    passages_in : the column of passage labels, if it does not have a standard name. With "none",
        each row is a passage, and with "all", the table is one.
    """
    requested_column = get_column_name(words_in, path)
    text_column = requested_column or "text"
    aliases: dict[str, Sequence[str]] = {text_column: () if requested_column else _TEXT_ALIASES}
    aliases.setdefault("passage", _PASSAGE_ALIASES)
    table = read_table(path, [text_column], aliases, max_rows=MAX_UNITS_PER_RUN)
    notes = []
    if _ends_with_totals(table, text_column):
        notes.append(f"Left out line {table.line_numbers[-1]}, which holds the columns' totals.")
        table = table.select_rows([line != table.line_numbers[-1] for line in table.line_numbers])
    texts, problems = table.columns[text_column], RowProblems(path)
    for line_number, text in zip(table.line_numbers, texts, strict=True):
        if not text:
            problems.add(line_number, "the text is empty. Fill it in, or remove the row.")
    problems.raise_if_any()
    reserved_columns = {text_column, "passage", "sentence", *SENTENCE_ALIASES}
    reserved_columns.update(map(normalize_column_name, [*response_columns, passages_in or ""]))
    return Trials(
        texts=texts,
        passages=_find_passages(table, text_column, passages_in),
        annotations=find_annotations(table, reserved_columns),
        columns={name: table.get_column(name) for name in extra_columns},
        table=table,
        notes=notes,
    )


def get_column_name(words_in: str | Sequence[str] | None, path: Path) -> str | None:
    """Return the normalized name of the one column that `words_in` selects in the table `path`."""
    names = [words_in] if isinstance(words_in, str) else words_in or []
    if len(names) > 1:
        raise RestabenchError(
            f"{format_path(path)}: 'words_in' lists {len(names)} names, but a table has one column "
            "of words. Keep one."
        )
    return normalize_column_name(names[0]) if names else None


def is_running_text(texts: Sequence[str]) -> bool:
    """Return whether the trials `texts` are single words that form sentences."""
    sentence_count = sum(find_ends_by_punctuation(texts)) if _are_words(texts) else 0
    return 1 < sentence_count <= len(texts) / _MIN_WORDS_PER_SENTENCE


def _ends_with_totals(table: Table, text_column: str) -> bool:
    """A row of totals has a label such as "Total" and a sum, or is the sum of most columns."""
    *texts, last_text = table.columns[text_column]
    if len(texts) < 2:
        return False
    numeric_columns = []
    for cells in table.columns.values():
        values = [parse_number(cell) for cell in cells]
        if values[-1] is not None and math.isfinite(values[-1]):
            numeric_columns.append([value for value in values if value and math.isfinite(value)])
    numeric_columns = [values for values in numeric_columns if len(values) > 2]
    has_label = any(
        _TOTAL_LABEL.fullmatch(cells[-1]) and not any(map(_TOTAL_LABEL.fullmatch, cells[:-1]))
        for cells in table.columns.values()
    )
    if has_label and not _are_words(texts) and len(last_text.split()) <= 2:
        return True
    if has_label or not last_text:
        return any(
            math.isclose(last, math.fsum(terms), rel_tol=_TOTAL_TOLERANCE)
            for *terms, last in numeric_columns
        )
    return 2 * sum(map(has_total_row, numeric_columns)) > len(numeric_columns)


def _find_passages(table: Table, text_column: str, passages_in: str | None) -> list[str] | None:
    """Return the passage label of each row, or None if each row is a passage."""
    if passages_in == "none":
        return None
    if passages_in == "all":
        return ["all"] * len(table.line_numbers)
    are_words = table.original_names[text_column] == "word" or _are_words(
        table.columns[text_column]
    )
    # In a table of single words, the sentences serve as passages.
    names = ["passage", "sentence", *SENTENCE_ALIASES] if are_words else ["passage"]
    columns = (
        table.columns[name] for name in names if name in table.columns and name != text_column
    )
    labels = table.get_column(passages_in) if passages_in else next(columns, None)
    if labels is None:
        _check_rows_are_unrelated(table, text_column, are_words)
        return None
    return ["" if label == "n/a" else label for label in labels]


def _check_rows_are_unrelated(table: Table, text_column: str, are_words: bool) -> None:
    """Without passages no row has any context, which is wrong for the rows of a running text."""
    texts = table.columns[text_column]
    grouping_columns = [name for name, cells in table.columns.items() if _has_groups(cells)]
    likely_columns = [
        name
        for name in grouping_columns
        if _STORY_COLUMN.fullmatch(name) or (are_words and _ITEM_COLUMN.fullmatch(name))
        if name != text_column and not _repeats_one_text(table.columns[name], texts)
    ]
    if likely_columns or is_running_text(texts):
        candidates = format_names(likely_columns or grouping_columns)
        raise RestabenchError(
            f"{format_path(table.path)}: its rows seem to form longer texts, but no column is "
            "called 'passage', so a model would read each row without context. Set the run's "
            f"'passages_in' to the column of passages{f' ({candidates}?)' if candidates else ''}, "
            "to 'all' if the table is one text, or to 'none' if the rows are unrelated."
        )


def _are_words(texts: Sequence[str]) -> bool:
    """In scripts without spaces, a sentence differs from a word in its length."""
    return median(len(text.split()) for text in texts) == 1 and (
        all(map(str.isascii, texts)) or median(map(len, texts)) < 10
    )


def _has_groups(labels: Sequence[str]) -> bool:
    """Return whether equal `labels` are mostly adjacent, as those of passages are."""
    return 2 * sum(1 for _ in groupby(labels)) <= len(labels) and any(labels)


def _repeats_one_text(labels: Sequence[str], texts: Sequence[str]) -> bool:
    """An item that is one stimulus, presented several times, is not a passage."""
    return len(set(zip(labels, texts, strict=True))) == len(set(labels))
