"""The one step between every parser and a `Transcript`, so that all formats obey the same rules."""

import math
from collections import Counter
from collections.abc import Sequence
from heapq import merge
from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path
from statistics import median

import numpy as np

from restabench.datasets import tokens
from restabench.datasets.punctuation import restore_punctuation
from restabench.datasets.timed_words import ParsedWords, TimedWord, Transcript
from restabench.datasets.validation import MAX_WORDS_PER_RUN
from restabench.errors import RestabenchError, format_names
from restabench.io.tables import RowProblems
from restabench.io.text import read_limited_text
from restabench.paths import format_path
from restabench.stimuli.sentences import find_ends_by_punctuation, is_punctuated
from restabench.stimuli.spacing import is_mostly_cjk

_MAX_PRINTED_CHARACTERS = 10 * MAX_WORDS_PER_RUN
_MIN_MATCHED_FRACTION = 0.6
_MAX_MEDIAN_WORDS_PER_ENTRY = 2
_MAX_MEDIAN_CJK_CHARACTERS_PER_ENTRY = 6
# Recognizers let adjacent words overlap, and so do speakers who interrupt each other.
_MAX_ONSET_DECREASE_S = 3.0
# More words may share an onset if that is usual in the file, as when they are timed by scan.
_MAX_WORDS_PER_ONSET = 10
_MAX_WORDS_PER_COARSE_ONSET = 20
# A gap that is this many times longer than its untimed words need contains a pause.
_MIN_PAUSE_RATIO = 3


def normalize_words(
    parsed: ParsedWords, path: Path, story_path: Path | None = None, keep_compounds: bool = True
) -> Transcript:
    """Convert the entries of a file to printed words, each with an onset.

    Parameters
    ----------
    parsed : the entries
    path : their file, for error messages
    story_path : the printed story, from which the words take their case and punctuation
    keep_compounds : whether to keep the story's hyphens and its spacing within compounds
    """
    notes = list(parsed.notes)
    if empty_entries := [entry for entry in parsed.words if not entry.text.strip()]:
        notes.append(f"Left out the entries with no word ({_locate(empty_entries, parsed)}).")
    speakers = [
        _convert_entries(list(entries))
        for _, entries in groupby(parsed.words, attrgetter("speaker"))
    ]
    words = list(merge(*speakers, key=attrgetter("start_s")))
    _check_times(words, parsed, path)
    _check_word_counts([word.text for word in words], path)
    words = _apply_printed_text(words, parsed.printed_text, story_path, path, keep_compounds)
    if unknown_count := sum(tokens.is_unknown_word(word.text) for word in words):
        words = [word for word in words if not tokens.is_unknown_word(word.text)]
        notes.append(
            f"Left out {unknown_count} unknown words. The run's 'transcript' restores them."
        )
    untimed_count = sum(math.isnan(word.start_s) for word in words)
    if 2 * untimed_count >= len(words):
        raise RestabenchError(
            f"{format_path(path)}: only {len(words) - untimed_count} of its {len(words)} words "
            "have a time. Align it again."
        )
    if untimed_count:
        notes.append(f"{untimed_count} words had no time, so their onsets are interpolated.")
    return _build_transcript(words, parsed, notes)


def _convert_entries(entries: Sequence[TimedWord]) -> list[TimedWord]:
    entries = tokens.join_subwords(tokens.drop_repeated_entries(entries))
    return tokens.join_word_parts(tokens.drop_markers(entries))


def _get_position(word: TimedWord, parsed: ParsedWords) -> int:
    """Return the line of `word` or, in a format without lines, its number among the entries."""
    index = word.entry_indices[0]
    return parsed.line_numbers[index] if parsed.line_numbers else index + 1


def _locate(words: Sequence[TimedWord], parsed: ParsedWords) -> str:
    positions = format_names([str(_get_position(word, parsed)) for word in words])
    return f"{'line' if parsed.line_numbers else 'number'} {positions}"


def _check_times(words: Sequence[TimedWord], parsed: ParsedWords, path: Path) -> None:
    """Raise one error for the parser's problems, unsorted words and failed alignments."""
    problems = parsed.problems or RowProblems(path)

    def add_problem(word: TimedWord, message: str) -> None:
        position = _get_position(word, parsed)
        problems.add(position, message, is_line=parsed.line_numbers is not None)

    for word in words:
        if math.isnan(word.start_s) and len(word.text.split()) > _MAX_MEDIAN_WORDS_PER_ENTRY:
            add_problem(word, f"{word.text!r:.60} has no time. Time each word, or remove it.")
    timed_words = [word for word in words if not math.isnan(word.start_s)]
    latest_s = -math.inf
    for word in timed_words:
        if latest_s - word.start_s >= _MAX_ONSET_DECREASE_S:
            add_problem(
                word,
                f"{word.start_s:g} s follows {latest_s:g} s. "
                "Sort the words by onset, with one file for each run.",
            )
            latest_s = word.start_s
        latest_s = max(latest_s, word.start_s)
    word_counts = Counter(word.start_s for word in timed_words)
    usual_count = median(word_counts.values()) if word_counts else 0
    max_count = _MAX_WORDS_PER_COARSE_ONSET if usual_count > 1 else _MAX_WORDS_PER_ONSET
    for word in timed_words:
        if (word_count := word_counts.pop(word.start_s, 0)) > max_count:
            add_problem(
                word,
                f"{word_count} words share one timestamp, {word.start_s:g} s, so the alignment "
                "failed. Align this part again.",
            )
    problems.raise_if_any()


