"""Loading the reviews that a card describes."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from restabench.downloads import RemoteFileSet
from restabench.errors import RestabenchError
from restabench.influence.ratings.reviews import Reviews, read_reviews
from restabench.influence.ratings.synthetic import generate_reviews
from restabench.influence.specs import ReviewCard, ReviewFile
from restabench.io.archives import iterate_members, wrap_archive_errors
from restabench.io.tables import read_table
from restabench.paths import format_path

_IMDB_MEMBER_NAME = re.compile(r"aclImdb/(train|test)/(pos|neg)/(\d+)_(\d+)\.txt")
_IMDB_TABLE_NAMES = ("imdb_train.csv.xz", "imdb_test.csv.xz")


class _ImdbRow(NamedTuple):
    """The columns of the tables. The first four are the groups of `_IMDB_MEMBER_NAME`."""

    split: str
    polarity: str
    id: str
    rating: str
    text: str


def load_reviews(file: ReviewFile) -> Reviews:
    """Load the reviews of the card in `file`, and download them if they are missing."""
    card = file.card
    if card.reader == "synthetic":
        return generate_reviews()
    if card.reader == "imdb":
        return _load_imdb(card)
    assert card.file
    if card.downloads and card.file in card.downloads.files:
        path = _get_remote_files(card).fetch([card.file])[card.file]
    else:
        path = file.path.parent / os.path.expanduser(card.file)
    return read_reviews(path, card.text, card.rating)


def _get_remote_files(card: ReviewCard) -> RemoteFileSet:
    assert card.downloads
    return RemoteFileSet(card.name, card.downloads, f"restabench fetch {card.name}")


def _load_imdb(card: ReviewCard) -> Reviews:
    """Read the two repacked tables if RESTABENCH_DATA has them, or else the authors' archive."""
    remote_files = _get_remote_files(card)
    table_paths = [path for name in _IMDB_TABLE_NAMES if (path := remote_files.find_file(name))]
    if len(table_paths) == len(_IMDB_TABLE_NAMES):
        rows = [row for path in table_paths for row in _read_imdb_table(path)]
    else:
        archive_path = next(iter(remote_files.fetch().values()))
        rows = list(_read_imdb_archive(archive_path))
        if not rows:
            raise RestabenchError(
                f"{format_path(archive_path)}: expected reviews such as "
                "aclImdb/train/pos/0_9.txt, found none. Check the card's downloads."
            )
    # Both sources must give the same order, since the dataset's hash depends on it.
    rows.sort(key=lambda row: (row.split, row.polarity, int(row.id)))
    return Reviews(
        source_name=card.name,
        texts=[row.text for row in rows],
        ratings=np.array([row.rating for row in rows], float),
        held_out=np.array([row.split == "test" for row in rows]),
    )


def _read_imdb_table(path: Path) -> Iterator[_ImdbRow]:
    table = read_table(path, _ImdbRow._fields, multiline=True)
    return map(_ImdbRow, *(table.columns[name] for name in _ImdbRow._fields), strict=True)


def _read_imdb_archive(path: Path) -> Iterator[_ImdbRow]:
    with wrap_archive_errors(path):
        for name, file in iterate_members(path, ["aclImdb/*/pos/*", "aclImdb/*/neg/*"]):
            if match := _IMDB_MEMBER_NAME.fullmatch(name):
                yield _ImdbRow._make([*match.groups(), file.read().decode().strip()])
