"""Averaging scores: over runs first, then over subjects, so that every subject has equal weight."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from restabench.results.scores import build_array, get_labels


def average_defined(values: np.ndarray, axis: int) -> np.ndarray:
    """Average the values that are not NaN along `axis`. The mean of none is NaN."""
    counts = np.sum(~np.isnan(values), axis)
    return np.nansum(values, axis) / np.where(counts, counts, np.nan)


def average_scores(scores: xr.DataArray, *by: str) -> xr.DataArray:
    """Average the defined `scores` over every dimension except `by`.

    The result has exactly the dimensions `by`, in that order. One that `scores` lacks has the
    single label None.
    """
    dimensions, values = [str(name) for name in scores.dims], scores.to_numpy()
    for name in sorted(set(dimensions) - set(by), key=lambda name: (name != "run", name)):
        values = average_defined(values, dimensions.index(name))
        dimensions.remove(name)
    values = np.transpose(values, [dimensions.index(name) for name in by if name in dimensions])
    return build_array(values, {name: get_labels(scores, name) for name in by})


def concatenate_runs(scores: Sequence[xr.DataArray]) -> xr.DataArray:
    """Join the `scores` of several runs along `run`, with NaN where a subject lacks a run."""
    return xr.concat([array.reset_coords(drop=True) for array in scores], "run", join="outer")
