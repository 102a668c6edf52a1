"""Model-to-brain scores of one run, split by cell, and their tables across runs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.brain_rdms import load_normalized_rdms
from restabench.analyses.narrow_regions import is_narrow, load_narrow_regions
from restabench.analyses.normalization import Controls, Measure, Normalization, Subset, load_cells
from restabench.analyses.rdm_batches import find_cohorts, index_batch, plan_batches
from restabench.analyses.responses import Regions, Responses
from restabench.analyses.rsa.model_rdms import ModelSpaces
from restabench.results.cell_tables import CellTable
from restabench.results.scores import Axes
from restabench.stats.cells import Cells
from restabench.stats.linalg import multiply_transposed
from restabench.stats.rdm import Rdms
from restabench.stats.rsa import Similarities, build_similarities
from restabench.stats.status import Status, create_status, merge_status
from restabench.stimuli.run import Run


class CellScores(NamedTuple):
    """`values` is (..., cell_count), and NaN without data or where `status` (...) has a reason."""

    values: Tensor
    status: Tensor

    def sum_cells(self) -> Similarities:
        """Return the scores, with the shape of `status`."""
        return build_similarities(self.values.nansum(-1), self.status)


def score_cells(
    responses: Responses,
    run: Run,
    regions: Regions,
    spaces: ModelSpaces,
    measures: Sequence[Measure],
    subset: Subset = None,
    controls: Controls | None = None,
) -> list[CellScores]:
    """Compare a model with each subject, over the units that the subject has at each delay.

    Parameters
    ----------
    responses, run, regions : the brain's side
    spaces : the model's side
    measures : what to compute. They must agree on `by_cell`. Without it, there is one cell.
    subset : the valid units to keep
    controls : for `rsa_partial`

    Returns
    -------
    For each measure, (delay_count, subject_count, region_count, space_count, cell_count).
    """
    subjects, device = responses.dataset.get_subjects(run), responses.device
    shape = len(responses.delays_s), len(subjects), len(regions), spaces.count
    cells = load_cells(responses).get(run) if measures[0].by_cell else None
    scores = [
        CellScores(
            torch.full((*shape, len(cells.blocks) if cells else 1), torch.nan, device=device),
            create_status(shape, Status.TOO_FEW_UNITS, device),
        )
        for _ in measures
    ]
    for cohort in find_cohorts(responses, run):
        batches = list(plan_batches(responses, run, regions, cohort))
        for measure, (values, status) in zip(measures, scores, strict=True):
            normalization = Normalization(responses, run, measure, cohort.units, subset, controls)
            narrow = None
            if is_narrow(responses, run, regions, measure, subset):
                narrow = load_narrow_regions(responses, run, regions, measure)
            for chunk in spaces.chunks if normalization.normalizer.has_enough_pairs else ():
                model = spaces.compute_rdms(chunk, measure.config, cohort.units)
                model = normalization.normalizer.normalize_rdms(model)
                if narrow:
                    values[..., chunk, 0], status[..., chunk] = narrow.compare_with_model(model)
                for batch in () if narrow else batches:
                    index = *index_batch(responses, batch), chunk
                    brain, _ = load_normalized_rdms(normalization, batch)
                    values[index], status[index] = _compare_by_cell(normalization, brain, model)
                    del brain  # a long run's RDMs must be released before the next are computed
                del model
    for values, status in scores:
        values.masked_fill_(status[..., None] != 0, torch.nan)
    return scores


def _compare_by_cell(normalization: Normalization, brain: Rdms, model: Rdms) -> CellScores:
    status = merge_status(brain.status[..., None], model.status)
    flat = brain.reshape(-1).values
    if layout := normalization.layout:
        products = layout.rebalance(layout.compute_products(flat, model.values))
    else:
        products = multiply_transposed(model.values, flat).T[..., None]
    return CellScores(products.unflatten(0, brain.status.shape), status)


def build_cell_table(
    by_run: Mapping[Run, np.ndarray],
    cells: Mapping[Run, Cells],
    axes: Axes,
    subjects: Sequence[str] = (),
    **columns: Any,
) -> CellTable:
    """Join the cells of several runs, such that they sum to the mean over the runs with data.

    Parameters
    ----------
    by_run : for each run of `cells`, (..., subject_count, cell_count) in C order over `axes`.
        A run's cells sum to its score, and are NaN without data.
    cells : the cells of each run
    axes, subjects, **columns : as in `CellTable`
    """
    parts = [by_run[run] for run in cells]
    run_counts = np.sum([~np.isnan(part).all(-1, keepdims=True) for part in parts], 0)
    values = np.concatenate(parts, -1)
    values /= run_counts.clip(1).astype(values.dtype)
    return CellTable(
        values.reshape(*map(len, axes.values()), *values.shape[-2:]),
        axes,
        columns,
        np.concatenate([run_cells.blocks for run_cells in cells.values()]),
        np.concatenate([run_cells.weights for run_cells in cells.values()]),
        subjects,
    )
