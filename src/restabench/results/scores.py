"""Scores as labelled arrays, whose dimensions are columns of the long table.

An undefined score is NaN, and the coordinate `reason` says why. In a *pair array*, a grid of
labels is compared with itself: each dimension in `attrs["pairs"]` has a counterpart `other_NAME`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

# The labels of each dimension, in the order of the array's dimensions.
type Axes = Mapping[str, Sequence[Any]]


def build_array(values: ArrayLike, axes: Axes) -> xr.DataArray:
    """Label `values`, which must have the size of `axes`. Labels keep their Python types."""
    coordinates = {name: pd.Index(list(labels), dtype=object) for name, labels in axes.items()}
    shape = [len(labels) for labels in axes.values()]
    return xr.DataArray(np.reshape(values, shape), coordinates, list(axes))


def build_scores(
    values: ArrayLike, axes: Axes, reasons: np.ndarray | str | None = None, **columns: Any
) -> xr.DataArray:
    """Build the scores that an analysis returns.

    Parameters
    ----------
    values : the scores, in C order over `axes`, with NaN where undefined
    axes : the labels of each dimension
    reasons : why a score is undefined: one string, or an array with the shape of `values`
    **columns : the columns that have a single value, such as `metric="rsa"`
    """
    scores = build_array(np.asarray(values, np.float64), axes)
    reasons = np.broadcast_to(np.asarray(reasons, object), np.shape(values)).reshape(scores.shape)
    scores = scores.assign_coords(reason=xr.Variable(scores.dims, reasons, fastpath=True))
    return assign_columns(scores, **columns)


def build_pair_scores(
    values: ArrayLike, axes: Axes, reasons: np.ndarray | str | None = None, **columns: Any
) -> xr.DataArray:
    """Build a pair array from `values` of shape (label_count, label_count), which is symmetric.

    The parameters are those of `build_scores`. Only the upper triangle is stored.
    """
    other_axes = {f"other_{name}": labels for name, labels in axes.items()}
    scores = build_scores(values, {**axes, **other_axes}, reasons, **columns)
    return scores.assign_attrs(pairs=list(axes))


def assign_columns(scores: xr.DataArray, **columns: Any) -> xr.DataArray:
    """Return `scores` with a single value for each of `columns`."""
    return scores.assign_coords(
        {
            name: xr.Variable((), np.array(value, object), fastpath=True)
            for name, value in columns.items()
        }
    )


def get_labels(scores: xr.DataArray, name: str) -> list[Any]:
    """Return the labels of the dimension `name`, or `[None]` if `scores` lacks it."""
    return scores.indexes[name].tolist() if name in scores.dims else [None]


def select_labels(scores: xr.DataArray, **labels: Any) -> xr.DataArray:
    """Select `labels` in `scores`. A list keeps its dimension, and an absent one is ignored."""
    indices: dict[str, int | list[int]] = {}
    for name in labels.keys() & set(scores.dims):
        index_by_label = {label: i for i, label in enumerate(get_labels(scores, name))}
        selected = labels[name]
        indices[name] = (
            [index_by_label[label] for label in selected]
            if isinstance(selected, list)
            else index_by_label[selected]
        )
    return scores.isel(indices, drop=True)
