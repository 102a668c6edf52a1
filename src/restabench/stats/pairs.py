"""Indexing the condensed form of an RDM: its upper triangle, row by row.

Indices are built on the host, so that they cost the device no synchronization.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from restabench.stats.signals import select_columns

# From this many units on, copying whole rows is faster than an index of all pairs, and saves it.
_MIN_ROW_COPY_UNITS = 2048
_BAND_VALUES = 2**20


def count_pairs(unit_count: int) -> int:
    """Return the length of a condensed RDM of `unit_count` units."""
    return unit_count * (unit_count - 1) // 2


def count_units(pair_count: int) -> int:
    """Return the number of units of a condensed RDM of length `pair_count`."""
    return (1 + math.isqrt(1 + 8 * pair_count)) // 2


def map_pairs(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], unit_count: int
) -> np.ndarray:
    """Evaluate `function` for each pair of `unit_count` units, in bands: (pair_count,).

    `function` maps unit indices of shapes (first_count, 1) and (second_count,) to an array of
    shape (first_count, second_count).
    """
    units, parts = np.arange(unit_count, dtype=np.int32), []
    band_size = max(1, _BAND_VALUES // max(1, unit_count))
    for start in range(0, max(1, unit_count), band_size):
        first, second = units[start : start + band_size, None], units[start:]
        parts.append(function(first, second)[first < second])
    return np.concatenate(parts)


def locate_pairs[Indices: (np.ndarray, Tensor)](
    first: Indices, second: Indices, unit_count: int
) -> Indices:
    """Return the condensed index of each pair of the distinct units `first` and `second`.

    They are broadcast against each other, and either may be the lower of `unit_count` units.
    """
    distance = abs(first - second)
    lower = (first + second - distance) >> 1
    return (lower * (2 * unit_count - 1 - lower) >> 1) + distance - 1


def find_pair_indices(units: np.ndarray, unit_count: int) -> np.ndarray:
    """Locate the pairs of a selection of units in a condensed RDM of all units.

    Parameters
    ----------
    units : (selected_count,), distinct unit indices in any order
    unit_count : the number of units in the full RDM

    Returns
    -------
    (selected_pair_count,)
    """
    units = np.asarray(units, np.int32)
    return map_pairs(lambda i, j: locate_pairs(units[i], units[j], unit_count), len(units))


def convert_pair_indices(indices: np.ndarray, device: torch.device) -> Tensor:
    """Copy `indices` to `device`: as int64, which is faster, unless their memory matters."""
    is_large = len(indices) >= 8 * count_pairs(_MIN_ROW_COPY_UNITS)
    return torch.as_tensor(indices.astype(np.int32 if is_large else np.int64, copy=False)).to(
        device
    )


def condense(square: Tensor) -> Tensor:
    """Convert `square` from (..., unit_count, unit_count) to (..., pair_count)."""
    unit_count = square.shape[-1]
    if unit_count >= _MIN_ROW_COPY_UNITS:
        return torch.cat([square[..., i, i + 1 :] for i in range(unit_count)], -1)
    return select_columns(square.flatten(-2), _get_flat_indices(unit_count, square.device))


def expand_to_square(condensed: Tensor) -> Tensor:
    """Convert `condensed` from (..., pair_count) to (..., unit_count, unit_count)."""
    unit_count = count_units(condensed.shape[-1])
    shape = *condensed.shape[:-1], unit_count, unit_count
    if unit_count < _MIN_ROW_COPY_UNITS:
        square = select_columns(condensed, _get_square_indices(unit_count, condensed.device))
        square[..., :: unit_count + 1] = 0
        return square.view(shape)
    square = condensed.new_zeros(shape)
    for i, row in enumerate(condensed.split(list(range(unit_count - 1, 0, -1)), -1)):
        square[..., i, i + 1 :] = square[..., i + 1 :, i] = row
    return square


def compute_lags(rows: Tensor, passages: Tensor | None = None) -> Tensor:
    """Return the distance in rows between the units of each pair: (pair_count,), on the host.

    `rows` and `passages` have shape (unit_count,). All pairs across passages get lag 0.
    """
    unit_rows = rows.cpu().numpy().astype(np.int32)
    groups = np.zeros_like(unit_rows) if passages is None else passages.cpu().numpy()
    lags = map_pairs(
        lambda i, j: abs(unit_rows[j] - unit_rows[i]) * (groups[i] == groups[j]), len(unit_rows)
    )
    return torch.from_numpy(lags)


@lru_cache(maxsize=16)
def _get_flat_indices(unit_count: int, device: torch.device) -> Tensor:
    return convert_pair_indices(map_pairs(lambda i, j: i * unit_count + j, unit_count), device)


@lru_cache(maxsize=16)
def _get_square_indices(unit_count: int, device: torch.device) -> Tensor:
    """Return the condensed index of each entry of a square. On the diagonal it is arbitrary."""
    units = np.arange(unit_count)
    indices = locate_pairs(units[:, None], units, unit_count).clip(0)
    return convert_pair_indices(indices.ravel(), device)
