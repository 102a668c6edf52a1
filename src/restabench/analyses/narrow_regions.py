"""A fast path for many narrow regions, whose scores and ceilings need no RDM of the responses."""

from itertools import product

import torch
from torch import Tensor

from restabench.analyses.brain_rdms import load_columns
from restabench.analyses.device_cache import DEVICE_CACHE
from restabench.analyses.normalization import Measure, Subset
from restabench.analyses.rdm_batches import find_cohorts
from restabench.analyses.responses import Regions, Responses, get_region_columns
from restabench.stats.factored_rdms import factor_rdms, multiply_centered, multiply_factored
from restabench.stats.memory import get_batch_size, get_memory_budget
from restabench.stats.pairs import count_pairs
from restabench.stats.rdm import Rdms
from restabench.stats.rsa import Similarities, build_similarities, compare_with_remainder
from restabench.stats.signals import interpolate_rows
from restabench.stats.status import MIN_UNITS, Status, mark_undefined, merge_status
from restabench.stimuli.run import Run

# The cost of one subject's ceiling grows with subject_count * width**2. Past this, RDMs are faster.
_MAX_CEILING_COST = 20_000
_MAX_WIDTH = 64
# As in `RdmNormalizer`, for float32.
_MIN_RMS = 16 * torch.finfo(torch.float32).eps


def is_narrow(
    responses: Responses, run: Run, regions: Regions, measure: Measure, subset: Subset
) -> bool:
    """Return whether `NarrowRegions` can compute `measure` over `subset`, and is the faster."""
    timeline, subjects = (
        responses.get_valid_units(run).timeline,
        responses.dataset.get_subjects(run),
    )
    is_plain = measure in (Measure("rsa", by_cell=False), Measure("rsa_lag", by_cell=False))
    if not is_plain or subset is not None or len(timeline.rows) < MIN_UNITS:
        return False
    width = max(len(get_region_columns(*item)) for item in product(subjects, regions.values()))
    return (
        0 < width <= _MAX_WIDTH
        and len(subjects) * width**2 <= _MAX_CEILING_COST
        and len(set(timeline.passages)) == 1
        and all(cohort.units is None for cohort in find_cohorts(responses, run))
    )


class NarrowRegions:
    """The factored RDMs of `regions` in `run` of `responses`, for a `measure` that `is_narrow`."""

    def __init__(self, responses: Responses, run: Run, regions: Regions, measure: Measure) -> None:
        subjects = responses.dataset.get_subjects(run)
        items = list(product(subjects, regions.values()))
        spaces = load_columns(responses, run, items, [get_region_columns(*item) for item in items])
        spaces = spaces.unflatten(0, (len(subjects), len(regions)))
        positions = [responses.get_delayed_rows(run, delay_s) for delay_s in responses.delays_s]
        rows, is_lagged = responses.get_valid_units(run).timeline.rows, measure.metric == "rsa_lag"

        def factor_regions(batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            delayed = torch.stack([interpolate_rows(batch, x) for x in positions])
            factors, status = factor_rdms(delayed, measure.config.zscored)
            products = multiply_centered(factors.transpose(1, 2), rows if is_lagged else None)
            return factors, status, products

        # The FFT works on float64 columns of twice the length.
        batch_size = get_batch_size(responses.device, 8 * len(positions) * spaces[:, 0].numel())
        outputs = map(factor_regions, spaces.split(batch_size, 1))
        factor_parts, status_parts, product_parts = zip(*outputs, strict=True)
        # (delay_count, subject_count, region_count, unit_count, width)
        self._factors, self._status = torch.cat(factor_parts, 2), torch.cat(status_parts, 2)
        products = torch.cat(product_parts, 1)
        squares, self._with_total = products.diagonal(dim1=2, dim2=3).mT, products.sum(3).mT
        is_constant = squares <= _MIN_RMS**2 * count_pairs(len(rows))
        code = Status.CONSTANT_AT_EACH_LAG if is_lagged else Status.CONSTANT_RDM
        self._norms, self._status = squares.sqrt(), mark_undefined(self._status, is_constant, code)
        self.size_bytes = self._factors.nbytes

    def compare_with_model(self, model: Rdms) -> Similarities:
        """Score a normalized `model`: (delay_count, subject_count, region_count, space_count)."""
        products = multiply_factored(self._factors.flatten(0, 2), model.values)
        status = merge_status(self._status[..., None], model.status)
        return build_similarities(products.view(status.shape) / self._norms[..., None], status)

    def compare_with_other_subjects(self) -> Similarities:
        """Return the ceilings: (delay_count, subject_count, region_count)."""
        products, total_squares = self._with_total / self._norms, self._with_total.sum(1, True)
        return compare_with_remainder(products, self._norms, total_squares, self._status)


def load_narrow_regions(
    responses: Responses, run: Run, regions: Regions, measure: Measure
) -> NarrowRegions:
    """Return `NarrowRegions(responses, run, regions, measure)`, cached for the next model."""
    delays_s, names = tuple(responses.delays_s), tuple(regions.values())
    key = "narrow regions", responses.cache_key, run.name, delays_s, names, measure
    if (narrow := DEVICE_CACHE.get(key)) is None:
        narrow = NarrowRegions(responses, run, regions, measure)
        DEVICE_CACHE.put(key, narrow, narrow.size_bytes, get_memory_budget(responses.device), True)
    return narrow
