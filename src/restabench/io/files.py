"""Text files, hashes, portable file names and atomic writes."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from restabench.errors import RestabenchError
from restabench.paths import PACKAGE_DIRECTORY, format_path

_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d")


def read_text(path: Path) -> str:
    """Read `path` as UTF-8, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise RestabenchError(
            f"{format_path(path)}: not UTF-8 text ({error}). Save it as UTF-8."
        ) from error
    except OSError as error:
        raise RestabenchError(f"{format_path(path)}: {error.strerror}. Check the path.") from error


def compute_digest(*parts: object) -> str:
    """Return the SHA-256 of `parts`, which must be serializable as JSON."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def fingerprint_files(paths: Iterable[Path]) -> str:
    """Hash the location, size and timestamps of `paths`, without reading their content."""
    stats = {str(path.resolve()): path.stat() for path in paths}
    return compute_digest(
        {name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()}
    )


def fingerprint_source_tree() -> str:
    """Fingerprint this package's modules. A checkout changes while its version does not."""
    return fingerprint_files(PACKAGE_DIRECTORY.rglob("*.py"))


def sanitize_filename(name: str) -> str:
    """Convert `name` to a portable file name. Distinct names stay distinct, even ignoring case."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60]
    if slug and slug == name and not _RESERVED_ON_WINDOWS.fullmatch(slug):
        return slug
    return f"{slug or 'x'}_{compute_digest(name)[:8]}"


def is_safe_relative_path(path: str) -> bool:
    """Return whether `path` stays inside the directory that it is joined to, on any platform."""
    has_windows_syntax = "\\" in path or ":" in path
    return not has_windows_syntax and all(part not in ("", "..") for part in path.split("/"))


@contextmanager
def atomic_write(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` once it is complete. With `durable`, fsync it first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
