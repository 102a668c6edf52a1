"""The headline's `rsa_lag` and `rsa_partial`, with the layer selected on held-out pairs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from restabench.analyses.brain_rdms import sum_normalized_rdms
from restabench.analyses.ceilings import compute_share, load_rsa_ceiling
from restabench.analyses.headline.specs import Headline
from restabench.analyses.headline.table import HELD_OUT_LAYER, serialize_cell_scores
from restabench.analyses.labeling import get_subject_axis, label_similarities
from restabench.analyses.normalization import Measure, Normalization, load_cells
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.responses import Regions, Responses
from restabench.analyses.rsa.cell_scores import CellScores, score_cells
from restabench.analyses.rsa.model_rdms import ModelSpaces, load_controls
from restabench.analyses.specs import HEADLINE_CONTEXT
from restabench.extraction.feature_set import FeatureSet
from restabench.results.means import average_scores, concatenate_runs
from restabench.results.scores import build_scores
from restabench.sampling.permutations import compute_p_value, generate_permutations
from restabench.sampling.timeline import FOLD_COUNT
from restabench.stats.cells import Cells, score_held_out_cells, select_layers
from restabench.stats.nulls import compute_permuted_products
from restabench.stats.rsa import LAG_METRICS
from restabench.stats.status import REASONS, Status
from restabench.stimuli.run import Run

MAX_PERMUTATIONS = 199

_MEASURES = [Measure(metric) for metric in LAG_METRICS]


class _RunScores:
    """The scores of every layer on one run, and of its permutations.

    Attributes
    ----------
    scores : for each metric, (subject_count, layer_count, cell_count), over all subjects of the
        dataset, on the host. It is NaN where a score is undefined, or the subject has no data.
    permuted_scores : `rsa_lag` summed over subjects, (permutation_count, layer_count, cell_count),
        over `fold_cells`
    """

    def __init__(
        self,
        spec: Headline,
        responses: Responses,
        features: FeatureSet,
        regions: Regions,
        run: Run,
        fold_cells: Cells,
        permutations: np.ndarray,
    ) -> None:
        self.fold_cells, units = fold_cells, responses.get_valid_units(run).indices
        self.has_run = torch.tensor([run.name in s.row_counts for s in responses.dataset.subjects])
        spaces = ModelSpaces(features, [spec.model_request], run, units)
        controls = load_controls(features, [spec.control_request], run, "cosine", units)
        by_measure = score_cells(responses, run, regions, spaces, _MEASURES, controls=controls)
        self.scores: dict[str, CellScores] = {}
        for metric, (values, status) in zip(LAG_METRICS, by_measure, strict=True):
            shape = len(self.has_run), spaces.count
            padded = torch.full((*shape, values.shape[-1]), torch.nan)
            padded[self.has_run] = values[0, :, 0].cpu()
            self.scores[metric] = CellScores(padded, status[0, :, 0].cpu())
        if len(permutations) > 1:
            self.permuted_scores = self._permute(responses, regions, run, spaces, permutations)

    def _permute(
        self,
        responses: Responses,
        regions: Regions,
        run: Run,
        spaces: ModelSpaces,
        permutations: np.ndarray,
    ) -> Tensor:
        # A score is linear in the subject's normalized RDM, so one weighted sum stands for all.
        weights = [1 / len(subject.row_counts) for subject in responses.dataset.get_subjects(run)]
        (pooled,), _ = sum_normalized_rdms(responses, run, regions, responses.to_tensor(weights))
        # The model is normalized once, over all units, so that every permutation is treated alike.
        measure = Measure("rsa_lag", by_cell=False)
        normalizer, by_chunk = Normalization(responses, run, measure).normalizer, []
        for chunk in spaces.chunks:
            model = normalizer.normalize_rdms(spaces.compute_rdms(chunk, measure.config)).values
            by_chunk.append(compute_permuted_products(model, pooled, permutations, self.fold_cells))
        return torch.cat(by_chunk, 1).cpu()


class _HeldOutScores:
    """The scores of all runs, with one layer selected for each fold of blocks."""

    def __init__(
        self, spec: Headline, responses: Responses, features: FeatureSet, regions: Regions
    ) -> None:
        self._responses, cells = responses, load_cells(responses)
        self._cell_counts = [len(run_cells.blocks) for run_cells in cells.values()]
        self.cell_blocks = torch.as_tensor(np.concatenate([c.blocks for c in cells.values()]))
        self.cell_weights = torch.as_tensor(np.concatenate([c.weights for c in cells.values()]))
        block_count = int(self.cell_blocks.max()) + 1
        self._fold_count = min(FOLD_COUNT, block_count)
        self._cell_folds = self.cell_blocks * self._fold_count // block_count
        timelines = [responses.get_valid_units(run).timeline for run in cells]
        permutations = generate_permutations(timelines, MAX_PERMUTATIONS)
        self._has_null = len(permutations[0]) > 1
        self._runs: Mapping[Run, _RunScores] = {
            # Selecting a layer under a permutation needs only the sum over each pair of folds.
            run: _RunScores(
                spec,
                responses,
                features,
                regions,
                run,
                Cells(cells[run].unit_blocks * self._fold_count // block_count),
                indices,
            )
            for run, indices in zip(cells, permutations, strict=True)
        }
        scores = self._concatenate_cells("rsa_lag")
        has_data = ~scores.isnan().all(1)
        # A layer can be selected only if it is defined wherever any layer is.
        is_excluded = (scores.isnan() & has_data[:, None]).any(2).any(0)
        self._layer_penalties = torch.where(is_excluded, -torch.inf, 0)[:, None]
        pooled = (scores / self._count_runs(has_data)[:, None, None]).nansum(0)
        self.selected_layers = self._select_layers(pooled, self._cell_folds)

    def score_cells(self, metric: str) -> Tensor:
        """Return (subject_count, cell_count). Each run's cells sum to that run's score."""
        scores = self._concatenate_cells(metric)
        return score_held_out_cells(scores, self._cell_folds, self.selected_layers)

    def weight_runs(self, cell_scores: Tensor) -> Tensor:
        """Scale `cell_scores` so that each row sums to its subject's mean over runs."""
        return cell_scores / self._count_runs(~cell_scores.isnan())[:, None]

    def label_runs(self, metric: str, cell_scores: Tensor, **columns: Any) -> list[xr.DataArray]:
        """Sum `cell_scores` within each run, and label them with `metric` and `columns`."""
        dataset, by_run = self._responses.dataset, {}
        run_cells = cell_scores.split(self._cell_counts, 1)
        for (run, scores), cells in zip(self._runs.items(), run_cells, strict=True):
            status = scores.scores[metric].status[:, self.selected_layers].amax(1)
            by_run[run] = CellScores(cells[scores.has_run], status).sum_cells()
        arrays = []
        for run in dataset.recorded_runs:
            axes = get_subject_axis(dataset, run)
            run_columns = {"metric": metric, **columns, "run": run.name}
            if run in by_run:
                arrays.append(label_similarities(by_run[run], axes, **run_columns))
            else:
                values = [torch.nan] * len(axes["subject"])
                reason = REASONS[Status.TOO_FEW_UNITS]
                arrays.append(build_scores(values, axes, reason, **run_columns))
        return arrays

    def compute_p_value(self) -> float | None:
        """Test `rsa_lag` against permutations of the model's units, each with its own layers."""
        if not self._has_null:
            return None
        runs = self._runs.values()
        scores = torch.cat([run.permuted_scores for run in runs], 2)
        cell_folds = torch.as_tensor(np.concatenate([run.fold_cells.blocks for run in runs]))
        held_out = score_held_out_cells(scores, cell_folds, self._select_layers(scores, cell_folds))
        return compute_p_value(held_out.sum(1).numpy())

    def _concatenate_cells(self, metric: str) -> Tensor:
        return torch.cat([run.scores[metric].values for run in self._runs.values()], 2)

    def _select_layers(self, scores: Tensor, cell_folds: Tensor) -> Tensor:
        return select_layers(scores + self._layer_penalties, cell_folds, self._fold_count)

    def _count_runs(self, has_data: Tensor) -> Tensor:
        """Count each subject's runs with data, and at least 1, from (subject_count, cell_count)."""
        by_run = [cells.any(1) for cells in has_data.split(self._cell_counts, 1)]
        return torch.stack(by_run).sum(0).clamp(min=1)


