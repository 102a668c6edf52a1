"""The `encoding` kind: predicting each row of responses from the features of preceding units."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from restabench.analyses.ceilings import compute_r_ceiling, compute_share
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.regions import describe_selection, resolve_regions
from restabench.analyses.regression.cohorts import build_cohorts
from restabench.analyses.regression.collector import NO_VARIANCE_REASON, ScoreCollector
from restabench.analyses.regression.designs import join_layers, load_layer_features
from restabench.analyses.regression.encoding_setup import (
    ACCURACY_METRICS,
    EncodingSetup,
    compute_sums_of_squares,
    list_accuracy_terms,
)
from restabench.analyses.regression.partial import score_r_partial
from restabench.analyses.regression.specs import Encoding
from restabench.analyses.regression.voxel_maps import VoxelMaps
from restabench.analyses.residuals import ResidualRows
from restabench.analyses.responses import Responses
from restabench.analyses.selection import describe_omitted_regions
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.results.means import average_scores
from restabench.results.scores import Axes, select_labels
from restabench.stats.ridge import Design, Target, fit_nested_ridge
from restabench.stimuli.inputs import Context

# For each fit: its layer, the index of its target, and the terms of each metric.
type _Fits = Iterator[tuple[str, int, list[Tensor]]]


def analyse(spec: Encoding, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Fit each context and layer of `features` to each subject of `dataset`, as `spec` says."""
    responses = Responses(dataset, spec.cleaning, features.device)
    regions = resolve_regions(responses, spec.regions)
    layers = features.get_layer_names(spec.build_request(spec.context[0]))
    conditions: Axes = {"context": spec.context, "layer": layers}
    rows = ResidualRows(responses)
    maps = VoxelMaps(dataset, ["gain", "r_partial", "unique_variance"])
    saved_maps = maps if spec.save_voxels else None

    def create_collector(metrics: Sequence[str]) -> ScoreCollector:
        axes = {**conditions, "metric": metrics, "region": list(regions)}
        return ScoreCollector(responses, axes, np.bincount(rows.blocks), saved_maps)

    accuracy, unique = create_collector(ACCURACY_METRICS), create_collector(["unique_variance"])
    requests = spec.build_control_requests(spec.context[0])
    control_reason = next(
        filter(None, (features.get_unavailable_reason(r) for r in requests)), None
    )
    passes = [(accuracy, _fit_layers)]
    if spec.controls and not control_reason:
        passes.append((unique, _fit_unique_variance))
    for cohort in build_cohorts(responses, regions, spec.alpha):
        setup = EncodingSetup(cohort, spec.delays_s)
        batches = cohort.build_batches(setup.nuisance)
        targets = [batch.target for batch in batches]
        for context in spec.context:
            for collector, fit in passes:
                for layer, index, terms in fit(spec, features, setup, targets, context):
                    labels = {"context": context, "layer": layer}
                    blocks = setup.blocks[targets[index].present_rows]
                    collector.add_terms(labels, batches[index].layout, blocks, terms)

    outputs = [accuracy.build_scores(), score_r_partial(spec, rows, features, regions, saved_maps)]
    if spec.controls:
        outputs.append(unique.build_scores(control_reason or NO_VARIANCE_REASON))
    scores, tables = zip(*outputs, strict=True)
    ceiling = compute_r_ceiling(responses, regions)
    mean_r = average_scores(select_labels(scores[0], metric="r"), *conditions, "region")
    share = compute_share(mean_r, average_scores(ceiling, "region"), metric="r_share")
    details = describe_selection(responses, regions) | maps.details
    notes = describe_omitted_regions(spec.regions, dataset, spec.min_region_columns)
    return AnalysisOutput([*scores, ceiling, share], details, maps.files, notes, tables)


def _fit_layers(
    spec: Encoding,
    features: FeatureSet,
    setup: EncodingSetup,
    targets: Sequence[Target],
    context: Context,
) -> _Fits:
    layers = load_layer_features(features, spec.build_request(context), setup.cohort.runs)
    names, designs = list(layers), map(setup.build_cached_design, layers.values())
    for i, target_index, fit in fit_nested_ridge(designs, targets, setup.folds, setup.blocks):
        yield names[i], target_index, list_accuracy_terms(fit)


def _fit_unique_variance(
    spec: Encoding,
    features: FeatureSet,
    setup: EncodingSetup,
    targets: Sequence[Target],
    context: Context,
) -> _Fits:
    """Yield the share of each voxel's variance that a layer explains beyond the controls."""
    runs = setup.cohort.runs
    controls = [
        setup.build_design(join_layers(load_layer_features(features, request, runs)).by_run)
        for request in spec.build_control_requests(context)
    ]
    control_fits = fit_nested_ridge([Design(*controls)], targets, setup.folds, setup.blocks)
    control_errors = [fit.error_terms for _, _, fit in control_fits]
    totals = [compute_sums_of_squares(target) for target in targets]
    layers = load_layer_features(features, spec.build_request(context), runs)
    names = list(layers)
    designs = (Design(setup.build_design(layer.by_run), *controls) for layer in layers.values())
    for i, index, fit in fit_nested_ridge(designs, targets, setup.folds, setup.blocks):
        yield names[i], index, [(control_errors[index] - fit.error_terms) / totals[index]]
