"""Expanding the region and segment labels of a spec for one dataset."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from restabench.errors import NotApplicableError, RestabenchError, format_names, format_suggestion

if TYPE_CHECKING:
    from restabench.datasets.dataset import Dataset

# A cosine distance needs at least two features.
MIN_RSA_COLUMNS = 2


def parse_top_count(label: str) -> int | None:
    """Return N if `label` is `top-N`, and otherwise None."""
    match = re.fullmatch(r"top-([1-9]\d*)", label)
    return int(match[1]) if match else None


def list_scorable_regions(dataset: Dataset, min_columns: int) -> list[str]:
    """List the named regions of `dataset` in which any subject has at least `min_columns`."""
    return [
        name
        for name in dataset.regions
        if any(len(subject.columns.get(name, ())) >= min_columns for subject in dataset.subjects)
    ]


def expand_region_labels(requested: Sequence[str], dataset: Dataset, min_columns: int) -> list[str]:
    """Expand `each` in `requested`, and drop a `top-N` that has no regions to select among.

    `each` leaves out the regions of `dataset` with fewer than `min_columns`. An error is raised if
    a label is unknown, or if none remains.
    """
    scorable = list_scorable_regions(dataset, min_columns)
    labels = []
    for label in requested:
        if label == "all" or label in dataset.regions:
            labels.append(label)
        elif label == "each":
            labels += scorable
        elif count := parse_top_count(label):
            # Regions are ranked by RSA between subjects, whatever the analysis.
            candidates = list_scorable_regions(dataset, MIN_RSA_COLUMNS)
            if len(candidates) > count and len(dataset.subjects) > 1:
                labels.append(label)
        elif dataset.regions:
            hint = format_suggestion(label, ["all", "each", *dataset.regions])
            raise RestabenchError(f"{dataset.name} has no region {label!r}. {hint}")
        else:
            raise NotApplicableError(f"{dataset.name} names no regions")
    if labels:
        return list(dict.fromkeys(labels))
    if not dataset.regions:
        raise NotApplicableError(f"{dataset.name} names no regions")
    if not scorable:
        raise NotApplicableError(
            f"each region of {dataset.name} is one column, which has no RSA: see `probe`"
        )
    raise NotApplicableError(f"{dataset.name} has too few regions or subjects for {requested[0]}")


def describe_omitted_regions(
    requested: Sequence[str], dataset: Dataset, min_columns: int
) -> list[str]:
    """Explain what `expand_region_labels` leaves out of `requested`, as notes for the result.

    `dataset` and `min_columns` are as in that function.
    """
    notes = []
    scorable = list_scorable_regions(dataset, min_columns)
    if "each" in requested and not dataset.regions:
        notes.append(f"Region 'each' selects nothing: {dataset.name} names no regions.")
    elif "each" in requested and (narrow := sorted({*dataset.regions} - {*scorable, *requested})):
        notes.append(
            f"Region 'each' leaves out {format_names(narrow)}: a region of one column has no RSA. "
            "Score these with `encoding` or `probe`."
        )
    labels = expand_region_labels(requested, dataset, min_columns)
    return notes + [
        f"Region {label!r} is left out: it needs two subjects, and over {count} regions with at "
        f"least {MIN_RSA_COLUMNS} columns."
        for label in requested
        if (count := parse_top_count(label)) and label not in labels
    ]


def expand_segment_labels(requested: Sequence[str], dataset: Dataset) -> list[str]:
    """Expand `each` in `requested` to the segments of `dataset` that are proper subsets."""
    flags_by_segment: dict[str, set[bool]] = {}
    for run in dataset.runs:
        for name, flags in run.segments.items():
            flags_by_segment.setdefault(name, set()).update(flags)
    labels = []
    for label in requested:
        if label == "each":
            labels += [name for name, flags in flags_by_segment.items() if len(flags) == 2]
        elif label == "all" or label in flags_by_segment:
            labels.append(label)
        elif label == "character":
            raise NotApplicableError(f"the card of {dataset.name} lists no characters")
        else:
            hint = format_suggestion(label, ["all", "each", *flags_by_segment])
            raise RestabenchError(f"{dataset.name} has no segment {label!r}. {hint}")
    if "each" in requested and set(labels) <= {"all"}:
        raise NotApplicableError(f"{dataset.name} has no segments")
    return list(dict.fromkeys(labels))
