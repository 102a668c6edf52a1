"""Which word each epoch belongs to, from the metadata and the drop log of `mne.Epochs`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from restabench.errors import RestabenchError, format_suggestion
from restabench.io.tables import normalize_column_name, parse_number

WORD = "word"
WORD_ALIASES = ("words", "token", "text", "stimulus")
PASSAGE_COLUMNS = (
    *("passage", "passage_id", "passage_index", "passage_label", "story", "story_id"),
    *("sentence", "sentence_id", "sentence_number", "sentence_index"),
)

_INDEX_COLUMNS = ("word_index", "word_idx", "word_id")

# The cells of each column, by its normalized name. The column of words is named `WORD`.
type Columns = Mapping[str, Sequence[str]]


class EpochMetadata(NamedTuple):
    """One subject's epochs, without their values.

    label : their name in error messages
    columns : one cell for each epoch
    event_indices : (epoch_count,), the index of each epoch among the original epochs
    event_count : the number of original epochs, including those that were rejected
    """

    label: str
    columns: Columns
    event_indices: np.ndarray
    event_count: int


def extract_metadata(epochs: Any, words_in: str | None, label: str) -> EpochMetadata:
    """Convert the metadata of the `mne.Epochs` `epochs`, which errors call `label`, to text.

    `words_in` is the column of words, if it does not have a standard name.
    """
    columns = {}
    if epochs.metadata is not None:
        for name, values in epochs.metadata.items():
            cells = values.astype(object).where(values.notna(), "")
            columns[normalize_column_name(str(name))] = [str(cell).strip() for cell in cells]
    candidates = [normalize_column_name(words_in or WORD), WORD, *WORD_ALIASES]
    if word_column := next((name for name in candidates if name in columns), None):
        columns[WORD] = columns.pop(word_column)
    # An ignored event, such as a button press, never was an epoch.
    is_epoch = np.array([reasons != ("IGNORED",) for reasons in epochs.drop_log])
    event_indices = (np.cumsum(is_epoch) - 1)[epochs.selection]
    return EpochMetadata(label, columns, event_indices, int(is_epoch.sum()))


def get_column(columns: Columns, name: str, label: str) -> Sequence[str]:
    """Return the column `name` of `columns`, which errors call `label`."""
    if (key := normalize_column_name(name)) not in columns:
        raise RestabenchError(
            f"{label}: it has no column {name!r}. {format_suggestion(name, columns)}"
        )
    return columns[key]


def collect_words(subjects: Sequence[EpochMetadata], hint: str) -> Columns:
    """Reconstruct the table of words from the metadata of `subjects`, who may each lack some.

    `hint` tells how to provide the whole text instead, for errors.
    """
    for subject in subjects:
        if WORD not in subject.columns:
            raise RestabenchError(f"{subject.label}: its metadata has no column 'word'. {hint}")
    indices, word_count = _index_words(subjects)
    sources: dict[int, tuple[EpochMetadata, int]] = {}
    for subject, subject_indices in zip(subjects, indices, strict=True):
        for epoch, index in enumerate(subject_indices.tolist()):
            first, first_epoch = sources.setdefault(index, (subject, epoch))
            actual, expected = subject.columns[WORD][epoch], first.columns[WORD][first_epoch]
            if actual != expected:
                raise RestabenchError(
                    f"{subject.label}: word {index + 1} is {actual!r:.60}, but {expected!r:.60} in "
                    f"{first.label}. {hint}"
                )
    if len(sources) < word_count:
        raise RestabenchError(
            f"{subjects[0].label}: {word_count - len(sources):,} of the {word_count:,} words are "
            "in no subject's metadata, because their epochs were dropped, so a model would read "
            f"an incomplete text. {hint}"
        )
    rows = [sources[index] for index in range(word_count)]
    return {
        name: [subject.columns[name][epoch] for subject, epoch in rows]
        for name in subjects[0].columns
        if all(name in subject.columns for subject in subjects)
    }


def _index_words(subjects: Sequence[EpochMetadata]) -> tuple[list[np.ndarray], int]:
    """Return the index of each subject's epochs in the text, and the length of the text."""
    event_count = max(subject.event_count for subject in subjects)
    for name in _INDEX_COLUMNS:
        columns = [subject.columns.get(name, [""]) for subject in subjects]
        if all(
            len(set(cells)) == len(cells) and all(map(str.isdecimal, cells)) for cells in columns
        ):
            numbers = [np.array(cells, np.int64) for cells in columns]
            first = min(1, *(int(values.min()) for values in numbers))
            word_count = max(int(values.max()) for values in numbers) + 1 - first
            return [values - first for values in numbers], max(word_count, event_count)
    return [subject.event_indices for subject in subjects], event_count


