"""Splitting a run's subjects, delays and regions into batches of RDMs over the same units."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from torch import Tensor

from restabench.analyses.responses import RegionNames, Regions, Responses
from restabench.stats.memory import get_batch_size, get_memory_budget, split_batches
from restabench.stats.pairs import count_pairs
from restabench.stimuli.run import Run


class Cohort(NamedTuple):
    """Subjects who have the same units at some delays.

    units : indices into the valid units, or None for all of them
    delays : indices into `Responses.delays_s`
    subjects : indices into the subjects of the run
    """

    units: np.ndarray | None
    delays: tuple[int, ...]
    subjects: tuple[int, ...]


class RdmBatch(NamedTuple):
    """Part of a cohort. `regions` slices the requested regions, whose `names` follow."""

    cohort: Cohort
    regions: slice
    names: tuple[RegionNames, ...]


def find_cohorts(responses: Responses, run: Run) -> list[Cohort]:
    """Partition the delays of `responses` and the subjects of `run` by the units that they have."""
    complete: list[int] = []
    incomplete: dict[tuple[int, bytes | None], tuple[np.ndarray | None, list[int]]] = {}
    for i, subject in enumerate(responses.dataset.get_subjects(run)):
        by_delay = [responses.find_present_units(subject, run, d) for d in responses.delays_s]
        if all(units is None for units in by_delay):
            complete.append(i)
            continue
        for j, units in enumerate(by_delay):
            key = j, None if units is None else units.tobytes()
            incomplete.setdefault(key, (units, []))[1].append(i)
    all_delays = tuple(range(len(responses.delays_s)))
    return [Cohort(None, all_delays, tuple(complete))] * bool(complete) + [
        Cohort(units, (j,), tuple(subjects)) for (j, _), (units, subjects) in incomplete.items()
    ]


def select_delay(cohorts: Sequence[Cohort], delay_index: int) -> list[Cohort]:
    """Restrict `cohorts` to the delay at `delay_index`."""
    return [c._replace(delays=(delay_index,)) for c in cohorts if delay_index in c.delays]


def split_regions(
    responses: Responses, run: Run, regions: Regions, copy_count: int
) -> list[Regions]:
    """Split `regions` into groups whose RDMs in `run` of `responses` stay in the cache.

    `copy_count` is the number of RDMs that are cached for each subject, delay and region.
    """
    rdm_count = copy_count * len(responses.dataset.get_subjects(run)) * len(responses.delays_s)
    region_bytes = 4 * rdm_count * max(1, count_pairs(len(responses.get_valid_units(run).indices)))
    size = max(1, get_memory_budget(responses.device) // 3 // region_bytes)
    return [dict(items) for items in split_batches(regions.items(), size)]


def plan_batches(
    responses: Responses, run: Run, regions: Regions, cohort: Cohort
) -> Iterator[RdmBatch]:
    """Split `cohort` and `regions` into batches. A subject's batches in `run` are consecutive."""
    device, subjects = responses.device, responses.dataset.get_subjects(run)
    pair_count = max(1, count_pairs(len(responses.get_valid_units(run).indices)))
    # Delays can share a Gram matrix, so they are split only to stay within the memory budget.
    delay_count = min(len(cohort.delays), max(1, get_memory_budget(device) // (32 * pair_count)))
    region_count = get_batch_size(device, delay_count * pair_count)
    column_count = max(len(subject.regions) for subject in subjects)
    response_values = responses.dataset.get_row_count(run) * column_count
    rdm_values = len(cohort.delays) * len(regions) * pair_count
    subject_count = get_batch_size(device, max(rdm_values, response_values))
    names = tuple(regions.values())
    for subject_indices, start, delays in product(
        split_batches(cohort.subjects, subject_count),
        range(0, len(names), region_count),
        split_batches(cohort.delays, delay_count),
    ):
        part = slice(start, start + region_count)
        yield RdmBatch(Cohort(cohort.units, delays, subject_indices), part, names[part])


def index_batch(responses: Responses, batch: RdmBatch) -> tuple[Tensor, Tensor, slice]:
    """Index `batch` in a tensor (delay_count, subject_count, region_count) of `responses`."""
    _, delays, subjects = batch.cohort
    return responses.to_tensor(delays)[:, None], responses.to_tensor(subjects), batch.regions
