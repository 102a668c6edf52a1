"""The reader of a user's long table, which the card's `long_table` describes."""

import glob
import os
from pathlib import Path

from restabench.datasets.long_tables.source import load_long_table
from restabench.datasets.readers.files import prepare_base_directory
from restabench.datasets.source import DatasetSource
from restabench.errors import RestabenchError
from restabench.paths import format_path
from restabench.specs.catalog import DatasetFile, resolve_path

_RUN_NAME = "table"


def read_dataset(file: DatasetFile) -> DatasetSource:
    """Read the long table of the card `file`, as one run of trials."""
    layout, directory = file.card.long_table, prepare_base_directory(file)
    assert layout

    def find_paths(pattern: str) -> list[Path]:
        escaped = "*".join(map(glob.escape, os.path.expanduser(pattern).split("*")))
        if not (names := sorted(glob.glob(escaped, root_dir=directory))):
            raise RestabenchError(
                f"{format_path(file.path)}: no file matches {pattern!r}. "
                "Paths are relative to the card's directory."
            )
        return [resolve_path(name, directory) for name in names]

    words_path = find_paths(layout.words)[0] if layout.words else None
    paths = dict.fromkeys(path for pattern in layout.files for path in find_paths(pattern))
    table_paths = [path for path in paths if path != words_path] or list(paths)
    return load_long_table(file.card, _RUN_NAME, layout, table_paths, words_path)