def match_epochs(
    words: Columns, epochs: EpochMetadata, match_on: Sequence[str] | None = None
) -> np.ndarray:
    """Return the index of each word's epoch, or -1 if it has none: (word_count,).

    Parameters
    ----------
    words : the table of all words
    epochs : one subject's epochs
    match_on : columns that identify a word in both. By default, epochs are matched by their
        original order if the words agree, and otherwise on the columns that both have.
    """
    word_count, epoch_count = len(words[WORD]), len(epochs.event_indices)
    if match_on:
        for name in match_on:
            get_column(words, name, "the table of words")
            get_column(epochs.columns, name, epochs.label)
        candidates = [_join_rows(words, epochs.columns, [*map(normalize_column_name, match_on)])]
    else:
        candidates = [
            np.arange(word_count) if epoch_count == word_count else None,
            epochs.event_indices if epochs.event_count == word_count else None,
            _join_rows(words, epochs.columns, _list_shared_columns(words, epochs.columns)),
        ]
    for rows in candidates:
        if rows is not None and _have_same_words(words, epochs.columns, rows):
            epoch_indices = np.full(word_count, -1)
            epoch_indices[rows] = np.arange(epoch_count)
            return epoch_indices
    raise RestabenchError(
        f"{epochs.label}: its {epoch_count:,} epochs do not match the {word_count:,} words, by "
        "their order or by the columns that both have. Give both a column that identifies each "
        "word (in a card, name it in 'match_on' under 'epochs'), and check that the words agree."
    )


def _normalize_cell(cell: str) -> str | float:
    """A number keeps its value through FIF's 10 digits, and a word ignores case and punctuation."""
    number = parse_number(cell) if any(map(str.isdigit, cell)) else None
    return "".join(filter(str.isalnum, cell)).casefold() if number is None else round(number, 6)


def _list_shared_columns(words: Columns, epochs: Columns) -> list[str]:
    """List the columns of both, except those with a subject's own values, such as onsets."""
    return [
        name
        for name in words
        if name in epochs
        and set(map(_normalize_cell, epochs[name])) <= set(map(_normalize_cell, words[name]))
    ]


def _join_rows(words: Columns, epochs: Columns, names: Sequence[str]) -> np.ndarray | None:
    """Return the row of `words` for each epoch, if the columns `names` give each its own."""
    word_keys, epoch_keys = (
        list(zip(*(map(_normalize_cell, columns[name]) for name in names), strict=True))
        for columns in (words, epochs)
    )
    rows = {key: row for row, key in enumerate(word_keys)}
    is_one_to_one = len(rows) == len(word_keys) and len(set(epoch_keys)) == len(epoch_keys)
    if not names or not is_one_to_one or not set(epoch_keys) <= rows.keys():
        return None
    return np.array([rows[key] for key in epoch_keys])


def _have_same_words(words: Columns, epochs: Columns, rows: np.ndarray) -> bool:
    """An empty cell agrees with any word, since pandas reads the words `NA` and `null` so."""
    return WORD not in epochs or all(
        not cell or _normalize_cell(cell) == _normalize_cell(words[WORD][row])
        for cell, row in zip(epochs[WORD], rows.tolist(), strict=True)
    )


def find_passages(words: Columns, passages_in: str | None, label: str) -> Sequence[str] | None:
    """Return the passage label of each of `words`, or None if each is a passage.

    `passages_in` is a column, "none" or "all". By default, it is a column with a standard name, or
    else "all". `label` names `words` in errors.
    """
    passages_in = passages_in or next((name for name in PASSAGE_COLUMNS if name in words), "all")
    if passages_in == "none":
        return None
    if passages_in == "all":
        return ["all"] * len(words[WORD])
    return get_column(words, passages_in, label)
