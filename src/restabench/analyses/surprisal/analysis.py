"""The `surprisal` kind: `r_partial` and `delta_log_likelihood`, with their tables of blocks."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from restabench.analyses.headline.table import serialize_cell_scores
from restabench.analyses.nuisance import describe_unknown_language, has_word_rows
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.regions import resolve_regions
from restabench.analyses.regression.partial import build_target_folds, residualize_design
from restabench.analyses.residuals import ResidualRows, ResidualTarget
from restabench.analyses.responses import Responses
from restabench.analyses.surprisal.specs import METRICS, Surprisal
from restabench.datasets.dataset import Dataset
from restabench.extraction.feature_set import FeatureSet
from restabench.results.scores import build_scores
from restabench.specs.feature_request import SURPRISAL
from restabench.stats.folds import Fold
from restabench.stats.least_squares import fit_held_out
from restabench.stats.partial import PartialCorrelation
from restabench.stats.signals import find_nonzero_columns

_UNDEFINED_REASON = "the nuisance explains the surprisal or the responses, or rows are too few"


def analyse(spec: Surprisal, dataset: Dataset, features: FeatureSet) -> AnalysisOutput:
    """Predict the responses of `dataset` from the surprisal in `features`, as `spec` sets out."""
    responses = Responses(dataset, spec.cleaning, features.device)
    notes = describe_unknown_language(dataset.settings.language)
    spillover = spec.spillover
    if spillover and not all(map(has_word_rows, dataset.recorded_runs)):
        spillover = 0
        notes.append("Some trials have several words, so surprisal is scored without spillover.")
    rows = ResidualRows(responses, earlier_word_count=spillover)
    ((region_label, region),) = resolve_regions(responses, [spec.get_region(dataset)]).items()
    targets = rows.list_targets(region)
    predictors = _build_predictors(spec, rows, features, spillover)
    terms = torch.stack([_score_target(target, predictors) for target in targets], 1).cpu()

    block_sizes = torch.from_numpy(np.bincount(rows.blocks))
    cell_blocks = torch.arange(len(block_sizes)).expand(2, -1).T
    tables = {
        metric: serialize_cell_scores(metric_terms, cell_blocks, block_sizes, [], None)
        for metric, metric_terms in zip(METRICS, terms, strict=True)
        if not metric_terms.isnan().all()
    }
    names = [target.name for target in targets]
    scores = build_scores(
        np.where(terms.isnan().all(2), np.nan, terms.nansum(2)),
        {"metric": METRICS} | ({} if names == [None] else {"subject": names}),
        _UNDEFINED_REASON,
        layer=SURPRISAL,
        context=spec.context,
        region=region_label,
    )
    details = {"metric": METRICS[0], "region": spec.get_region(dataset), "tables": tables}
    return AnalysisOutput([scores], details, notes=notes)


def _build_predictors(
    spec: Surprisal, rows: ResidualRows, features: FeatureSet, spillover: int
) -> Tensor:
    """Return the surprisal of each row and of the `spillover` before it, or 0 before a passage."""
    by_run = []
    for run, timeline in zip(rows.runs, rows.timelines, strict=True):
        surprisal = features.arrays[spec.request, run][SURPRISAL][:, 0].astype(np.float64)
        # A word without a response still spills over, so rows are selected after the shift.
        indices = np.arange(len(surprisal)) - run.passage_starts
        shifted = [np.roll(surprisal, lag) * (indices >= lag) for lag in range(spillover + 1)]
        by_run.append(np.column_stack(shifted)[timeline.rows])
    return rows.responses.to_tensor(np.concatenate(by_run))


def _score_target(target: ResidualTarget, predictors: Tensor) -> Tensor:
    """Return (metric_count, block_count), which sums to the mean score over the columns."""
    rows = target.rows
    to_tensor, blocks = rows.responses.to_tensor, rows.blocks[target.indices]
    block_count = int(rows.blocks[-1]) + 1
    terms = predictors.new_full((len(METRICS), block_count), torch.nan)
    if (folds := build_target_folds(target)) is None:
        return terms
    y = target.load_responses()
    space = target.build_space(y)
    x = predictors[to_tensor(target.indices)]
    is_informative = find_nonzero_columns(residualize_design(space, x))
    # The pseudoinverse needs regressors of similar norms, and those of the basis are 1.
    fit = fit_held_out(normalize(x * is_informative, dim=0), space.basis, y.double(), folds)
    # Unlike the ridge's `r_partial`, this one controls for the nuisance but not for the folds.
    all_rows = np.ones(len(y), bool)
    correlation = PartialCorrelation(space.basis, [Fold(all_rows, all_rows)], blocks, block_count)
    r_terms = correlation.correlate(fit.predictions.float(), y).double()
    gain_terms = torch.zeros_like(r_terms).index_add_(
        0, to_tensor(blocks), fit.log_likelihood_gains / len(y)
    )
    by_column = torch.stack([r_terms, gain_terms.masked_fill_(r_terms.isnan(), torch.nan)])
    present_blocks = to_tensor(np.unique(blocks))
    return terms.index_copy_(1, present_blocks, by_column.nanmean(2)[:, present_blocks])
