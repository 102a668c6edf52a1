"""GIFTI surfaces, with one file per hemisphere, and FreeSurfer's annotations."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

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

_MAX_HEADER_BYTES = 2**20
_TIME_STEP = re.compile(r"TimeStep\W+Name>\s*<Value>(?:<!\[CDATA\[)?\s*(\d+\.?\d*)")


def read_surface_shape(path: Path) -> tuple[int, int]:
    """Read (scan_count, vertex_count) from the header of the GIFTI file `path`."""
    header = _read_header(path)

    def parse_size(attribute: str) -> int:
        match = re.search(rf'\b{attribute}\s*=\s*"(\d+)"', header)
        return int(match[1]) if match else 0

    array_count, vertex_count = parse_size("NumberOfDataArrays"), parse_size("Dim0")
    if not array_count or not vertex_count:
        raise RestabenchError(
            f"{format_path(path)}: not a GIFTI file with data arrays. Check the file."
        )
    return array_count * max(parse_size("Dim1"), 1), vertex_count


def read_header_tr_s(path: Path) -> float | None:
    """Read the TR from the metadata of the GIFTI file `path`. Return None if it is unset."""
    match = _TIME_STEP.search(_read_header(path))
    return infer_tr_s(float(match[1])) if match else None


class Surface:
    """The mesh of a subject, taken from `files`, their first run.

    Vertices are indexed across the hemispheres, left before right.
    """

    def __init__(self, files: Files) -> None:
        self._path = get_first_path(files)
        self._vertex_counts = {
            hemisphere: read_surface_shape(path)[1] for hemisphere, path in files.items()
        }

    def read_atlas(self, files: Files) -> dict[str, Atlas]:
        """Read the mask or atlas `files` as one integer per vertex, by hemisphere."""
        parts = {hemisphere: _read_parcellation(path) for hemisphere, path in files.items()}
        self._check_vertex_counts({key: len(atlas.labels) for key, atlas in parts.items()}, files)
        return parts

    def compute_default_mask(self) -> np.ndarray:
        """Select every vertex: all lie in the brain, and subjects then have the same columns."""
        return np.ones(sum(self._vertex_counts.values()), bool)

    def build_geometry(self, indices: np.ndarray) -> Geometry:
        """Build the geometry that maps the vertices at `indices` back to the mesh."""
        return Geometry(indices, {"hemispheres": self._vertex_counts})

    def compute_positions_mm(
        self, indices: np.ndarray, regions: Sequence[str]
    ) -> dict[str, list[float]]:
        """Return no positions for any `indices` and `regions`: the files have no coordinates."""
        return {}

    def check(self, files: Files, voxel_count: int, tr_s: float | None) -> None:
        """Check that the run `files` has this mesh and `tr_s`, and one scan count.

        `voxel_count` has no effect, because whole files are read and the limit applies to them.
        """
        scan_counts, vertex_counts = set(), {}
        for hemisphere, path in files.items():
            scan_count, vertex_counts[hemisphere] = read_surface_shape(path)
            scan_counts.add(scan_count)
        self._check_vertex_counts(vertex_counts, files)
        if len(scan_counts) > 1:
            raise RestabenchError(
                f"{format_path(get_first_path(files))}: the hemispheres have {min(scan_counts)} "
                f"and {max(scan_counts)} scans. Check that they belong to the same run."
            )
        for path in files.values():
            check_tr(path, read_header_tr_s(path), tr_s)

    def read(self, files: Files, indices: np.ndarray) -> np.ndarray:
        """Read the vertices at `indices` of the run `files`, as (scan_count, vertex_count)."""
        values = np.hstack([_read_vertices(path) for path in files.values()])
        return values if len(indices) == values.shape[1] else values[:, indices]

    def _check_vertex_counts(self, vertex_counts: Mapping[str, int], files: Files) -> None:
        if vertex_counts != self._vertex_counts:
            raise RestabenchError(
                f"{format_path(get_first_path(files))}: it has {_format_counts(vertex_counts)} "
                f"vertices, but {self._path.name} has {_format_counts(self._vertex_counts)}. "
                "Use one mesh throughout, and {hemi} in each path."
            )


def _format_counts(vertex_counts: Mapping[str, int]) -> str:
    return " + ".join(
        f"{count:,} {hemisphere}".strip() for hemisphere, count in vertex_counts.items()
    )


def _read_header(path: Path) -> str:
    """Read the XML before the first array. nibabel would decode the whole file, which is slow."""
    with wrap_image_errors(path), path.open("rb") as file:
        return file.read(_MAX_HEADER_BYTES).partition(b"<Data>")[0].decode("latin-1")


def _open_image(path: Path) -> Any:
    with wrap_image_errors(path):
        image = nib.gifti.GiftiImage.from_filename(path)
    if image is None or not image.darrays or image.get_arrays_from_intent("pointset"):
        raise RestabenchError(
            f"{format_path(path)}: it contains no values at vertices. Check the file."
        )
    return image


def _read_vertices(path: Path) -> np.ndarray:
    """Return (scan_count, vertex_count), whether the file has one array per scan or one in all."""
    check_response_size(read_surface_shape(path), path)
    with wrap_image_errors(path):
        return np.vstack([array.data.T for array in _open_image(path).darrays], dtype=np.float32)


def _read_parcellation(path: Path) -> Atlas:
    if path.suffix.lower() == ".annot":
        with wrap_image_errors(path):
            labels, _, encoded_names = nib.freesurfer.read_annot(path)
        names = {label: name.decode() for label, name in enumerate(encoded_names)}
    else:
        image = _open_image(path)
        labels = convert_to_labels(image.darrays[0].data.ravel(), path)
        names = image.labeltable.get_labels_as_dict()
    return Atlas(labels, set(labels.tolist()), names)
