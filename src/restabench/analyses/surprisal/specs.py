"""The spec of the `surprisal` kind."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from restabench.analyses.selection import expand_region_labels
from restabench.analyses.specs import BrainSpec
from restabench.errors import NotApplicableError, RestabenchError
from restabench.specs.feature_request import MODEL_ROLE, SURPRISAL, FeatureRequest
from restabench.specs.fields import ContextField, Name, OneOrMore

if TYPE_CHECKING:
    from restabench.datasets.dataset import Dataset

METRICS = ["r_partial", "delta_log_likelihood"]


class Surprisal(BrainSpec):
    """Least squares from a causal model's surprisal to each word's response, on held-out words."""

    kind: Literal["surprisal"]
    datasets: OneOrMore[Name] = ["frank2015-n400"]
    """Where the spec runs when neither a suite nor an option names a dataset."""
    context: ContextField = "all"
    """Sentences of context, or `all` for the passage so far."""
    spillover: Annotated[int, Field(ge=0, le=10)] = 2
    """How many earlier words add their surprisal, and their length and frequency as controls."""
    region: Name | None = None
    """The region to score. By default, that of the card's `headline`."""

    @property
    def reported_metrics(self) -> list[str]:
        return METRICS

    @property
    def request(self) -> FeatureRequest:
        return FeatureRequest(MODEL_ROLE, self.context, "mean", (SURPRISAL,))

    def get_feature_requests(self) -> list[FeatureRequest]:
        return [self.request]

    def get_region(self, dataset: Dataset) -> str:
        """Return the label of the region of `dataset` that is scored."""
        return self.region or dataset.settings.headline.region

    def check_dataset(self, dataset: Dataset) -> None:
        if dataset.settings.kind == "timecourse":
            raise NotApplicableError(
                f"{dataset.name} is a time course: use `encoding` with `layers: surprisal`"
            )
        super().check_dataset(dataset)
        region = self.get_region(dataset)
        if len(expand_region_labels([region], dataset, min_columns=1)) > 1:
            raise RestabenchError(
                f"{dataset.name}: surprisal scores one region, but {region!r} selects several. "
                "Set 'region' to one name."
            )
