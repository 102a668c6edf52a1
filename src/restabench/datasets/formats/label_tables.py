"""The tables that name an atlas's labels, and their check against the atlas."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from restabench.errors import RestabenchError, format_cause, format_names
from restabench.io.delimited import Row, read_table_text, split_rows
from restabench.io.tables import normalize_column_name
from restabench.paths import format_path

_MAX_TABLE_CHARACTERS = 10_000_000
_BACKGROUND_NAME = re.compile(
    r"\?*|unknown|none|unlabell?ed|clear.label|(.*_)?background.*|.*medial.?wall", re.IGNORECASE
)
_INTEGER = re.compile(r"\d+([.,]0*)?")
# In order of preference. `label` is a number in some tables, and a name in others.
_INDEX_COLUMNS = (
    *("index", "id", "roi_label", "label", "label_id", "label_index", "roi_id", "region_id"),
    *("regionid", "roi", "value", "number", "no"),
)
_NAME_COLUMNS = (
    *("name", "roi_name", "label_name", "region_name", "regionname", "label", "region", "roi"),
)
# A table of consecutive labels that exceeds its atlas by this factor is of another resolution.
_MAX_TABLE_EXCESS = 1.1


class LabelNames(NamedTuple):
    """The user's name for each label of an atlas.

    names : the name of each label
    origin : where they are stated, for messages
    is_complete : whether every label must have a name. A card may name only those that it uses.
    """

    names: Mapping[int, str]
    origin: str
    is_complete: bool


class Atlas(NamedTuple):
    """The labels of an atlas, or of one of its hemispheres.

    labels : (voxel_count,), the label of each voxel of the responses
    file_labels : the labels in the file, before any resampling
    names : the file's own name for each label
    """

    labels: np.ndarray
    file_labels: Collection[int]
    names: Mapping[int, str] = {}


def read_label_table(path: Path) -> LabelNames:
    """Read the name of each label from `path`: a table, a lookup table, a list, XML or JSON."""
    text = read_table_text(path, _MAX_TABLE_CHARACTERS)
    try:
        match path.suffix.lower():
            case ".xml":
                pairs = _parse_xml(text)
            case ".json":
                pairs = _parse_json(text)
            case _:
                pairs = _parse_rows(_split_table(text, path), path)
    except (ValueError, TypeError, ElementTree.ParseError) as error:
        raise RestabenchError(
            f"{format_path(path)}: cannot read it as an atlas's labels ({format_cause(error)}). "
            "Save a table with the columns index and name."
        ) from error
    names: dict[int, str] = {}
    for label, name in pairs:
        if name and names.setdefault(label, name) != name:
            raise RestabenchError(
                f"{format_path(path)}: label {label} is both {names[label]!r} and {name!r}. "
                "Give each label one name."
            )
    if not names:
        raise RestabenchError(f"{format_path(path)}: it names no label. Check 'region_names'.")
    return LabelNames(names, format_path(path), is_complete=True)


def name_regions(
    parts: Mapping[str, Atlas], user_names: LabelNames | None, path: Path
) -> tuple[np.ndarray, list[str], list[str]]:
    """Name the region of each voxel, after checking the names against the labels.

    Parameters
    ----------
    parts : the atlas under "", or its hemispheres under "L" and "R"
    user_names : these replace the file's own. With neither, a label is named like `region-7`.
    path : the atlas, for messages

    Returns
    -------
    regions : (voxel_count,), with "" for no region. A name in both hemispheres ends in _L or _R.
    file_regions : every region of the file, including those that no voxel has
    notes : remarks on labels and names that have no counterpart
    """
    notes = _check_names(parts.values(), user_names, path) if user_names else []
    names_by_part = {}
    for key, atlas in parts.items():
        names = user_names.names if user_names else atlas.names
        unnamed = {} if user_names else {i: f"region-{i}" for i in atlas.file_labels if i > 0}
        names_by_part[key] = {
            label: name
            for label, name in {**unnamed, **names}.items()
            if label in atlas.file_labels and not _BACKGROUND_NAME.fullmatch(name)
        }
    left, right = (set(names_by_part.get(key, {}).values()) for key in "LR")
    regions = []
    file_regions: list[str] = []
    for key, names in names_by_part.items():
        names = {i: f"{name}_{key}" if name in left & right else name for i, name in names.items()}
        labels, inverse = np.unique(parts[key].labels, return_inverse=True)
        regions.append(np.array([names.get(label, "") for label in labels.tolist()], str)[inverse])
        file_regions += names.values()
    return np.concatenate(regions), list(dict.fromkeys(file_regions)), notes


def _check_names(parts: Collection[Atlas], user_names: LabelNames, path: Path) -> list[str]:
    names, origin, is_complete = user_names
    file_labels = {label for atlas in parts for label in atlas.file_labels}
    labels = {label for label in file_labels if label > 0}
    named = {label for label, name in names.items() if not _BACKGROUND_NAME.fullmatch(name)}
    unnamed = sorted(labels - names.keys())
    absent = sorted(named - file_labels)
    ranges = f"It names labels {_format_range(names)}, and {path.name} has {_format_range(labels)}."
    zero_is_region = all(not _BACKGROUND_NAME.fullmatch(atlas.names.get(0, "")) for atlas in parts)
    if 0 in named and not zero_is_region:
        raise RestabenchError(
            f"{origin}: label 0 is {names[0]!r}, but 0 is the background of an atlas. {ranges} If "
            "'region_names' counts from 0, add 1 to each index. Otherwise remove label 0."
        )
    if unnamed and is_complete:
        raise RestabenchError(
            f"{origin}: it has no name for label {format_names(list(map(str, unnamed)))}. {ranges} "
            "Use this atlas's own table. To use only some labels, write them in the card, as "
            "'region_names: {1: IFG, 2: STG}'."
        )
    is_consecutive = labels == {*range(1, len(labels) + 1)} and named == {*range(1, len(named) + 1)}
    if is_consecutive and len(named) > _MAX_TABLE_EXCESS * len(labels) + 1:
        raise RestabenchError(
            f"{origin}: it seems to belong to an atlas with more regions. {ranges} Use this "
            "atlas's own table as 'region_names', or remove the other labels from it."
        )
    notes = []
    if unnamed:
        unnamed_labels = format_names(list(map(str, unnamed)))
        notes.append(f"{path.name}: 'region_names' omits label {unnamed_labels}, so it is unused.")
    if absent:
        absent_names = format_names([names[label] for label in absent])
        notes.append(f"{path.name} has no voxel of {absent_names}, which 'region_names' lists.")
    return notes


def _format_range(labels: Collection[int]) -> str:
    return f"{min(labels)} to {max(labels)}" if labels else "none"


def _parse_xml(text: str) -> list[tuple[int, str]]:
    """Parse FSL's and AAL's XML. FSL's index of a probability map is its label minus 1."""
    root = ElementTree.fromstring(text)
    offset = (root.findtext("header/type") or "").lower().startswith("probab")
    return [
        (
            int(element.get("index") or element.findtext("index") or "") + offset,
            (element.findtext("name") or element.text or "").strip(),
        )
        for element in root.iter("label")
    ]


