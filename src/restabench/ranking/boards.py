"""A leaderboard and its rows, for one dataset or for an index over several."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

from restabench.results.intervals import Estimate, Statistic
from restabench.results.means import average_scores
from restabench.results.result import Result
from restabench.results.variance import MIN_BLOCKS, MIN_SUBJECTS

INDEX_METRIC = "index"
# The shipped specs that rank. A board that merges several specs takes the first name.
STANDARD_SPECS = ("headline", "headline-residual")


@dataclass(frozen=True)
class LeaderboardRow:
    """One trained model, twin or control. `rank_rows` sets the last four attributes.

    Attributes
    ----------
    result : the model's result. On an index board, that of the first dataset.
    model : the model's name, which is unique on the board
    statistic : the score on the board's metric, with its variance
    is_reference : whether the result was shipped with the package, and is not the user's
    twin : the name of the model's untrained twin, if it has one. It may have no row.
    p_value : from the permutation test, if the metric has one. It does not decide significance.
    layers : the layer selected in each fold
    estimates : the score on each metric that is defined
    parts : on an index board, the score on each dataset, in units of the index
    rank : 1 to n by score among the trained models. None for a baseline.
    competitors : the other trained models, from the highest score down
    baselines : the controls and the model's own twin. Empty for a baseline.
    difference_statistics : this row's score minus that of each other row
    """

    result: Result
    model: str
    statistic: Statistic
    is_reference: bool = False
    twin: str | None = None
    p_value: float | None = None
    layers: Sequence[str] = ()
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    parts: Mapping[str, Estimate] = field(default_factory=dict)
    rank: int | None = None
    competitors: Sequence[str] = ()
    baselines: Sequence[str] = ()
    difference_statistics: Mapping[str, Statistic] = field(default_factory=dict)

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The model's provenance."""
        return self.result.provenance["models"]["model"]

    @property
    def role(self) -> str:
        """`model`, `twin` or `control`."""
        return self.metadata["role"]

    @cached_property
    def score(self) -> Estimate:
        """The score on the board's metric, with its interval."""
        return self.statistic.estimate()

    @cached_property
    def differences(self) -> Mapping[str, Estimate]:
        """This row's score minus that of each other row, with the paired interval."""
        return {name: value.estimate() for name, value in self.difference_statistics.items()}

    @property
    def significant(self) -> bool:
        """Whether the interval of the score is above zero."""
        return self.score.is_above_zero

    @property
    def rank_low(self) -> int | None:
        """The best plausible rank: 1 + the number of trained models that are clearly above."""
        if self.rank is None:
            return None
        return 1 + sum(self.differences[name].negate().is_above_zero for name in self.competitors)

    @property
    def rank_high(self) -> int | None:
        """The worst plausible rank: n - the number of trained models that are clearly below."""
        if self.rank is None:
            return None
        return 1 + sum(not self.differences[name].is_above_zero for name in self.competitors)

    @property
    def tied_with(self) -> list[str]:
        """The rows whose difference from this one has an interval that contains zero."""
        return [name for name, difference in self.differences.items() if difference.contains_zero]

    @property
    def tied_models(self) -> list[str]:
        """The trained models in `tied_with`."""
        return [name for name in self.competitors if self.differences[name].contains_zero]

    @property
    def unbeaten_baselines(self) -> list[str]:
        """The baselines that this model is not clearly above."""
        return [name for name in self.baselines if not self.differences[name].is_above_zero]

    @property
    def beats_baselines(self) -> bool | None:
        """Whether the model is clearly above each control and its twin.

        None if that cannot be tested: there is no interval or baseline, or its twin has no score.
        """
        if not self.baselines or self.score.low is None:
            return None
        if self.unbeaten_baselines:
            return False
        return True if self.twin in (None, *self.baselines) else None


class UnrankedModel(NamedTuple):
    """A model without a score on a board. `command` scores it again, if its result is `stale`."""

    model: str
    reason: str
    stale: bool
    command: str | None = None


