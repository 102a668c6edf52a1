"""The `variance-partition` kind: what a model and its baselines explain alone, and together."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
from torch import Tensor

from restabench.analyses.output import AnalysisOutput
from restabench.analyses.regions import describe_selection, resolve_regions
from restabench.analyses.regression.cohorts import build_cohorts
from restabench.analyses.regression.collector import ScoreCollector
from restabench.analyses.regression.designs import (
    DeviceDesignCache,
    LayerFeatures,
    join_layers,
    load_layer_features,
)
from restabench.analyses.regression.encoding_setup import EncodingSetup, compute_sums_of_squares
from restabench.analyses.regression.specs import (
    MODEL_SPACE,
    SPACE_METRICS,
    TOTAL_METRIC,
    VariancePartition,
)
from restabench.analyses.regression.voxel_maps import VoxelMaps
from restabench.analyses.residuals import ResidualRows
from restabench.analyses.responses import Responses
from restabench.analyses.selection import describe_omitted_regions
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.results.scores import Axes
from restabench.stats.banded import (
    WeightedDesign,
    Weighting,
    fit_banded_ridge,
    generate_weightings,
    remove_space,
)
from restabench.stats.ridge import Design, Target


def analyse(spec: VariancePartition, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Partition the variance of `dataset` between each layer of `features` and the baselines."""
    responses = Responses(dataset, spec.cleaning, features.device)
    regions = resolve_regions(responses, spec.regions)
    layer_names = features.get_layer_names(spec.build_request(spec.context[0]))
    reasons = {
        name: reason
        for name, request in spec.build_baseline_requests(spec.context[0]).items()
        if (reason := features.get_unavailable_reason(request))
    }
    maps = VoxelMaps(dataset, ["unique_variance"])
    block_sizes = np.bincount(ResidualRows(responses).blocks)

    def create_collector(**metric_axes: Sequence[str]) -> ScoreCollector:
        axes: Axes = {
            "context": spec.context,
            "layer": layer_names,
            **metric_axes,
            "region": [*regions],
        }
        return ScoreCollector(responses, axes, block_sizes, maps if spec.save_voxels else None)

    by_space = create_collector(variant=spec.space_names, metric=SPACE_METRICS)
    total = create_collector(metric=[TOTAL_METRIC])
    for cohort, context in product(build_cohorts(responses, regions, spec.alpha), spec.context):
        setup = EncodingSetup(cohort, spec.delays_s)
        batches = cohort.build_batches(setup.nuisance)
        baselines = {
            name: join_layers(load_layer_features(features, request, cohort.runs))
            for name, request in spec.build_baseline_requests(context).items()
            if name not in reasons
        }
        layers = load_layer_features(features, spec.build_request(context), cohort.runs)
        for layer_name, layer in layers.items():
            spaces = {MODEL_SPACE: layer, **baselines}
            partitions = _partition_variance(setup, spaces, [batch.target for batch in batches])
            for (target, layout), (total_terms, terms) in zip(batches, partitions, strict=True):
                labels = {"context": context, "layer": layer_name}
                blocks = setup.blocks[target.present_rows]
                total.add_terms(labels, layout, blocks, [total_terms])
                for name, space_terms in terms.items():
                    by_space.add_terms({**labels, "variant": name}, layout, blocks, space_terms)

    (scores, table), (total_scores, total_table) = by_space.build_scores(), total.build_scores()
    for name, reason in reasons.items():
        other_reasons = scores["reason"].where(scores["variant"] != name, reason)
        scores = scores.assign_coords(reason=other_reasons.variable)
    notes = [f"The baseline {name} is left out: {reason}." for name, reason in reasons.items()]
    notes += describe_omitted_regions(spec.regions, dataset, spec.min_region_columns)
    details = describe_selection(responses, regions) | maps.details
    return AnalysisOutput([scores, total_scores], details, maps.files, notes, [table, total_table])


def _partition_variance(
    setup: EncodingSetup, spaces: Mapping[str, LayerFeatures], targets: Sequence[Target]
) -> Iterator[tuple[Tensor, dict[str, list[Tensor]]]]:
    """For each target, yield the terms of the total, and those of `SPACE_METRICS` by space."""
    designs = [Design(setup.build_design(space.by_run)) for space in spaces.values()]

    def build_design(weights: Weighting) -> Design:
        # The key omits unused spaces, so that all models share the fits of the baselines alone.
        used = tuple((s.digest, w) for s, w in zip(spaces.values(), weights, strict=True) if w)
        return WeightedDesign(designs, weights, DeviceDesignCache((setup.cache_key, used)))

    count, weightings = len(spaces), generate_weightings(len(spaces))
    alone_searches = [[weighting] for weighting in weightings[:count]]
    reduced_searches = [remove_space(weightings, i) for i in range(count)] if count > 1 else []
    searches = [weightings, *alone_searches, *reduced_searches]
    by_target = fit_banded_ridge(build_design, searches, targets, setup.folds, setup.blocks)
    for target, fits in zip(targets, by_target, strict=True):
        sums_of_squares = compute_sums_of_squares(target)
        total, *others = [(f.nuisance_error_terms - f.error_terms) / sums_of_squares for f in fits]
        unique_terms = [total - terms for terms in others[count:]] or [total]
        by_space = zip(spaces, others[:count], unique_terms, strict=True)
        yield total, {name: [alone, unique, alone - unique] for name, alone, unique in by_space}
