"""A subject's metadata: everything about their responses except the values."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from restabench.datasets.channels import TIME_TOLERANCE_S, EpochAxes
from restabench.datasets.source import Recording
from restabench.datasets.voxel_maps import Geometry
from restabench.errors import RestabenchError
from restabench.io.cache import CacheEntry
from restabench.io.files import compute_digest

# These select regions in a spec.
_RESERVED_REGION_NAMES = {"all", "each"}


@dataclass(frozen=True, eq=False)
class Subject:
    """One subject. Runs in which every column is constant are omitted.

    name : the subject's name in results
    digests : for each run's name, a hash of the raw responses and confounds
    row_counts : for each run's name, the number of scans or trials
    regions : (column_count,), the region of each column, or "" for none
    positions_mm : the center of each region, in MNI space
    geometry : the location of each column in a volume or on a surface
    notes : remarks to store with results
    missing_rows : for the name of each run that has any, the indices of the missing rows
    epoch_axes : for epochs, their times, and the names and positions of their channels
    """

    name: str
    digests: Mapping[str, str]
    row_counts: Mapping[str, int]
    regions: np.ndarray
    positions_mm: Mapping[str, Sequence[float]]
    geometry: Geometry | None = None
    notes: Sequence[str] = ()
    missing_rows: Mapping[str, np.ndarray] = field(default_factory=dict)
    epoch_axes: EpochAxes | None = None

    @cached_property
    def digest(self) -> str:
        """A hash of the responses in all runs, and of the regions."""
        return compute_digest(self.digests, self.regions.tolist())

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """The column indices of each named region."""
        indices = defaultdict(list)
        for index, region in enumerate(self.regions.tolist()):
            if region:
                indices[region].append(index)
        return {region: np.array(members) for region, members in indices.items()}

    def to_cache_entry(self) -> CacheEntry:
        """Serialize this subject for `from_cache_entry`."""
        region_names, region_indices = np.unique(self.regions, return_inverse=True)
        arrays = {"region_names": region_names, "region_indices": region_indices}
        metadata = {
            "name": self.name,
            "digests": self.digests,
            "row_counts": self.row_counts,
            "positions_mm": self.positions_mm,
            "notes": self.notes,
            "missing_rows": {name: rows.tolist() for name, rows in self.missing_rows.items()},
            "epoch_axes": self.epoch_axes,
        }
        if self.geometry:
            arrays["geometry_indices"] = self.geometry.indices
            metadata["space"] = self.geometry.space
        return CacheEntry(arrays, metadata)

    @classmethod
    def from_cache_entry(cls, entry: CacheEntry) -> Subject:
        """Restore the subject that `to_cache_entry` serialized as `entry`."""
        arrays, metadata = entry.arrays, dict(entry.metadata)
        space = metadata.pop("space", None)
        geometry = Geometry(arrays["geometry_indices"], space) if space else None
        regions = arrays["region_names"][arrays["region_indices"]]
        missing_rows = {name: np.array(rows) for name, rows in metadata.pop("missing_rows").items()}
        axes = metadata.pop("epoch_axes")
        return cls(
            regions=regions,
            geometry=geometry,
            missing_rows=missing_rows,
            epoch_axes=axes and EpochAxes(*axes),
            **metadata,
        )


class RunSummary(NamedTuple):
    """The metadata of one subject's responses in one run.

    label : their name in error messages
    digest : None if every column is constant
    header : the name of each column, if the file has any
    missing_rows : the indices of the rows that are all NaN
    column_noun : "voxel", "channel" or "column", for messages
    notes : remarks on how they were read
    """

    label: str
    row_count: int
    column_count: int
    nan_column_count: int
    digest: str | None
    header: Sequence[str] | None
    missing_rows: np.ndarray
    column_noun: str
    notes: Sequence[str]


def build_subject(
    name: str,
    recording: Recording,
    summaries: Mapping[str, RunSummary],
    region_names: Sequence[str] | None,
    origin: str,
) -> Subject:
    """Check that a subject's runs have the same columns, and combine their metadata.

    Parameters
    ----------
    name : the subject's name
    recording : the subject's raw data
    summaries : for each run's name, the metadata of its responses
    region_names : a region for each column, which overrides those of the recording and the header
    origin : the dataset's name in error messages
    """
    runs = list(summaries.values())
    header = next((run.header for run in runs if run.header), None)
    _check_same_columns(name, runs, header, origin)
    regions = region_names or recording.regions or header or [""] * runs[0].column_count
    _check_regions(regions, runs[0], header, origin)

    notes = [*recording.notes, *(note for run in runs for note in run.notes)]
    if nan_count := max(run.nan_column_count for run in runs):
        noun = runs[0].column_noun
        notes.append(f"Subject {name} has {nan_count:,} {noun}s that are NaN, which are left out.")
    digests = {run_name: run.digest for run_name, run in summaries.items() if run.digest}
    return Subject(
        name=name,
        digests=digests,
        row_counts={run_name: summaries[run_name].row_count for run_name in digests},
        regions=np.array(regions),
        positions_mm=dict(recording.positions_mm),
        geometry=recording.geometry,
        notes=notes,
        missing_rows={
            run_name: rows for run_name in digests if len(rows := summaries[run_name].missing_rows)
        },
        epoch_axes=recording.epoch_axes,
    )


def have_same_columns(subjects: Iterable[Subject]) -> bool:
    """Return whether all `subjects` have the same regions, voxels and channels."""
    layouts = {
        (
            subject.regions.tobytes(),
            subject.geometry and subject.geometry.indices.tobytes(),
            subject.epoch_axes and tuple(subject.epoch_axes.channel_names),
        )
        for subject in subjects
    }
    return len(layouts) <= 1


def check_same_times(subjects: Iterable[Subject], origin: str) -> None:
    """Check that the epochs of all `subjects` have the same times. `origin` prefixes the error."""
    times = [(s.name, s.epoch_axes.times_s) for s in subjects if s.epoch_axes]
    for pair in pairwise(times):
        (_, first_s), (_, second_s) = pair
        if len(first_s) != len(second_s) or not np.allclose(
            first_s, second_s, rtol=0, atol=2 * TIME_TOLERANCE_S
        ):
            ranges = ", but ".join(
                f"{name!r} has {len(times_s)} times from {times_s[0]:g} to {times_s[-1]:g} s"
                for name, times_s in pair
            )
            raise RestabenchError(
                f"{origin}: subject {ranges}. Crop and resample them alike (in a card, set "
                "'start_s', 'stop_s' and 'rate_hz' under 'epochs')."
            )


def _check_same_columns(
    name: str, runs: Sequence[RunSummary], header: Sequence[str] | None, origin: str
) -> None:
    first = runs[0]
    for run in runs:
        if run.column_count != first.column_count:
            noun = first.column_noun
            raise RestabenchError(
                f"{origin}: subject {name!r} has {first.column_count} {noun}s in {first.label}, "
                f"but {run.column_count} in {run.label}. Use the same "
                f"{'mask' if noun == 'voxel' else f'{noun}s'} for all runs of a subject."
            )
        if run.header and run.header != header:
            raise RestabenchError(
                f"{run.label}: its header differs from that of the other runs of subject {name!r}. "
                "Give every run the same columns, in the same order."
            )


def _check_regions(
    regions: Sequence[str], run: RunSummary, header: Sequence[str] | None, origin: str
) -> None:
    if len(regions) != run.column_count:
        raise RestabenchError(
            f"{origin}: 'regions' has {len(regions)} names, but {run.label} has "
            f"{run.column_count} columns. Provide a name for each column."
        )
    if header and list(header) != list(regions) and sorted(header) == sorted(regions):
        raise RestabenchError(
            f"{origin}: 'regions' lists the header of {run.label} in another order. "
            "Remove 'regions' to use the header."
        )
    if reserved_names := _RESERVED_REGION_NAMES.intersection(regions):
        raise RestabenchError(
            f"{origin}: the region name {min(reserved_names)!r} is reserved. Rename the region."
        )
