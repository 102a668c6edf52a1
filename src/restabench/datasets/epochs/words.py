"""The words of a run of epochs, from a table, a transcript or the epochs' metadata."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

from restabench.datasets.epochs.metadata import (
    PASSAGE_COLUMNS,
    WORD,
    WORD_ALIASES,
    Columns,
    find_passages,
    get_column,
)
from restabench.datasets.formats.trial_tables import SENTENCE_ALIASES, get_column_name, read_trials
from restabench.datasets.timed_words import Transcript
from restabench.datasets.validation import MAX_WORDS_PER_RUN
from restabench.datasets.words import build_run_from_trials, read_transcript
from restabench.errors import RestabenchError
from restabench.io.tables import read_table
from restabench.paths import format_path
from restabench.specs.dataset_card import DatasetCard, RunCard
from restabench.stimuli import sentences
from restabench.stimuli.run import Run

_TRANSCRIPT_SUFFIXES = (".textgrid", ".json", ".srt", ".vtt")
WORD_FILE_SUFFIXES = (*_TRANSCRIPT_SUFFIXES, ".csv", ".tsv", ".txt", ".xlsx")
_GROUPING_COLUMN = re.compile(r"(item|trial|sent|paragraph|article)(_?(id|no|nr|num|number))?")


@dataclass(frozen=True)
class EpochWords:
    """The words of a run, with one entry for each in every field but `path`.

    path : the file that they were read from
    columns : the words, and the other columns of their table
    transcript : their times, if the file has any
    annotations : the flags of each segment
    """

    path: Path
    columns: Columns
    transcript: Transcript | None = None
    annotations: Mapping[str, Sequence[bool]] = field(default_factory=dict)

    @property
    def onsets_s(self) -> Sequence[float]:
        """The onsets as the file gives them, even where words overlap."""
        assert self.transcript
        return self.transcript.raw_onsets_s or self.transcript.onsets_s


def convert_transcript(path: Path, transcript: Transcript) -> EpochWords:
    """Return the words of `transcript`, which was read from `path`, with no other column."""
    return EpochWords(path, {WORD: transcript.words}, transcript, transcript.annotations)


def read_epoch_words(
    path: Path, run_card: RunCard, story_path: Path | None, requires_onsets: bool
) -> EpochWords:
    """Read the words of a run.

    Parameters
    ----------
    path : a table with a row for each word, or any file of timed words
    run_card : names the column or tier of the words
    story_path : the printed story, from which timed words take their case and punctuation
    requires_onsets : whether epochs will be cut at the words' onsets
    """
    if path.suffix.lower() in _TRANSCRIPT_SUFFIXES:
        return convert_transcript(path, read_transcript(path, run_card.words_in, story_path))
    words = _read_word_table(path, run_card)
    is_required = requires_onsets or story_path is not None
    transcript = None
    # Onsets that are not required only locate the pauses in a text without punctuation.
    with suppress(*() if is_required else (RestabenchError,)):
        transcript = read_transcript(path, run_card.words_in, story_path)
    if transcript and len(transcript.words) == len(words.columns[WORD]):
        columns = {**words.columns, WORD: transcript.words}
        return replace(words, columns=columns, transcript=transcript)
    if not (transcript and is_required):
        return words
    passages = find_passages(words.columns, run_card.passages_in, format_path(path))
    if len(set(passages or ())) > 1 and run_card.passages_in != "all":
        raise RestabenchError(
            f"{format_path(path)}: its {len(words.columns[WORD]):,} rows hold "
            f"{len(transcript.words):,} words, so its passages cannot be assigned. Give each word "
            "one row, or set the run's 'passages_in' to 'all'."
        )
    return convert_transcript(path, transcript)


def _read_word_table(path: Path, run_card: RunCard) -> EpochWords:
    requested = get_column_name(run_card.words_in, path)
    name = requested or WORD
    aliases = {name: () if requested else WORD_ALIASES}
    header = read_table(path, [name], aliases, max_rows=MAX_WORDS_PER_RUN).original_names
    # `read_trials` refuses a column that seems to group the words, unless the card decides.
    is_ambiguous = header.keys().isdisjoint(PASSAGE_COLUMNS) and any(
        map(_GROUPING_COLUMN.fullmatch, header)
    )
    passages_in = run_card.passages_in or (None if is_ambiguous else "all")
    trials = read_trials(path, header[name], passages_in=passages_in)
    # BIDS lists other events among the words, with n/a as their word.
    is_word = [text != "n/a" or "duration" not in header for text in trials.texts]
    columns = {trials.table.original_names[key]: c for key, c in trials.table.columns.items()}
    columns[WORD] = columns.pop(header[name])
    return EpochWords(
        path,
        columns={key: list(compress(cells, is_word)) for key, cells in columns.items()},
        annotations={key: list(compress(f, is_word)) for key, f in trials.annotations.items()},
    )


def build_epoch_run(
    card: DatasetCard, name: str, words: EpochWords, passages_in: str | None
) -> tuple[Run, list[str]]:
    """Build the run `name` of `card`, with a trial for each of `words`, and notes on it.

    `passages_in` is the column of passage labels, "none" or "all".
    """
    texts, transcript = words.columns[WORD], words.transcript
    passages = find_passages(words.columns, passages_in, format_path(words.path))
    run = build_run_from_trials(card, name, words.path, texts, passages, words.annotations)
    notes = [f"Run {name!r}: {note}" for note in transcript.notes] if transcript else []
    columns = (
        words.columns[key] for key in ("sentence", *SENTENCE_ALIASES) if key in words.columns
    )
    if labels := next(columns, transcript.sentence_labels if transcript else None):
        trial_ends = sentences.find_ends_by_label(labels)
    elif transcript and len(set(run.passage_starts)) == 1 and not sentences.is_punctuated(texts):
        trial_ends, pause_notes = sentences.infer_sentence_ends(
            name, texts, transcript.onsets_s, transcript.offsets_s
        )
        notes += pause_notes
    else:
        return run, notes
    ends = list(run.sentence_ends)
    for unit, is_end in zip(run.units, trial_ends, strict=True):
        ends[unit.stop - 1] |= is_end
    return replace(run, sentence_ends=ends), notes


def get_covariate_cells(words: EpochWords, names: Sequence[str]) -> dict[str, Sequence[str]]:
    """Return the columns `names` of `words`."""
    return {name: get_column(words.columns, name, format_path(words.path)) for name in names}
