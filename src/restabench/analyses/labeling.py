"""Transferring similarities from the device into labelled scores."""

from collections.abc import Sequence
from typing import Any

import torch
import xarray as xr

from restabench.datasets.dataset import Dataset
from restabench.results.scores import Axes, build_pair_scores, build_scores
from restabench.stats.rsa import Similarities
from restabench.stats.status import describe_status
from restabench.stimuli.run import Run


def label_similarities(similarities: Similarities, axes: Axes, **columns: Any) -> xr.DataArray:
    """Label `similarities`, in C order over `axes`. `columns` have a single value each."""
    values, status = (tensor.cpu().numpy() for tensor in similarities)
    return build_scores(values, axes, describe_status(status), **columns)


def label_pairs(similarities: Similarities, axes: Axes, **columns: Any) -> xr.DataArray:
    """Label `similarities` of the grid `axes` with itself. `columns` have a single value each."""
    values, status = (tensor.cpu().numpy() for tensor in similarities)
    return build_pair_scores(values, axes, describe_status(status), **columns)


def concatenate_similarities(parts: Sequence[Similarities], dim: int = 0) -> Similarities:
    """Join `parts` along the existing dimension `dim`."""
    values, status = zip(*parts, strict=True)
    return Similarities(torch.cat(values, dim), torch.cat(status, dim))


def stack_similarities(parts: Sequence[Similarities], dim: int = 0) -> Similarities:
    """Join `parts` along a new dimension `dim`."""
    values, status = zip(*parts, strict=True)
    return Similarities(torch.stack(values, dim), torch.stack(status, dim))


def get_subject_axis(dataset: Dataset, run: Run | None = None) -> Axes:
    """Return the subjects of `run` as an axis, or by default all subjects of `dataset`."""
    subjects = dataset.subjects if run is None else dataset.get_subjects(run)
    return {"subject": [subject.name for subject in subjects]}
