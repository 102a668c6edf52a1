"""Conditions: the labels at which a figure holds the dimensions that it does not vary."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from restabench.results.means import average_defined
from restabench.results.scores import get_labels

type Conditions = Mapping[str, Any]

_CONDITION_DIMENSIONS = ("context", "delay_s", "region", "segment")
# The leaderboard's settings. Every other dimension prefers "all".
_PREFERRED_LABELS = {"delay_s": 4, "context": 3, "variant": "original"}


def compute_means(scores: xr.DataArray, *by: str, **labels: Any) -> np.ndarray:
    """Select `labels` from `scores`, and average them into an array with the dimensions `by`."""
    # `average_scores(select_labels(...))` spends most of a report's time on labels that are unused.
    dimensions, values = [str(name) for name in scores.dims], scores.to_numpy()
    for name in labels.keys() & set(dimensions):
        stored, selected, axis = get_labels(scores, name), labels[name], dimensions.index(name)
        indices = map(stored.index, selected if isinstance(selected, list) else [selected])
        values = values.take(list(indices), axis)
    for name in sorted(set(dimensions) - set(by), key=lambda name: (name != "run", name)):
        values = average_defined(values, dimensions.index(name))
        dimensions.remove(name)
    sizes = dict(zip(dimensions, values.shape, strict=True))
    values = np.transpose(values, [dimensions.index(name) for name in by if name in sizes])
    return values.reshape([sizes.get(name, 1) for name in by])


def get_default_label(scores: xr.DataArray, dimension: str) -> Any:
    """Return the leaderboard's label of `dimension` if `scores` has it, and else the first."""
    labels = get_labels(scores, dimension)
    preferred = _PREFERRED_LABELS.get(dimension, "all")
    return preferred if preferred in labels else labels[0]


def get_default_conditions(scores: xr.DataArray, exclude: str | None = None) -> dict[str, Any]:
    """Return the default context, delay, region and segment of `scores`, except for `exclude`."""
    return {
        dimension: get_default_label(scores, dimension)
        for dimension in _CONDITION_DIMENSIONS
        if dimension != exclude
    }


def is_pooled_region(region: str | None) -> bool:
    """Return whether `region` pools voxels across the brain, rather than naming a location."""
    return region is None or bool(re.fullmatch(r"all|top-\d+", region))


def format_conditions(conditions: Conditions) -> list[str]:
    """Format each of `conditions` that a reader would not assume."""
    return [
        f"delay {label:g} s" if dimension == "delay_s" else f"{dimension} {label}"
        for dimension, label in conditions.items()
        if label is not None and (label != "all" or dimension == "context")
    ]


def format_dataset_name(dataset: str, simulated: bool) -> str:
    """Return the name `dataset`, with a warning if its data are `simulated`."""
    return f"{dataset} (simulated data)" if simulated else dataset
