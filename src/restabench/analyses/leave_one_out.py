"""RSA between each subject and the mean RDM of the other subjects."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.brain_rdms import load_brain_rdms, load_normalized_rdms
from restabench.analyses.narrow_regions import is_narrow, load_narrow_regions
from restabench.analyses.normalization import Measure, Normalization, Subset, compute_unit_lags
from restabench.analyses.rdm_batches import (
    Cohort,
    RdmBatch,
    find_cohorts,
    index_batch,
    plan_batches,
    select_delay,
)
from restabench.analyses.responses import Regions, Responses
from restabench.stats.pairs import condense, count_pairs, find_pair_indices
from restabench.stats.rdm import Rdms
from restabench.stats.rsa import (
    SQUARE_METRICS,
    RdmNormalizer,
    Similarities,
    compare_matched,
    compare_with_remainder,
)
from restabench.stats.status import Status, create_status
from restabench.stimuli.run import Run

type _BatchScores = Iterator[tuple[RdmBatch, Similarities]]


def compare_with_other_subjects(
    responses: Responses, run: Run, regions: Regions, measure: Measure, subset: Subset
) -> Similarities:
    """Compare each subject with the others in `run` of `responses`, by `measure` over `subset`.

    The mean of a pair is over the other subjects who have both of its units. Returns
    (delay_count, subject_count, region_count), for `regions`.
    """
    shape = len(responses.delays_s), len(responses.dataset.get_subjects(run)), len(regions)
    values = torch.full(shape, torch.nan, dtype=torch.float64, device=responses.device)
    status = create_status(shape, Status.NO_OTHER_SUBJECT, responses.device)
    if shape[1] == 1:
        return Similarities(values, status)
    if is_narrow(responses, run, regions, measure, subset):
        return load_narrow_regions(responses, run, regions, measure).compare_with_other_subjects()
    cohorts = find_cohorts(responses, run)
    is_linear = measure.comparison == "pearson" and measure.metric not in SQUARE_METRICS
    if is_linear and len(cohorts) == 1 and cohorts[0].units is None:
        normalization = Normalization(responses, run, measure, subset=subset)
        parts = [_compare_normalized(normalization, regions, cohorts[0])]
    else:
        parts = [
            _compare_raw(responses, run, regions, measure, subset, select_delay(cohorts, i))
            for i in range(shape[0])
        ]
    for part in parts:
        for batch, scores in part:
            index = index_batch(responses, batch)
            values[index], status[index] = scores
    return Similarities(values, status)


def _compare_normalized(
    normalization: Normalization, regions: Regions, cohort: Cohort
) -> _BatchScores:
    """Centering is linear, so the normalized RDMs that scored a model also give the ceiling."""
    batches = list(plan_batches(normalization.responses, normalization.run, regions, cohort))
    for delays in dict.fromkeys(batch.cohort.delays for batch in batches):
        selected = [batch for batch in batches if batch.cohort.delays == delays]
        totals: dict[int, Tensor] = {}
        for batch in selected:
            (values, status), norms = load_normalized_rdms(normalization, batch)
            if batch.regions.start not in totals:
                totals[batch.regions.start] = torch.zeros_like(values[:, 0])
            for i in range(values.shape[1]):
                totals[batch.regions.start].addcmul_(values[:, i], norms[:, i, :, None])
        total_squares = {key: total.square().sum(-1)[:, None] for key, total in totals.items()}
        for batch in selected:
            (values, status), norms = load_normalized_rdms(normalization, batch)
            products = (values * totals[batch.regions.start][:, None]).sum(-1)
            total_square = total_squares[batch.regions.start]
            yield batch, compare_with_remainder(products, norms, total_square, status)


def _compare_raw(
    responses: Responses,
    run: Run,
    regions: Regions,
    measure: Measure,
    subset: Subset,
    cohorts: Sequence[Cohort],
) -> _BatchScores:
    """Average the RDMs of `cohorts`, which have one delay, and then normalize each mean."""
    unit_count = len(responses.get_valid_units(run).indices)
    is_complete = all(cohort.units is None for cohort in cohorts)

    def iterate_rdms(cohort: Cohort) -> Iterator[tuple[RdmBatch, Rdms, Tensor | slice]]:
        pairs: Tensor | slice = slice(None)
        if cohort.units is not None:
            pairs = responses.to_tensor(find_pair_indices(cohort.units, unit_count))
        for batch in plan_batches(responses, run, regions, cohort):
            yield batch, load_brain_rdms(responses, run, batch, measure.config).select(0), pairs

    totals = torch.zeros(len(regions), count_pairs(unit_count), device=responses.device)
    counts = torch.zeros_like(totals[:, :1] if is_complete else totals)
    for cohort in cohorts:
        for batch, rdms, pairs in iterate_rdms(cohort):
            totals[batch.regions, pairs] += rdms.values.sum(0)
            counts[batch.regions, pairs] += (rdms.status == 0).sum(0)[:, None]
    for cohort in cohorts:
        normalizer = _build_shared_normalizer(responses, run, measure, subset, cohort, cohorts)
        for batch, rdms, pairs in iterate_rdms(cohort):
            other_counts = counts[batch.regions, pairs] - (rdms.status == 0)[..., None].float()
            means = (totals[batch.regions, pairs] - rdms.values).div_(other_counts.clamp(min=1))
            if not is_complete:
                # A square metric needs every pair, so one that no other subject has is neutral.
                is_known = other_counts > 0
                neutral = (means * is_known).sum(-1) / is_known.sum(-1).clamp(min=1)
                means = torch.where(is_known, means, neutral[..., None])
            others = normalizer.normalize_rdms(Rdms(means, torch.zeros_like(rdms.status)))
            yield batch, compare_matched(normalizer.normalize_rdms(rdms), others).select(None)


def _build_shared_normalizer(
    responses: Responses,
    run: Run,
    measure: Measure,
    subset: Subset,
    cohort: Cohort,
    cohorts: Sequence[Cohort],
) -> RdmNormalizer:
    """Normalize RDMs of `cohort` over the pairs in `subset` that another subject has too."""
    all_units = np.arange(len(responses.get_valid_units(run).indices))

    def mask_units(units: Subset) -> np.ndarray:
        return np.isin(all_units, all_units if units is None else units)

    # Each subject of `cohort` has the same others, apart from their names.
    others = np.stack([mask_units(c.units) for c in cohorts if c is not cohort or c.subjects[1:]])
    is_present = mask_units(cohort.units)
    is_kept = is_present & mask_units(subset) & others.any(0)
    pair_order = None
    if measure.metric not in SQUARE_METRICS and not others[:, is_kept].all(1).any():
        presence = torch.as_tensor(others[:, is_kept], dtype=torch.float32)
        pair_order = np.flatnonzero(condense(presence.T @ presence).numpy())
    return RdmNormalizer(
        measure.metric,
        compute_unit_lags(responses, run, cohort.units),
        measure.comparison,
        None if is_kept[is_present].all() else np.flatnonzero(is_kept[is_present]),
        pair_order=pair_order,
        device=responses.device,
    )
