"""From a file of words to a run, with its sentences and annotations."""

import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import regex

from restabench.datasets.formats.aligners import parse_aligner_json
from restabench.datasets.formats.subtitles import parse_subtitles
from restabench.datasets.formats.textgrid import parse_textgrid
from restabench.datasets.formats.word_tables import parse_word_table
from restabench.datasets.normalization import normalize_words
from restabench.datasets.timed_words import Transcript
from restabench.errors import RestabenchError
from restabench.paths import format_path
from restabench.sampling.schemes import ScanSampling
from restabench.specs.dataset_card import DatasetCard
from restabench.stimuli import sentences
from restabench.stimuli.run import Run, build_trial_run
from restabench.stimuli.spacing import UNSPACED_CHARACTERS

type Annotations = Mapping[str, Sequence[bool]]

# A name in a script without spaces has no word boundary around it.
_SPACED_LETTER = rf"[\w--[{UNSPACED_CHARACTERS}]]"


def read_transcript(
    path: Path,
    words_in: str | Sequence[str] | None = None,
    text: Path | None = None,
    *,
    keep_compounds: bool = True,
) -> Transcript:
    """Read timed words. Every format is parsed, and then normalized by the same rules.

    Parameters
    ----------
    path : a TextGrid, subtitles, an aligner's JSON, or a table
    words_in : the column or the tiers of words, if they do not have standard names
    text : a file with the printed story, from which the words take case and punctuation
    keep_compounds : whether "daisy-chain" in `text` is kept, rather than read as "daisy chain"
    """
    names = [words_in] if isinstance(words_in, str) else list(words_in or ())
    match path.suffix.lower():
        case ".textgrid":
            parsed = parse_textgrid(path, names)
        case ".json":
            parsed = parse_aligner_json(path)
        case ".srt" | ".vtt":
            parsed = parse_subtitles(path)
        case _:
            parsed = parse_word_table(path, names)
    return normalize_words(parsed, path, text, keep_compounds)


def build_run_from_transcript(
    card: DatasetCard, name: str, transcript: Transcript, first_scan_s: float
) -> tuple[Run, list[str]]:
    """Find the sentences of `transcript`, and build the run `name` of `card` from it.

    `first_scan_s` is the start of the first scan, on the clock of the words.
    Returns the run, and notes on how it was read.
    """
    words, onsets_s = transcript.words, transcript.onsets_s
    notes = [f"Run {name!r}: {note}" for note in transcript.notes]
    if transcript.sentence_labels:
        sentence_ends = sentences.find_ends_by_label(transcript.sentence_labels)
    else:
        sentence_ends, sentence_notes = sentences.infer_sentence_ends(
            name, words, onsets_s, transcript.offsets_s
        )
        notes += sentence_notes
    annotations = transcript.annotations
    return build_run(card, name, words, onsets_s, first_scan_s, sentence_ends, annotations), notes


def build_run(
    card: DatasetCard,
    name: str,
    words: Sequence[str],
    onsets_s: Sequence[float],
    first_scan_s: float,
    sentence_ends: Sequence[bool],
    annotations: Annotations | None = None,
) -> Run:
    """Build a run of a time course.

    Parameters
    ----------
    card : gives the TR, the delay already applied to the responses, and the characters' names
    name : the name of the run
    words, onsets_s, sentence_ends : one entry per word
    first_scan_s : the start of the first scan, on the clock of `onsets_s`
    annotations : for each segment, one flag per word
    """
    assert card.tr_s
    # Responses that were shifted earlier were recorded that much later.
    sampling = ScanSampling(onsets_s, card.tr_s, first_scan_s + card.applied_delay_s)
    return Run(name, words, sentence_ends, sampling, _annotate_characters(card, words, annotations))


def build_run_from_trials(
    card: DatasetCard,
    name: str,
    path: Path,
    texts: Sequence[str],
    passages: Sequence[Hashable] | None = None,
    annotations: Annotations | None = None,
) -> Run:
    """Build a run of trials.

    Parameters
    ----------
    card : gives the characters' names
    name : the name of the run
    path : the file of the trials, for error messages
    texts, passages : the text and the passage label of each trial
    annotations : for each segment, one flag per trial
    """
    annotations = _annotate_characters(card, texts, annotations)
    try:
        return build_trial_run(name, texts, passages, annotations)
    except RestabenchError as error:
        raise RestabenchError(f"{format_path(path)}: {error}") from error


def _annotate_characters(
    card: DatasetCard, texts: Sequence[str], annotations: Annotations | None
) -> Annotations:
    """Add the `character` annotation, unless the file already has one."""
    annotations = dict(annotations or {})
    if card.characters:
        # In a text without capitalization, the names have none either.
        is_capitalized = any(word.istitle() for text in texts for word in text.split())
        case_flag = 0 if is_capitalized else regex.IGNORECASE
        names = (unicodedata.normalize("NFC", name) for name in card.characters)
        alternatives = "|".join(map(regex.escape, names))
        name_regex = regex.compile(
            rf"(?<!{_SPACED_LETTER})({alternatives})s?(?!{_SPACED_LETTER})", regex.V1 | case_flag
        )
        annotations.setdefault("character", [bool(name_regex.search(text)) for text in texts])
    return annotations
