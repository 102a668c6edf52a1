"""CIFTI: dense or parcellated time series, and dense atlases and masks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel import cifti2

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


def read_header_tr_s(path: Path) -> float | None:
    """Read the TR from the series axis of the CIFTI file `path`. Return None if it is unset."""
    return _get_tr_s(_open_image(path))


class Grayordinates:
    """The vertices and voxels, or the parcels, of a subject whose first run is `files`."""

    def __init__(self, files: Files) -> None:
        self._path = get_first_path(files)
        # Parsing the XML takes longer than reading the values, so each file is opened once.
        self._images = {self._path: _open_image(self._path)}
        self._axis = self._images[self._path].header.get_axis(1)
        self._checked_paths = {self._path}

    @property
    def parcel_names(self) -> list[str] | None:
        """The name of each column of a parcellated file."""
        return self._axis.name.tolist() if isinstance(self._axis, cifti2.ParcelsAxis) else None

    def read_atlas(self, files: Files) -> dict[str, Atlas]:
        """Read the mask or atlas `files`, whose vertices and voxels may differ from these."""
        path = get_first_path(files)
        image = _open_image(path)
        maps, axis = image.header.get_axis(0), image.header.get_axis(1)
        if image.shape[0] != 1:
            raise RestabenchError(
                f"{format_path(path)}: it has {image.shape[0]} maps, and a mask or atlas has one. "
                "Select it with `wb_command -cifti-merge`."
            )
        with wrap_image_errors(path):
            labels = convert_to_labels(np.asarray(image.dataobj)[0], path)
        names = {}
        if isinstance(maps, cifti2.LabelAxis):
            names = {key: name for key, (name, _) in maps.label[0].items()}
        label_by_location = dict(
            zip(self._list_locations(axis, path), labels.tolist(), strict=True)
        )
        matched = [label_by_location.get(key, 0) for key in self._list_locations(self._axis, path)]
        return {"": Atlas(np.array(matched), set(labels.tolist()), names)}

    def compute_default_mask(self) -> np.ndarray:
        """Select every column: all lie in the brain."""
        return np.ones(len(self._axis), bool)

    def build_geometry(self, indices: np.ndarray) -> Geometry:
        """Build the geometry that maps the columns at `indices` back to a CIFTI file."""
        header = cifti2.Cifti2Header.from_axes((cifti2.ScalarAxis(["score"]), self._axis))
        space = {"cifti": header.to_xml().decode(), "parcellated": bool(self.parcel_names)}
        return Geometry(indices, space)

    def compute_positions_mm(
        self, indices: np.ndarray, regions: Sequence[str]
    ) -> dict[str, list[float]]:
        """Return no positions for any `indices` and `regions`: vertices have no coordinates."""
        return {}

    def check(self, files: Files, voxel_count: int, tr_s: float | None) -> None:
        """Check that the run `files` has these columns and `tr_s`. `voxel_count` has no effect."""
        path = get_first_path(files)
        if path not in self._images:
            self._images[path] = _open_image(path)
        image = self._images[path]
        if path not in self._checked_paths and image.header.get_axis(1) != self._axis:
            raise RestabenchError(
                f"{format_path(path)}: its vertices, voxels or parcels differ from those of "
                f"{self._path.name}. Use one space for all of a subject's runs."
            )
        self._checked_paths.add(path)
        check_response_size(image.shape, path)
        check_tr(path, _get_tr_s(image), tr_s)

    def read(self, files: Files, indices: np.ndarray) -> np.ndarray:
        """Read the columns `indices` of the checked run `files`, as (row_count, column_count)."""
        path = get_first_path(files)
        with wrap_image_errors(path):
            return np.asarray(self._images[path].dataobj, np.float32)[:, indices]

    def _list_locations(self, axis: Any, atlas_path: Path) -> list[tuple[object, ...]]:
        """Identify each column of `axis`, after checking that it has the responses' meshes."""
        reference = self._axis
        if not all(isinstance(x, cifti2.BrainModelAxis) for x in (axis, reference)):
            raise RestabenchError(
                f"{format_path(atlas_path)}: a mask or atlas applies only if both it and "
                f"{self._path.name} are dense. Remove it: parcels are regions already."
            )
        has_same_meshes = all(
            reference.nvertices.get(name, count) == count for name, count in axis.nvertices.items()
        )
        has_volumes = axis.affine is not None and reference.affine is not None
        if not has_same_meshes or (has_volumes and not np.allclose(axis.affine, reference.affine)):
            raise RestabenchError(
                f"{format_path(atlas_path)}: its mesh or grid differs from that of "
                f"{self._path.name}. Resample it with `wb_command -cifti-resample`."
            )
        columns = zip(axis.name.tolist(), axis.vertex.tolist(), axis.voxel.tolist(), strict=True)
        return [(name, vertex) if vertex >= 0 else tuple(voxel) for name, vertex, voxel in columns]


def _open_image(path: Path) -> Any:
    with wrap_image_errors(path):
        image: Any = nib.load(path)
    if not isinstance(image, cifti2.Cifti2Image) or image.ndim != 2:
        raise RestabenchError(f"{format_path(path)}: not a CIFTI-2 file with two axes. Check it.")
    return image


def _get_tr_s(image: Any) -> float | None:
    axis = image.header.get_axis(0)
    return infer_tr_s(axis.step) if isinstance(axis, cifti2.SeriesAxis) else None
