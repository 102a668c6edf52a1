"""Result files: one JSON file for each spec and scope, with a format version."""

import gzip
import json
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

from restabench.errors import RestabenchError, format_cause
from restabench.io.files import atomic_write, sanitize_filename
from restabench.paths import format_path
from restabench.results.result import Result
from restabench.versions import FORMAT_VERSION

SUFFIX = ".resta.json"
COMPRESSED_SUFFIX = SUFFIX + ".gz"

_READ_ERRORS = (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, AttributeError)


class NewerFormatError(RestabenchError):
    """A later release wrote this file, so it is neither read nor replaced."""


def get_result_path(
    output_directory: Path, spec: str, dataset: str, model: str | None, other_model: str | None
) -> Path:
    """Return the file in `output_directory` for `spec`, `dataset`, `model` and `other_model`.

    That is the compressed file, if it exists.
    """
    directory = output_directory / sanitize_filename(dataset)
    if model:
        directory /= sanitize_filename(model)
    stem = sanitize_filename(spec) + (f"--{sanitize_filename(other_model)}" if other_model else "")
    compressed_path = directory / (stem + COMPRESSED_SUFFIX)
    return compressed_path if compressed_path.exists() else directory / (stem + SUFFIX)


def serialize_result(result: Result) -> dict[str, Any]:
    """Return the fields of `result`, without copying their values."""
    return {field.name: getattr(result, field.name) for field in fields(result)}


def write_result(result: Result, path: Path) -> None:
    """Write `result` atomically to `path`, with gzip if that ends in `.gz`."""
    content = {"format_version": FORMAT_VERSION, **serialize_result(result)}
    data = json.dumps(content, separators=(",", ":"), allow_nan=False).encode() + b"\n"
    try:
        with atomic_write(path, durable=True) as file:
            file.write(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
    except OSError as error:
        raise build_write_error(path, error) from error


def build_write_error(path: Path, error: OSError) -> RestabenchError:
    """Describe the `error` that was raised on writing `path`, in an output directory."""
    return RestabenchError(
        f"{format_path(path)}: {error.strerror}. Fix that, or choose another output directory."
    )


def compress_result(path: Path) -> None:
    """Replace the result at `path` with a gzip file, for storage in a repository."""
    if path.suffix != ".gz":
        write_result(read_result(path), path.with_name(path.name + ".gz"))
        path.unlink()


def read_result(path: Path) -> Result:
    """Read the result at `path`. Raise `NewerFormatError` if a later release wrote it."""
    try:
        data = path.read_bytes()
        content = json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)
        if (version := content.pop("format_version")) > FORMAT_VERSION:
            raise NewerFormatError(
                f"{format_path(path)}: format version {version} is newer than this release's "
                f"({FORMAT_VERSION}). Upgrade restabench."
            )
        return Result(**content)
    except _READ_ERRORS as error:
        raise RestabenchError(
            f"{format_path(path)}: not a valid result ({format_cause(error)}). "
            "Delete it, or run its spec again."
        ) from error


def list_result_paths(output_directory: Path) -> list[Path]:
    """List the result files below `output_directory`. A compressed file hides its plain copy.

    Hidden files are not results: macOS adds a `._NAME` for each file on some drives and archives.
    """
    compressed = set(output_directory.rglob(f"[!.]*{COMPRESSED_SUFFIX}"))
    uncompressed = {
        path
        for path in output_directory.rglob(f"[!.]*{SUFFIX}")
        if path.with_name(path.name + ".gz") not in compressed
    }
    return sorted(compressed | uncompressed)


def require_result_paths(output_directory: Path) -> list[Path]:
    """List the result files below `output_directory`, and raise if there are none."""
    if not (paths := list_result_paths(output_directory)):
        raise RestabenchError(
            f"{output_directory}: no results here. Create some with `restabench run --out`."
        )
    return paths


def read_results(output_directory: Path) -> list[Result]:
    """Read every result below `output_directory`, and raise if there are none."""
    return [read_result(path) for path in require_result_paths(output_directory)]
