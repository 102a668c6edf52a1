"""Rated texts, and their parsing from a table file or a DataFrame."""

import hashlib
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from restabench.errors import RestabenchError, format_suggestion
from restabench.io.tables import has_total_row, normalize_column_name, parse_number, read_table
from restabench.paths import format_path

if TYPE_CHECKING:
    import pandas as pd

MAX_RATING_MAGNITUDE = 1e15
MAX_LISTED_ROWS = 5
MIN_RATINGS_FOR_OUTLIER_CHECK = 20
# The distance from the 5th or 95th percentile, in multiples of the range between the two.
MIN_OUTLIER_DISTANCE = 5

_MISSING_MARKERS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
# The comma of "1,234" could be a decimal mark or a thousands separator.
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

# Messages locate a review by its line in a file, or by its row in a DataFrame.
type _LocationUnit = Literal["line", "row"]


@dataclass(frozen=True, eq=False)
class Reviews:
    """Texts, each with a rating.

    Attributes
    ----------
    source_name : the name of the file or dataset, for messages
    texts : (review_count,)
    ratings : (review_count,)
    held_out : (review_count,), a boolean mask of the published test set, if there is one
    notes : messages about skipped or suspicious rows
    """

    source_name: str
    texts: Sequence[str]
    ratings: np.ndarray
    held_out: np.ndarray | None = None
    notes: Sequence[str] = ()

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the parsed reviews, which does not depend on their file format."""
        hasher = hashlib.sha256(self.ratings.astype("<f8").tobytes())
        if self.held_out is not None:
            hasher.update(self.held_out.tobytes())
        for text in self.texts:
            hasher.update(f"{len(text)}:{text}".encode(errors="replace"))
        return hasher.hexdigest()


def read_reviews(path: Path, text_column: str, rating_column: str) -> Reviews:
    """Read the columns `text_column` and `rating_column` of the CSV or TSV file `path`."""
    source_name = str(format_path(path))
    text_key, rating_key = normalize_column_name(text_column), normalize_column_name(rating_column)
    if text_key == rating_key or not text_key or not rating_key:
        raise RestabenchError(
            f"{source_name}: text and rating must name two different columns, "
            f"got {text_column!r} and {rating_column!r}."
        )
    table = read_table(path, (text_key, rating_key), multiline=True)
    rows = zip(table.line_numbers, table.columns[text_key], table.columns[rating_key], strict=True)
    return _parse_rows(rows, source_name, "line")


def convert_dataframe(frame: pd.DataFrame, text_column: str, rating_column: str) -> Reviews:
    """Parse the columns `text_column` and `rating_column` of `frame`, as if they were in a file."""
    if not hasattr(frame, "columns"):
        raise RestabenchError(f"reviews must be a path or a DataFrame, got {type(frame).__name__}.")
    texts, rating_cells = _extract_cells(frame, text_column), _extract_cells(frame, rating_column)
    rows = zip(range(len(texts)), texts, rating_cells, strict=True)
    return _parse_rows(rows, "the DataFrame", "row")


def _extract_cells(frame: pd.DataFrame, name: str) -> list[str]:
    match_count = list(frame.columns).count(name)
    if match_count == 0:
        hint = format_suggestion(name, map(str, frame.columns))
        raise RestabenchError(f"the DataFrame has no column {name!r}. {hint}")
    if match_count > 1:
        raise RestabenchError(f"the DataFrame has {match_count} columns {name!r}. Keep one.")
    cells = zip(frame[name], frame[name].isna(), strict=True)
    return ["" if is_missing else str(cell) for cell, is_missing in cells]


def _parse_rows(
    rows: Iterable[tuple[int, str, str]], source_name: str, location_unit: _LocationUnit
) -> Reviews:
    """Parse (location, text, rating) `rows`. Incomplete rows are skipped, with a note."""
    texts, ratings, locations = [], [], []
    skipped_locations: dict[str, list[int]] = {"rating": [], "text": []}
    for location, text_cell, rating_cell in rows:
        text, rating = text_cell.strip(), rating_cell.strip()
        if rating.lower() in _MISSING_MARKERS:
            skipped_locations["rating"].append(location)
        elif not text:
            skipped_locations["text"].append(location)
        else:
            texts.append(text)
            ratings.append(_parse_rating(rating, f"{source_name}, {location_unit} {location}"))
            locations.append(location)

    notes = [
        _describe_skipped_rows(missing_field, skipped, location_unit)
        for missing_field, skipped in skipped_locations.items()
        if skipped
    ]
    if has_total_row(ratings):
        del texts[-1], ratings[-1]
        notes.append(
            f"Left out {location_unit} {locations[-1]}, which holds the total of the ratings."
        )
    if (index := _find_outlier(np.array(ratings))) is not None:
        notes.append(
            f"The rating {ratings[index]:g} ({location_unit} {locations[index]}) is an outlier, "
            "and will bias the model. Correct it if it is a typo or a code for a missing value."
        )
    return Reviews(source_name, texts, np.array(ratings, np.float64), notes=notes)


def _parse_rating(cell: str, location: str) -> float:
    if _AMBIGUOUS_NUMBER.fullmatch(cell):
        raise RestabenchError(
            f"{location}: the rating {cell!r} could be {cell.replace(',', '.')} or "
            f"{cell.replace(',', '')}. Write it as one of these."
        )
    rating = parse_number(cell)
    # `float` accepts "4_5" as 45.
    if "_" in cell or rating is None or math.isnan(rating) or abs(rating) > MAX_RATING_MAGNITUDE:
        raise RestabenchError(
            f"{location}: the rating is {cell[:40]!r}. Give a number, such as 4 or 4.5, or leave "
            "the cell empty to skip the row."
        )
    return rating


def _find_outlier(ratings: np.ndarray) -> int | None:
    """Return the index of the most extreme of `ratings`, if it is an outlier."""
    if len(ratings) < MIN_RATINGS_FOR_OUTLIER_CHECK:
        return None
    low, high = np.quantile(ratings, [0.05, 0.95])
    distances = np.maximum(ratings - high, low - ratings)
    if high > low and distances.max() > MIN_OUTLIER_DISTANCE * (high - low):
        return int(distances.argmax())
    return None


def _describe_skipped_rows(
    missing_field: str, locations: Sequence[int], location_unit: _LocationUnit
) -> str:
    plural = "s" if len(locations) > 1 else ""
    ellipsis = ", ..." if len(locations) > MAX_LISTED_ROWS else ""
    listed = ", ".join(map(str, locations[:MAX_LISTED_ROWS]))
    return (
        f"Left out {len(locations):,} row{plural} with no {missing_field} "
        f"({location_unit}{plural} {listed}{ellipsis})."
    )
