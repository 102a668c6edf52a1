"""The headline's `gain`, with each fold's layer selected on its inner folds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.ceilings import compute_r_ceiling, compute_share
from restabench.analyses.headline.specs import Headline
from restabench.analyses.headline.table import HELD_OUT_LAYER, serialize_cell_scores
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.regression.cohorts import TargetBatch, build_cohorts
from restabench.analyses.regression.collector import ScoreCollector
from restabench.analyses.regression.designs import load_layer_features
from restabench.analyses.regression.encoding_setup import (
    ACCURACY_METRICS,
    EncodingSetup,
    list_accuracy_terms,
)
from restabench.analyses.residuals import ResidualRows
from restabench.analyses.responses import Regions, Responses
from restabench.analyses.specs import ENCODING_DELAYS_S, HEADLINE_CONTEXT
from restabench.extraction.feature_set import FeatureSet
from restabench.results.means import average_scores
from restabench.results.scores import select_labels
from restabench.sampling.permutations import compute_p_value
from restabench.stats.accuracy import evaluate_predictors
from restabench.stats.permutation_gains import DecomposedResponses, compute_permuted_gains
from restabench.stats.predictors import FoldModel, build_predictors, select_alphas
from restabench.stats.ridge import Design, Target, compute_inner_errors

MAX_PERMUTATIONS = 59
# The test predicts every permutation of its voxels, so it uses a fixed sample of them.
MAX_TESTED_VOXELS = 256


class _LayerSelection(NamedTuple):
    """The layer and the design of each fold, and each target's alphas with those designs."""

    layers: list[str]
    designs: list[Design]
    alpha_indices: list[np.ndarray]


def score_gain(
    spec: Headline, responses: Responses, features: FeatureSet, regions: Regions
) -> AnalysisOutput:
    """Fit the layers of `spec` in `features` to `responses`, in the one of `regions`.

    The details hold the table of `gain`, unless that is undefined for every subject.
    """
    block_sizes = np.bincount(ResidualRows(responses).blocks)
    axes = {"metric": ACCURACY_METRICS, "region": list(regions)}
    collector = ScoreCollector(responses, axes, block_sizes)
    layers: list[str] = []
    permuted_gains = []
    for cohort in build_cohorts(responses, regions):
        setup = EncodingSetup(cohort, ENCODING_DELAYS_S)
        if not (batches := cohort.build_batches(setup.nuisance)):
            continue
        targets = [batch.target for batch in batches]
        selection = _select_layers(spec, features, setup, targets)
        layers += selection.layers
        models = list(map(FoldModel, selection.designs, setup.folds, strict=True))
        permutations, samples = setup.generate_permutations(MAX_PERMUTATIONS), []
        for batch, alpha_indices in zip(batches, selection.alpha_indices, strict=True):
            predictors = build_predictors(models, batch.target, alpha_indices)
            (fit,) = evaluate_predictors(batch.target, setup.folds, [predictors], setup.blocks)
            blocks = setup.blocks[batch.target.present_rows]
            collector.add_terms({}, batch.layout, blocks, list_accuracy_terms(fit))
            samples.append(_sample_voxels(setup, batch, alpha_indices))
        if len(permutations) > 1:
            permuted_gains.append(_sum_permuted_gains(models, setup, samples, permutations))

    columns: dict[str, Any] = {"layer": HELD_OUT_LAYER, "context": HEADLINE_CONTEXT}
    accuracy, table = collector.build_scores(**columns)
    ceiling = compute_r_ceiling(responses, regions)
    mean_r = average_scores(select_labels(accuracy, metric="r"))
    region = next(iter(regions))
    share = compute_share(
        mean_r, average_scores(ceiling), **columns, region=region, metric="r_share"
    )
    scores = [accuracy, ceiling, share]
    block_gains = torch.as_tensor(table.values[ACCURACY_METRICS.index("gain"), 0])
    if block_gains.isnan().all():
        return AnalysisOutput(scores)
    p_value = compute_p_value(np.sum(permuted_gains, 0)) if permuted_gains else None
    cells = torch.as_tensor(table.blocks), torch.as_tensor(block_sizes)
    return AnalysisOutput(
        scores, {"gain": serialize_cell_scores(block_gains, *cells, layers, p_value)}
    )


def _select_layers(
    spec: Headline, features: FeatureSet, setup: EncodingSetup, targets: Sequence[Target]
) -> _LayerSelection:
    layers = load_layer_features(features, spec.model_request, setup.cohort.runs)
    by_layer, designs = [], {}
    for name, layer in layers.items():
        designs = {name: setup.build_cached_design(layer)}  # only the last one stays in memory
        by_layer.append(compute_inner_errors(designs[name], targets, setup.folds))
    # For each target: (layer_count, fold_count, alpha_count, subject_count).
    errors = [torch.stack(target_errors) for target_errors in zip(*by_layer, strict=True)]
    # Dividing by the voxel count gives every subject equal weight.
    subject_errors = [
        error.nan_to_num(torch.inf).amin(2) / target.group_sizes
        for error, target in zip(errors, targets, strict=True)
    ]
    best_indices = torch.cat(subject_errors, 2).sum(2).argmin(0).tolist()
    names = [list(layers)[i] for i in best_indices]
    designs |= {name: setup.build_cached_design(layers[name]) for name in {*names} - {*designs}}
    best_errors = [error[best_indices, list(range(len(names)))] for error in errors]
    return _LayerSelection(
        names, [designs[name] for name in names], select_alphas(best_errors, targets)
    )


class _VoxelSample(NamedTuple):
    """Some columns, with their `alpha_indices`, (fold_count, column_count), and their `weights`."""

    responses: DecomposedResponses
    alpha_indices: np.ndarray
    weights: np.ndarray


def _sample_voxels(
    setup: EncodingSetup, batch: TargetBatch, alpha_indices: np.ndarray
) -> _VoxelSample:
    responses, target = setup.cohort.responses, batch.target
    sample_size = max(1, MAX_TESTED_VOXELS // len(responses.dataset.subjects))
    samples, start = [], 0
    for voxels in batch.layout.voxels.values():
        samples.append(start + np.random.RandomState(0).permutation(len(voxels))[:sample_size])
        start += len(voxels)
    columns = np.concatenate(samples)
    y = target.select(target.load()[:, responses.to_tensor(columns)])
    is_present = responses.to_tensor(target.present_rows)
    residuals = target.compute_residuals(y, is_present)
    return _VoxelSample(
        DecomposedResponses(y - residuals, residuals, is_present[:, None].expand_as(y).to(y)),
        alpha_indices[:, columns],
        np.concatenate([np.full(len(sample), 1 / len(sample)) for sample in samples]),
    )


def _sum_permuted_gains(
    models: Sequence[FoldModel],
    setup: EncodingSetup,
    samples: Sequence[_VoxelSample],
    permutations: Tensor,
) -> np.ndarray:
    """Return the sum of the subjects' gains for each of `permutations`."""
    parts = zip(*(sample.responses for sample in samples), strict=True)
    responses = DecomposedResponses(*(torch.cat(tensors, 1) for tensors in parts))
    alpha_indices = np.hstack([sample.alpha_indices for sample in samples])
    gains = compute_permuted_gains(models, setup.folds, alpha_indices, responses, permutations)
    return gains.nan_to_num().cpu().numpy() @ np.concatenate([s.weights for s in samples])
