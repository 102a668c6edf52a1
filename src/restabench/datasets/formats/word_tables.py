"""Tables of timed words, including BIDS events and Gentle's CSV."""

import math
from collections.abc import Sequence
from itertools import dropwhile, islice
from pathlib import Path

from restabench.datasets.formats.annotations import find_annotations
from restabench.datasets.formats.trial_tables import SENTENCE_ALIASES, get_column_name
from restabench.datasets.timed_words import MISSING_TIMES, ParsedWords, TimedWord
from restabench.datasets.validation import MAX_WORD_FILE_CHARACTERS, MAX_WORDS_PER_RUN
from restabench.errors import RestabenchError
from restabench.io.delimited import MAX_HEADER_LINES, Row, read_table_text, split_rows
from restabench.io.tables import (
    RowProblems,
    Table,
    build_table,
    has_total_row,
    parse_number,
    read_table,
)
from restabench.io.text import UnrecognizedFileError
from restabench.paths import format_path

_WORD_ALIASES = ("word", "words", "token", "text")
_UNITS_PER_SECOND = {"s": 1, "": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1000}
_TIME_STEMS = {
    "onset_s": ("onset", "word_onset", "onset_time", "start", "start_time", "tmin"),
    "offset_s": ("offset", "word_offset", "offset_time", "end", "end_time", "tmax"),
    "duration_s": ("duration",),
}
_TIME_ALIASES = {
    name: [f"{stem}_{unit}".strip("_") for unit in _UNITS_PER_SECOND for stem in stems]
    for name, stems in _TIME_STEMS.items()
}
_GENTLE_HEADER = Row(0, ["word", "aligned_word", "onset_s", "offset_s"])


def parse_word_table(path: Path, column_names: Sequence[str]) -> ParsedWords:
    """Parse the table `path`, with one word per row.

    `column_names` has the column of words, or is empty if that has a standard name.
    """
    word_column = get_column_name(column_names, path) or "word"
    table = _read_word_table(path, word_column, () if column_names else _WORD_ALIASES)
    if "duration_s" in table.columns:
        # BIDS lists other events among the words, with n/a as their word.
        table = table.select_rows([cell != "n/a" for cell in table.columns[word_column]])
    if not table.line_numbers:
        raise RestabenchError(
            f"{format_path(path)}: every word is n/a. Name the column of words in 'words_in'."
        )
    problems, notes = RowProblems(path), []
    onsets_s = _parse_seconds(table, "onset_s", problems)
    timed_onsets_s = [onset_s for onset_s in onsets_s if not math.isnan(onset_s)]
    if not math.isnan(onsets_s[-1]) and has_total_row(timed_onsets_s):
        notes.append(
            f"Left out line {table.line_numbers[-1]}, which holds the total of the onsets."
        )
        table = table.select_rows([line != table.line_numbers[-1] for line in table.line_numbers])
        onsets_s = onsets_s[:-1]
    offsets_s = _parse_offsets(table, onsets_s, problems)
    rows = enumerate(zip(table.columns[word_column], onsets_s, offsets_s, strict=True))
    sentence_labels = None
    if any(table.columns.get("sentence", ())) and word_column != "sentence":
        sentence_labels = _fill_forward(table.columns["sentence"])
    reserved_columns = {word_column, "sentence", "aligned_word", *_TIME_STEMS}
    return ParsedWords(
        words=[TimedWord(text, start_s, end_s, (i,)) for i, (text, start_s, end_s) in rows],
        line_numbers=table.line_numbers,
        sentence_labels=sentence_labels,
        annotations=find_annotations(table, reserved_columns),
        notes=notes,
        problems=problems,
    )


def _read_word_table(path: Path, word_column: str, word_aliases: Sequence[str]) -> Table:
    try:
        return read_table(
            path,
            [word_column, "onset_s"],
            {word_column: word_aliases, "sentence": SENTENCE_ALIASES, **_TIME_ALIASES},
            max_characters=MAX_WORD_FILE_CHARACTERS,
            max_rows=MAX_WORDS_PER_RUN,
        )
    except UnrecognizedFileError:
        if word_aliases and (table := _read_gentle_table(path)):
            return table
        raise


def _read_gentle_table(path: Path) -> Table | None:
    """Gentle's CSV has no header. Its columns are the word, the aligned word, start and end."""
    text = read_table_text(path, MAX_WORD_FILE_CHARACTERS)
    first_lines = [line for line in text.split("\n", MAX_HEADER_LINES)[:MAX_HEADER_LINES] if line]
    for separator in "\t;,":
        first_rows = [line.split(separator) for line in first_lines]
        # A table of only numbers must not pass for one of words.
        word_rows = [cells for cells in first_rows if parse_number(cells[0].strip('"')) is None]
        if 2 * sum(map(_is_gentle_row, word_rows)) > len(first_rows):
            rows = dropwhile(_is_title_row, split_rows(text, separator, path))
            return build_table(path, _GENTLE_HEADER, list(islice(rows, MAX_WORDS_PER_RUN + 1)), {})
    return None


def _is_title_row(row: Row) -> bool:
    return not any(row.cells[2:]) and not _is_gentle_row(row.cells)


def _is_gentle_row(raw_cells: Sequence[str]) -> bool:
    cells = [cell.strip('" ').lower() for cell in raw_cells]
    if len(cells) < len(_GENTLE_HEADER.cells) or any(cells[len(_GENTLE_HEADER.cells) :]):
        return False
    word, aligned_word, start, end, *_ = cells
    is_timed = parse_number(start) is not None and parse_number(end) is not None
    is_unaligned = not start + end and len(word.split()) == 1 and "=" not in word
    has_spelling = aligned_word == "<unk>" or aligned_word[:1] in word
    return has_spelling and (is_timed or is_unaligned)


def _fill_forward(labels: Sequence[str]) -> list[str]:
    """Spreadsheets save merged cells as one label followed by empty cells."""
    filled = list(labels)
    for i in range(1, len(filled)):
        filled[i] = filled[i] or filled[i - 1]
    return filled


def _parse_seconds(table: Table, name: str, problems: RowProblems) -> list[float]:
    units_per_second = _UNITS_PER_SECOND.get(table.original_names[name].rpartition("_")[2], 1)
    values = table.parse_numbers(
        name, MISSING_TIMES, problems, check_thousands=units_per_second > 1
    )
    return [value / units_per_second for value in values]


def _parse_offsets(table: Table, onsets_s: Sequence[float], problems: RowProblems) -> list[float]:
    """Return the end of each word, which is NaN if the table does not give it."""
    if any(map(parse_number, table.columns.get("offset_s", ()))):
        return _parse_seconds(table, "offset_s", problems)
    if any(map(parse_number, table.columns.get("duration_s", ()))):
        pairs = zip(onsets_s, _parse_seconds(table, "duration_s", problems), strict=True)
        return [onset_s + duration_s for onset_s, duration_s in pairs]
    return [math.nan] * len(onsets_s)
