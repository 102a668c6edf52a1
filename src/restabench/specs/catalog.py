"""Resolving a name or a path to a YAML file, and reading dataset cards."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from restabench.errors import RestabenchError, format_suggestion
from restabench.paths import SPEC_SUFFIX, get_bundled_directory
from restabench.registries.dataset_kinds import DATASET_KINDS, RECORDINGS
from restabench.registries.lazy import import_object
from restabench.specs.dataset_card import DatasetCard
from restabench.specs.yaml_loader import read_yaml

DEFAULT_SUITE = "default"

_BUNDLED_DIRECTORIES = ("benchmark", "specs", "brain", "reviews", "models")


@dataclass(frozen=True)
class CardFile[Card]:
    """A parsed dataset card, with the absolute path that its relative paths start from."""

    card: Card
    path: Path


type DatasetFile = CardFile[DatasetCard]
type AnyDatasetFile = CardFile[Any]


def list_bundled_files(directory: str) -> dict[str, Path]:
    """Return the YAML files in the bundled `directory`, by name."""
    paths = sorted(get_bundled_directory(directory).glob("*.yaml"))
    return {get_file_name(path): path for path in paths}


def list_bundled_datasets() -> dict[str, Path]:
    """Return the bundled dataset cards of every kind, by name."""
    return list_bundled_files("brain") | list_bundled_files("reviews")


def get_file_name(path: Path) -> str:
    """Return the name that refers to the spec, suite or card at `path`."""
    return path.name.removesuffix(SPEC_SUFFIX) if path.name.endswith(SPEC_SUFFIX) else path.stem


def is_bundled(path: Path) -> bool:
    """Return whether `path` is a spec, suite or card that comes with the package."""
    return path.parent in map(get_bundled_directory, _BUNDLED_DIRECTORIES)


def format_argument(path: Path) -> str:
    """Format `path` as a command-line argument that reveals no absolute path."""
    if is_bundled(path):
        return get_file_name(path)
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name


def resolve_path(reference: str | Path, base: Path | None) -> Path:
    """Make `reference` absolute, relative to `base` or else the working directory."""
    return Path(os.path.abspath((base or Path.cwd()) / os.path.expanduser(reference)))


def find_yaml(
    reference: str | Path, base: Path | None, file_type: str, named_paths: Mapping[str, Path]
) -> Path:
    """Resolve `reference`: a path relative to `base`, or a key of `named_paths`.

    `file_type`, such as "dataset", appears in the error if neither exists.
    """
    path = resolve_path(reference, base)
    if path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
        return path
    if str(reference) in named_paths:
        return named_paths[str(reference)]
    hint = format_suggestion(reference, named_paths)
    raise RestabenchError(f"no {file_type} or YAML file is called {str(reference)!r}. {hint}")


def find_any_dataset(reference: str | Path, base: Path | None = None) -> AnyDatasetFile:
    """Read the dataset card that `reference` names: a bundled name, or a path from `base`."""
    document = read_yaml(find_yaml(reference, base, "dataset", list_bundled_datasets()))
    # The schema of recordings reports a missing or unknown kind.
    kind = DATASET_KINDS.get(str(document.data.get("kind")), RECORDINGS)
    return CardFile(document.parse(import_object(kind.card)), document.path)


def find_dataset(reference: str | Path, base: Path | None = None) -> DatasetFile:
    """Like `find_any_dataset`, but require a dataset of words and responses."""
    file = find_any_dataset(reference, base)
    if not isinstance(file.card, DatasetCard):
        raise RestabenchError(
            f"{file.card.name} {DATASET_KINDS[file.card.kind].mismatch}. "
            "Name a dataset of words and responses, such as 'demo'."
        )
    return file
