"""Responses stored as plain arrays: NumPy, MATLAB, HDF5 and tables."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from restabench.datasets.formats.response_tables import read_response_table
from restabench.datasets.formats.table_layout import TableOptions
from restabench.datasets.source import FileResponses
from restabench.datasets.validation import check_response_size
from restabench.errors import RestabenchError, format_cause, format_suggestion
from restabench.io.tables import Table
from restabench.io.workbooks import WORKBOOK_SUFFIX
from restabench.paths import format_path

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".1d", ".csv.gz", ".tsv.gz")
BINARY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hf5", ".hdf")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, WORKBOOK_SUFFIX)

_DEFAULT_OPTIONS = TableOptions()
_NUMERIC_KINDS = "fiu"
_READ_ERRORS = OSError, ValueError, EOFError, TypeError, IndexError, zlib.error, zipfile.BadZipFile


def read_array(
    path: Path,
    variable: str | None = None,
    options: TableOptions = _DEFAULT_OPTIONS,
    trials: Table | None = None,
) -> FileResponses:
    """Read one run's responses, as (row_count, column_count).

    Parameters
    ----------
    path : a file whose suffix gives its format
    variable : the array to read from a .npz, .mat or HDF5 file that has several
    options : whether to transpose it, and how to read a table
    trials : the table of the run's trials, to which a table's rows are matched
    """
    filename = path.name.lower()
    if filename.endswith(TABLE_SUFFIXES):
        return read_response_table(path, options, trials)
    if not filename.endswith(BINARY_SUFFIXES):
        raise RestabenchError(
            f"{format_path(path)}: unsupported format. Save the responses as "
            f"{', '.join(BINARY_SUFFIXES + TABLE_SUFFIXES)}, .nii, .nii.gz or .gii."
        )
    for key, value in options._asdict().items():
        if value is not None and key != "transpose":
            raise RestabenchError(
                f"{format_path(path)}: {key!r} applies only to a table. Remove that key."
            )
    try:
        values = _read_binary(path, variable)
    except _READ_ERRORS as error:
        raise _build_read_error(path, error) from error
    values = values[:, None] if values.ndim == 1 else values
    return FileResponses(values.T if options.transpose else values, path)


def _build_read_error(path: Path, error: Exception) -> RestabenchError:
    if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
        return RestabenchError(f"{format_path(path)}: {error.strerror}.")
    return RestabenchError(
        f"{format_path(path)}: not a valid {path.suffix} file of numbers ({format_cause(error)}). "
        "Save it again."
    )


def _read_binary(path: Path, variable: str | None) -> np.ndarray:
    match path.suffix.lower():
        case ".npy":
            return np.lib.format.open_memmap(path, "r")
        case ".npz":
            return _read_npz(path, variable)
        case ".mat":
            return _read_matlab(path, variable)
        case _:
            return _read_hdf5(path, variable)


def _select_variable(shapes: Mapping[str, Sequence[int]], requested: str | None, path: Path) -> str:
    """Select the `requested` array, or else the only matrix, or else the only vector."""
    if requested is None:
        ranks = {name: sum(size > 1 for size in shape) for name, shape in shapes.items()}
        matrices = [name for name, rank in ranks.items() if rank > 1]
        candidates = matrices or [name for name, rank in ranks.items() if rank == 1]
        if len(candidates) != 1:
            raise RestabenchError(
                f"{format_path(path)}: it contains {len(candidates)} arrays that could be the "
                f"responses. Name one in the run's 'variable'. {format_suggestion('', candidates)}"
            )
        requested = candidates[0]
    variable = requested.lstrip("/")
    # MATLAB 7.3 stores a struct as an HDF5 group.
    spellings = (variable, variable.replace(".", "/"), variable.replace("/", "."))
    variable = next((name for name in spellings if name in shapes), variable)
    if variable not in shapes:
        raise RestabenchError(
            f"{format_path(path)}: it contains no numeric array {variable!r}. "
            f"{format_suggestion(variable, shapes)}"
        )
    check_response_size(shapes[variable], path)
    return variable


def _read_npz(path: Path, variable: str | None) -> np.ndarray:
    # `np.load` cannot report a member's shape without reading its values.
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                if np.lib.format.read_magic(file) == (1, 0):
                    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                else:
                    shape, _, dtype = np.lib.format.read_array_header_2_0(file)
            if dtype.kind in _NUMERIC_KINDS:
                shapes[member.removesuffix(".npy")] = shape
        with archive.open(f"{_select_variable(shapes, variable, path)}.npy") as file:
            return np.lib.format.read_array(file, allow_pickle=False)


def _read_matlab(path: Path, variable: str | None) -> np.ndarray:
    import h5py
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    if h5py.is_hdf5(path):
        return _read_hdf5(path, variable).T  # version 7.3 stores the axes in reverse order
    try:
        variables = whosmat(path)
    except MatReadError as error:
        raise _build_read_error(path, error) from error
    shapes = {
        name: shape
        for name, shape, matlab_class in variables
        if matlab_class in ("double", "single") or "int" in matlab_class
    }
    fields: dict[str, np.ndarray] = {}
    has_matrix = any(sum(size > 1 for size in shape) > 1 for shape in shapes.values())
    if variable not in shapes and (variable or not has_matrix):
        # Only loading a struct shows its fields.
        for name, _, matlab_class in variables:
            if matlab_class == "struct":
                fields |= _iterate_fields(name, loadmat(path, variable_names=[name])[name])
    shapes |= {name: values.shape for name, values in fields.items()}
    variable = _select_variable(shapes, variable, path)
    if variable in fields:
        return fields[variable]
    return loadmat(path, variable_names=[variable])[variable]


def _iterate_fields(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the numeric arrays in `value`, named as in MATLAB: `a.b`, `a(2).b` or `a.b{1}`."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.kind in _NUMERIC_KINDS:
        yield name, value
    elif value.dtype.names:
        for number, record in enumerate(value.ravel("F"), 1):
            prefix = name if value.size == 1 else f"{name}({number})"
            for field in value.dtype.names:
                yield from _iterate_fields(f"{prefix}.{field}", record[field])
    elif value.dtype.kind == "O":
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _iterate_fields(f"{name}{{{number}}}", cell)


def _read_hdf5(path: Path, variable: str | None) -> np.ndarray:
    import h5py

    shapes = {}

    def record_shape(name: str, node: object) -> None:
        if name.startswith("#"):  # MATLAB's internal groups
            return
        if isinstance(node, h5py.Dataset) and node.dtype.kind in _NUMERIC_KINDS:
            shapes[name] = node.shape

    with h5py.File(path) as file:
        file.visititems(record_shape)
        return np.asarray(file[_select_variable(shapes, variable, path)].astype(np.float32)[()])
