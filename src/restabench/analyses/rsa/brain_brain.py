"""The `brain-brain` kind: RSA between subjects and between regions, and the noise ceilings."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import torch
import xarray as xr

from restabench.analyses.brain_rdms import load_normalized_rdms
from restabench.analyses.ceilings import compute_r_ceiling, concatenate_regions, load_rsa_ceiling
from restabench.analyses.labeling import concatenate_similarities, get_subject_axis, label_pairs
from restabench.analyses.normalization import Measure, Normalization
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.rdm_batches import (
    Cohort,
    find_cohorts,
    plan_batches,
    select_delay,
    split_regions,
)
from restabench.analyses.regions import describe_selection, resolve_regions
from restabench.analyses.responses import Regions, Responses
from restabench.analyses.rsa.specs import BrainBrain
from restabench.analyses.selection import describe_omitted_regions
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.results.scores import Axes
from restabench.stats.memory import get_memory_budget, split_batches
from restabench.stats.pairs import count_pairs
from restabench.stats.rdm import Rdms, concatenate_rdms
from restabench.stats.rsa import Similarities, build_similarities, compare_all
from restabench.stats.status import Status, create_status, merge_status
from restabench.stimuli.run import Run


def analyse(spec: BrainBrain, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Compare the subjects of `dataset` and the regions of `spec`, on the device of `features`."""
    responses = Responses(dataset, spec.cleaning, features.device, spec.delays_s)
    regions = resolve_regions(responses, spec.regions, spec.min_region_columns)
    named = {label: names for label, names in regions.items() if label in dataset.regions}
    scores: list[xr.DataArray] = []
    ceilings: list[xr.DataArray] = []
    for run, metric in product(dataset.recorded_runs, spec.metrics):
        measure = Measure(metric, spec.distance, spec.comparison)
        comparison, subject_axis = (
            _RunComparison(responses, run, measure),
            get_subject_axis(dataset, run),
        )
        subjects = subject_axis["subject"]
        if len(named) > 1:
            by_subject = comparison.compare_regions(named)
            scores += comparison.label(by_subject, "subject", subjects, {"region": list(named)})
        by_group, group_ceilings = [], []
        for group in split_regions(responses, run, regions, copy_count=2):
            if len(subjects) > 1:
                by_group.append(comparison.compare_subjects(group))
            if len(dataset.subjects) > 1:
                group_ceilings.append(load_rsa_ceiling(responses, run, group, measure))
        if by_group:
            by_region = concatenate_similarities(by_group, 1)
            scores += comparison.label(by_region, "region", list(regions), subject_axis)
        if group_ceilings:
            ceilings.append(concatenate_regions(group_ceilings))
    ceilings.append(compute_r_ceiling(responses, resolve_regions(responses, spec.regions)))
    notes = describe_omitted_regions(spec.regions, dataset, spec.min_region_columns)
    return AnalysisOutput(scores + ceilings, describe_selection(responses, regions), notes=notes)


class _RunComparison:
    """One measure on one run."""

    def __init__(self, responses: Responses, run: Run, measure: Measure) -> None:
        self._responses, self._run, self._measure = responses, run, measure
        self._cohorts = find_cohorts(responses, run)
        self._subject_count = len(responses.dataset.get_subjects(run))
        pair_count = max(1, count_pairs(len(responses.get_valid_units(run).indices)))
        # The number of float32 RDMs on each side of a comparison.
        self._max_rdm_count = max(1, get_memory_budget(responses.device) // (8 * pair_count))

    def compare_regions(self, regions: Regions) -> Similarities:
        """Return (delay_count, subject_count, region_count, region_count), within each subject."""
        values, status = self._allocate(self._subject_count, len(regions))
        items, size = list(regions.items()), self._max_rdm_count
        chunks = [slice(start, start + size) for start in range(0, len(items), size)]
        for units, delays, subjects in self._cohorts:
            normalization = Normalization(self._responses, self._run, self._measure, units)
            for i, j, (a, b) in product(subjects, delays, combinations_with_replacement(chunks, 2)):
                single = Cohort(units, (j,), (i,))
                left = self._load(normalization, dict(items[a]), single).select(0)
                right = (
                    left if a == b else self._load(normalization, dict(items[b]), single).select(0)
                )
                values[j, i, a, b], status[j, i, a, b] = compare_all(left, right)
                values[j, i, b, a], status[j, i, b, a] = (
                    values[j, i, a, b].T.clone(),
                    status[j, i, a, b].T.clone(),
                )
        return Similarities(values, status)

    def compare_subjects(self, regions: Regions) -> Similarities:
        """Return (delay_count, region_count, subject_count, subject_count), within each region."""
        values, status = self._allocate(len(regions), self._subject_count)
        size = max(1, self._max_rdm_count // len(regions))
        for j in range(len(values)):
            parts = [
                cohort._replace(subjects=subjects)
                for cohort in select_delay(self._cohorts, j)
                for subjects in split_batches(cohort.subjects, size)
            ]
            for a, b in combinations_with_replacement(parts, 2):
                left = self._load_shared_pairs(regions, a, b)
                right = left if a is b else self._load_shared_pairs(regions, b, a)
                products = left.values.transpose(0, 1) @ right.values.permute(1, 2, 0)
                reasons = merge_status(left.status.T[:, :, None], right.status.T[:, None])
                rows, columns = (self._responses.to_tensor(part.subjects) for part in (a, b))
                scores = build_similarities(products, reasons)
                for square, block in zip((values[j], status[j]), scores, strict=True):
                    square[:, columns[:, None], rows] = block.mT
                    square[:, rows[:, None], columns] = block
        return Similarities(values, status)

    def label(
        self, squares: Similarities, column: str, labels: Sequence[Any], axes: Axes
    ) -> Iterator[xr.DataArray]:
        """Yield a pair array over `axes` for each delay of `squares`, and each of its `labels`."""
        on_host = Similarities(*(tensor.cpu() for tensor in squares))
        columns = {"metric": self._measure.metric, "run": self._run.name, "segment": "all"}
        for (j, delay_s), (i, label) in product(
            enumerate(self._responses.delays_s), enumerate(labels)
        ):
            yield label_pairs(
                on_host.select((j, i)), axes, **columns, delay_s=delay_s, **{column: label}
            )

    def _allocate(self, square_count: int, size: int) -> Similarities:
        shape, device = (
            (len(self._responses.delays_s), square_count, size, size),
            self._responses.device,
        )
        values = torch.empty(shape, dtype=torch.float64, device=device)
        return Similarities(values, create_status(shape, Status.DEFINED, device))

    def _load_shared_pairs(self, regions: Regions, cohort: Cohort, other: Cohort) -> Rdms:
        """Normalize the RDMs of `cohort` over the units that `other` has too."""
        is_same = np.array_equal(cohort.units, other.units)  # type: ignore[arg-type]
        measure = self._measure._replace(by_cell=is_same)  # only then can a cached layout serve
        subset = None if is_same else other.units
        normalization = Normalization(self._responses, self._run, measure, cohort.units, subset)
        return self._load(normalization, regions, cohort)

    def _load(self, normalization: Normalization, regions: Regions, cohort: Cohort) -> Rdms:
        """Return (subject_count, region_count, pair_count), for the one delay of `cohort`."""
        # A batch has either one subject or all regions, so the batches are in C order.
        batches = plan_batches(self._responses, self._run, regions, cohort)
        parts = [load_normalized_rdms(normalization, batch)[0].reshape(-1) for batch in batches]
        return concatenate_rdms(parts).reshape(len(cohort.subjects), len(regions))
