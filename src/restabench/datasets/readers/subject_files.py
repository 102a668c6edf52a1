"""One subject of a user's dataset: combining responses, masks, regions and confounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from restabench.datasets.file_patterns import HEMISPHERE, Files, get_first_path
from restabench.datasets.formats import images
from restabench.datasets.formats.arrays import read_array
from restabench.datasets.formats.confounds import read_confounds
from restabench.datasets.formats.label_tables import LabelNames, name_regions, read_label_table
from restabench.datasets.formats.table_layout import TableOptions
from restabench.datasets.source import FileResponses, Recording
from restabench.errors import RestabenchError, format_names
from restabench.io.tables import Table
from restabench.io.text import read_limited_text
from restabench.paths import format_path
from restabench.specs.catalog import DatasetFile
from restabench.specs.dataset_card import RunCard

if TYPE_CHECKING:
    from restabench.datasets.formats.cifti import Grayordinates
    from restabench.datasets.formats.surfaces import Surface
    from restabench.datasets.formats.volumes import Volume

type Space = Volume | Surface | Grayordinates

_NON_STEADY_NOTE = "Scans that the confounds mark as not in steady state are censored."
_NO_MASK_NOTE = "With no mask, every voxel that varies is used, in the brain or not."


class _Format(StrEnum):
    NIFTI = "NIfTI"
    GIFTI = "GIFTI"
    CIFTI = "CIFTI"
    ARRAY = "a plain array"


class RunFiles(NamedTuple):
    """A run's entry in the card, one subject's files for it, and its table of trials."""

    card: RunCard
    responses: Files
    confounds: Path | None
    trials: Table | None = None


@dataclass(frozen=True)
class SubjectFiles:
    """The files of one subject.

    Attributes
    ----------
    dataset : the card that names them
    runs : the runs for which the subject has responses
    masks : the voxels inside all of these are read
    regions : an atlas, or a text file with the region of each column
    region_names : a table that names the labels of the atlas
    """

    dataset: DatasetFile
    runs: Sequence[RunFiles]
    masks: Sequence[Files]
    regions: Files | None
    region_names: Path | None

    @property
    def paths(self) -> list[Path]:
        """Every file that `read` depends on."""
        responses = [path for run in self.runs for path in run.responses.values()]
        sidecars = [path for path in map(images.get_sidecar_path, responses) if path.is_file()]
        anatomy = [path for files in (*self.masks, self.regions or {}) for path in files.values()]
        tables = [self.region_names, *(run.confounds for run in self.runs)]
        tables += [run.trials.path for run in self.runs if run.trials]
        return [*responses, *sidecars, *anatomy, *filter(None, tables)]

    @property
    def _atlas(self) -> Files | None:
        is_image = self.regions and _detect_format(self.regions) != _Format.ARRAY
        return self.regions if is_image else None

    @property
    def _first_responses(self) -> Files:
        return self.runs[0].responses

    def read(self) -> Recording:
        """Check the files, and select the voxels. The responses are read on demand."""
        self._check_formats()
        # These modules import nibabel, which plain arrays do not need.
        match _detect_format(self._first_responses):
            case _Format.NIFTI:
                from restabench.datasets.formats.volumes import Volume

                return self._read_images(Volume(self._first_responses))
            case _Format.GIFTI:
                from restabench.datasets.formats.surfaces import Surface

                return self._read_images(Surface(self._first_responses))
            case _Format.CIFTI:
                from restabench.datasets.formats.cifti import Grayordinates

                space = Grayordinates(self._first_responses)
                return self._read_images(space, space.parcel_names)
            case _Format.ARRAY:
                return Recording(self._build_loaders(_read_run_array), self._read_region_list())

    def _check_formats(self) -> None:
        expected = _detect_format(self._first_responses)
        all_files = [*(run.responses for run in self.runs), *self.masks, self._atlas]
        for files in filter(None, all_files):
            actual, path = _detect_format(files), get_first_path(files)
            if actual != expected or (actual == _Format.ARRAY and files in self.masks):
                raise RestabenchError(
                    f"{format_path(path)}: it is {actual}, and "
                    f"{get_first_path(self._first_responses).name} is {expected}. All runs must "
                    "have one format, and a mask or an atlas needs responses that are NIfTI or "
                    "GIFTI or CIFTI, in its format."
                )
            if actual != _Format.GIFTI and "" not in files:
                raise RestabenchError(f"{format_path(path)}: {HEMISPHERE} is for GIFTI files only.")
        if self.dataset.card.region_names and not self._atlas:
            raise RestabenchError(
                f"{format_path(self.dataset.path)}: 'region_names' needs an atlas as 'regions'. "
                "Add one."
            )

    def _read_region_list(self) -> list[str] | None:
        if not self.regions:
            return None
        lines = read_limited_text(self.regions[""]).split("\n")
        return [line.strip() for line in lines if line.strip()]

    def _read_label_names(self) -> LabelNames | None:
        if self.region_names:
            return read_label_table(self.region_names)
        if isinstance(names := self.dataset.card.region_names, dict) and names:
            return LabelNames(names, format_path(self.dataset.path), is_complete=False)
        return None

    def _read_images(self, space: Space, column_names: Sequence[str] | None = None) -> Recording:
        tr_s = self.dataset.card.tr_s
        for run in self.runs:
            space.check(run.responses, 1, tr_s)  # reports errors before any slow read
        regions: list[str] | None
        if self._atlas:
            indices, regions, notes = self._apply_atlas(space, self._atlas)
            positions_mm = space.compute_positions_mm(indices, regions)
        else:
            mask = self._read_mask(space) if self.masks else space.compute_default_mask()
            indices, regions, positions_mm = np.flatnonzero(mask), self._read_region_list(), {}
            is_volume = _detect_format(self._first_responses) == _Format.NIFTI
            notes = [_NO_MASK_NOTE] if is_volume and not self.masks else []
        for run in self.runs:
            space.check(run.responses, len(indices), tr_s)

        def read_scans(run: RunFiles) -> FileResponses:
            values, path = space.read(run.responses, indices), get_first_path(run.responses)
            return FileResponses(values, path, names=column_names)

        loaders = self._build_loaders(read_scans)
        return Recording(loaders, regions, positions_mm, space.build_geometry(indices), notes)

    def _apply_atlas(self, space: Space, atlas: Files) -> tuple[np.ndarray, list[str], list[str]]:
        """Return the indices of the voxels to read, their regions, and notes on lost regions."""
        path = get_first_path(atlas)
        regions, file_regions, notes = name_regions(
            space.read_atlas(atlas), self._read_label_names(), path
        )
        indices = np.flatnonzero(self._read_mask(space) if self.masks else regions != "")
        selected = regions[indices].tolist()
        if not any(selected):
            raise self._build_overlap_error(atlas)
        resampled, masked = set(regions.tolist()), set(selected)
        if lost := [name for name in file_regions if name not in resampled]:
            notes.append(f"{path.name}: {format_names(lost)} has no voxel after resampling.")
        if lost := [name for name in file_regions if name in resampled and name not in masked]:
            notes.append(f"{path.name}: {format_names(lost)} has no voxel inside a subject's mask.")
        return indices, selected, notes

    def _read_mask(self, space: Space) -> np.ndarray:
        """Return one flag per voxel, which is true inside every mask."""
        labels = [
            np.concatenate([part.labels for part in space.read_atlas(files).values()])
            for files in self.masks
        ]
        mask = np.all(labels, axis=0)
        if not mask.any():
            raise self._build_overlap_error(self.masks[-1])
        return mask

    def _build_overlap_error(self, files: Files) -> RestabenchError:
        return RestabenchError(
            f"{format_path(get_first_path(files))}: it selects no voxel of "
            f"{get_first_path(self._first_responses).name}. Check that both are in the same space."
        )

    def _build_loaders(
        self, read_scans: Callable[[RunFiles], FileResponses]
    ) -> dict[str, Callable[[], FileResponses]]:
        return {run.card.name: partial(self._load_run, run, read_scans) for run in self.runs}

    def _load_run(
        self, run: RunFiles, read_scans: Callable[[RunFiles], FileResponses]
    ) -> FileResponses:
        """Read the responses and confounds, and apply `skip_scans` and `max_scans` to both."""
        scans = read_scans(run)
        if scans.values.ndim != 2:
            return scans  # validation reports the shape
        start = run.card.skip_scans
        stop = start + run.card.max_scans if run.card.max_scans else None
        if not run.confounds:
            return scans._replace(values=scans.values[start:stop])
        patterns = self.dataset.card.confound_columns
        confounds = read_confounds(run.confounds, patterns, len(scans.values), scans.file)
        values, is_censored = scans.values[start:stop], confounds.is_censored[start:stop]
        notes = list(scans.notes)
        if is_censored.any():
            values = np.require(values, np.float32, ["WRITEABLE", "ENSUREARRAY"])
            values[is_censored] = np.nan
            notes.append(_NON_STEADY_NOTE)
        confound_values = confounds.values[start:stop].copy()
        return scans._replace(values=values, confounds=confound_values, notes=notes)


def _detect_format(files: Files) -> _Format:
    filename = get_first_path(files).name.lower()
    if filename.endswith(images.CIFTI_SUFFIXES):
        return _Format.CIFTI
    if filename.endswith(images.VOLUME_SUFFIXES):
        return _Format.NIFTI
    return _Format.GIFTI if filename.endswith(images.SURFACE_ATLAS_SUFFIXES) else _Format.ARRAY


def _read_run_array(run: RunFiles) -> FileResponses:
    options = TableOptions(*(getattr(run.card, key) for key in TableOptions._fields))
    return read_array(get_first_path(run.responses), run.card.variable, options, run.trials)
