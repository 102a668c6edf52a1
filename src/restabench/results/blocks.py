"""The stored form of scores: JSON blocks with `fixed`, `axes`, `pairs`, `values` and `reasons`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from restabench.results.scores import build_array, get_labels

DECIMALS = 6

type Block = Mapping[str, Any]


def encode_block(scores: xr.DataArray) -> dict[str, Any]:
    """Convert `scores`, from `build_scores` or `build_pair_scores`, to a JSON block."""
    pairs = scores.attrs.get("pairs", [])
    values = scores.to_numpy()
    reasons = np.broadcast_to(scores.coords["reason"].to_numpy(), values.shape)
    if pairs:
        size = math.isqrt(values.size)
        upper_triangle = np.triu_indices(size, 1)
        values, reasons = (x.reshape(size, size)[upper_triangle] for x in (values, reasons))
    fixed = {
        str(name): coordinate.item()
        for name, coordinate in scores.coords.items()
        if not coordinate.dims and name != "reason"
    }
    rounded = np.round(values.ravel(), DECIMALS) + 0.0  # adding 0.0 turns -0.0 into 0.0
    stored_values = rounded.tolist()
    indices_by_reason: dict[str, list[int]] = {}
    for index in np.flatnonzero(~np.isfinite(rounded)).tolist():
        if not isinstance(reason := reasons.flat[index], str):
            raise ValueError(f"an undefined score has no reason: {fixed}")
        stored_values[index] = None
        indices_by_reason.setdefault(reason, []).append(index)
    return {
        "fixed": fixed,
        "axes": [] if pairs else [[name, get_labels(scores, str(name))] for name in scores.dims],
        "pairs": [[name, get_labels(scores, name)] for name in pairs],
        "values": stored_values,
        "reasons": indices_by_reason,
    }


def get_block_metrics(block: Block) -> list[str]:
    """Return the metrics that `block` holds."""
    return dict(block["axes"]).get("metric") or [block["fixed"].get("metric")]


def decode_blocks(blocks: Sequence[Block], metric: str) -> xr.DataArray:
    """Merge the scores of `metric` in `blocks` into one array.

    Each column that applies becomes a dimension. The boolean coordinate `is_stored` is False for
    the cells that no block covers, such as the diagonal of a pair array. Those are NaN.
    """
    parts = [_decode_block(block, metric) for block in blocks]
    index_by_label: dict[str, dict[Any, int]] = {name: {} for axes, *_ in parts for name in axes}
    for axes, *_ in parts:
        for name, indices in index_by_label.items():
            for label in axes.get(name, [None]):
                indices.setdefault(label, len(indices))
    shape = [len(indices) for indices in index_by_label.values()]
    merged, is_stored = np.full(shape, np.nan), np.zeros(shape, bool)
    for axes, values, block_is_stored in parts:
        absent = {name: [None] for name in index_by_label if name not in axes}
        part_axes = axes | absent
        order = [list(index_by_label).index(name) for name in part_axes]
        cells = np.ix_(
            *([index_by_label[name][x] for x in labels] for name, labels in part_axes.items())
        )
        part_shape = values.shape + (1,) * len(absent)
        merged.transpose(order)[cells] = values.reshape(part_shape)
        is_stored.transpose(order)[cells] = block_is_stored.reshape(part_shape)
    scores = build_array(
        merged, {name: list(ids) for name, ids in index_by_label.items() if list(ids) != [None]}
    )
    return scores.assign_coords(is_stored=(scores.dims, is_stored.reshape(scores.shape)))


def _decode_block(block: Block, metric: str) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    axes = {name: [label] for name, label in block["fixed"].items()} | dict(block["axes"])
    values = np.array(block["values"], np.float64)
    is_stored = np.ones(len(values), bool)
    if pairs := dict(block["pairs"]):
        size = math.prod(map(len, pairs.values()))
        first, second = np.triu_indices(size, 1)
        square = np.full((math.prod(map(len, axes.values())), size, size), np.nan)
        square[:, first, second] = square[:, second, first] = values.reshape(len(square), -1)
        axes |= pairs | {f"other_{name}": labels for name, labels in pairs.items()}
        values, is_stored = square, np.broadcast_to(~np.eye(size, dtype=bool), square.shape)
    shape = [len(labels) for labels in axes.values()]
    axis = list(axes).index("metric")
    index = axes.pop("metric").index(metric)
    values, is_stored = (
        np.asarray(x.reshape(shape).take(index, axis)) for x in (values, is_stored)
    )
    return axes, values, is_stored
