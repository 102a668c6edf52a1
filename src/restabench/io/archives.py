"""Zip and tar archives. Only regular files are extracted, and only below the output directory."""

import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import IO, Any

from restabench.errors import RestabenchError, format_cause
from restabench.io.files import compute_digest, is_safe_relative_path, sanitize_filename
from restabench.paths import format_path, get_download_directory

MAX_UNPACKED_BYTES = 20 * 10**9


@contextmanager
def wrap_archive_errors(archive: Path) -> Iterator[None]:
    """Convert the errors raised while reading `archive` to `RestabenchError`.

    Corruption only shows when a member is read, so this must enclose the loop over the members.
    """
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        raise RestabenchError(
            f"{format_path(archive)}: not a valid zip or tar archive ({format_cause(error)}). "
            "Delete it, and download it again."
        ) from error
    except OSError as error:
        cause = error.strerror or format_cause(error)
        raise RestabenchError(f"{format_path(archive)}: {cause}.") from error


def iterate_members(
    archive: Path, patterns: Sequence[str] = ("*",)
) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and open content of each file in `archive` that matches any of `patterns`."""
    total_bytes = 0
    for name, size, open_member in _list_regular_files(archive):
        if not is_safe_relative_path(name):
            raise RestabenchError(
                f"{format_path(archive)}: its member {name!r} would be extracted outside the "
                "output directory. Do not use this archive."
            )
        if not any(fnmatchcase(name, pattern) for pattern in patterns):
            continue
        total_bytes += size
        if total_bytes > MAX_UNPACKED_BYTES:
            raise RestabenchError(
                f"{format_path(archive)}: it unpacks to over {MAX_UNPACKED_BYTES:,} bytes, which "
                "is the limit. Unpack it manually."
            )
        with open_member() as content:
            yield name, content


def _list_regular_files(archive: Path) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    """Yield each file's name, its size in bytes, and a function that opens it, in one pass."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zip_file:
            for info in zip_file.infolist():
                if not info.is_dir():
                    yield info.filename, info.file_size, partial(zip_file.open, info)
    else:
        with tarfile.open(archive) as tar_file:
            for member in tar_file:
                if member.isfile():
                    name = member.name.removeprefix("./")
                    yield name, member.size, partial(tar_file.extractfile, member)


def unpack_archive(archive: Path, patterns: Sequence[str] = ("*",)) -> Path:
    """Extract the files of `archive` that match `patterns` into the cache, unless already done.

    Returns their directory, which exists only once it is complete.
    """
    with wrap_archive_errors(archive):
        stat = archive.stat()
        key = compute_digest(str(archive.resolve()), stat.st_size, stat.st_mtime_ns, patterns)[:8]
        output_directory = get_download_directory() / f"{sanitize_filename(archive.name)}-{key}"
        if output_directory.is_dir():
            return output_directory
        output_directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            suffix=".partial", prefix=".", dir=output_directory.parent
        ) as temporary_directory:
            staging_directory = Path(temporary_directory, "files")
            for name, content in iterate_members(archive, patterns):
                destination = staging_directory / name
                destination.parent.mkdir(parents=True, exist_ok=True)
                with destination.open("wb") as file:
                    shutil.copyfileobj(content, file)
            if not staging_directory.is_dir():
                raise RestabenchError(
                    f"{format_path(archive)}: no member matches {' or '.join(patterns)}."
                )
            if not output_directory.is_dir():  # another process may have finished first
                staging_directory.rename(output_directory)
    return output_directory
