"""A dataset's cleaned responses on the device, and the units that they cover."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.device_cache import DEVICE_CACHE
from restabench.analyses.specs import HEADLINE_DELAY_S
from restabench.datasets.dataset import Dataset
from restabench.datasets.subjects import Subject
from restabench.io.files import compute_digest
from restabench.sampling.schemes import Delay
from restabench.sampling.timeline import Timeline
from restabench.stats.memory import get_memory_budget
from restabench.stimuli.run import Run

# Every spec keeps the units that have a response at these delays, so all compare the same units.
COMMON_DELAYS_S = (0.0, 10.0)
# Larger responses are read again when needed, since too few of them would fit to be reused.
_MAX_CACHED_BUDGET_FRACTION = 1 / 25

# The named regions that make up one region label. None stands for all columns.
type RegionNames = tuple[str, ...] | None
type Regions = Mapping[str, RegionNames]


class ValidUnits(NamedTuple):
    """The units that have a response at every delay: their `indices` in the run, and their rows."""

    indices: Tensor
    timeline: Timeline


def get_region_columns(subject: Subject, names: RegionNames) -> np.ndarray:
    """Return the indices of the columns of `subject` that belong to the regions `names`."""
    if names is None:
        return np.arange(len(subject.regions))
    parts = [subject.columns[name] for name in names if name in subject.columns]
    return np.concatenate([np.empty(0, int), *parts])


def get_unit_rows(run: Run) -> np.ndarray:
    """Return the row of each unit of `run`: (unit_count,)."""
    return np.array([unit.row for unit in run.units])


class Responses:
    """The responses of `dataset`, prepared for one analysis.

    Parameters
    ----------
    dataset : a dataset with at least one subject
    cleaning : `cosine`, `butterworth` or `mean`
    device : where the tensors are created
    delays_s : the requested delays. The attribute holds those that the sampling provides.
    """

    def __init__(
        self,
        dataset: Dataset,
        cleaning: str,
        device: str | torch.device,
        delays_s: Sequence[float] = (HEADLINE_DELAY_S,),
    ) -> None:
        self.dataset, self.cleaning, self.device = dataset, cleaning, torch.device(device)
        sampling = dataset.runs[0].sampling
        self.delays_s = sampling.resolve_delays(delays_s)
        covered_s = [delay or 0 for delay in sampling.resolve_delays([*COMMON_DELAYS_S, *delays_s])]
        self._delay_range_s = min(covered_s), max(covered_s)
        self._content_key = compute_digest(dataset.content_hash, cleaning, self.device.type)
        # Identifies anything that is computed from the valid units' responses.
        self.cache_key = compute_digest(self._content_key, self._delay_range_s)
        self._valid_units: dict[Run, ValidUnits] = {}
        self._last_loaded: dict[tuple[str, ...], Tensor] = {}

    def to_tensor(self, array: Any) -> Tensor:
        """Convert `array` to a tensor on the device."""
        return torch.as_tensor(array, device=self.device)

    def get_valid_units(self, run: Run) -> ValidUnits:
        """Return the units of `run` that have a response at every delay."""
        if run not in self._valid_units:
            rows = get_unit_rows(run)
            earliest, latest = (
                rows + round(run.sampling.get_row_offset(delay_s), 6)
                for delay_s in self._delay_range_s
            )
            last_row = self.dataset.get_row_count(run) - 1
            indices = np.flatnonzero((earliest >= 0) & (latest <= last_row))
            timeline = Timeline(rows[indices], run.sampling)
            self._valid_units[run] = ValidUnits(self.to_tensor(indices), timeline)
        return self._valid_units[run]

    def get_segment_units(self, run: Run, segment: str) -> np.ndarray | None:
        """Return the indices, among the valid units of `run`, of `segment`. None for `all`."""
        if segment == "all":
            return None
        is_member = np.array(run.segments.get(segment, [False] * len(run.units)))
        is_valid = np.isin(get_unit_rows(run), self.get_valid_units(run).timeline.rows)
        return np.flatnonzero(is_member[is_valid])

    def get_delayed_rows(self, run: Run, delay_s: Delay) -> np.ndarray:
        """Return the fractional row of each valid unit's response in `run`, at `delay_s`."""
        return self.get_valid_units(run).timeline.rows + run.sampling.get_row_offset(delay_s)

    def find_present_units(self, subject: Subject, run: Run, delay_s: Delay) -> np.ndarray | None:
        """Return the valid units of `run` whose response at `delay_s` reads no missing row.

        The result indexes the valid units. It is None if `subject` has all of them.
        """
        is_present = self.dataset.get_present_rows(subject, run)
        rows = self.get_delayed_rows(run, delay_s).round(6)
        is_kept = is_present[np.floor(rows).astype(int)] & is_present[np.ceil(rows).astype(int)]
        return None if is_kept.all() else np.flatnonzero(is_kept)

    def load(self, subject: Subject, run: Run) -> Tensor:
        """Return the responses of `subject` in `run`, as read-only (row_count, column_count).

        A missing row is zeros. Leave it out with `Dataset.get_present_rows`.
        """
        key = "responses", self._content_key, subject.name, run.name
        if (values := self._last_loaded.get(key, DEVICE_CACHE.get(key))) is not None:
            return values
        values = self.to_tensor(self._read(subject, run))
        self._last_loaded = {key: values}
        budget_bytes = get_memory_budget(self.device)
        if values.nbytes <= budget_bytes * _MAX_CACHED_BUDGET_FRACTION:
            DEVICE_CACHE.put(key, values, values.nbytes, budget_bytes, is_cheap=True)
        return values

    def find_varying_columns(self, subject: Subject, run: Run) -> np.ndarray:
        """Return a mask (column_count,) of the columns of `subject` that vary in `run`."""
        key = "varying columns", self._content_key, subject.name, run.name
        if (is_varying := DEVICE_CACHE.get(key)) is None:
            # Responses on a GPU are read again on the host, which needs no synchronization.
            is_on_host = self.device.type == "cpu"
            array = self.load(subject, run).numpy() if is_on_host else self._read(subject, run)
            is_varying = (array != 0).any(0)  # cleaning turns a constant column into zeros
            DEVICE_CACHE.put(key, is_varying, is_varying.nbytes, get_memory_budget(self.device))
        return is_varying

    def _read(self, subject: Subject, run: Run) -> np.ndarray:
        array = self.dataset.load_responses(subject, run, self.cleaning)
        is_missing = np.isnan(array[:, :1])
        return np.where(is_missing, 0, array) if is_missing.any() else array