def _parse_json(text: str) -> list[tuple[int, str]]:
    content = json.loads(text)
    if isinstance(content, list) and all(isinstance(name, str) for name in content):
        return _number_names(content)
    if isinstance(content, dict) and all(isinstance(value, int) for value in content.values()):
        return [(label, name) for name, label in content.items()]
    if isinstance(content, dict) and all(isinstance(value, str) for value in content.values()):
        return [(int(label), name) for label, name in content.items()]
    raise ValueError("expected a list of names, or a mapping between labels and names")


def _number_names(names: Sequence[str]) -> list[tuple[int, str]]:
    """A list starts at label 1, unless its first name is the background."""
    return list(enumerate(names, 0 if names and _BACKGROUND_NAME.fullmatch(names[0]) else 1))


def _split_table(text: str, path: Path) -> list[Row]:
    lines = [line.rstrip() for line in text.split("\n")]
    rows = [line for line in lines if line and not line.lstrip().startswith("#")]
    separator = next((s for s in "\t;|," if 2 * sum(s in row for row in rows) > len(rows)), " ")
    if separator != " ":
        kept = set(rows)
        text = "\n".join(line if line in kept else "" for line in lines)
        return list(split_rows(text, separator, path))
    cells = [[x.strip('"') for x in re.findall(r'"[^"]*"|\S+', row)] for row in rows]
    return [Row(0, row) for row in cells]


