"""Reading a user's text file, which may be compressed, up to a size limit."""

import bz2
import gzip
import lzma
import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from restabench.errors import RestabenchError, format_cause
from restabench.paths import format_path

MAX_CHARACTERS = 500_000_000

_CHUNK_BYTES = 2**20
# In order of precedence. Windows-1252 is last, because it decodes almost any bytes.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# On charset-normalizer's scale of implausible text. Western text scores about 0, and Cyrillic,
# Greek, Hebrew or East Asian code pages that are decoded as Windows-1252 score higher than this.
_MAX_CP1252_CHAOS = 0.5
_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
}


class UnrecognizedFileError(RestabenchError):
    """A file appears to be the wrong one: it lacks the required fields, or is far too large."""


def read_limited_text(path: Path, max_characters: int = MAX_CHARACTERS) -> str:
    """Read a text file, and convert its line endings to "\\n".

    Parameters
    ----------
    path : a file in UTF-8, Windows-1252, or UTF-16 with a byte order mark. It is decompressed
        if its suffix is .gz, .xz or .bz2.
    max_characters : the size limit after decompression. A larger file is not read to its end.
    """
    from charset_normalizer import from_bytes

    content = _read_bytes(path, max_characters)
    # The library's own threshold and ranking would misjudge short tables in valid UTF-8.
    matches = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > _MAX_CP1252_CHAOS):
        raise RestabenchError(
            f"{format_path(path)}: not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        )
    text = str(match)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def check_character_count(character_count: int, max_characters: int, path: Path) -> None:
    """Raise an error that names `path` if `character_count` exceeds `max_characters`."""
    if character_count > max_characters:
        raise UnrecognizedFileError(
            f"{format_path(path)}: it has over {max_characters:,} characters, which is the limit. "
            "Check that it is the right file, or split it."
        )


def _read_bytes(path: Path, max_characters: int) -> bytearray:
    content, character_count = bytearray(), 0
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                # The encoding is not known yet, so characters are counted as in UTF-8.
                character_count += len(chunk.decode(errors="replace"))
                check_character_count(character_count, max_characters, path)
                content += chunk
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or format_cause(error)
        raise RestabenchError(f"{format_path(path)}: {cause}.") from error
    return content
