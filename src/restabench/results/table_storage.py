"""The stored form of cell tables.

A result holds the interval of each score, and its residuals summed by block. The full tables,
which are hundreds of times larger, go to a side file.
"""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from restabench.results.cell_tables import CellTable
from restabench.results.intervals import CROSS_VALIDATED_METRICS
from restabench.results.result import Result
from restabench.results.side_files import find_side_files
from restabench.results.variance import center_cells, compute_variance, sum_blocks

DETAILS_KEY = "intervals"
SIDE_FILE_NAME = "intervals.npz"

# Limits the temporary arrays of `compute_variance`.
_MAX_BATCH_VALUES = 500_000
_NO_DATA = -128


def encode_tables(tables: Sequence[CellTable]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the entries for the details and for the side files of a result with `tables`."""
    if not tables:
        return {}, {}
    entries, arrays = [], {}
    for index, table in enumerate(tables):
        entry, arrays[f"residuals{index}"], arrays[f"scales{index}"] = _encode_table(table)
        entries.append(entry)
        arrays[f"blocks{index}"] = np.asarray(table.blocks, np.int16)
        arrays[f"weights{index}"] = np.asarray(table.weights, np.float32)
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return {DETAILS_KEY: entries}, {SIDE_FILE_NAME: file.getvalue()}


class CellResiduals(NamedTuple):
    """`values` is (condition_count, subject_count, cell_count). The rest is as in `CellTable`."""

    values: np.ndarray
    blocks: np.ndarray
    weights: np.ndarray


class StoredTable:
    """The table of `entry`, which is at `index` among those of `tables`.

    A *condition* is one combination of the labels of `axes`, numbered in C order.

    Attributes
    ----------
    axes : the labels of each column, including those that have a single value
    subjects : the name of each row of a table, or empty if it has one row for all
    """

    def __init__(self, entry: Mapping[str, Any], index: int, tables: ResultTables) -> None:
        self._entry, self._index, self._tables = entry, index, tables
        self.axes: dict[str, list[Any]] = {k: [v] for k, v in entry["fixed"].items()}
        self.axes |= dict(entry["axes"])
        self.subjects: list[str] = entry["subjects"]
        self.cross_validated: bool = entry["cross_validated"]

    @property
    def condition_count(self) -> int:
        return math.prod(map(len, self.axes.values()))

    @cached_property
    def margins(self) -> np.ndarray:
        """The half-width of each condition's interval, or NaN: (condition_count,)."""
        return np.array(self._entry["margins"], np.float64)

    @cached_property
    def block_sums(self) -> np.ndarray:
        """The residuals of the cells that touch each block: (condition_count, block_count)."""
        codes = np.frombuffer(base64.b64decode(self._entry["block_sums"]), np.int8)
        scales = np.array(self._entry["block_scales"])
        return _dequantize(codes.reshape(self.condition_count, -1), scales)

    def load_residuals(self, conditions: np.ndarray) -> CellResiduals | None:
        """Read the residuals of `conditions` from the side file. None if there is no such file."""
        if (arrays := self._tables.side_arrays) is None:
            return None
        codes, scales, blocks, weights = (
            arrays[f"{name}{self._index}"] for name in ("residuals", "scales", "blocks", "weights")
        )
        return CellResiduals(_dequantize(codes[conditions], scales[conditions]), blocks, weights)


class HeadlineTable(StoredTable):
    """The table `stored` of the headline's `metric`, with a row for each of `subjects`."""

    def __init__(self, stored: Mapping[str, Any], metric: str, subjects: Sequence[str]) -> None:
        self.axes, self.cross_validated = {"metric": [metric]}, metric in CROSS_VALIDATED_METRICS
        values, self._blocks = np.array([stored["values"]], np.float64), np.array(stored["blocks"])
        self._weights = np.array(stored["weights"])
        self._residuals = center_cells(values, self._weights)
        self.subjects = list(subjects)

    @cached_property
    def margins(self) -> np.ndarray:
        variance = compute_variance(self._residuals, self._blocks, self.cross_validated)
        return variance.compute_margin()

    @cached_property
    def block_sums(self) -> np.ndarray:
        return sum_blocks(np.nansum(self._residuals, 1), self._blocks)

    def load_residuals(self, conditions: np.ndarray) -> CellResiduals:
        return CellResiduals(self._residuals[conditions], self._blocks, self._weights)


class ResultTables:
    """The tables of `result`. With `path`, the file of that result, its side file is used too."""

    def __init__(self, result: Result, path: Path | None = None) -> None:
        self.result, self._path = result, path

    def list_tables(self, metric: str) -> list[StoredTable]:
        """Return the tables that have conditions of `metric`."""
        if stored := self.result.details.get("tables", {}).get(metric):
            return [HeadlineTable(stored, metric, self._list_subjects(metric))]
        return [table for table in self._tables if metric in table.axes["metric"]]

    @cached_property
    def side_arrays(self) -> dict[str, np.ndarray] | None:
        """The arrays of the side file, or None if it is absent or was modified."""
        paths = find_side_files(self._path, self.result) if self._path else {}
        if SIDE_FILE_NAME not in paths:
            return None
        with np.load(paths[SIDE_FILE_NAME], allow_pickle=False) as archive:
            return dict(archive)

    def _list_subjects(self, metric: str) -> list[str]:
        """Return the subjects who have a score of `metric`, in the order of the dataset."""
        scores = self.result.load_scores(metric)
        if scores is None or "subject" not in scores.dims:
            return []
        has_score = scores.notnull().any([name for name in scores.dims if name != "subject"])
        scored = set(scores.indexes["subject"][has_score.to_numpy()])
        return [name for name in self.result.provenance["dataset"]["subjects"] if name in scored]

    @cached_property
    def _tables(self) -> list[StoredTable]:
        entries = self.result.details.get(DETAILS_KEY, [])
        return [StoredTable(entry, index, self) for index, entry in enumerate(entries)]


def _encode_table(table: CellTable) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    values = np.asarray(table.values, np.float32).reshape(-1, *table.values.shape[-2:])
    blocks, weights = np.asarray(table.blocks), np.asarray(table.weights)
    batch_size = max(1, _MAX_BATCH_VALUES // values[0].size)
    parts = []
    for start in range(0, len(values), batch_size):
        batch = values[start : start + batch_size]
        subject_counts = (~np.isnan(batch).all(-1)).sum(-1).clip(1).astype(np.float32)
        residuals = center_cells(batch / subject_counts[:, None, None], weights)
        margins = compute_variance(residuals, blocks, table.cross_validated).compute_margin()
        parts.append((margins, sum_blocks(np.nansum(residuals, 1), blocks), *_quantize(residuals)))
    margins, block_sums, codes, scales = map(np.concatenate, zip(*parts, strict=True))
    block_codes, block_scales = _quantize(block_sums)
    entry = {
        "fixed": dict(table.columns),
        "axes": [[name, list(labels)] for name, labels in table.axes.items()],
        "subjects": list(table.subjects),
        "cross_validated": table.cross_validated,
        "margins": _round_values(margins),
        "block_scales": _round_values(block_scales),
        "block_sums": base64.b64encode(block_codes.tobytes()).decode(),
    }
    return entry, codes, scales


def _quantize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round each row of `values` to int8. Returns the codes, and the size of a step in each row.

    The rounding adds about 0.01% to a variance. It does not affect any score.
    """
    is_missing = np.isnan(values)
    filled = np.where(is_missing, 0, values)
    scales = np.abs(filled).max(tuple(range(1, values.ndim)), keepdims=True) / 127
    codes = np.rint(filled / np.where(scales > 0, scales, 1)).astype(np.int8)
    codes[is_missing] = _NO_DATA
    return codes, scales.ravel()


def _dequantize(codes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.where(codes == _NO_DATA, np.nan, (codes.T * scales.astype(np.float64)).T)


def _round_values(values: np.ndarray) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.3g}") for value in values.tolist()]
