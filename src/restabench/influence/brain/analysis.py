"""The `brain-influence` kind: which words drive each region's predicted response."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from restabench.analyses.labeling import get_subject_axis
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.regions import resolve_regions
from restabench.analyses.regression.cohorts import NO_VARIANCE_REASON, build_cohorts
from restabench.analyses.regression.encoding_setup import ACCURACY_METRICS, EncodingSetup
from restabench.analyses.responses import Responses
from restabench.datasets.dataset import Dataset
from restabench.errors import NotApplicableError, RestabenchError, format_names
from restabench.extraction.feature_set import FeatureSet
from restabench.extraction.gradients import Readout, compute_word_gradients, require_gradients
from restabench.influence.brain.region_fit import RegionFit, compute_corrected_p_values, fit_regions
from restabench.influence.brain.view_data import build_brain_views
from restabench.influence.specs import VIEWS_FILE, BrainInfluence
from restabench.results.scores import build_scores
from restabench.stats.signals import zscore
from restabench.stimuli.run import Run

SIGNIFICANCE_LEVEL = 0.05

_TOO_SHORT_REASON = "the runs are too short to test against chance"


def analyse(spec: BrainInfluence, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Fit each region of `dataset`, and trace significant ones through `features.live_model`."""
    assert features.live_model
    card, loaded_model = features.live_model
    model = require_gradients(loaded_model, card.name)
    (request,) = spec.get_feature_requests()
    (layer,) = features.get_layer_names(request)
    responses = Responses(dataset, spec.cleaning, features.device)
    regions = resolve_regions(responses, spec.regions)
    labels = list(regions)
    vectors = {run: features.load_layers(request, run)[layer] for run in dataset.recorded_runs}
    fits = {
        cohort: fit_regions(EncodingSetup(cohort, spec.delays_s), [vectors[r] for r in cohort.runs])
        for cohort in build_cohorts(responses, regions)
        if cohort.voxels
    }
    if not fits:
        raise NotApplicableError(NO_VARIANCE_REASON)

    gains = _average_subjects(list(fits.values()), "gains", len(labels)).T
    p_values = compute_corrected_p_values(gains).cpu().numpy()
    by_gain = gains[0].argsort(descending=True).tolist()
    significant = [i for i in by_gain if p_values[i] <= SIGNIFICANCE_LEVEL]
    was_tested = len(gains) > 1
    columns = {"layer": layer, "context": request.context}
    reason = NO_VARIANCE_REASON if was_tested else _TOO_SHORT_REASON
    scores = [
        _label_accuracy(list(fits.values()), dataset, labels, **columns),
        build_scores(p_values, {"region": labels}, reason, **columns, metric="p"),
    ]
    significant_labels = [labels[i] for i in significant]
    details = {"layer": layer, "above_chance": significant_labels}
    other_labels = [label for label in labels if label not in significant_labels]
    notes = _build_notes(card.name, other_labels, was_tested)
    if not significant or dataset.settings.text_restricted:
        return AnalysisOutput(scores, details, notes=notes)

    influence: dict[Run, np.ndarray] = {}
    for run, x in vectors.items():
        if run_fits := [fit for cohort, fit in fits.items() if run in cohort.runs]:
            weights = _average_subjects(run_fits, "weights", len(labels))[significant]
            directions = weights.nan_to_num() * _compute_zscore_scales(x)
            readout = Readout(request.context, layer, card.pooling or spec.pooling, directions)
            gradients = compute_word_gradients(model, run, readout, f"{card.name}: {run.name}")
            influence[run] = _check_gradients(gradients, card.name)
    views = json.dumps(build_brain_views(influence, significant_labels)).encode()
    return AnalysisOutput(scores, details, {VIEWS_FILE: views}, notes)


def _average_subjects(fits: Sequence[RegionFit], field: str, region_count: int) -> Tensor:
    """Average the `field` of `fits` over subjects, giving (region_count, ...)."""
    values = torch.cat([getattr(fit, field) for fit in fits])
    region_indices = torch.cat([fit.region_indices for fit in fits])
    sums, counts = values.new_zeros(2, region_count, *values.shape[1:])
    sums.index_add_(0, region_indices, values.nan_to_num())
    counts.index_add_(0, region_indices, (~values.isnan()).to(values))
    return sums / counts


def _label_accuracy(
    fits: Sequence[RegionFit], dataset: Dataset, regions: Sequence[str], **columns: Any
) -> xr.DataArray:
    axes = {**get_subject_axis(dataset), "region": regions, "metric": ACCURACY_METRICS}
    values = torch.full([len(labels) for labels in axes.values()], torch.nan)
    for fit in fits:
        values[fit.subject_indices.cpu(), fit.region_indices.cpu()] = fit.accuracy.cpu()
    return build_scores(values.numpy(), axes, NO_VARIANCE_REASON, **columns)


def _build_notes(model: str, omitted_regions: Sequence[str], was_tested: bool) -> list[str]:
    if not was_tested:
        return [f"No word influence is shown for {model}: {_TOO_SHORT_REASON}."]
    if not omitted_regions:
        return []
    names = format_names(omitted_regions, max_count=12)
    return [f"Not predicted better than chance by {model}, so shown with no words: {names}."]


def _compute_zscore_scales(vectors: Tensor) -> Tensor:
    """Return the factor (feature_count,) by which z-scoring multiplies each feature."""
    return torch.where(zscore(vectors).any(0), 1 / vectors.std(0), 0)


def _check_gradients(gradients: Tensor, model: str) -> np.ndarray:
    if not gradients.isfinite().all():
        raise RestabenchError(f"{model} gives NaN or infinite gradients. Try `precision: float32`.")
    return gradients.cpu().numpy()
