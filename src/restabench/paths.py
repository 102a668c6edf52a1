"""The directories of bundled files, datasets and caches."""

import os
from pathlib import Path

DEFAULT_OUTPUT_DIRECTORY = "resta-results"
SPEC_SUFFIX = ".resta.yaml"
PACKAGE_DIRECTORY = Path(__file__).resolve().parent


def get_bundled_directory(name: str) -> Path:
    """Return the project's top-level directory `name`, from the wheel or else the checkout."""
    wheel_root = PACKAGE_DIRECTORY / "bundled"
    return (wheel_root if wheel_root.is_dir() else PACKAGE_DIRECTORY.parents[1]) / name


def get_cache_directory() -> Path:
    """Return `RESTABENCH_CACHE`, or else the user's cache directory."""
    from platformdirs import user_cache_path

    return _read_path_variable("RESTABENCH_CACHE") or user_cache_path("restabench")


def get_download_directory() -> Path:
    """Return the part of the cache directory that holds downloads."""
    return get_cache_directory() / "data"


def get_data_directory() -> Path | None:
    """Return `RESTABENCH_DATA`, or None if it is not set."""
    return _read_path_variable("RESTABENCH_DATA")


def format_path(path: Path) -> str:
    """Format `path` for a message: relative to the working directory if it lies below it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _read_path_variable(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None
