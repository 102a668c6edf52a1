"""Resolving region labels to the named regions that they pool."""

from collections.abc import Sequence
from typing import Any

import torch

from restabench.analyses.brain_rdms import sum_normalized_rdms
from restabench.analyses.rdm_batches import split_regions
from restabench.analyses.responses import RegionNames, Regions, Responses
from restabench.analyses.selection import MIN_RSA_COLUMNS, expand_region_labels, parse_top_count
from restabench.io import cache
from restabench.io.cache import CacheEntry


def resolve_regions(
    responses: Responses, requested: Sequence[str], min_columns: int = 1
) -> Regions:
    """Map each label of `requested` to its named regions in the dataset of `responses`.

    `each` considers only the regions that have at least `min_columns`.
    """
    regions: dict[str, RegionNames] = {}
    named = set(responses.dataset.regions)
    for label in expand_region_labels(requested, responses.dataset, min_columns):
        if label in named:
            regions[label] = (label,)
        elif count := parse_top_count(label):
            regions[label] = tuple(_rank_regions(responses)[:count])
        else:
            regions[label] = None
    return regions


def describe_selection(responses: Responses, regions: Regions) -> dict[str, Any]:
    """Describe the valid units of `responses` and the `regions`, for the details of a result."""
    dataset = responses.dataset
    return {
        "n_units": {
            run.name: len(responses.get_valid_units(run).indices) for run in dataset.recorded_runs
        },
        "selected_regions": {
            label: list(names) for label, names in regions.items() if names and names != (label,)
        },
        "positions_mm": {
            label: dataset.positions_mm[label] for label in regions if label in dataset.positions_mm
        },
        "positions_approximate": dataset.settings.positions_approximate,
    }


def _rank_regions(responses: Responses) -> list[str]:
    """Order regions by their mean `rsa_lag` between subjects, which involves no model."""
    at_default_delay = Responses(responses.dataset, responses.cleaning, responses.device)
    entry = cache.get_or_compute(
        ["region ranking", at_default_delay.cache_key],
        lambda: CacheEntry({}, {"regions": _compute_region_ranking(at_default_delay)}),
    )
    return entry.metadata["regions"]


def _compute_region_ranking(responses: Responses) -> list[str]:
    dataset, regions = responses.dataset, resolve_regions(responses, ["each"], MIN_RSA_COLUMNS)
    score_sums, pair_counts = torch.zeros(2, len(regions), device=responses.device)
    for run in dataset.recorded_runs:
        weights = torch.ones(len(dataset.get_subjects(run)), device=responses.device)
        run_sums, run_counts = [], []
        for group in split_regions(responses, run, regions, copy_count=1):
            rdm_sums, subject_counts = sum_normalized_rdms(responses, run, group, weights)
            # The squared norm of a sum of unit vectors is their count plus all pairwise products.
            run_sums.append(rdm_sums.square().sum(1) - subject_counts)
            run_counts.append(subject_counts * (subject_counts - 1))
        score_sums += torch.cat(run_sums)
        pair_counts += torch.cat(run_counts)
    mean_scores = (score_sums / pair_counts).nan_to_num(-torch.inf, -torch.inf)
    labels = list(regions)
    return [labels[i] for i in mean_scores.argsort(descending=True).tolist()]
