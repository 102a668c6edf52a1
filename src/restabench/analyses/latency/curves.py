"""The scores of one subject's or group's epochs at every time, split by cell."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.headline.residual import compute_design_gram
from restabench.analyses.regression.partial import build_target_folds, residualize_design
from restabench.analyses.residuals import ResidualTarget, select_square
from restabench.analyses.responses import Regions, get_region_columns
from restabench.stats.memory import get_memory_budget, split_batches
from restabench.stats.partial import PartialCorrelation
from restabench.stats.residual_rsa import ResidualPairs
from restabench.stats.residual_series import TiledPairLayout
from restabench.stats.ridge import Design, Target

# The features of each candidate, a layer at a context, as one (word_count, feature_count) per run.
type Candidates = Sequence[Sequence[Tensor]]

# The fraction of the memory budget for the pairs of the candidates that are scored together.
_PAIRS_BUDGET_FRACTION = 0.5


class EpochScorer:
    """Scores candidates in `regions` on `target`, whose `load` returns epochs."""

    def __init__(self, target: ResidualTarget, regions: Regions) -> None:
        rows = target.rows
        self._target, self._rows, self._to_tensor = target, rows, rows.responses.to_tensor
        self._indices = self._to_tensor(target.indices)
        self._blocks, self._block_count = rows.blocks[target.indices], int(rows.blocks[-1]) + 1
        self._time_count = len(rows.dataset.times_s)
        self._region_channels = [
            self._to_tensor(get_region_columns(target.subjects[0], names))
            for names in regions.values()
        ]
        responses = target.load_responses()
        self._space = target.build_space(responses)
        # (row_count, channel_count * time_count)
        self._residuals = self._space.residualize(responses)

    def score_r_partial(self, candidates: Candidates) -> tuple[Tensor, Tensor]:
        """Fit a nested ridge from each of `candidates`, with one alpha for all channels and times.

        Returns (candidate_count, region_count, time_count, block_count), which sums to a region's
        mean score, and each channel's score, as (candidate_count, channel_count, time_count).
        """
        y, time_count = self._residuals, self._time_count
        shape = len(candidates), len(self._region_channels), time_count, self._block_count
        terms = y.new_full(shape, torch.nan)
        by_channel = y.new_full((len(candidates), y.shape[1] // time_count, time_count), torch.nan)
        if (folds := build_target_folds(self._target)) is None:
            return terms, by_channel
        correlation = PartialCorrelation(self._space.basis, folds, self._blocks, self._block_count)
        groups = y.new_zeros(y.shape[1], dtype=torch.long)
        target = Target(lambda: y, self._space.basis.float(), groups, group_count=1)
        for i, _, flat_terms in correlation.fit_ridge(
            map(self._build_design, candidates), [target]
        ):
            channel_terms = flat_terms.unflatten(1, (-1, time_count))
            by_channel[i] = channel_terms.sum(0)
            for j, channels in enumerate(self._region_channels):
                terms[i, j] = channel_terms.index_select(1, channels).nanmean(1).T
        is_empty = self._to_tensor(np.bincount(self._blocks, minlength=self._block_count) == 0)
        return terms.masked_fill_(is_empty, torch.nan), by_channel

    def score_rsa_residual(self, candidates: Candidates) -> Tensor:
        """Compare each of `candidates` with the pattern over each region's channels.

        Returns (candidate_count, region_count, time_count, cell_count), which sums to the score.
        """
        rows, indices, device = self._rows, self._target.indices, self._residuals.device
        layout = TiledPairLayout(
            rows.run_rows[indices], rows.passages[indices], self._blocks, self._block_count, device
        )
        pairs = ResidualPairs(self._space, layout)
        batch_bytes = int(get_memory_budget(device) * _PAIRS_BUDGET_FRACTION)
        batches = split_batches(candidates, max(1, batch_bytes // pairs.hat.nbytes))
        return torch.cat([self._compare_batch(batch, layout, pairs) for batch in batches])

    def _build_design(self, by_run: Sequence[Tensor]) -> Design:
        design = self._rows.build_design(by_run).index_select(0, self._indices)
        return Design(residualize_design(self._space, design))

    def _compare_batch(
        self, candidates: Candidates, layout: TiledPairLayout, pairs: ResidualPairs
    ) -> Tensor:
        designs = pairs.hat.new_empty(len(candidates), layout.pair_count)
        traces = designs.new_empty(len(candidates))
        for i, by_run in enumerate(candidates):
            gram = select_square(compute_design_gram(self._rows, by_run), self._indices)
            designs[i], traces[i] = pairs.normalize_design(gram), gram.trace()
        scores = [
            layout.score_series(self._select_by_time(channels), pairs.hat, designs)
            for channels in self._region_channels
        ]
        # As in the headline, a candidate without a varying feature has no score.
        return torch.stack(scores, 1).masked_fill_((traces == 0).view(-1, 1, 1, 1), torch.nan)

    def _select_by_time(self, channels: Tensor) -> Tensor:
        """Return the residuals of `channels`, as (time_count, row_count, len(channels))."""
        epochs = self._residuals.unflatten(1, (-1, self._time_count))
        if len(channels) < epochs.shape[1]:
            epochs = epochs.index_select(1, channels)
        return epochs.permute(2, 0, 1).contiguous()
