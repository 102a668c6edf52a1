"""The headline's `rsa_residual`, with the layer and the pooling selected on held-out pairs."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.device_cache import DEVICE_CACHE
from restabench.analyses.headline.specs import Headline
from restabench.analyses.headline.table import HELD_OUT_LAYER, serialize_cell_scores
from restabench.analyses.nuisance import describe_unknown_language
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.residuals import ResidualRows, ResidualTarget, select_square
from restabench.analyses.responses import Regions, Responses
from restabench.analyses.specs import HEADLINE_CONTEXT
from restabench.errors import RestabenchError
from restabench.extraction.feature_set import FeatureSet
from restabench.io.files import compute_digest
from restabench.results.scores import build_scores
from restabench.sampling.timeline import FOLD_COUNT
from restabench.stats.cells import score_held_out_cells, select_layers
from restabench.stats.memory import get_memory_budget
from restabench.stats.residual_rsa import (
    PairLayout,
    ResidualSimilarity,
    count_cell_pairs,
    list_cell_blocks,
)
from restabench.stats.status import describe_status
from restabench.stats.threads import map_concurrently

METRIC = "rsa_residual"
# Memory grows with the square of the rows: about 20 GB at this limit.
MAX_ROWS = 30_000
# Scoring two candidates at once doubles the temporaries.
_MAX_CONCURRENT_ROWS = 10_000
# A narrow design may lie almost within the nuisance, and float32 would lose the rest of it.
_MAX_FLOAT64_FEATURES = 16

# For each candidate's name, its features on each run.
type Candidates = Mapping[str, Sequence[Tensor]]


def score_residual(
    spec: Headline, responses: Responses, features: FeatureSet, regions: Regions
) -> AnalysisOutput:
    """Compare the layers of `spec` in `features` with `responses`, in the one of `regions`.

    The details hold the table of `rsa_residual`, unless that is undefined for every subject.
    """
    rows = ResidualRows(responses)
    check_row_count(rows)
    ((region_label, region),) = regions.items()
    targets = rows.list_targets(region)
    candidates = _load_candidates(spec, rows, features)
    scores, status = score_candidates(targets, candidates)
    cell_scores, selected, table = select_held_out(rows, scores, list(candidates))
    names = [target.name for target in targets]
    array = build_scores(
        np.where(cell_scores.isnan().all(1), np.nan, cell_scores.nansum(1)),
        {} if names == [None] else {"subject": names},
        describe_status(status[:, selected].amax(1).numpy()),
        metric=METRIC,
        layer=HELD_OUT_LAYER,
        context=HEADLINE_CONTEXT,
        region=region_label,
    )
    notes = describe_unknown_language(rows.dataset.settings.language)
    return AnalysisOutput([array], {METRIC: table} if table else {}, notes=notes)


def check_row_count(rows: ResidualRows) -> None:
    """Raise if there are too many `rows` to compare all of their pairs."""
    if len(rows) > MAX_ROWS:
        raise RestabenchError(
            f"{rows.dataset.name} has {len(rows):,} scans or trials, and the limit of {METRIC} is "
            f"{MAX_ROWS:,}. Select fewer 'runs' or 'stories' in its card."
        )


def compute_design_gram(rows: ResidualRows, by_run: Sequence[Tensor]) -> Tensor:
    """Return the Gram matrix over `rows` of the features `by_run`, in float64 if they are few."""
    is_narrow = by_run[0].shape[1] <= _MAX_FLOAT64_FEATURES
    return rows.build_design_gram([x.double() for x in by_run] if is_narrow else by_run)


def score_candidates(
    targets: Sequence[ResidualTarget], candidates: Candidates
) -> tuple[Tensor, Tensor]:
    """Score each of `candidates` on each of `targets`, which share their rows.

    Returns, on the CPU, the scores as (target_count, candidate_count, cell_count), and their
    status as (target_count, candidate_count).
    """
    rows = targets[0].rows

    def compute_gram(name: str) -> Tensor:
        return compute_design_gram(rows, candidates[name])

    get_gram: Callable[[str], Tensor] = compute_gram
    gram_bytes = 4 * len(candidates) * len(rows) ** 2
    if len(targets) > 1 and gram_bytes <= get_memory_budget(rows.responses.device):
        get_gram = functools.cache(compute_gram)

    def score_target(target: ResidualTarget) -> list[tuple[Tensor, Tensor]]:
        similarity, indices = _prepare_target(target)
        return list(
            map_concurrently(
                lambda name: similarity.score_cells(select_square(get_gram(name), indices)),
                list(candidates),
                indices.is_cpu and len(rows) <= _MAX_CONCURRENT_ROWS,
            )
        )

    parts = [part for target in targets for part in score_target(target)]
    scores, status = (torch.stack(tensors).cpu() for tensors in zip(*parts, strict=True))
    return scores.unflatten(0, (len(targets), -1)), status.view(len(targets), -1)


def select_held_out(
    rows: ResidualRows, scores: Tensor, names: Sequence[str]
) -> tuple[Tensor, Tensor, dict[str, Any] | None]:
    """Score each cell with the candidates that were selected without its folds.

    Parameters
    ----------
    rows : gives the blocks
    scores : (target_count, candidate_count, cell_count), from `score_candidates`
    names : of the candidates

    Returns
    -------
    The held-out scores as (target_count, cell_count), the candidate of each fold, and the table to
    store, which is None if no score is defined.
    """
    block_sizes = torch.from_numpy(np.bincount(rows.blocks))
    cell_blocks, fold_count = list_cell_blocks(len(block_sizes)), min(FOLD_COUNT, len(block_sizes))
    cell_folds = cell_blocks * fold_count // len(block_sizes)
    is_defined = ~scores.isnan().all(2)
    is_excluded = (is_defined.any(1, keepdim=True) & ~is_defined).any(0)
    # Excluded candidates sort last, because a fold without training cells selects the first.
    order = is_excluded.byte().argsort(stable=True)
    pooled = scores.nansum(0).masked_fill(is_excluded[:, None], -torch.inf)
    selected = order[select_layers(pooled[order], cell_folds, fold_count)]
    cell_scores = score_held_out_cells(scores, cell_folds, selected)
    if cell_scores.isnan().all():
        return cell_scores, selected, None
    pair_counts = count_cell_pairs(block_sizes)
    layers = [names[i] for i in selected.tolist()]
    table = serialize_cell_scores(cell_scores, cell_blocks, pair_counts, layers, None)
    return cell_scores, selected, table


def _load_candidates(spec: Headline, rows: ResidualRows, features: FeatureSet) -> Candidates:
    first_request, *other_requests = spec.list_candidate_requests(rows.runs)
    candidates: dict[str, list[Tensor]] = {}
    for run in rows.runs:
        for layer, vectors in features.load_layers(first_request, run).items():
            candidates.setdefault(layer, []).append(vectors)
    for request in other_requests:
        by_run = [features.load_layers(request, run) for run in rows.runs]
        # A control, or a model whose card fixes the pooling, would repeat its candidates.
        layer = list(by_run[0])[-1]
        if not torch.equal(by_run[0][layer], candidates[layer][0]):
            candidates |= {
                f"{layer} ({request.pooling})": [layers[layer] for layers in by_run]
                for layer in by_run[0]
            }
    return candidates


def _prepare_target(target: ResidualTarget) -> tuple[ResidualSimilarity, Tensor]:
    """Return the similarity of `target`, which serves every model, and its row indices."""
    rows, responses = target.rows, target.rows.responses
    settings = compute_digest(target.name, target.region, rows.dataset.settings.language)
    key = METRIC, responses.cache_key, settings
    if (prepared := DEVICE_CACHE.get(key)) is None:
        row_labels = np.stack([rows.run_rows, rows.passages, rows.blocks])[:, target.indices]
        indices, run_rows, passages, blocks = responses.to_tensor(
            np.vstack([target.indices, row_labels])
        )
        block_count = int(rows.blocks[-1]) + 1
        layout = PairLayout(run_rows, passages, blocks, int(rows.run_rows.max()), block_count)
        values = target.load_responses()
        prepared = ResidualSimilarity(values, target.build_space(values), layout), indices
        DEVICE_CACHE.put(key, prepared, prepared[0].nbytes, get_memory_budget(responses.device))
    return prepared
