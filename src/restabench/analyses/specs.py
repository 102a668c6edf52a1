"""The base classes of specs. A kind's subclass declares its settings and what it requires.

pytest imports spec classes during collection, so they must not import NumPy or torch.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from restabench.analyses.selection import expand_region_labels
from restabench.errors import (
    DatasetUnavailableError,
    NotApplicableError,
    RestabenchError,
    format_suggestion,
)
from restabench.specs.expectation import Expectation
from restabench.specs.feature_request import MODEL_ROLE, SURPRISAL, FeatureRequest
from restabench.specs.fields import Cleaning, ContextField, Layer, Name, OneOrMore, Pooling
from restabench.specs.model_card import CONTROLS
from restabench.specs.model_choice import ModelChoice, find_model
from restabench.specs.yaml_loader import StrictModel, build_field_error
from restabench.stimuli.inputs import Context

if TYPE_CHECKING:
    from restabench.datasets.dataset import Dataset
    from restabench.stimuli.run import Run

type Scope = Literal["dataset", "model", "pair"]

HEADLINE_CONTEXT = 3
HEADLINE_DELAY_S = 4.0
ENCODING_DELAYS_S = [2.0, 4.0, 6.0, 8.0]


class DatasetRecord(NamedTuple):
    """What a result records of its dataset. `content_hash` and `settings` are part of its key."""

    content_hash: str
    settings: Mapping[str, Any]
    subjects: Sequence[str] = ()
    notes: Sequence[str] = ()


class Spec(StrictModel):
    # One job runs for each dataset, for each model, or for each pair of models.
    scope: ClassVar[Scope] = "model"
    dataset_kinds: ClassVar[tuple[str, ...]] = ("timecourse", "trials", "epochs")
    # The settings of the dataset that can change this kind's results.
    dataset_settings: ClassVar[frozenset[str]] = frozenset(
        {"simulated", "headline", "r_ceiling", "columns_correspond", "language"}
        | {"positions_mm", "positions_approximate"}
    )
    uses_torch: ClassVar[bool] = True
    # Whether the analysis receives the loaded model as well as its features.
    uses_live_model: ClassVar[bool] = False

    kind: str
    description: str = ""
    """A sentence for lists and reports."""
    datasets: OneOrMore[Name] = ["alice2016", "demo"]
    """Where the spec runs when neither a suite nor an option names a dataset."""
    expect: list[Expectation] = []
    """Assertions on the scores. They are not applied to the controls."""

    @model_validator(mode="after")
    def _check_expected_metrics(self) -> Self:
        for i, expectation in enumerate(self.expect):
            if expectation.metric not in self.reported_metrics:
                hint = format_suggestion(expectation.metric, self.reported_metrics)
                message = f"this spec gives no metric {expectation.metric!r}. {hint}"
                raise build_field_error(("expect", i, "metric"), message)
        return self

    @property
    def reported_metrics(self) -> list[str]:
        """Every metric that a result can hold."""
        raise NotImplementedError

    def dump_settings(self) -> dict[str, Any]:
        """Return every setting that can change a score, defaults included."""
        excluded = {"description", "datasets", "expect", "references"}
        return self.model_dump(mode="json", exclude=excluded)

    def get_baselines(self, models: Sequence[ModelChoice]) -> list[ModelChoice]:
        """Return the controls and twins to score beside `models`."""
        return []

    def get_references(self, directory: Path) -> list[ModelChoice]:
        """Return the models to pair with each scored model. Paths are relative to `directory`."""
        return []

    def get_models(self, model: ModelChoice, directory: Path) -> dict[str, ModelChoice]:
        """Return the models that scoring `model` requires, by role.

        Paths are relative to `directory`.
        """
        return {MODEL_ROLE: model}

    def get_feature_requests(self) -> list[FeatureRequest]:
        """Return all features that the analysis reads. They are extracted before it starts."""
        return []

    def get_runs(self, dataset: Dataset) -> Sequence[Run]:
        """Return the runs of `dataset` for which features are extracted."""
        return dataset.runs

    def list_feature_keys(self, dataset: Dataset) -> list[tuple[FeatureRequest, Run]]:
        """Pair the requests that apply to `dataset` with each run that they are extracted for."""
        requests = self.get_feature_requests()
        return [(request, run) for request in requests for run in self.get_runs(dataset)]

    def check_dataset(self, dataset: Dataset) -> None:
        """Raise `NotApplicableError` if this spec does not apply to `dataset`."""

    def describe_dataset(self, dataset: Any) -> DatasetRecord:
        """Describe the part of `dataset` that this spec reads: here, its text."""
        settings = dataset.settings.model_dump(include=set(self.dataset_settings))
        return DatasetRecord(dataset.text_hash, settings, notes=dataset.text_notes)


class ModelSpec(Spec):
    context: OneOrMore[ContextField] = [HEADLINE_CONTEXT]
    """Sentences of context: 0 is the unit alone, and `all` the run so far."""
    layers: OneOrMore[Layer] = ["all"]
    """`all`, `emb`, `L0`, `L1` ..., `first` (L0), `middle`, `last`, or `surprisal`."""
    pooling: Pooling = "mean"
    """The `mean` over the unit's tokens, its `last` token, or the mean over the whole `input`."""

    def build_request(self, context: Context, role: str = MODEL_ROLE) -> FeatureRequest:
        """Request this spec's layers at `context`, from the model with this `role`."""
        return FeatureRequest(role, context, self.pooling, tuple(self.layers))

    def get_feature_requests(self) -> list[FeatureRequest]:
        return [self.build_request(context) for context in self.context]


