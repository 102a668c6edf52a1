"""The encoding model of each region's mean response: its accuracy, its null and its weights."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.regression.cohorts import Cohort
from restabench.analyses.regression.encoding_setup import (
    ACCURACY_METRICS,
    EncodingSetup,
    stack_accuracy_metrics,
)
from restabench.analyses.responses import get_region_columns
from restabench.datasets.subjects import Subject
from restabench.stats.ridge import (
    ALPHAS,
    Design,
    compute_inner_errors,
    compute_ridge_weights,
    evaluate_outer_folds,
)
from restabench.stats.signals import zscore
from restabench.stats.targets import Target

MAX_PERMUTATIONS = 99


class RegionFit(NamedTuple):
    """The fit of one cohort. A column is one region of one subject.

    subject_indices, region_indices : (column_count,)
    accuracy : (column_count, 3), the `ACCURACY_METRICS`
    gains : (column_count, 1 + permutation_count), starting with the observed gain
    weights : (column_count, feature_count), on z-scored features, summed over the delays
    """

    subject_indices: Tensor
    region_indices: Tensor
    accuracy: Tensor
    gains: Tensor
    weights: Tensor


class _SubjectGroup(NamedTuple):
    """Subjects who have the same rows. `targets` has one for each permutation."""

    subject_indices: Tensor
    targets: list[Target]


def fit_regions(setup: EncodingSetup, features: Sequence[Tensor]) -> RegionFit:
    """Fit the cohort of `setup`. `features` has one (unit_count, feature_count) for each run."""
    cohort = setup.cohort
    subjects_by_rows: dict[bytes, list[Subject]] = {}
    for subject in cohort.voxels:
        subjects_by_rows.setdefault(cohort.find_present_rows(subject).tobytes(), []).append(subject)
    permutations = setup.generate_permutations(MAX_PERMUTATIONS)
    groups = [_build_group(setup, subjects, permutations) for subjects in subjects_by_rows.values()]
    delayed_features = setup.build_design(features)
    design, folds = Design(delayed_features), setup.folds
    targets = [target for group in groups for target in group.targets]
    # Subjects share a region's alpha, so that a region's fit is independent of the other regions.
    errors = torch.stack(compute_inner_errors(design, targets, folds))
    errors = errors.unflatten(0, (len(groups), -1)).sum(0)
    fits = evaluate_outer_folds([design] * len(folds), targets, folds, [*errors] * len(groups))
    # (3, 1 + permutation_count, column_count)
    accuracy = torch.cat(
        [torch.stack([stack_accuracy_metrics(next(fits)) for _ in errors], 1) for _ in groups], 2
    )
    alphas = ALPHAS[errors[0].sum(0).argmin(0).cpu()]
    weights = torch.cat([_fit_weights(delayed_features, g.targets[0], alphas) for g in groups], 1)
    return RegionFit(
        torch.cat([group.subject_indices for group in groups]),
        torch.cat([group.targets[0].groups for group in groups]),
        accuracy[:, 0].T,
        accuracy[ACCURACY_METRICS.index("gain")].T,
        weights.T.unflatten(1, (-1, features[0].shape[1])).sum(1),
    )


def compute_corrected_p_values(gains: Tensor) -> Tensor:
    """Test each region against the maximum over regions, which controls the family-wise error.

    `gains` is (1 + permutation_count, region_count), starting with the observed gains. The result
    is (region_count,), and NaN where the observed gain is NaN or there are no permutations.
    """
    # Z-score `gains` per region, so that high-variance regions do not dominate the max statistic.
    statistics = zscore(gains.nan_to_num())
    p_values = (statistics.amax(1, keepdim=True) >= statistics[0]).double().mean(0)
    return p_values.masked_fill(gains[0].isnan() | (len(gains) == 1), torch.nan)


def _build_group(
    setup: EncodingSetup, subjects: Sequence[Subject], permutations: Tensor
) -> _SubjectGroup:
    cohort, responses = setup.cohort, setup.cohort.responses
    columns = {
        (responses.dataset.subjects.index(subject), region_index): mean_response
        for subject in subjects
        for region_index, mean_response in _average_region_responses(cohort, subject).items()
    }
    y = torch.stack(list(columns.values()), 1)
    subject_indices, region_indices = responses.to_tensor(list(columns)).T.contiguous()
    present_rows = cohort.find_present_rows(subjects[0])[permutations.cpu().numpy()]
    targets = [
        Target(
            partial(y.index_select, 0, rows),
            setup.nuisance[rows],
            region_indices,
            group_count=len(cohort.regions),
            present_rows=is_present,
        )
        for rows, is_present in zip(permutations, present_rows, strict=True)
    ]
    return _SubjectGroup(subject_indices, targets)


def _fit_weights(features: Tensor, target: Target, region_alphas: Tensor) -> Tensor:
    """Fit all present rows of `target`, and return (feature_count, column_count)."""
    is_present = torch.as_tensor(target.present_rows, device=features.device)
    residuals = target.compute_residuals(target.select(target.load()), is_present)
    rows = torch.as_tensor(np.flatnonzero(target.present_rows), device=features.device)
    alphas = region_alphas[target.groups.cpu()]
    return compute_ridge_weights(features[rows], residuals[rows], alphas)


def _average_region_responses(cohort: Cohort, subject: Subject) -> dict[int, Tensor]:
    """Return (row_count,), z-scored within runs, by the index of each region that has voxels."""
    region_columns = {}
    for i, names in enumerate(cohort.regions.values()):
        columns = np.intersect1d(get_region_columns(subject, names), cohort.voxels[subject])
        if len(columns):
            region_columns[i] = cohort.responses.to_tensor(columns)
    by_run = []
    for run in cohort.runs:
        values = cohort.responses.load(subject, run)
        means = [values[:, columns].mean(1) for columns in region_columns.values()]
        by_run.append(zscore(torch.stack(means, 1)))
    return dict(zip(region_columns, torch.cat(by_run).T, strict=True))
