"""The `latency` kind: `r_partial` and `rsa_residual` for each layer and each time of an epoch."""

from collections.abc import Sequence

import numpy as np
import torch
import xarray as xr

from restabench.analyses.headline.residual import check_row_count
from restabench.analyses.latency import channel_scores
from restabench.analyses.latency.curves import Candidates, EpochScorer
from restabench.analyses.latency.significance import compute_corrected_p_values
from restabench.analyses.latency.specs import Latency
from restabench.analyses.nuisance import describe_unknown_language
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.regions import describe_selection, resolve_regions
from restabench.analyses.residuals import ResidualRows, ResidualTarget
from restabench.analyses.responses import Regions, Responses
from restabench.analyses.selection import describe_omitted_regions
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.results.cell_tables import CellTable
from restabench.results.means import average_defined
from restabench.results.scores import Axes, build_scores
from restabench.results.variance import MIN_BLOCKS
from restabench.specs.significance import P_VALUE_SUFFIX
from restabench.stats.residual_rsa import count_cell_pairs, list_cell_blocks

_UNDEFINED_REASONS = {
    "r_partial": "the nuisance explains the features or the channels here, or words are too few",
    "rsa_residual": "the features or the channels do not vary here",
}
_NO_TEST_REASON = f"the score is undefined, or the words make fewer than {MIN_BLOCKS} blocks"


def analyse(spec: Latency, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Score the contexts and layers of `spec` in `features`, at each time of `dataset`."""
    responses = Responses(dataset, spec.cleaning, features.device)
    rows, regions = ResidualRows(responses), resolve_regions(responses, spec.regions)
    if "rsa_residual" in spec.metrics:
        check_row_count(rows)
    targets = rows.list_targets(load=dataset.load_epochs)
    axes: Axes = {
        "context": spec.context,
        "layer": features.get_layer_names(spec.build_request(spec.context[0])),
        "region": list(regions),
        "delay_s": dataset.times_s,
    }
    candidates = _load_candidates(spec, rows, features)
    by_target = [_score_target(target, regions, candidates, spec.metrics) for target in targets]

    scores, tables, side_files = [], [], {}
    details = describe_selection(responses, regions)
    for metric in spec.metrics:
        terms = np.stack([arrays[metric] for arrays in by_target], -2)
        tables.append(_build_table(metric, terms, axes, targets))
        scores += [_label_scores(tables[-1]), _label_p_values(terms, tables[-1])]
        if metric == "r_partial":
            by_channel = np.concatenate([arrays["channels"] for arrays in by_target], 1)
            curves = average_defined(_sum_cells(terms[:, 0]), -1)
            details |= channel_scores.describe_channel_maps(targets, by_channel, curves, axes)
            content = channel_scores.serialize_channel_scores(targets, by_channel, axes)
            side_files[channel_scores.SIDE_FILE_NAME] = content
    notes = describe_unknown_language(dataset.settings.language)
    notes += describe_omitted_regions(spec.regions, dataset, spec.min_region_columns)
    return AnalysisOutput(scores, details, side_files, notes, tables)


def _load_candidates(spec: Latency, rows: ResidualRows, features: FeatureSet) -> Candidates:
    candidates = []
    for request in spec.get_feature_requests():
        by_run = [features.load_layers(request, run) for run in rows.runs]
        candidates += [[layers[name] for layers in by_run] for name in by_run[0]]
    return candidates


def _score_target(
    target: ResidualTarget, regions: Regions, candidates: Candidates, metrics: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return the terms of each of `metrics`, and with `r_partial` the scores of the `channels`."""
    scorer, tensors = EpochScorer(target, regions), {}
    if "r_partial" in metrics:
        tensors["r_partial"], tensors["channels"] = scorer.score_r_partial(candidates)
    if "rsa_residual" in metrics:
        tensors["rsa_residual"] = scorer.score_rsa_residual(candidates)
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def _build_table(
    metric: str, terms: np.ndarray, axes: Axes, targets: Sequence[ResidualTarget]
) -> CellTable:
    """Label `terms`, (candidate_count, region_count, time_count, target_count, cell_count)."""
    block_sizes = np.bincount(targets[0].rows.blocks)
    if is_cross_validated := metric == "r_partial":
        blocks, weights = np.arange(len(block_sizes)).repeat(2).reshape(-1, 2), block_sizes
    else:
        blocks = list_cell_blocks(len(block_sizes)).numpy()
        weights = count_cell_pairs(torch.from_numpy(block_sizes)).numpy()
    values = terms.reshape(*map(len, axes.values()), *terms.shape[-2:])
    subjects = [target.name for target in targets if target.name is not None]
    columns = {"metric": metric}
    return CellTable(values, axes, columns, blocks, weights, subjects, is_cross_validated)


def _sum_cells(terms: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(terms).all(-1), np.nan, np.nansum(terms, -1, dtype=np.float64))


def _label_scores(table: CellTable) -> xr.DataArray:
    subject_axis = {"subject": table.subjects} if table.subjects else {}
    values = np.moveaxis(_sum_cells(table.values), -1, 0)
    reason = _UNDEFINED_REASONS[table.columns["metric"]]
    return build_scores(values, {**subject_axis, **table.axes}, reason, **table.columns)


def _label_p_values(terms: np.ndarray, table: CellTable) -> xr.DataArray:
    """Test `terms`, as in `_build_table`. A family is all candidates and times of one region."""
    p_values = [compute_corrected_p_values(family, table) for family in terms.swapaxes(0, 1)]
    metric = table.columns["metric"] + P_VALUE_SUFFIX
    return build_scores(np.stack(p_values, 1), table.axes, _NO_TEST_REASON, metric=metric)
