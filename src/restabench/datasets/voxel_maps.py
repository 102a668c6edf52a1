"""The locations of a subject's voxels, and maps of their scores for a brain viewer."""

import gzip
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

_GIFTI_STRUCTURES = {"L": "CortexLeft", "R": "CortexRight"}


class Geometry(NamedTuple):
    """The location of each column of responses.

    indices : (column_count,), into the flattened volume or the concatenated hemispheres
    space : a JSON-serializable mapping. For a volume, it has `shape`, `affine` and the NIfTI sform
        `code`. For a surface, it has `hemispheres`: the vertex count of each, in column order.
        For CIFTI, it has `cifti`, the XML header of a map, and whether it is `parcellated`.
    """

    indices: np.ndarray
    space: Mapping[str, Any]


def build_map_files(values: np.ndarray, geometry: Geometry | None) -> dict[str, bytes]:
    """Serialize one value per column as NIfTI, GIFTI or CIFTI. Other locations are NaN.

    Parameters
    ----------
    values : (column_count,)
    geometry : the locations of the columns. If None, the result is a NumPy file.

    Returns
    -------
    The content of each file, by the suffix of its name.
    """
    values = np.asarray(values, np.float32)
    if geometry is None:
        buffer = io.BytesIO()
        np.save(buffer, values)
        return {".npy": buffer.getvalue()}
    if "hemispheres" in geometry.space:
        return _build_gifti_files(values, geometry)
    if "cifti" in geometry.space:
        return _build_cifti_files(values, geometry)
    return {".nii.gz": _build_nifti_file(values, geometry)}


def _scatter_values(values: np.ndarray, indices: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    result = np.full(shape, np.nan, np.float32)
    result.flat[indices] = values
    return result


def _build_nifti_file(values: np.ndarray, geometry: Geometry) -> bytes:
    import nibabel as nib

    volume = _scatter_values(values, geometry.indices, geometry.space["shape"])
    image = nib.Nifti1Image(volume, np.array(geometry.space["affine"]))
    image.set_sform(image.affine, geometry.space["code"] or "aligned")
    image.header.set_xyzt_units("mm")
    return gzip.compress(image.to_bytes(), compresslevel=3, mtime=0)


def _build_cifti_files(values: np.ndarray, geometry: Geometry) -> dict[str, bytes]:
    from nibabel.cifti2 import Cifti2Image
    from nibabel.cifti2.parse_cifti2 import Cifti2Parser

    parser = Cifti2Parser()
    parser.parse(string=geometry.space["cifti"].encode())
    shape = parser.header.matrix.get_data_shape()
    image = Cifti2Image(_scatter_values(values, geometry.indices, shape), parser.header)
    is_parcellated = geometry.space["parcellated"]
    image.nifti_header.set_intent("ConnParcelScalr" if is_parcellated else "ConnDenseScalar")
    return {".pscalar.nii" if is_parcellated else ".dscalar.nii": image.to_bytes()}


def _build_gifti_files(values: np.ndarray, geometry: Geometry) -> dict[str, bytes]:
    from nibabel import gifti

    vertex_counts = geometry.space["hemispheres"]
    stops = np.cumsum(list(vertex_counts.values()))
    surfaces = np.split(_scatter_values(values, geometry.indices, [stops[-1]]), stops[:-1])
    files = {}
    for hemisphere, surface in zip(vertex_counts, surfaces, strict=True):
        suffix, metadata = ".func.gii", gifti.GiftiMetaData()
        if hemisphere:
            suffix = f"_hemi-{hemisphere}{suffix}"
            metadata["AnatomicalStructurePrimary"] = _GIFTI_STRUCTURES[hemisphere]
        image = gifti.GiftiImage(meta=metadata, darrays=[gifti.GiftiDataArray(surface)])
        files[suffix] = image.to_bytes()
    return files
