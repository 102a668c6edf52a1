"""The specs of the regression kinds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from restabench.analyses.selection import expand_segment_labels
from restabench.analyses.specs import (
    ENCODING_DELAYS_S,
    BrainSpec,
    ControlFor,
    ControlledSpec,
    ModelSpec,
    NamedControlFor,
    RegionalSpec,
    add_ceiling_metrics,
)
from restabench.errors import NotApplicableError
from restabench.specs.feature_request import SURPRISAL, FeatureRequest
from restabench.specs.fields import Cleaning, ContextField, Delay, Layer, Name, OneOrMore, Pooling
from restabench.specs.yaml_loader import build_field_error
from restabench.stimuli.inputs import Context

if TYPE_CHECKING:
    from restabench.datasets.dataset import Dataset

MODEL_SPACE = "model"
SPACE_METRICS = ["variance_alone", "unique_variance", "shared_variance"]
TOTAL_METRIC = "total_variance"
MAX_BASELINES = 8


class RidgeSpec(ModelSpec, RegionalSpec):
    alpha: Literal["region", "subject", "voxel"] = "region"
    """Choose a subject's ridge penalty for each region, once on all voxels, or for each voxel."""
    save_voxels: bool = False
    """Also save each voxel's scores and p-values, as NIfTI or GIFTI if the responses are."""


class Probe(RidgeSpec):
    """Ridge from a layer to the responses at one delay at a time: `explained_variance` and `r`."""

    kind: Literal["probe"]
    context: OneOrMore[ContextField] = ["all"]
    """Sentences of context: 0 is the unit alone, and `all` the run so far."""
    layers: OneOrMore[Layer] = ["middle"]
    """`all`, `emb`, `L0`, `L1` ..., `first` (L0), `middle`, `last`, or `surprisal`."""
    delays_s: OneOrMore[Delay] = [0.0, 2.0, 4.0, 6.0, 8.0, 10.0]
    """Seconds from a unit's scan to the response. Trials have no delay."""
    segments: OneOrMore[Name] = ["all"]
    """The units to fit and test on, named as in `alignment`."""

    @property
    def reported_metrics(self) -> list[str]:
        return ["explained_variance", "r"]

    def check_dataset(self, dataset: Dataset) -> None:
        super().check_dataset(dataset)
        expand_segment_labels(self.segments, dataset)


class DelayedRidgeSpec(RidgeSpec, ControlledSpec):
    delays_s: OneOrMore[Delay] = ENCODING_DELAYS_S
    """The delays at which each unit's vector enters the design, rounded to scans."""

    def build_control_requests(self, context: Context) -> list[FeatureRequest]:
        # A model keeps its other scores if it lacks a space, as the controls lack surprisal.
        return [r._replace(is_optional=True) for r in super().build_control_requests(context)]


class Encoding(DelayedRidgeSpec):
    """The encoding model: `r`, `r_nuisance`, `gain`, `r_partial`, `r_ceiling` and `r_share`."""

    kind: Literal["encoding"]
    control_for: OneOrMore[NamedControlFor] | None = None
    """Also give `unique_variance`: what the model explains beyond these."""
    r_partial_max_columns: Annotated[int, Field(ge=1)] | None = 10_000
    """Leave out `r_partial`, a second fit to every voxel, if a subject has more. Null: no limit."""

    @property
    def controls(self) -> Sequence[ControlFor]:
        return self.control_for or []

    @property
    def reported_metrics(self) -> list[str]:
        metrics = [*add_ceiling_metrics(["r"]), "r_nuisance", "gain", "r_partial"]
        return [*metrics, "unique_variance"] if self.control_for else metrics


class VariancePartition(DelayedRidgeSpec):
    """Banded ridge over a layer and its baselines: each alone, unique and shared, by `variant`."""

    kind: Literal["variance-partition"]
    layers: OneOrMore[Layer] = ["middle"]
    """`all`, `emb`, `L0`, `L1` ..., `first` (L0), `middle`, `last`, or `surprisal`."""
    baselines: OneOrMore[NamedControlFor] = [
        ControlFor(model=name) for name in ("word-frequency", "position", "oasm", SURPRISAL)
    ]
    """The other spaces: controls, models, or the model's own `surprisal`. At most 8."""

    @model_validator(mode="after")
    def _check_baselines(self) -> Self:
        names = self.space_names
        if len(self.baselines) > MAX_BASELINES:
            message = f"at most {MAX_BASELINES} baselines are allowed, got {len(self.baselines)}."
            raise build_field_error(("baselines",), message)
        if repeated := [name for name in names if names.count(name) > 1]:
            message = f"two spaces are named {repeated[0]!r}. Remove or rename one of them."
            raise build_field_error(("baselines",), message)
        return self

    @property
    def controls(self) -> Sequence[ControlFor]:
        return self.baselines

    @property
    def space_names(self) -> list[str]:
        """The `variant` of the scored model, then that of each baseline."""
        names = [
            space.model if space.layers == ["all"] else f"{space.model} {'+'.join(space.layers)}"
            for space in self.baselines
        ]
        return [MODEL_SPACE, *names]

    @property
    def reported_metrics(self) -> list[str]:
        return [*SPACE_METRICS, TOTAL_METRIC]

    def build_baseline_requests(self, context: Context) -> dict[str, FeatureRequest]:
        """Request each baseline at `context`, by its name."""
        return dict(zip(self.space_names[1:], self.build_control_requests(context), strict=True))


class BrainScore(ModelSpec, BrainSpec):
    """Brain-Score's protocol, for comparison with its published `r`. It never ranks."""

    kind: Literal["brainscore"]
    datasets: OneOrMore[Name] = ["tuckute2024"]
    """Where the spec runs when neither a suite nor an option names a dataset."""
    context: OneOrMore[ContextField] = ["all"]
    """Sentences of context: 0 is the unit alone, and `all` the passage or story so far."""
    pooling: Pooling = "last"
    """The `mean` over the unit's tokens, its `last` token, or the mean over the whole `input`."""
    cleaning: Cleaning = "mean"
    """Brain-Score does not clean the responses, which is equivalent to `mean`."""
    regression: Literal["ridge", "least-squares"] = "ridge"
    """Ridge with its penalty chosen by leave-one-out error, or ordinary least squares."""
    splits: Literal["grouped", "shuffled"] = "grouped"
    """Hold out whole topics, stories or passages where there are any; or a tenth of the rows."""

    @property
    def reported_metrics(self) -> list[str]:
        return ["r"]

    def check_dataset(self, dataset: Dataset) -> None:
        super().check_dataset(dataset)
        if dataset.runs[0].sampling.has_delays and not dataset.settings.applied_delay_s:
            raise NotApplicableError(
                f"Brain-Score's protocol has no delay, and {dataset.name} needs one: see `encoding`"
            )
