"""The jobs that failed in the last run in an output directory, so that its report can name them."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from restabench.io.files import atomic_write
from restabench.results.serialization import build_write_error

FAILURES_FILE = ".restabench-failures.json"

# The directories of a POSIX or Windows absolute path, but not of a URL or a relative path.
_ABSOLUTE_DIRECTORY = re.compile(r"""(?<![^\s'"(\[=])(?:[A-Za-z]:)?[/\\](?:[^\s'"/\\]+[/\\])+""")


class Failure(NamedTuple):
    """A job that produced no result. `model` is None if its spec needs none."""

    spec: str
    dataset: str
    model: str | None
    message: str


def write_failures(output_directory: Path, failures: Sequence[Failure]) -> None:
    """Replace the record in `output_directory` with `failures`, without their absolute paths."""
    path = output_directory / FAILURES_FILE
    records = [
        failure._asdict() | {"message": _ABSOLUTE_DIRECTORY.sub(".../", failure.message)}
        for failure in failures
    ]
    try:
        if not records:
            if path.exists():
                path.unlink(missing_ok=True)
        elif [Failure(**record) for record in records] != read_failures(output_directory):
            with atomic_write(path) as file:
                file.write(json.dumps(records).encode())
    except OSError as error:
        raise build_write_error(path, error) from error


def read_failures(output_directory: Path) -> list[Failure]:
    """Read the failures of the last run in `output_directory`. A corrupt record has none."""
    try:
        records = json.loads((output_directory / FAILURES_FILE).read_bytes())
        return [Failure(**record) for record in records]
    except OSError, ValueError, TypeError:
        return []
