"""The `alignment` kind: RSA between a model and each subject."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
import xarray as xr

from restabench.analyses.ceilings import compute_share, concatenate_regions, load_rsa_ceiling
from restabench.analyses.labeling import get_subject_axis, label_similarities
from restabench.analyses.normalization import Controls, Measure, Subset, load_cells
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.rdm_batches import split_regions
from restabench.analyses.regions import describe_selection, resolve_regions
from restabench.analyses.responses import Regions, Responses
from restabench.analyses.rsa.cell_scores import CellScores, build_cell_table, score_cells
from restabench.analyses.rsa.model_rdms import ModelSpaces, load_controls
from restabench.analyses.rsa.specs import Alignment
from restabench.analyses.selection import describe_omitted_regions, expand_segment_labels
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.results.means import average_scores, concatenate_runs
from restabench.results.scores import Axes, select_labels
from restabench.stats.rsa import Similarities
from restabench.stimuli.run import Run

RANDOM_PREFIX = "random:"
# The most values in the table of one metric. Past this, the scores have no intervals.
MAX_TABLE_VALUES = 20_000_000


def analyse(spec: Alignment, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Score `features` against each subject of `dataset`, in every condition of `spec`."""
    responses = Responses(dataset, spec.cleaning, features.device, spec.delays_s)
    regions = resolve_regions(responses, spec.regions, spec.min_region_columns)
    segments = expand_segment_labels(spec.segments, dataset)
    random_segments = [
        RANDOM_PREFIX + name for name in segments if name != "all" and spec.random_subsets
    ]
    axes: Axes = {
        "segment": segments + random_segments,
        "delay_s": responses.delays_s,
        "region": list(regions),
        "context": spec.context,
        "layer": features.get_layer_names(spec.build_request(spec.context[0])),
    }
    cells, subjects = load_cells(responses), get_subject_axis(dataset)["subject"]
    cell_count = sum(len(run_cells.blocks) for run_cells in cells.values())
    table_size = math.prod(map(len, axes.values())) * len(subjects) * cell_count
    notes = describe_omitted_regions(spec.regions, dataset, spec.min_region_columns)
    if table_size > MAX_TABLE_VALUES:
        notes.append(
            f"These scores have no intervals, which would take {table_size:,} values for each "
            f"metric (the limit is {MAX_TABLE_VALUES:,}). List fewer regions, layers or delays."
        )
    by_cell = 0 < table_size <= MAX_TABLE_VALUES
    measures = [Measure(metric, spec.distance, spec.comparison, by_cell) for metric in spec.metrics]
    by_run = {
        run: _RunScores(spec, responses, features, run, regions, axes["segment"], measures)
        for run in dataset.recorded_runs
    }
    scores, ceiling_scores, tables = [], [], []
    for metric in spec.metrics:
        arrays = [run_scores.label_scores(metric, axes) for run_scores in by_run.values()]
        scores += arrays
        if by_cell:
            parts = {run: by_run[run].transfer_cells(metric) for run in cells}
            tables.append(build_cell_table(parts, cells, axes, subjects, metric=metric))
        if ceilings := [x.ceilings[metric] for x in by_run.values() if metric in x.ceilings]:
            means = select_labels(average_scores(concatenate_runs(arrays), *axes), segment=segments)
            divisors = average_scores(concatenate_runs(ceilings), "segment", "delay_s", "region")
            ceiling_scores += [*ceilings, compute_share(means, divisors, metric=f"{metric}_share")]
    details = describe_selection(responses, regions)
    return AnalysisOutput(scores + ceiling_scores, details, notes=notes, tables=tables)


