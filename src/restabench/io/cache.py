"""A disk cache of arrays. Every entry can be recomputed, so a cache failure never fails a run.

A key is any value that is serializable as JSON.
"""

import hashlib
import json
import os
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from restabench.errors import RestabenchError
from restabench.io.files import atomic_write, compute_digest, fingerprint_files
from restabench.paths import get_cache_directory
from restabench.versions import METHOD_VERSION

DEFAULT_LIMIT_GB = 20.0

_METADATA_MEMBER = "metadata.json"
# Hashing a smaller file is as fast as reading its hash from the cache.
_MIN_CACHED_HASH_BYTES = 4_000_000
# An upper bound on the zip and NumPy headers of one array.
_MEMBER_OVERHEAD_BYTES = 512
# Eviction lists the whole directory, so it frees this fraction of the limit ahead of the writes.
_HEADROOM_FRACTION = 0.02

# How many bytes this process may write before it evicts again, by directory and limit.
_headroom_bytes: dict[tuple[Path, int], int] = {}


class CacheEntry(NamedTuple):
    """Named arrays, with metadata that is serializable as JSON."""

    arrays: Mapping[str, np.ndarray]
    metadata: Mapping[str, Any]


class CacheHeader(NamedTuple):
    """The `names` of an entry's arrays, and its `metadata`."""

    names: Sequence[str]
    metadata: Mapping[str, Any]


class _CacheFile(NamedTuple):
    last_used_s: float
    size_bytes: int
    path: Path


def has_entry(key: object) -> bool:
    """Return whether a file exists for `key`, without checking its content."""
    return os.path.exists(_get_entry_path(key))


def load_header(key: object) -> CacheHeader | None:
    """Return the header of the entry for `key` without reading its arrays, or else None."""
    return _read_entry(key, _parse_header)


def load_entry(key: object, names: Sequence[str] | None = None) -> CacheEntry | None:
    """Return the entry for `key`, or None if it is missing or fails the archive's checksums.

    Only the arrays in `names` are read, by default all.
    """

    def parse_entry(archive: Mapping[str, np.ndarray]) -> CacheEntry:
        header = _parse_header(archive)
        selected = header.names if names is None else names
        return CacheEntry({name: archive[name] for name in selected}, header.metadata)

    return _read_entry(key, parse_entry)


def save_entry(key: object, entry: CacheEntry) -> None:
    """Store `entry` atomically under `key`, evicting others to stay within the cache's limit.

    An entry above that limit is not stored. If it cannot be written, warn instead of raising.
    """
    header = json.dumps([list(entry.arrays), entry.metadata]).encode()
    members: dict[str, Any] = {**entry.arrays, _METADATA_MEMBER: np.frombuffer(header, np.uint8)}
    if not _reserve_bytes(sum(array.nbytes + _MEMBER_OVERHEAD_BYTES for array in members.values())):
        return
    try:
        _create_entry_directory()
        with atomic_write(_get_entry_path(key)) as file:
            np.savez(file, **members)
    except OSError as error:
        warnings.warn(
            f"{_get_entry_directory()}: {error.strerror or error}, so this run is not cached. "
            "Fix that, or set RESTABENCH_CACHE to another directory.",
            stacklevel=1,
        )


def get_or_compute(key: object, compute: Callable[[], CacheEntry]) -> CacheEntry:
    """Return the entry for `key`. On a cache miss, call `compute` and store its result."""
    if (entry := load_entry(key)) is None:
        entry = compute()
        save_entry(key, entry)
    return entry


@contextmanager
def acquire_lock(key: object) -> Iterator[None]:
    """Hold an interprocess lock on `key`, so that two processes do not compute the same entries."""
    with ExitStack() as stack:
        with suppress(OSError):  # an unwritable cache has no entries to share
            _create_entry_directory()
            stack.enter_context(FileLock(_get_entry_path(key, ".lock")))
        yield


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the content of `path`, cached until modification if it is large."""

    def compute_entry() -> CacheEntry:
        with path.open("rb") as file:
            return CacheEntry({}, {"sha256": hashlib.file_digest(file, "sha256").hexdigest()})

    if path.stat().st_size < _MIN_CACHED_HASH_BYTES:
        return compute_entry().metadata["sha256"]
    return get_or_compute(["file", fingerprint_files([path])], compute_entry).metadata["sha256"]


def get_limit_bytes() -> int:
    """Return the size limit that `RESTABENCH_CACHE_GB` sets."""
    limit_gb = os.environ.get("RESTABENCH_CACHE_GB") or DEFAULT_LIMIT_GB
    try:
        return int(float(limit_gb) * 1e9)
    except (ValueError, OverflowError) as error:
        raise RestabenchError(
            f"RESTABENCH_CACHE_GB must be a finite number of gigabytes, got {limit_gb!r} ({error})."
        ) from error


def get_size_bytes() -> int:
    """Return the total size of the entries. Downloads are not included."""
    return sum(file.size_bytes for file in _list_cache_files())


def evict_entries(max_bytes: int) -> None:
    """Delete the least recently used entries until the total size is at most `max_bytes`."""
    files = _list_cache_files()
    total_bytes = sum(file.size_bytes for file in files)
    for file in sorted(files):
        if total_bytes <= max_bytes:
            break
        with suppress(OSError):
            file.path.unlink()
            total_bytes -= file.size_bytes


def _reserve_bytes(size_bytes: int) -> bool:
    """Evict entries until `size_bytes` more fit in the limit. Return False if they never can."""
    limit_bytes = get_limit_bytes()
    if size_bytes > limit_bytes:
        return False
    key = _get_entry_directory(), limit_bytes
    if _headroom_bytes.get(key, 0) < size_bytes:
        _headroom_bytes[key] = size_bytes + int(_HEADROOM_FRACTION * (limit_bytes - size_bytes))
        evict_entries(limit_bytes - _headroom_bytes[key])
    _headroom_bytes[key] -= size_bytes
    return True


def _parse_header(archive: Mapping[str, np.ndarray]) -> CacheHeader:
    return CacheHeader(*json.loads(archive[_METADATA_MEMBER].tobytes()))


def _read_entry[Value](
    key: object, parse: Callable[[Mapping[str, np.ndarray]], Value]
) -> Value | None:
    path = _get_entry_path(key)
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            value = parse(archive)
    except OSError, ValueError, EOFError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile:
        return None
    with suppress(OSError):
        path.touch()  # `evict_entries` takes the modification time as the last use
    return value


def _get_entry_directory() -> Path:
    return get_cache_directory() / "arrays"


def _get_entry_path(key: object, suffix: str = ".npz") -> Path:
    return _get_entry_directory() / (compute_digest(METHOD_VERSION, key) + suffix)


def _create_entry_directory() -> None:
    # Entries include participants' recordings, so other users of the machine get no access.
    _get_entry_directory().mkdir(mode=0o700, parents=True, exist_ok=True)


def _list_cache_files() -> list[_CacheFile]:
    """List the entries, and the partial files that killed processes left behind."""
    directory = _get_entry_directory()
    files = []
    for path in [*directory.glob("*.npz"), *directory.glob(".*.partial")]:
        with suppress(OSError):  # another process may have evicted it
            stat = path.stat()
            files.append(_CacheFile(stat.st_mtime, stat.st_size, path))
    return files