def _parse_rows(rows: Sequence[Row], path: Path) -> list[tuple[int, str]]:
    cells = [row.cells for row in rows]
    for position, header in enumerate(cells):
        if any(map(_INTEGER.fullmatch, header)):
            break
        if labels := _parse_named_columns(header, cells[position + 1 :]):
            return labels
    # Connectome Workbench writes a line with the name, then one with the label and its color.
    if [row[0].isdecimal() for row in cells] == [False, True] * (len(cells) // 2):
        pairs = zip(cells[::2], cells[1::2], strict=True)
        return [(int(numbers[0]), " ".join(name)) for name, numbers in pairs]
    is_numbered = [any(map(_INTEGER.fullmatch, (*row[:2], row[-1]))) for row in cells]
    if 2 * sum(is_numbered) <= len(cells):
        names = [" ".join(row) for row in cells]
        has_header = bool(names) and normalize_column_name(names[0]) in _NAME_COLUMNS
        return _number_names(names[has_header:])
    return [_parse_lookup_row(row) for row in cells[is_numbered.index(True) :]]


def _parse_named_columns(
    header: Sequence[str], rows: Sequence[Sequence[str]]
) -> list[tuple[int, str]] | None:
    """Return None unless `header` names a column of integers and a column of names."""
    keys = [normalize_column_name(cell) for cell in header]
    columns = {key: [row[i] if i < len(row) else "" for row in rows] for i, key in enumerate(keys)}
    integers = [key for key, cells in columns.items() if all(map(_INTEGER.fullmatch, cells))]
    index_key = next((key for key in (*_INDEX_COLUMNS, *integers) if key in integers), None)
    name_key = next((key for key in _NAME_COLUMNS if key in keys and key not in integers), None)
    if index_key is None or name_key is None or any(any(row[len(keys) :]) for row in rows):
        return None
    return list(zip(map(_parse_label, columns[index_key]), columns[name_key], strict=True))


def _parse_lookup_row(cells: Sequence[str]) -> tuple[int, str]:
    """Parse `1 Name R G B A` (FreeSurfer), `1 R G B Name` (ITK-SNAP) or `ID Name 2001` (AAL)."""
    cells = [cell for cell in cells if cell]
    if not _INTEGER.fullmatch(cells[0]):
        if len(cells) < 2 or not _INTEGER.fullmatch(cells[-1]):
            raise ValueError(f"the row {' '.join(cells)!r:.60} has no label")
        return _parse_label(cells[-1]), cells[-2]
    is_number = [bool(re.fullmatch(r"-?[\d.]+", cell)) for cell in cells]
    if all(is_number):
        raise ValueError(f"the row {' '.join(cells)!r:.60} has no name")
    start, stop = is_number.index(False), len(cells) - is_number[::-1].index(False)
    if len(cells) == stop + 1:
        if int(float(cells[-1])) > 1000:  # MRIcron's AAL table has the labels of another file
            return _parse_label(cells[0]), " ".join(cells[start:stop])
        stop += 1  # as in `Area 44`
    return _parse_label(cells[0]), " ".join(cells[start:stop])


def _parse_label(cell: str) -> int:
    return int(re.split("[.,]", cell)[0])