class BrainSpec(Spec):
    cleaning: Cleaning = "cosine"
    """Detrend, high-pass with this filter and z-score; or only subtract each voxel's `mean`."""

    def get_baselines(self, models: Sequence[ModelChoice]) -> list[ModelChoice]:
        requests = self.get_feature_requests()
        if all(r.layers == (SURPRISAL,) for r in requests if r.role == MODEL_ROLE):
            return []  # the controls have no surprisal
        return [find_model(name) for name in CONTROLS]

    def get_runs(self, dataset: Dataset) -> Sequence[Run]:
        return dataset.recorded_runs

    def check_dataset(self, dataset: Dataset) -> None:
        if dataset.responses_missing:
            raise DatasetUnavailableError(dataset.responses_missing)
        if dataset.subjects:
            from restabench.datasets.timing import check_timing  # imports NumPy

            check_timing(dataset)
            return
        if dataset.response_notes:
            raise RestabenchError(f"{dataset.name}: {' '.join(dataset.response_notes)}")
        raise NotApplicableError(f"{dataset.name} has words only, and no brain responses")

    def describe_dataset(self, dataset: Dataset) -> DatasetRecord:
        text = super().describe_dataset(dataset)
        subjects = [subject.name for subject in dataset.subjects]
        notes = [*text.notes, *dataset.response_notes]
        return DatasetRecord(dataset.content_hash, text.settings, subjects, notes)


class RegionalSpec(BrainSpec):
    # The fewest columns with which a named region can be scored.
    min_region_columns: ClassVar[int] = 1

    regions: OneOrMore[Name] = ["all"]
    """`all` (every voxel), `each` (every named region), `top-16` (or any number), or names."""

    def check_dataset(self, dataset: Dataset) -> None:
        super().check_dataset(dataset)
        if all(len(subject.regions) < self.min_region_columns for subject in dataset.subjects):
            raise NotApplicableError(
                f"{dataset.name} has one column, which has no RSA: see `encoding`"
            )
        expand_region_labels(self.regions, dataset, self.min_region_columns)


class ControlFor(StrictModel):
    """A space to regress out. A bare name stands for `{model: NAME}`."""

    model: Name
    """A control, another model, or `surprisal` for the scored model's own."""
    layers: OneOrMore[Layer] = ["all"]
    """Which of its layers."""

    def get_models(self, directory: Path) -> dict[str, ModelChoice]:
        """Return the additional model by role, if any. A path is relative to `directory`."""
        if self.model == SURPRISAL:
            return {}
        return {f"control:{self.model}": find_model(self.model, directory)}

    def build_request(self, context: Context, pooling: str) -> FeatureRequest:
        """Request this space at `context`, with `pooling`."""
        if self.model == SURPRISAL:
            return FeatureRequest(MODEL_ROLE, context, pooling, (SURPRISAL,))
        return FeatureRequest(f"control:{self.model}", context, pooling, tuple(self.layers))


def _parse_control_name(value: Any) -> Any:
    return {"model": value} if isinstance(value, str) else value


NamedControlFor = Annotated[
    ControlFor, BeforeValidator(_parse_control_name, json_schema_input_type=Name | ControlFor)
]


class ControlledSpec(ModelSpec):
    @property
    def controls(self) -> Sequence[ControlFor]:
        """The spaces that the analysis regresses out."""
        raise NotImplementedError

    def build_control_requests(self, context: Context) -> list[FeatureRequest]:
        """Request each of `controls` at `context`."""
        return [control.build_request(context, self.pooling) for control in self.controls]

    def get_models(self, model: ModelChoice, directory: Path) -> dict[str, ModelChoice]:
        models = super().get_models(model, directory)
        for control in self.controls:
            models |= control.get_models(directory)
        return models

    def get_feature_requests(self) -> list[FeatureRequest]:
        requests = super().get_feature_requests()
        for context in self.context:
            requests += self.build_control_requests(context)
        return requests


def add_ceiling_metrics(metrics: Sequence[str]) -> list[str]:
    """List each of `metrics` with its noise ceiling and its share of that ceiling."""
    return [metric + suffix for metric in metrics for suffix in ("", "_ceiling", "_share")]