@dataclass(frozen=True)
class Leaderboard:
    """The ranking by `metric` in `region` on one dataset, or by an index over several.

    Attributes
    ----------
    dataset : a dataset's name, or that of the index's suite, such as `overall`
    spec : the first of `specs`, or the name of the index's suite
    rows : trained models and baselines, from the highest score down
    ceiling : the noise ceiling of `ceiling_metric`
    subject_count, block_count : the sample sizes of the intervals. A group response is 1 subject.
    specs : the specs whose results are on the board
    parts : on an index board, the board of each dataset that has results
    scales : on an index board, the score on each dataset that counts as 100
    reference_note : a sentence on why the shipped reference results are left out, if they are
    """

    dataset: str
    spec: str
    metric: str
    region: str
    simulated: bool
    rows: Sequence[LeaderboardRow]
    unranked: Sequence[UnrankedModel]
    ceiling: float | None = None
    subject_count: int = 0
    block_count: int = 0
    specs: Sequence[str] = ()
    parts: Mapping[str, Leaderboard] = field(default_factory=dict)
    scales: Mapping[str, float] = field(default_factory=dict)
    reference_note: str | None = None

    @property
    def is_index(self) -> bool:
        """Whether the board combines several datasets."""
        return bool(self.scales)

    @property
    def title(self) -> str:
        """The dataset, marked if it is simulated, and the spec unless that is a shipped one."""
        title = f"{self.dataset} (simulated)" if self.simulated else self.dataset
        return title if self.is_index or self.spec in STANDARD_SPECS else f"{title}, {self.spec}"

    @property
    def ranked_rows(self) -> list[LeaderboardRow]:
        """The rows of the trained models, by rank."""
        return [row for row in self.rows if row.rank is not None]

    @property
    def baseline_rows(self) -> list[LeaderboardRow]:
        """The rows of the controls and twins, from the highest score down."""
        return [row for row in self.rows if row.rank is None]

    @property
    def layer_clause(self) -> str:
        """A clause on how the layer was chosen, to follow a metric. Empty if there is no choice."""
        has_layers = any(row.result.kind == "headline" for row in self.rows)
        return ", with the layer chosen on held-out data" if has_layers else ""

    @property
    def decimals(self) -> int:
        """The number of decimals with which to show a score."""
        return 0 if self.is_index else 4

    @property
    def ceiling_metric(self) -> str:
        """The metric that the noise ceiling applies to. `gain` has none, so it uses that of `r`."""
        return "r" if self.metric == "gain" else self.metric

    @property
    def caveat(self) -> str | None:
        """A sentence on how the sample limits the intervals, if it does."""
        if not self.rows:
            return None
        if self.block_count < MIN_BLOCKS:
            return (
                f"The data have {self.block_count} blocks and an interval needs {MIN_BLOCKS}, "
                "so there are no intervals, and the order of the ranks may be chance."
            )
        if self.subject_count < MIN_SUBJECTS:
            return (
                "The intervals count the stimuli only: they hold for these subjects, and not for "
                "the population."
            )
        return None

    def get_row(self, model: str) -> LeaderboardRow | None:
        """Return the row of `model`, or None if it has no score."""
        return next((row for row in self.rows if row.model == model), None)

    def compute_ceiling_share(self, row: LeaderboardRow) -> float | None:
        """Return the fraction of the noise ceiling that `row` reaches. It is not clipped to 1.

        A score that is not significant has none, since its share could be chance.
        """
        if self.is_index or not row.significant:
            return None
        return average_metric(row.result, f"{self.ceiling_metric}_share")

    def format_estimate(self, estimate: Estimate) -> str:
        """Format `estimate`, a score or a difference on this board, as in `96 (75 to 117)`."""
        value, low, high = (x if x is None else f"{x:z.{self.decimals}f}" for x in estimate)
        return f"{value}" if low is None else f"{value} ({low} to {high})"


def rank_rows(
    rows: Sequence[LeaderboardRow], compute_difference: Callable[[str, str], Statistic]
) -> list[LeaderboardRow]:
    """Sort `rows` from the highest score down, and add their ranks and paired differences.

    `compute_difference(first, second)` takes the names of two rows.
    """
    rows = sorted(rows, key=lambda row: (-row.statistic.value, row.model))
    differences: dict[str, dict[str, Statistic]] = {row.model: {} for row in rows}
    for higher, lower in combinations(differences, 2):
        differences[higher][lower] = compute_difference(higher, lower)
        differences[lower][higher] = differences[higher][lower].scale(-1)
    trained = [row.model for row in rows if row.role == "model"]
    controls = {row.model for row in rows if row.role == "control"}

    def complete_row(row: LeaderboardRow) -> LeaderboardRow:
        row = replace(row, difference_statistics=differences[row.model])
        if row.role != "model":
            return row
        return replace(
            row,
            rank=1 + trained.index(row.model),
            competitors=[name for name in trained if name != row.model],
            baselines=[name for name in differences if name in controls or name == row.twin],
        )

    return list(map(complete_row, rows))


def average_metric(result: Result, metric: str) -> float | None:
    """Return the mean of `metric` in `result`, or None if it is absent or undefined."""
    if (scores := result.load_scores(metric)) is None:
        return None
    mean = float(average_scores(scores))
    return None if math.isnan(mean) else mean
