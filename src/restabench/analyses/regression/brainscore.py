"""The `brainscore` kind: Brain-Score's protocol, for comparison with its published scores."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.output import AnalysisOutput
from restabench.analyses.regression.collector import NO_VARIANCE_REASON
from restabench.analyses.regression.specs import BrainScore
from restabench.analyses.responses import Responses, get_unit_rows
from restabench.datasets.dataset import Dataset
from restabench.errors import NotApplicableError
from restabench.extraction.feature_set import FeatureSet
from restabench.results.scores import Axes, build_scores
from restabench.stats.brainscore import (
    MIN_TEST_ROWS,
    compute_predictivity,
    generate_grouped_splits,
    generate_shuffled_splits,
)
from restabench.stats.signals import find_nonzero_columns
from restabench.stimuli.run import Run


def analyse(spec: BrainScore, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Fit one regression from each layer of `features` to all runs and subjects of `dataset`."""
    responses = Responses(dataset, spec.cleaning, features.device)
    runs = dataset.recorded_runs
    subjects = [s for s in dataset.subjects if all(run.name in s.row_counts for run in runs)]
    if not subjects:
        raise NotApplicableError(f"no subject of {dataset.name} has every run")
    units, rows = {}, {}
    for run in runs:
        units[run], rows[run] = _match_units_to_rows(dataset, run)
    # Subjects who have the same rows share their regressions.
    parts: dict[bytes, list[Tensor]] = {}
    for subject in subjects:
        is_present = np.concatenate([dataset.get_present_rows(subject, r)[rows[r]] for r in runs])
        y = torch.cat([responses.load(subject, r)[responses.to_tensor(rows[r])] for r in runs])
        parts.setdefault(is_present.tobytes(), []).append(y)
    targets = []
    for rows_key, columns in parts.items():
        y = torch.hstack(columns)
        if (y := y[:, find_nonzero_columns(y)]).numel():
            targets.append((y, np.frombuffer(rows_key, bool)))
    groups = _get_fold_groups(dataset, units)
    is_grouped = spec.splits == "grouped" and 1 < len(set(groups)) < len(groups)
    splits = (
        generate_grouped_splits(groups) if is_grouped else generate_shuffled_splits(len(groups))
    )
    if min(map(len, splits)) < MIN_TEST_ROWS:
        raise NotApplicableError(f"{dataset.name} has too few rows to test on a tenth of them")
    layers = features.get_layer_names(spec.build_request(spec.context[0]))
    values = []
    for context in spec.context:
        by_run = {run: features.load_layers(spec.build_request(context), run) for run in runs}
        for layer in layers:
            x = torch.cat([by_run[run][layer][responses.to_tensor(units[run])] for run in runs])
            values.append(compute_predictivity(x, targets, splits, spec.regression == "ridge"))
    axes: Axes = {"context": spec.context, "layer": layers}
    scores = build_scores(
        torch.stack(values).cpu(), axes, NO_VARIANCE_REASON, metric="r", region="all"
    )
    return AnalysisOutput([scores], {"splits": "grouped" if is_grouped else "shuffled"})


def _match_units_to_rows(dataset: Dataset, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the units that have a row of responses, and those rows."""
    offset = round(run.sampling.get_row_offset(dataset.settings.applied_delay_s))
    rows = get_unit_rows(run) + offset
    units = np.flatnonzero((rows >= 0) & (rows < dataset.get_row_count(run)))
    return units, rows[units]


def _get_fold_groups(dataset: Dataset, units: Mapping[Run, np.ndarray]) -> list[object]:
    """Return the group of each row: the publisher's if there is one, and otherwise its passage."""
    groups: list[object] = []
    for run, indices in units.items():
        passages = [len(groups) + start for start in run.passage_starts]
        labels = dataset.fold_groups.get(run.name, passages)
        groups += [labels[i] for i in indices]
    return groups
