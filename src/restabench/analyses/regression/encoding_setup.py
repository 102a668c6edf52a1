"""The rows, folds, nuisance and delayed design of the encoding model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.regression.cohorts import Cohort, build_folds
from restabench.analyses.regression.designs import DeviceDesignCache, LayerFeatures
from restabench.analyses.residuals import ResidualRows
from restabench.analyses.responses import get_unit_rows
from restabench.errors import RestabenchError
from restabench.sampling.blocks import assign_blocks
from restabench.sampling.permutations import generate_permutations
from restabench.stats.folds import Fold
from restabench.stats.ridge import Design, RidgeFit, Target
from restabench.stats.signals import build_delayed_design, zscore
from restabench.stimuli.run import Run

ACCURACY_METRICS = ["r", "r_nuisance", "gain"]
# One inner fold of this size has as many rows as all four have in a recording of 900 rows.
MIN_SINGLE_INNER_FOLD_ROWS = 720


def list_accuracy_terms(fit: RidgeFit) -> list[Tensor]:
    """Return the terms of each of the `ACCURACY_METRICS` of `fit`: (block_count, column_count)."""
    return [fit.r_terms, fit.r_nuisance_terms, fit.r_terms - fit.r_nuisance_terms]


def stack_accuracy_metrics(fit: RidgeFit) -> Tensor:
    """Return the `ACCURACY_METRICS` of `fit`, as (3, column_count)."""
    return torch.stack(list_accuracy_terms(fit)).sum(1)


def compute_sums_of_squares(target: Target) -> Tensor:
    """Return each column's sum of squares in `target`, which is the unit of explained variance."""
    return torch.cat([torch.linalg.vecdot(y, y, dim=0) for y, _ in target.iterate_chunks()])


class EncodingSetup:
    """The encoding model of `cohort`, with features at `delays_s`.

    Its arrays have every recorded row of the cohort's runs. Folds, blocks and permutations are
    made from the rows that at least one subject of the dataset has.

    Attributes
    ----------
    delays : in rows, increasing
    cache_key : identifies the rows, the nuisance and the delays
    folds : the outer folds
    blocks : (row_count,), numbered across all runs of the dataset
    nuisance : (row_count, regressor_count), the intercept and the delayed word rates
    """

    def __init__(self, cohort: Cohort, delays_s: Sequence[float]) -> None:
        self.cohort, self._responses = cohort, cohort.responses
        sampling = cohort.runs[0].sampling
        offsets = map(sampling.get_row_offset, sampling.resolve_delays(delays_s))
        self.delays = sorted({round(offset) for offset in offsets})
        run_names = tuple(run.name for run in cohort.runs)
        self.cache_key = "encoding", self._responses.cache_key, run_names, tuple(self.delays)
        self._rows = rows = ResidualRows(self._responses)
        self._timelines = {run: rows.timelines[rows.runs.index(run)] for run in cohort.runs}
        by_run = zip(self._timelines.values(), cohort.row_offsets, strict=True)
        self._used_rows = np.concatenate([line.rows + offset for line, offset in by_run])
        folds = build_folds(self._timelines, self._responses.device)
        if folds is None:
            raise RestabenchError(
                f"{self._responses.dataset.name}: {len(self._used_rows)} scans or trials are "
                "too few to fit and test an encoding model. Use longer runs."
            )
        self.folds = self._expand_folds(folds)
        blocks = dict(zip(rows.runs, assign_blocks(rows.timelines), strict=True))
        self.blocks = self._expand_rows(np.concatenate([blocks[run] for run in cohort.runs]))
        run_sizes = zip(cohort.runs, cohort.row_counts, strict=True)
        regressors = torch.cat([self._build_nuisance(run, size) for run, size in run_sizes])
        self.nuisance = torch.column_stack([regressors.new_ones(len(regressors)), regressors])

    def build_design(self, features: Sequence[Tensor]) -> Tensor:
        """Z-score and delay `features`, one (unit_count, feature_count) for each run.

        Returns (row_count, delay_count * feature_count).
        """
        by_run = zip(features, self.cohort.runs, self.cohort.row_counts, strict=True)
        return torch.cat(
            [
                build_delayed_design(zscore(x), get_unit_rows(run), self.delays, row_count)
                for x, run, row_count in by_run
            ]
        )

    def build_cached_design(self, layer: LayerFeatures) -> Design:
        """Build the design of `layer`, which shares its decompositions with other specs."""
        cache = DeviceDesignCache((self.cache_key, layer.digest))
        return Design(self.build_design(layer.by_run), cache=cache)

    def generate_permutations(self, max_permutations: int) -> Tensor:
        """Return (1 + permutation_count, row_count), starting with the identity.

        There are at most `max_permutations`. The k-th permutes a run equally in every cohort.
        """
        by_run = generate_permutations(self._rows.timelines, max_permutations)
        permutations = np.tile(np.arange(sum(self.cohort.row_counts)), (len(by_run[0]), 1))
        for (run, line), offset in zip(
            self._timelines.items(), self.cohort.row_offsets, strict=True
        ):
            rows = line.rows + offset
            permutations[:, rows] = rows[by_run[self._rows.runs.index(run)]]
        return self._responses.to_tensor(permutations)

    def _expand_folds(self, folds: Sequence[Fold]) -> list[Fold]:
        masks = np.array(
            [[self._expand_rows(m) for m in (f.train_mask, f.test_mask)] for f in folds]
        )
        test_counts = [
            masks[:, 1, self.cohort.find_present_rows(subject)].sum(1)
            for subject in self.cohort.subjects
        ]
        # Adjacent folds validate each other, so that two share an inner training set.
        partners = [k ^ 1 for k in range(len(folds) - 1)] + [len(folds) - 2]
        is_long = np.min(test_counts) >= MIN_SINGLE_INNER_FOLD_ROWS
        return [
            Fold(train, test, self._responses.device, partner if is_long else None)
            for (train, test), partner in zip(masks, partners, strict=True)
        ]

    def _expand_rows(self, values: np.ndarray) -> np.ndarray:
        expanded = np.zeros(sum(self.cohort.row_counts), values.dtype)
        expanded[self._used_rows] = values
        return expanded

    def _build_nuisance(self, run: Run, row_count: int) -> Tensor:
        rows = np.arange(min(0, run.units[0].row), row_count)
        word_rates = [run.word_rates.get(row, (0, 0)) for row in rows.tolist()]
        regressors = np.column_stack([word_rates, run.sampling.get_covariates(rows)])
        standardized = zscore(self._responses.to_tensor(regressors.astype(np.float32)))
        return build_delayed_design(standardized, rows, self.delays, row_count)
