"""Scaling, indexing and delaying arrays of rows by columns, with any leading batch dimensions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def zscore(x: Tensor) -> Tensor:
    """Scale each column of `x` to mean 0 and sample SD 1. A constant column becomes zeros.

    `x` has shape (..., row_count, column_count).
    """
    mean = x.mean(-2, keepdim=True)
    centered = x - mean
    sd = centered.square().sum(-2, keepdim=True).div(max(x.shape[-2] - 1, 1)).sqrt()
    # The mean of equal values is rounded, so the SD of a constant column is tiny but not 0.
    is_varying = sd > 8 * torch.finfo(x.dtype).eps * mean.abs()
    return centered.mul_(torch.where(is_varying, 1 / sd, 0))


def find_nonzero_columns(x: Tensor) -> Tensor:
    """Return a mask (..., column_count) of the columns of `x` that have a nonzero value."""
    return (x.amax(-2) != 0) | (x.amin(-2) != 0)


def select_columns(x: Tensor, indices: Tensor) -> Tensor:
    """Return `x[..., indices]`. On the CPU, `gather` is the faster for several rows."""
    if x.numel() == x.shape[-1]:  # `gather` would copy int32 indices, which a long RDM has
        return x.reshape(-1).index_select(0, indices).view(*x.shape[:-1], len(indices))
    return x.gather(-1, indices.expand(*x.shape[:-1], -1))


def interpolate_rows(x: Tensor, positions: np.ndarray) -> Tensor:
    """Interpolate linearly between the rows of `x`. The result may be a view of `x`.

    Parameters
    ----------
    x : (..., row_count, column_count)
    positions : (position_count,), fractional row indices
    """
    positions = np.round(positions, 6)
    lower, upper = np.floor(positions).astype(np.int64), np.ceil(positions).astype(np.int64)
    is_integral = np.array_equal(lower, upper)
    if is_integral and len(lower) and (np.diff(lower) == 1).all():
        return x[..., lower[0] : lower[-1] + 1, :]
    rows = x.index_select(-2, torch.as_tensor(lower, device=x.device))
    if is_integral:
        return rows
    next_rows = x.index_select(-2, torch.as_tensor(upper, device=x.device))
    return rows.lerp_(next_rows, torch.as_tensor(positions - lower).to(x)[:, None])


def build_delayed_design(
    features: Tensor, rows: np.ndarray, delays: Sequence[int], row_count: int
) -> Tensor:
    """Copy each unit's features to each delay after its row, with zeros elsewhere.

    Parameters
    ----------
    features : (unit_count, feature_count)
    rows : (unit_count,), the row of each unit
    delays : in rows
    row_count : the number of rows of the design

    Returns
    -------
    (row_count, len(delays) * feature_count)
    """
    design = features.new_zeros(row_count, len(delays), features.shape[1])
    for i, delay in enumerate(delays):
        units = np.flatnonzero((rows + delay >= 0) & (rows + delay < row_count))
        source = torch.as_tensor(units, device=features.device)
        destination = torch.as_tensor(rows[units] + delay, device=features.device)
        design[destination, i] = features[source]
    return design.flatten(1)