class _RunScores:
    """The scores and ceilings of each of `measures` on one run."""

    def __init__(
        self,
        spec: Alignment,
        responses: Responses,
        features: FeatureSet,
        run: Run,
        regions: Regions,
        segments: Sequence[str],
        measures: Sequence[Measure],
    ) -> None:
        self._spec, self._responses, self._run, self._measures = spec, responses, run, measures
        self._models = self._group_contexts(features)
        named_segments = [name for name in segments if not name.startswith(RANDOM_PREFIX)]
        ceiling_metrics = spec.metrics_with_ceiling if len(responses.dataset.subjects) > 1 else []
        ceilings: dict[str, list[xr.DataArray]] = {metric: [] for metric in ceiling_metrics}
        by_group = []
        # A ceiling directly follows the scores of its regions, while their RDMs are cached.
        for group in split_regions(responses, run, regions, 2 * len(measures)):
            by_segment = [self._score_segment(group, segment) for segment in segments]
            by_group.append(_concatenate(by_segment, 0))
            for measure in measures:
                if measure.metric in ceilings:
                    ceiling = load_rsa_ceiling(responses, run, group, measure, named_segments)
                    ceilings[measure.metric].append(ceiling)
        del self._models
        self.ceilings = {metric: concatenate_regions(parts) for metric, parts in ceilings.items()}
        # (segment_count, delay_count, subject_count, region_count, space_count, cell_count)
        self._scores: dict[str, CellScores] = dict(
            zip(spec.metrics, _concatenate(by_group, 3), strict=True)
        )

    def label_scores(self, metric: str, axes: Axes) -> xr.DataArray:
        """Label the scores of `metric` with the subjects of the run, followed by `axes`."""
        scores = Similarities(*(x.movedim(2, 0) for x in self._scores[metric].sum_cells()))
        subject_axis = get_subject_axis(self._responses.dataset, self._run)
        return label_similarities(
            scores, {**subject_axis, **axes}, metric=metric, run=self._run.name
        )

    def transfer_cells(self, metric: str) -> np.ndarray:
        """Return the cells of `metric` as (..., subject_count, cell_count), for all subjects."""
        dataset = self._responses.dataset
        values = self._scores[metric].values.movedim(2, -2).cpu().numpy()
        shape = *values.shape[:-2], len(dataset.subjects), values.shape[-1]
        padded = np.full(shape, np.nan, np.float32)
        padded[..., [self._run.name in s.row_counts for s in dataset.subjects], :] = values
        return padded

    def _group_contexts(self, features: FeatureSet) -> list[tuple[ModelSpaces, Controls]]:
        """Contexts form one group unless their controls differ."""
        spec, run = self._spec, self._run
        units = self._responses.get_valid_units(run).indices
        requests = [spec.build_request(context) for context in spec.context]
        controls = [
            load_controls(features, spec.build_control_requests(c), run, spec.distance, units)
            for c in spec.context
        ]
        if len({control.digest for control in controls}) == 1:
            return [(ModelSpaces(features, requests, run, units), controls[0])]
        return [
            (ModelSpaces(features, [request], run, units), control)
            for request, control in zip(requests, controls, strict=True)
        ]

    def _score_segment(self, regions: Regions, segment: str) -> list[CellScores]:
        """Average each measure over the subsets of `segment`, with a leading dimension of 1."""
        subsets = _draw_subsets(self._responses, self._run, segment, self._spec.random_subsets)
        by_subset = (
            _concatenate(
                [
                    score_cells(
                        self._responses, self._run, regions, spaces, self._measures, units, controls
                    )
                    for spaces, controls in self._models
                ],
                3,
            )
            for units in subsets
        )
        scores = next(by_subset) if len(subsets) == 1 else _average_draws(by_subset)
        return [CellScores(values[None], status[None]) for values, status in scores]


def _draw_subsets(responses: Responses, run: Run, segment: str, draw_count: int) -> list[Subset]:
    """Return the subsets of valid units whose scores are averaged for `segment`."""
    members = responses.get_segment_units(run, segment.removeprefix(RANDOM_PREFIX))
    if members is None or not segment.startswith(RANDOM_PREFIX):
        return [members]
    random_state = np.random.RandomState(0)
    unit_count = len(responses.get_valid_units(run).indices)
    return [
        np.sort(random_state.permutation(unit_count)[: len(members)]) for _ in range(draw_count)
    ]


def _average_draws(draws: Iterable[Sequence[CellScores]]) -> list[CellScores]:
    """Average each measure over the `draws` in which it is defined."""
    sums = counts = torch.zeros(())
    has_data, reasons = torch.tensor(False), torch.zeros((), dtype=torch.uint8)
    for measures in draws:
        values, status = (torch.stack(tensors) for tensors in zip(*measures, strict=True))
        sums, counts = sums + values.nan_to_num(), counts + (status == 0)
        has_data, reasons = has_data | ~values.isnan(), status.maximum(reasons)
    means = (sums / counts[..., None]).masked_fill_(~has_data, torch.nan)
    reasons.masked_fill_(counts > 0, 0)
    return [CellScores(*measure) for measure in zip(means, reasons, strict=True)]


def _concatenate(parts: Sequence[Sequence[CellScores]], dim: int) -> list[CellScores]:
    """Join `parts` along `dim`, separately for each measure. A single part is not copied."""
    if len(parts) == 1:
        return list(parts[0])
    return [
        CellScores(*(torch.cat(tensors, dim) for tensors in zip(*measure, strict=True)))
        for measure in zip(*parts, strict=True)
    ]
