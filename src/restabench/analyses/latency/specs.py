"""The spec of the `latency` kind."""

from typing import TYPE_CHECKING, Literal

from restabench.analyses.specs import DatasetRecord, ModelSpec, RegionalSpec
from restabench.errors import NotApplicableError
from restabench.io.files import compute_digest
from restabench.specs.fields import Name, OneOrMore
from restabench.specs.significance import P_VALUE_SUFFIX

if TYPE_CHECKING:
    from restabench.datasets.dataset import Dataset


class Latency(ModelSpec, RegionalSpec):
    """Scores at each time of the epochs, with p-values that are corrected over times and layers."""

    kind: Literal["latency"]
    datasets: OneOrMore[Name] = ["podcast"]
    """Where the spec runs when neither a suite nor an option names a dataset."""
    metrics: OneOrMore[Literal["r_partial", "rsa_residual"]] = ["r_partial", "rsa_residual"]
    """Each brings its p-value, such as `r_partial_p`. Channel maps need `r_partial`."""

    @property
    def reported_metrics(self) -> list[str]:
        return [metric + suffix for metric in self.metrics for suffix in ("", P_VALUE_SUFFIX)]

    def check_dataset(self, dataset: Dataset) -> None:
        if dataset.settings.kind != "epochs":
            raise NotApplicableError(f"{dataset.name} has no epochs")
        super().check_dataset(dataset)

    def describe_dataset(self, dataset: Dataset) -> DatasetRecord:
        # The maps hold the names and positions of channels, which the content hash leaves out.
        record = super().describe_dataset(dataset)
        digest = compute_digest([subject.epoch_axes for subject in dataset.subjects])
        return record._replace(settings={**record.settings, "epoch_axes": digest})
