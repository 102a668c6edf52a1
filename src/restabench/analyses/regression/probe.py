"""The `probe` kind: ridge from one layer to the responses at one delay, as in the paper."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import torch

from restabench.analyses.output import AnalysisOutput
from restabench.analyses.regions import describe_selection, resolve_regions
from restabench.analyses.regression.cohorts import (
    Cohort,
    build_cohorts,
    build_folds,
    select_present_rows,
)
from restabench.analyses.regression.collector import ScoreCollector
from restabench.analyses.regression.designs import (
    DeviceDesignCache,
    LayerFeatures,
    load_layer_features,
)
from restabench.analyses.regression.specs import Probe
from restabench.analyses.regression.voxel_maps import VoxelMaps
from restabench.analyses.responses import Responses
from restabench.analyses.selection import describe_omitted_regions, expand_segment_labels
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.results.scores import Axes
from restabench.sampling.blocks import assign_blocks
from restabench.stats.ridge import Design, fit_nested_ridge
from restabench.stats.signals import zscore
from restabench.stimuli.run import Run


def analyse(spec: Probe, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Fit each context and layer of `features` to `dataset`, at each delay of `spec`."""
    responses = Responses(dataset, spec.cleaning, features.device, spec.delays_s)
    regions = resolve_regions(responses, spec.regions)
    segments = expand_segment_labels(spec.segments, dataset)
    axes: Axes = {
        "segment": segments,
        "context": spec.context,
        "layer": features.get_layer_names(spec.build_request(spec.context[0])),
        "delay_s": responses.delays_s,
        "metric": spec.reported_metrics,
        "region": list(regions),
    }
    timelines = {run: responses.get_valid_units(run).timeline for run in dataset.recorded_runs}
    timelines = {run: timeline for run, timeline in timelines.items() if len(timeline.rows)}
    blocks = dict(zip(timelines, assign_blocks(list(timelines.values())), strict=True))
    block_sizes = np.bincount(np.concatenate([np.empty(0, int), *blocks.values()]), minlength=1)
    maps = VoxelMaps(dataset, ["r"])
    collector = ScoreCollector(responses, axes, block_sizes, maps if spec.save_voxels else None)
    for cohort in build_cohorts(responses, regions, spec.alpha):
        for segment in segments:
            _fit_segment(spec, features, cohort, segment, blocks, collector)
    scores, table = collector.build_scores("too few units, or no column varies here")
    details = describe_selection(responses, regions) | maps.details
    notes = describe_omitted_regions(spec.regions, dataset, spec.min_region_columns)
    return AnalysisOutput([scores], details, maps.files, notes, [table])


def _find_members(responses: Responses, run: Run, segment: str) -> np.ndarray:
    """Return the indices, among the valid units, of those in `segment` that have any response."""
    dataset = responses.dataset
    is_present = np.any([dataset.get_present_rows(s, run) for s in dataset.get_subjects(run)], 0)
    by_delay = [
        select_present_rows(is_present, responses.get_delayed_rows(run, delay_s))
        for delay_s in responses.delays_s
    ]
    indices = np.flatnonzero(np.any(by_delay, 0))
    segment_units = responses.get_segment_units(run, segment)
    return indices if segment_units is None else np.intersect1d(indices, segment_units)


def _fit_segment(
    spec: Probe,
    features: FeatureSet,
    cohort: Cohort,
    segment: str,
    unit_blocks: Mapping[Run, np.ndarray],
    collector: ScoreCollector,
) -> None:
    responses = cohort.responses
    units = {run: responses.get_valid_units(run) for run in cohort.runs}
    members = {run: _find_members(responses, run, segment) for run in cohort.runs}
    timelines = {run: units[run].timeline.select(members[run]) for run in cohort.runs}
    if (folds := build_folds(timelines, responses.device)) is None:
        return
    blocks = np.concatenate([unit_blocks[run][members[run]] for run in units if run in unit_blocks])
    rows_key = tuple((run.name, timeline.rows.tobytes()) for run, timeline in timelines.items())

    def build_design(layer: LayerFeatures) -> Design:
        parts = [
            zscore(x[units[run].indices])[responses.to_tensor(members[run])]
            for run, x in zip(cohort.runs, layer.by_run, strict=True)
        ]
        key = "probe", responses.cache_key, rows_key, layer.digest
        return Design(torch.cat(parts), cache=DeviceDesignCache(key))

    intercept, by_delay = torch.ones(len(blocks), 1, device=responses.device), []
    for delay_s in responses.delays_s:
        positions = [
            responses.get_delayed_rows(run, delay_s)[members[run]] + offset
            for run, offset in zip(cohort.runs, cohort.row_offsets, strict=True)
        ]
        batches = cohort.build_batches(intercept, np.concatenate(positions))
        by_delay.append(list(product([delay_s], batches)))
    # All delays are fitted in one call, to share the design's decompositions. A subject's delays
    # are adjacent, to share one read of the responses.
    delay_batches = [item for items in zip(*by_delay, strict=True) for item in items]
    targets = [batch.target for _, batch in delay_batches]
    for context in spec.context:
        layers = load_layer_features(features, spec.build_request(context), cohort.runs)
        names, designs = list(layers), map(build_design, layers.values())
        for layer_index, index, fit in fit_nested_ridge(designs, targets, folds, blocks):
            delay_s, (target, layout) = delay_batches[index]
            labels = {"segment": segment, "context": context, "layer": names[layer_index]}
            labels["delay_s"] = delay_s
            terms = [(fit.nuisance_error_terms - fit.error_terms) / fit.nuisance_error, fit.r_terms]
            collector.add_terms(labels, layout, blocks[target.present_rows], terms)
