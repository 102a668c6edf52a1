"""Side files: voxel maps and texts, which are too large or too private to store in a result.

They are written to `<spec>.files/` next to the result, and git ignores them. Its provenance
lists their hashes, so that the files of another run are never attributed to it.
"""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path

from restabench.io.files import atomic_write
from restabench.results.result import Result
from restabench.results.serialization import SUFFIX, build_write_error


def get_side_file_directory(result_path: Path) -> Path:
    """Return the directory of the side files of the result at `result_path`."""
    stem = result_path.name.removesuffix(".gz").removesuffix(SUFFIX)
    return result_path.with_name(stem + ".files")


def hash_side_files(files: Mapping[str, bytes]) -> dict[str, str]:
    """Return the SHA-256 of each of `files` by name, for the provenance key `side_files`."""
    for name in files:
        if name.startswith(".") or Path(name).name != name:
            raise ValueError(
                "a side file needs a plain file name, without a directory or a leading dot, "
                f"got {name!r}"
            )
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def find_side_files(result_path: Path, result: Result) -> dict[str, Path]:
    """Return, by name, the unmodified side files of `result`, which is stored at `result_path`."""
    directory = get_side_file_directory(result_path)
    paths = {}
    for name, expected_hash in result.provenance.get("side_files", {}).items():
        path = directory / Path(name).name
        if path.is_file():
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == expected_hash:
                    paths[name] = path
    return paths


def has_all_side_files(result_path: Path, result: Result) -> bool:
    """Return whether no side file of `result`, stored at `result_path`, is missing or modified."""
    return len(find_side_files(result_path, result)) == len(result.provenance.get("side_files", {}))


def remove_side_files(result_path: Path) -> None:
    """Delete the side files of the result at `result_path`, if there are any."""
    shutil.rmtree(get_side_file_directory(result_path), ignore_errors=True)


def write_side_files(result_path: Path, files: Mapping[str, bytes]) -> None:
    """Replace the side files of the result at `result_path` with `files`, contents by name."""
    if not files:
        remove_side_files(result_path)
        return
    directory = get_side_file_directory(result_path)
    try:
        # The .gitignore excludes the directory even in a repository that tracks its results.
        for name, content in {".gitignore": b"*\n", **files}.items():
            with atomic_write(directory / name) as file:
                file.write(content)
        for path in directory.iterdir():
            if path.name not in files and not path.name.startswith("."):
                path.unlink(missing_ok=True)
    except OSError as error:
        raise build_write_error(directory, error) from error
