"""The JSON of forced aligners and speech recognizers: Gentle, Whisper and their relatives."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from restabench.datasets.timed_words import MISSING_TIMES, ParsedWords, TimedWord
from restabench.datasets.validation import MAX_WORD_FILE_CHARACTERS
from restabench.errors import RestabenchError, format_cause
from restabench.io.text import UnrecognizedFileError, read_limited_text
from restabench.paths import format_path

_SCHEMA_ERRORS = KeyError, TypeError, AttributeError, ValueError, RecursionError, OverflowError
_TEXT_KEYS = ("punctuated_word", "word", "text")
_START_KEYS = ("start", "start_time", "onset", "onset_s")
_END_KEYS = ("end", "end_time", "offset", "offset_s")


def parse_aligner_json(path: Path) -> ParsedWords:
    """Parse `path`, from Gentle, Whisper, faster-whisper, WhisperX, OpenAI or Transformers."""
    text = read_limited_text(path, MAX_WORD_FILE_CHARACTERS)
    try:
        document = json.loads(text)
        if isinstance(document, list):
            has_segments = any("words" in entry for entry in document)
            document = {"segments" if has_segments else "words": document}
        words = [
            _parse_word(entry, index, segment_start_s)
            for index, (entry, segment_start_s) in enumerate(_iterate_entries(document))
            if entry.get("case") != "not-found-in-transcript"  # Gentle's unidentified speech
        ]
    except json.JSONDecodeError as error:
        raise RestabenchError(
            f"{format_path(path)}:{error.lineno}: not valid JSON: {error.msg}. Export it again."
        ) from error
    except _SCHEMA_ERRORS as error:
        raise UnrecognizedFileError(
            f"{format_path(path)}: found no words with timestamps in the format of Gentle or "
            f"Whisper ({format_cause(error)}). For Whisper, pass `--word_timestamps True`."
        ) from error
    printed_text = document.get("transcript") or document.get("text")
    return ParsedWords(words, printed_text=printed_text if isinstance(printed_text, str) else None)


def _iterate_entries(document: dict[str, Any]) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield each word's entry, with the start of its segment if it is that segment's first."""
    entries = document.get("words") or document.get("chunks")
    for segment in [{"words": entries}] if entries else document["segments"]:
        for index, entry in enumerate(segment["words"]):
            yield entry, segment.get("start") if index == 0 else None


def _parse_word(entry: dict[str, Any], index: int, segment_start_s: Any) -> TimedWord:
    text = entry[next((key for key in _TEXT_KEYS if key in entry), "word")]
    if isinstance(text, dict | list):
        raise TypeError(f"word {index + 1} is not text")
    start_s, end_s = entry.get("timestamp") or [
        next((entry[key] for key in keys if key in entry), None)
        for keys in (_START_KEYS, _END_KEYS)
    ]
    return TimedWord(
        "" if text is None else str(text),
        _parse_time(start_s),
        _parse_time(end_s),
        (index,),
        segment_start_s=_parse_time(segment_start_s),
    )


def _parse_time(value: Any) -> float:
    time_s = math.nan if str(value).lower() in MISSING_TIMES else float(value)
    return time_s if math.isfinite(time_s) else math.nan