def _check_word_counts(texts: Sequence[str], path: Path) -> None:
    if not texts:
        raise RestabenchError(
            f"{format_path(path)}: it has no words. If they are in another column or tier, name it "
            "in the run's 'words_in'."
        )
    if len(texts) > MAX_WORDS_PER_RUN:
        raise RestabenchError(
            f"{format_path(path)}: it has {len(texts):,} words, and the limit for a run is "
            f"{MAX_WORDS_PER_RUN:,}. Split it into several runs."
        )
    if median(len(text.split()) for text in texts) > _MAX_MEDIAN_WORDS_PER_ENTRY or (
        is_mostly_cjk(texts) and median(map(len, texts)) > _MAX_MEDIAN_CJK_CHARACTERS_PER_ENTRY
    ):
        raise RestabenchError(
            f"{format_path(path)}: its timestamps are for whole phrases, but each word needs an "
            "onset. Use a forced aligner, or Whisper's `--word_timestamps True`."
        )


def _apply_printed_text(
    words: list[TimedWord],
    embedded_text: str | None,
    story_path: Path | None,
    path: Path,
    keep_compounds: bool,
) -> list[TimedWord]:
    """Take case and punctuation from `story_path`, or else from the text that `path` embeds."""
    if story_path:
        story = read_limited_text(story_path, _MAX_PRINTED_CHARACTERS)
        restored, matched_fraction = restore_punctuation(words, story, keep_compounds)
        if matched_fraction < _MIN_MATCHED_FRACTION:
            raise RestabenchError(
                f"{format_path(story_path)}: it has only {matched_fraction:.0%} of the words of "
                f"{path.name}, and at least {_MIN_MATCHED_FRACTION:.0%} must match. "
                "Check that it is this run's story."
            )
        return restored
    if embedded_text and not is_punctuated([word.text for word in words]):
        restored, matched_fraction = restore_punctuation(words, embedded_text, keep_compounds)
        if matched_fraction >= _MIN_MATCHED_FRACTION:
            # Gentle aligns a transcript's "[laughs]" as the word "laughs".
            return tokens.join_word_parts(tokens.drop_markers(restored))
    return words


def _build_transcript(
    words: Sequence[TimedWord], parsed: ParsedWords, notes: Sequence[str]
) -> Transcript:
    estimated_onsets_s, step_s = _estimate_onsets(words)
    onsets_s = np.maximum.accumulate(estimated_onsets_s)
    offsets_s = np.array([word.end_s for word in words])
    has_offsets = 2 * np.isfinite(offsets_s).sum() > len(words) and (offsets_s > onsets_s).any()
    estimated_offsets_s = np.minimum(np.append(onsets_s[1:], np.inf), onsets_s + step_s)
    offsets_s = np.where(np.isfinite(offsets_s), offsets_s, estimated_offsets_s)
    labels = parsed.sentence_labels
    return Transcript(
        words=[word.text for word in words],
        onsets_s=onsets_s.tolist(),
        offsets_s=offsets_s.tolist() if has_offsets else None,
        sentence_labels=[labels[word.entry_indices[0]] for word in words] if labels else None,
        annotations={
            name: [any(flags[index] for index in word.entry_indices) for word in words]
            for name, flags in parsed.annotations.items()
        },
        notes=notes,
        raw_onsets_s=[word.start_s for word in words],
    )


def _estimate_onsets(words: Sequence[TimedWord]) -> tuple[np.ndarray, float]:
    """Return the onset of each of `words`, and the median interval between consecutive onsets.

    Untimed words are spread evenly between their neighbors. If a pause lies there too, they stay
    with their sentence, so the pause falls at the last sentence end, or else after them.
    """
    onsets_s = np.array([word.start_s for word in words])
    is_timed = ~np.isnan(onsets_s)
    steps_s = np.diff(onsets_s[is_timed]) / np.diff(np.flatnonzero(is_timed))
    step_s = float(np.median(steps_s[steps_s > 0])) if (steps_s > 0).any() else 0.0
    if is_timed.all():
        return onsets_s, step_s
    onsets_s = np.where(is_timed, onsets_s, [word.segment_start_s for word in words])
    timed_indices = np.flatnonzero(~np.isnan(onsets_s))
    estimates_s = np.interp(np.arange(len(words)), timed_indices, onsets_s[timed_indices])
    sentence_ends = find_ends_by_punctuation([word.text for word in words])
    for left, right in pairwise(timed_indices.tolist()):
        gap_s = onsets_s[right] - onsets_s[left]
        if right - left > 1 and gap_s > _MIN_PAUSE_RATIO * (right - left) * step_s:
            last_before_pause = max(
                (index for index in range(left, right) if sentence_ends[index]), default=right
            )
            for index in range(left + 1, right):
                anchor = left if index <= last_before_pause else right
                estimates_s[index] = onsets_s[anchor] + (index - anchor) * step_s
    # Words before the first timed word, and after the last, continue at the usual rate.
    first, last = timed_indices[0], timed_indices[-1]
    earliest_s = min(0.0, onsets_s[first])
    estimates_s[:first] = np.maximum(onsets_s[first] - step_s * np.arange(first, 0, -1), earliest_s)
    estimates_s[last:] = onsets_s[last] + step_s * np.arange(len(words) - last)
    return estimates_s, step_s
