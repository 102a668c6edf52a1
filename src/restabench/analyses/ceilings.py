"""Noise ceilings: how well the responses agree between subjects, or between repetitions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from restabench.analyses.labeling import get_subject_axis, stack_similarities
from restabench.analyses.leave_one_out import compare_with_other_subjects
from restabench.analyses.normalization import Measure
from restabench.analyses.responses import Regions, Responses, get_region_columns
from restabench.datasets.subjects import Subject
from restabench.io import cache
from restabench.io.cache import CacheEntry
from restabench.results.means import average_defined
from restabench.results.scores import build_scores, get_labels
from restabench.stats.accuracy import normalize_columns
from restabench.stats.status import describe_status
from restabench.stimuli.run import Run

_NO_R_CEILING = "no repeats, no columns shared with other subjects, and no ceiling on the card"
_MIN_CORRELATED_ROWS = 3


def load_rsa_ceiling(
    responses: Responses,
    run: Run,
    regions: Regions,
    measure: Measure,
    segments: Sequence[str] = ("all",),
) -> xr.DataArray:
    """Compare each subject's RDM in `run` with the mean RDM of the other subjects, by `measure`.

    The array is over subjects, `segments`, the delays of `responses`, and `regions`.
    """
    axes = {"segment": segments, "delay_s": responses.delays_s, "region": list(regions)}
    options = measure.metric, measure.distance, measure.comparison
    key = ["rsa ceiling", responses.cache_key, run.name, axes, regions, options]

    def compute_entry() -> CacheEntry:
        subsets = [responses.get_segment_units(run, segment) for segment in segments]
        ceiling = stack_similarities(
            [compare_with_other_subjects(responses, run, regions, measure, s) for s in subsets]
        )
        arrays = {name: x.movedim(2, 0).cpu().numpy() for name, x in ceiling._asdict().items()}
        return CacheEntry(arrays, {})

    arrays = cache.get_or_compute(key, compute_entry).arrays
    return build_scores(
        arrays["values"],
        {**get_subject_axis(responses.dataset, run), **axes},
        describe_status(arrays["status"]),
        metric=f"{measure.metric}_ceiling",
        run=run.name,
    )


def concatenate_regions(ceilings: Sequence[xr.DataArray]) -> xr.DataArray:
    """Join `ceilings` that differ only in their regions."""
    if len(ceilings) == 1:
        return ceilings[0]
    return xr.concat(ceilings, "region", coords="minimal", compat="override", join="exact")


def compute_r_ceiling(responses: Responses, regions: Regions) -> xr.DataArray:
    """Return the ceiling of `r` for each subject of `responses`, in each of `regions`.

    It comes from repetitions of a story, or else from the other subjects, or else from the card.
    """
    settings = responses.dataset.settings
    key = ["r ceiling", responses.cache_key, list(regions.items()), settings.columns_correspond]
    entry = cache.get_or_compute(
        key, lambda: CacheEntry({"values": _estimate_r_ceiling(responses, regions)}, {})
    )
    values = entry.arrays["values"]
    if settings.r_ceiling and "all" in regions and np.isnan(values).all():
        values[:, list(regions).index("all")] = settings.r_ceiling
    axes = {**get_subject_axis(responses.dataset), "region": list(regions)}
    return build_scores(values, axes, _NO_R_CEILING, metric="r_ceiling")


def compute_share(means: xr.DataArray, ceilings: xr.DataArray, **columns: Any) -> xr.DataArray:
    """Divide `means` by `ceilings`, without clipping. `columns` have a single value each.

    Each dimension of `ceilings` must be one of `means`, with the same labels.
    """
    divisors = ceilings.variable.set_dims(dict(means.sizes)).to_numpy()
    is_positive = divisors > 0
    reasons = np.where(is_positive, "the score is undefined", "there is no noise ceiling above 0")
    axes = {str(name): get_labels(means, str(name)) for name in means.dims}
    shares = means.to_numpy() / np.where(is_positive, divisors, np.nan)
    return build_scores(shares, axes, reasons, **columns)


def _estimate_r_ceiling(responses: Responses, regions: Regions) -> np.ndarray:
    """Return (subject_count, region_count), with NaN where there is no estimate."""
    subjects = responses.dataset.subjects
    values = np.full((len(subjects), len(regions)), np.nan)
    correlations = list(_correlate_repeats(responses)) or list(_correlate_subjects(responses))
    if not correlations:
        return values
    on_host = torch.cat([r for _, r in correlations]).cpu().numpy()
    parts = np.split(on_host, np.cumsum([len(r) for _, r in correlations])[:-1])
    estimates: dict[Subject, list[np.ndarray]] = {}
    for (subject, _), by_column in zip(correlations, parts, strict=True):
        by_region = [
            average_defined(by_column[get_region_columns(subject, names)], 0)
            for names in regions.values()
        ]
        estimates.setdefault(subject, []).append(np.array(by_region))
    for subject, rows in estimates.items():
        values[subjects.index(subject)] = average_defined(np.stack(rows), 0)
    return values


def _correlate_with_others(
    responses: Responses, recordings: Sequence[tuple[Subject, Run]]
) -> Iterator[tuple[Subject, Tensor]]:
    """Correlate each column of each recording with the mean of the others that have each row."""
    dataset = responses.dataset
    row_count = min(dataset.get_row_count(run) for _, run in recordings)
    is_present = np.stack([dataset.get_present_rows(*item)[:row_count] for item in recordings])
    other_counts = is_present.sum(0) - 1
    total = torch.as_tensor(sum(responses.load(*item)[:row_count].double() for item in recordings))
    for (subject, run), has_row in zip(recordings, is_present, strict=True):
        if len(rows := np.flatnonzero(has_row & (other_counts > 0))) >= _MIN_CORRELATED_ROWS:
            indices = responses.to_tensor(rows)
            part = responses.load(subject, run)[indices]
            others = total[indices].sub_(part).div_(responses.to_tensor(other_counts[rows, None]))
            yield subject, (normalize_columns(part) * normalize_columns(others.float())).sum(0)


def _correlate_repeats(responses: Responses) -> Iterator[tuple[Subject, Tensor]]:
    runs_by_story: dict[object, list[Run]] = {}
    for run in responses.dataset.recorded_runs:
        runs_by_story.setdefault((tuple(run.words), tuple(run.units)), []).append(run)
    for subject in responses.dataset.subjects:
        for runs in runs_by_story.values():
            repeats = [(subject, run) for run in runs if run.name in subject.row_counts]
            if len(repeats) > 1:
                yield from _correlate_with_others(responses, repeats)


def _correlate_subjects(responses: Responses) -> Iterator[tuple[Subject, Tensor]]:
    dataset = responses.dataset
    for run in dataset.recorded_runs if dataset.settings.columns_correspond else ():
        if len(subjects := dataset.get_subjects(run)) > 1:
            yield from _correlate_with_others(responses, [(subject, run) for subject in subjects])
