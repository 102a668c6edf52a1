"""Opening a file of word vectors, which may be compressed."""

import gzip
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from restabench.errors import RestabenchError, format_suggestion
from restabench.io.archives import iterate_members, wrap_archive_errors
from restabench.models.static.formats import (
    FASTTEXT_MAGIC,
    FastTextTable,
    TextTable,
    VectorTable,
    Word2VecTable,
)
from restabench.models.weight_files import DAMAGED_FILE_HINT
from restabench.paths import format_path, get_cache_directory


def read_vectors(
    path: Path, member: str | None = None, max_words: int | None = None
) -> VectorTable:
    """Index a file of GloVe, word2vec or fastText vectors.

    Parameters
    ----------
    path : a text or binary file, plain or in a .gz or .zip
    member : the file to read, if `path` is a zip archive of several
    max_words : index only this many words from the start of the file
    """
    filename = str(format_path(path))
    with wrap_archive_errors(path), _open_decompressed(path, member) as (inner_name, file):
        if file.seek(0, os.SEEK_END) == 0:
            raise RestabenchError(f"{filename}: the file is empty. {DAMAGED_FILE_HINT}")
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        if data[: len(FASTTEXT_MAGIC)] == FASTTEXT_MAGIC:
            return FastTextTable(data, filename, max_words)
        if inner_name.lower().endswith(".bin"):
            return Word2VecTable(data, filename, max_words)
        return TextTable(data, filename, max_words)
    except EOFError as error:
        raise RestabenchError(
            f"{filename}: the file is truncated ({error}). {DAMAGED_FILE_HINT}"
        ) from error


@contextmanager
def _open_decompressed(path: Path, member: str | None) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and an open file of the content of `path`."""
    suffix = path.suffix.lower()
    if suffix not in (".gz", ".zip"):
        with path.open("rb") as file:
            yield path.name, file
        return
    # The copy is in the cache directory, since /tmp may be in memory.
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=get_cache_directory()) as copy:
        if suffix == ".gz":
            inner_name = path.stem
            with gzip.open(path) as compressed:
                shutil.copyfileobj(compressed, copy)
        else:
            inner_name = _select_member(path, member)
            for name, content in iterate_members(path):
                if name == inner_name:
                    shutil.copyfileobj(content, copy)
        yield inner_name, copy


def _select_member(archive: Path, requested: str | None) -> str:
    names = [name for name, _ in iterate_members(archive) if not name.startswith("__MACOSX/")]
    if requested in names or (requested is None and len(names) == 1):
        return requested or names[0]
    reason = f"has no {requested!r}" if requested else "has several files: set `member` to one"
    hint = format_suggestion(requested or "", names)
    raise RestabenchError(f"{format_path(archive)} {reason}. {hint}")
