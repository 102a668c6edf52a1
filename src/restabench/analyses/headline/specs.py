"""The spec of the `headline` kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from restabench.analyses.selection import expand_region_labels
from restabench.analyses.specs import HEADLINE_CONTEXT, BrainSpec, ControlFor, add_ceiling_metrics
from restabench.models.twins import create_distinct_twins
from restabench.specs.feature_request import MODEL_ROLE, FeatureRequest
from restabench.specs.fields import Layer, OneOrMore, Pooling
from restabench.specs.model_choice import ModelChoice

if TYPE_CHECKING:
    from restabench.datasets.dataset import Dataset
    from restabench.stimuli.run import Run

_WORD_RATE = ControlFor.model_construct(model="word-rate")
_METRIC_GROUPS: dict[Any, list[str]] = {
    "rsa_residual": ["rsa_residual"],
    "rsa_lag": [*add_ceiling_metrics(["rsa_lag"]), "rsa_partial"],
    "gain": [*add_ceiling_metrics(["r"]), "r_nuisance", "gain"],
}


class Headline(BrainSpec):
    """The leaderboard's scores, with the layer chosen on held-out data, and their intervals."""

    kind: Literal["headline"]
    layers: OneOrMore[Layer] = ["all"]
    """The layers to choose among."""
    pooling: Pooling | None = None
    """`mean`, `last` or `input`. By default `mean`, but for trials of several words
    `rsa_residual` chooses between `mean` and `last`."""
    metrics: OneOrMore[Literal["rsa_residual", "rsa_lag", "gain"]] = list(_METRIC_GROUPS)
    """`rsa_lag` brings `rsa_partial` with it, and `gain` brings `r` and `r_nuisance`."""

    @property
    def reported_metrics(self) -> list[str]:
        return [name for metric in self.metrics for name in _METRIC_GROUPS[metric]]

    @property
    def model_request(self) -> FeatureRequest:
        return FeatureRequest(
            MODEL_ROLE, HEADLINE_CONTEXT, self.pooling or "mean", tuple(self.layers)
        )

    @property
    def control_request(self) -> FeatureRequest:
        return _WORD_RATE.build_request(HEADLINE_CONTEXT, "mean")

    def get_baselines(self, models: Sequence[ModelChoice]) -> list[ModelChoice]:
        controls = super().get_baselines(models)
        twins = create_distinct_twins(models)
        return [*twins, *controls] if controls else []

    def get_models(self, model: ModelChoice, directory: Path) -> dict[str, ModelChoice]:
        return {MODEL_ROLE: model, **_WORD_RATE.get_models(directory)}

    def get_feature_requests(self) -> list[FeatureRequest]:
        return [self.model_request, self.control_request]

    def list_candidate_requests(self, runs: Sequence[Run]) -> list[FeatureRequest]:
        """Request the layers that `rsa_residual` chooses among on `runs`, for each pooling."""
        has_long_trials = any(
            not run.sampling.has_delays and len(run.words) > len(run.units) for run in runs
        )
        if self.pooling or not has_long_trials or "rsa_residual" not in self.metrics:
            return [self.model_request]
        # In a causal model, only the last token has read the whole trial.
        return [self.model_request, self.model_request._replace(pooling="last")]

    def list_feature_keys(self, dataset: Dataset) -> list[tuple[FeatureRequest, Run]]:
        runs = self.get_runs(dataset)
        requests = [*self.list_candidate_requests(runs), self.control_request]
        return [(request, run) for request in requests for run in runs]

    def check_dataset(self, dataset: Dataset) -> None:
        super().check_dataset(dataset)
        expand_region_labels([dataset.settings.headline.region], dataset, min_columns=1)
