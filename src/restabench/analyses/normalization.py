"""The cells of a dataset's runs, and the normalizers of RDMs over the units that subjects have."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from restabench.analyses.device_cache import DEVICE_CACHE
from restabench.analyses.responses import Responses
from restabench.sampling.blocks import assign_blocks
from restabench.sampling.timeline import Timeline
from restabench.stats.cells import CellLayout, Cells
from restabench.stats.memory import get_memory_budget
from restabench.stats.pairs import compute_lags
from restabench.stats.rdm import RdmConfig, Rdms
from restabench.stats.rsa import RdmNormalizer, get_rdm_config
from restabench.stats.status import MIN_UNITS
from restabench.stimuli.run import Run

# Indices into the valid units of a run, increasing. None selects all of them.
type Subset = np.ndarray | None


class Measure(NamedTuple):
    """How two spaces are compared, as in a spec. With `by_cell`, a score is split into cells."""

    metric: str
    distance: str = "cosine"
    comparison: str = "pearson"
    by_cell: bool = True

    @property
    def config(self) -> RdmConfig:
        """The RDMs that this measure compares."""
        return get_rdm_config(self.metric, self.distance)


class Controls(NamedTuple):
    """What `rsa_partial` regresses out: a hash of its features, and its RDMs over given units."""

    digest: str
    compute_rdms: Callable[[Subset], Rdms]


def build_cells(timelines: Mapping[Run, Timeline]) -> dict[Run, Cells]:
    """Return the cells of each of `timelines` that has enough units for a score."""
    scorable = {run: line for run, line in timelines.items() if len(line.rows) >= MIN_UNITS}
    blocks = assign_blocks(list(scorable.values()))
    return {run: Cells(unit_blocks) for run, unit_blocks in zip(scorable, blocks, strict=True)}


def load_cells(responses: Responses) -> dict[Run, Cells]:
    """Return the cells of the valid units of `responses`, in each run that has enough of them."""
    runs, key = responses.dataset.recorded_runs, ("cells", responses.cache_key)
    if (by_name := DEVICE_CACHE.get(key)) is None:
        cells = build_cells({run: responses.get_valid_units(run).timeline for run in runs})
        by_name = {run.name: run_cells for run, run_cells in cells.items()}
        DEVICE_CACHE.put(key, by_name, 0, get_memory_budget(responses.device))
    return {run: by_name[run.name] for run in runs if run.name in by_name}


def compute_unit_lags(responses: Responses, run: Run, units: Subset) -> torch.Tensor:
    """Return the lag of each pair of `units`, among the valid units of `responses` in `run`."""
    timeline = responses.get_valid_units(run).timeline.select(units)
    return compute_lags(torch.as_tensor(timeline.rows), torch.as_tensor(timeline.passages))


class Normalization:
    """The normalization of RDMs in one run, which models, subjects and specs share.

    Parameters
    ----------
    responses, run : define the valid units
    measure : the metric and its options
    units : the units of the RDMs
    subset : the units to keep, if they are among `units`
    controls : for `rsa_partial`
    """

    def __init__(
        self,
        responses: Responses,
        run: Run,
        measure: Measure,
        units: Subset = None,
        subset: Subset = None,
        controls: Controls | None = None,
    ) -> None:
        self.responses, self.run, self.measure = responses, run, measure
        self._units, self._subset = units, subset
        self._controls = controls if measure.metric == "rsa_partial" else None
        self.key: Hashable = (
            responses.cache_key,
            run.name,
            measure,
            *(None if indices is None else indices.tobytes() for indices in (units, subset)),
            self._controls and self._controls.digest,
        )

    @property
    def normalizer(self) -> RdmNormalizer:
        """The normalizer, whose results follow `layout` if there is one."""
        return self._parts[0]

    @property
    def layout(self) -> CellLayout | None:
        """The order of the pairs. None unless the measure is `by_cell` and the run has cells."""
        return self._parts[1]

    @cached_property
    def _parts(self) -> tuple[RdmNormalizer, CellLayout | None]:
        if (parts := DEVICE_CACHE.get(("normalizer", self.key))) is None:
            parts, budget_bytes = self._build_parts(), get_memory_budget(self.responses.device)
            size_bytes = parts[0].size_bytes
            DEVICE_CACHE.put(("normalizer", self.key), parts, size_bytes, budget_bytes, True)
        return parts

    def _build_parts(self) -> tuple[RdmNormalizer, CellLayout | None]:
        units, subset, device = self._units, self._subset, self.responses.device
        kept = units if subset is None else subset
        if units is not None and subset is not None:
            kept, subset, _ = np.intersect1d(units, subset, return_indices=True)
        cells = load_cells(self.responses).get(self.run) if self.measure.by_cell else None
        layout = CellLayout(cells, kept, device) if cells else None
        normalizer = RdmNormalizer(
            self.measure.metric,
            compute_unit_lags(self.responses, self.run, units),
            self.measure.comparison,
            subset,
            self._controls and self._controls.compute_rdms(units),
            layout.order_pairs() if layout else None,
            device,
        )
        return normalizer, layout
