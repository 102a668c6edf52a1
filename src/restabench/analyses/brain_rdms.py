"""The RDMs of responses, in batches over delays, subjects and regions."""

from collections.abc import Iterator, Sequence
from itertools import groupby, product

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.device_cache import DEVICE_CACHE
from restabench.analyses.normalization import Measure, Normalization
from restabench.analyses.rdm_batches import RdmBatch, find_cohorts, plan_batches
from restabench.analyses.responses import RegionNames, Regions, Responses, get_region_columns
from restabench.datasets.subjects import Subject
from restabench.stats.memory import get_batch_size, get_memory_budget, split_batches
from restabench.stats.pairs import count_pairs, find_pair_indices
from restabench.stats.rdm import RdmConfig, Rdms, compute_delayed_rdms, stack_rdms
from restabench.stats.signals import select_columns
from restabench.stimuli.run import Run

# Regions up to this width are padded to share a batch. Their RDMs are as fast to compute again as
# to copy from a cache.
_MAX_NARROW_WIDTH = 64
# Up to this width, an RDM may be evicted in favor of a wider region's.
_MAX_CHEAP_WIDTH = 2000

type _SubjectRegion = tuple[Subject, RegionNames]


def load_normalized_rdms(normalization: Normalization, batch: RdmBatch) -> tuple[Rdms, Tensor]:
    """Return the RDMs of `batch` after `normalization`, with their norms before it.

    They stay on the device for the next model if the memory budget allows.
    """
    responses, run = normalization.responses, normalization.run
    delays_s = tuple(responses.delays_s[i] for i in batch.cohort.delays)
    key = "normalized rdms", normalization.key, delays_s, batch.cohort.subjects, batch.names
    if (entry := DEVICE_CACHE.get(key)) is None:
        rdms = load_brain_rdms(responses, run, batch, normalization.measure.config)
        entry = normalization.normalizer.normalize_with_norms(rdms)
        budget_bytes = get_memory_budget(responses.device)
        DEVICE_CACHE.put(key, entry, entry[0].values.nbytes, budget_bytes, is_cheap=True)
    return entry


def sum_normalized_rdms(
    responses: Responses, run: Run, regions: Regions, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Sum the subjects' RDMs in `run`, each normalized for `rsa_lag` over the pairs that it has.

    `responses` has one delay, and `weights` is (subject_count,). Returns the sums for `regions`,
    (region_count, pair_count), and the number of defined RDMs in each, (region_count,).
    """
    unit_count = len(responses.get_valid_units(run).indices)
    sums = torch.zeros(len(regions), count_pairs(unit_count), device=responses.device)
    counts = sums.new_zeros(len(regions))
    for cohort in find_cohorts(responses, run):
        normalization = Normalization(responses, run, Measure("rsa_lag"), cohort.units)
        if not normalization.normalizer.has_enough_pairs:
            continue
        pairs = normalization.normalizer.pair_indices
        assert pairs is not None  # they are ordered by cell
        cohort_sums = sums.new_zeros(len(regions), len(pairs))
        for batch in plan_batches(responses, run, regions, cohort):
            values, status = load_normalized_rdms(normalization, batch)[0].select(0)
            for subject, subject_values in zip(batch.cohort.subjects, values, strict=True):
                cohort_sums[batch.regions].addcmul_(subject_values, weights[subject])
            counts[batch.regions] += (status == 0).sum(0)
        if cohort.units is not None:
            pairs = responses.to_tensor(find_pair_indices(cohort.units, unit_count))[pairs]
        sums.index_add_(1, pairs, cohort_sums)
    return sums, counts


def load_brain_rdms(responses: Responses, run: Run, batch: RdmBatch, config: RdmConfig) -> Rdms:
    """Return the RDMs of `batch` in `run` of `responses`, computed with `config`.

    Their shape is (delay_count, subject_count, region_count, pair_count), over the cohort's units.
    """
    units, delays, subject_indices = batch.cohort
    subjects, delays_s = (
        responses.dataset.get_subjects(run),
        [responses.delays_s[i] for i in delays],
    )
    items = list(product([subjects[i] for i in subject_indices], batch.names))
    positions = np.stack([responses.get_delayed_rows(run, delay_s) for delay_s in delays_s])
    positions = positions if units is None else positions[:, units]
    shape = len(delays), len(subject_indices), len(batch.names)
    columns = [get_region_columns(*item) for item in items]
    if max(map(len, columns)) <= _MAX_NARROW_WIDTH:
        spaces = load_columns(responses, run, items, columns)
        return compute_delayed_rdms(spaces, positions, config).reshape(*shape)
    keys = [
        [("rdm", responses.cache_key, run.name, s.name, d, names, config) for s, names in items]
        for d in delays_s
    ]
    rdms = [[DEVICE_CACHE.get(key) for key in row] for row in keys]
    missing = [i for i in range(len(items)) if any(row[i] is None for row in rdms)]
    budget_bytes = get_memory_budget(responses.device)
    for indices in _batch_by_width(responses, run, {i: len(columns[i]) for i in missing}):
        spaces = load_columns(
            responses, run, [items[i] for i in indices], [columns[i] for i in indices]
        )
        computed = compute_delayed_rdms(spaces, positions, config)
        is_cheap = spaces.shape[2] <= _MAX_CHEAP_WIDTH
        for j, (k, i) in product(range(len(delays)), enumerate(indices)):
            rdm = rdms[j][i] = computed.select((j, k))
            DEVICE_CACHE.put(keys[j][i], rdm, rdm.values.nbytes, budget_bytes, is_cheap)
    return stack_rdms([rdm for row in rdms for rdm in row]).reshape(*shape)


def _batch_by_width(responses: Responses, run: Run, widths: dict[int, int]) -> Iterator[list[int]]:
    """Group the keys of `widths`, such that padding adds at most a fifth to a wide region."""
    groups: dict[int, list[int]] = {}
    for index, width in widths.items():
        groups.setdefault(int(4 * np.log2(max(width, _MAX_NARROW_WIDTH))), []).append(index)
    row_count = responses.dataset.get_row_count(run)
    for indices in groups.values():
        size = get_batch_size(responses.device, row_count * max(widths[i] for i in indices))
        yield from map(list, split_batches(indices, size))


def load_columns(
    responses: Responses, run: Run, items: Sequence[_SubjectRegion], columns: Sequence[np.ndarray]
) -> Tensor:
    """Return (item_count, row_count, width): the `columns` of `items`, padded with zeros.

    Each item is a subject and a region, in `run` of `responses`.
    """
    if len(items) == 1 and len(columns[0]) == len(items[0][0].regions):
        return responses.load(items[0][0], run)[None]  # an RDM ignores the order of the columns
    widths = np.array([len(indices) for indices in columns])
    is_used = np.arange(widths.max()) < widths[:, None]
    padded = np.zeros(is_used.shape, np.int64)
    padded[is_used] = np.concatenate(columns)
    indices, parts, start = responses.to_tensor(padded), [], 0
    for subject, group in groupby(subject for subject, _ in items):
        selected = indices[start : (start := start + len(list(group)))]
        values = select_columns(responses.load(subject, run), selected.flatten())
        parts.append(values.unflatten(1, selected.shape).transpose(0, 1))
    spaces = torch.cat(parts).contiguous()
    return spaces if is_used.all() else spaces.mul_(responses.to_tensor(is_used)[:, None])
