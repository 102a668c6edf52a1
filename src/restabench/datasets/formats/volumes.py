"""NIfTI volumes. They are read one scan at a time, so only the masked voxels stay in memory."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.openers import ImageOpener

from restabench.datasets.file_patterns import Files, get_first_path
from restabench.datasets.formats.images import (
    check_tr,
    convert_to_labels,
    infer_tr_s,
    wrap_image_errors,
)
from restabench.datasets.formats.label_tables import Atlas
from restabench.datasets.validation import check_response_size
from restabench.datasets.voxel_maps import Geometry
from restabench.errors import RestabenchError
from restabench.paths import format_path

MAX_VOXELS_PER_GRID = 100_000_000

_MNI_SFORM_CODE = 4
_SECONDS_PER_UNIT = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}


def read_header_tr_s(path: Path) -> float | None:
    """Read the TR from the header of the 4D image `path`. Return None if it is unset."""
    header = _open_image(path, axis_count=4).header
    time_step = round(float(header.get_zooms()[3]), 6)
    _, time_unit = header.get_xyzt_units()
    if time_unit in _SECONDS_PER_UNIT:
        return time_step * _SECONDS_PER_UNIT[time_unit] or None
    return infer_tr_s(time_step)


class Volume:
    """The voxel grid of a subject, taken from `files`, their first run.

    Voxels are indexed into the grid flattened in C order, as in nilearn.
    """

    def __init__(self, files: Files) -> None:
        self._path = get_first_path(files)
        self._image = _open_image(self._path, axis_count=4)
        self._shape = self._image.shape[:3]

    def read_atlas(self, files: Files) -> dict[str, Atlas]:
        """Read the mask or atlas `files` as one integer per voxel, resampled to this grid."""
        path = get_first_path(files)
        image = _open_image(path, axis_count=3)
        with wrap_image_errors(path):
            labels = convert_to_labels(np.asarray(image.dataobj).reshape(image.shape[:3]), path)
        file_labels = set(np.unique(labels).tolist())
        if not _have_same_grid(image, self._image):
            from nilearn.image import resample_img

            source = nib.Nifti1Image(labels.astype(np.int32), image.affine)
            try:
                labels = resample_img(source, self._image.affine, self._shape, "nearest").dataobj
            except ValueError:  # the grids do not overlap
                labels = np.zeros(self._shape, int)
        return {"": Atlas(np.ravel(labels), file_labels)}

    def compute_default_mask(self) -> np.ndarray:
        """Return one flag per voxel, which is true if the voxel varies in the first run."""
        check_response_size(self._image.shape, self._path)
        scans = _iterate_scans(self._image, self._path)
        minimum = maximum = next(scans)
        for scan in scans:
            minimum, maximum = np.fmin(minimum, scan), np.fmax(maximum, scan)
        varies = (maximum > minimum).reshape(self._shape, order="F").ravel()
        # A constant subject keeps every voxel here, and is excluded later with a note.
        return varies if varies.any() else np.ones_like(varies)

    def build_geometry(self, indices: np.ndarray) -> Geometry:
        """Build the geometry that maps the voxels at `indices` back to the grid."""
        code = int(self._image.header["sform_code"] or self._image.header["qform_code"])
        affine = self._image.affine.tolist()
        return Geometry(indices, {"shape": list(self._shape), "affine": affine, "code": code})

    def compute_positions_mm(
        self, indices: np.ndarray, regions: Sequence[str]
    ) -> dict[str, list[float]]:
        """Compute each region's centroid, if the grid is in MNI space.

        `indices` and `regions` give the index and the region name of each voxel.
        """
        if self._image.header["sform_code"] != _MNI_SFORM_CODE and "MNI" not in self._path.name:
            return {}
        names, region_indices = np.unique(regions, return_inverse=True)
        coordinates = np.unravel_index(indices, self._shape)
        sums = np.column_stack([np.bincount(region_indices, axis) for axis in coordinates])
        centroids = sums / np.bincount(region_indices)[:, None]
        centroids_mm = nib.affines.apply_affine(self._image.affine, centroids)
        pairs = zip(names.tolist(), centroids_mm.tolist(), strict=True)
        return {name: centroid_mm for name, centroid_mm in pairs if name}

    def check(self, files: Files, voxel_count: int, tr_s: float | None) -> None:
        """Check that the run `files` has this grid and `tr_s`, and that `voxel_count` can fit."""
        path = get_first_path(files)
        image = _open_image(path, axis_count=4)
        if not _have_same_grid(image, self._image):
            raise RestabenchError(
                f"{format_path(path)}: its grid differs from that of {self._path.name}. "
                "Resample all of a subject's runs to one grid."
            )
        check_response_size((image.shape[3], voxel_count), path)
        check_tr(path, read_header_tr_s(path), tr_s)

    def read(self, files: Files, indices: np.ndarray) -> np.ndarray:
        """Read the voxels at `indices` of the run `files`, as (scan_count, voxel_count)."""
        path = get_first_path(files)
        image = _open_image(path, axis_count=4)
        coordinates = np.unravel_index(indices, self._shape)
        fortran_indices = np.ravel_multi_index(coordinates, self._shape, order="F")
        slope, intercept = float(image.dataobj.slope), float(image.dataobj.inter)
        is_scaled = (slope, intercept) != (1, 0)
        values = np.empty((image.shape[3], len(indices)), np.float32)
        for scan_index, scan in enumerate(_iterate_scans(image, path)):
            row = scan.take(fortran_indices)
            values[scan_index] = row * slope + intercept if is_scaled else row
        return values


def _open_image(path: Path, axis_count: int) -> Any:
    with wrap_image_errors(path):
        image: Any = nib.load(path)
    if not isinstance(image, nib.Nifti1Image):
        raise RestabenchError(
            f"{format_path(path)}: not a NIfTI volume. If it is CIFTI, its name must end in "
            ".dtseries.nii, .ptseries.nii, .dscalar.nii or .dlabel.nii."
        )
    if len(image.shape) < axis_count or math.prod(image.shape[axis_count:]) > 1:
        expected = "a 4D file for each run" if axis_count == 4 else "a 3D file as a mask or atlas"
        raise RestabenchError(f"{format_path(path)}: its shape is {image.shape}. Give {expected}.")
    if math.prod(image.shape[:3]) > MAX_VOXELS_PER_GRID:
        raise RestabenchError(
            f"{format_path(path)}: its grid of {image.shape[:3]} exceeds the limit of "
            f"{MAX_VOXELS_PER_GRID:,} voxels. Resample it."
        )
    return image


def _have_same_grid(image: Any, reference: Any) -> bool:
    same_shape = image.shape[:3] == reference.shape[:3]
    return same_shape and np.allclose(image.affine, reference.affine, atol=1e-3)


def _iterate_scans(image: Any, path: Path) -> Iterator[np.ndarray]:
    """Yield each scan as it is stored: unscaled, and flattened in Fortran order."""
    dtype, voxel_count = image.dataobj.dtype, math.prod(image.shape[:3])
    with wrap_image_errors(path), ImageOpener(str(path)) as file:
        file.seek(image.dataobj.offset)
        for _ in range(image.shape[3]):
            yield np.frombuffer(file.read(voxel_count * dtype.itemsize), dtype, voxel_count)
        file.read(1)  # gzip verifies its checksum at the end of the file