def score_rsa(
    spec: Headline, responses: Responses, features: FeatureSet, regions: Regions
) -> AnalysisOutput:
    """Compare the layers of `spec` in `features` with `responses`, in the one of `regions`.

    The details hold a table for each metric that is defined for any subject.
    """
    dataset = responses.dataset
    if not load_cells(responses):
        return AnalysisOutput([])
    held_out = _HeldOutScores(spec, responses, features, regions)
    layer_names = features.get_layer_names(spec.model_request)
    layers = [layer_names[i] for i in held_out.selected_layers.tolist()]
    columns = {
        "layer": HELD_OUT_LAYER,
        "context": HEADLINE_CONTEXT,
        "delay_s": responses.delays_s[0],
        "region": next(iter(regions)),
        "segment": "all",
    }
    by_metric, tables = {}, {}
    for metric in LAG_METRICS:
        cell_scores = held_out.score_cells(metric)
        by_metric[metric] = held_out.label_runs(metric, cell_scores, **columns)
        if not cell_scores.isnan().all():
            p_value = held_out.compute_p_value() if metric == "rsa_lag" else None
            weighted = held_out.weight_runs(cell_scores)
            tables[metric] = serialize_cell_scores(
                weighted, held_out.cell_blocks, held_out.cell_weights, layers, p_value
            )
    scores = [array for arrays in by_metric.values() for array in arrays]
    if len(dataset.subjects) > 1:
        ceilings = [
            load_rsa_ceiling(responses, run, regions, _MEASURES[0]) for run in dataset.recorded_runs
        ]
        mean_score = average_scores(concatenate_runs(by_metric["rsa_lag"]))
        mean_ceiling = average_scores(concatenate_runs(ceilings))
        share = compute_share(mean_score, mean_ceiling, metric="rsa_lag_share", **columns)
        scores += [*ceilings, share]
    return AnalysisOutput(scores, tables)
