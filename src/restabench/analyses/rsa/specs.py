"""The specs of the RSA kinds."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from restabench.analyses.selection import (
    MIN_RSA_COLUMNS,
    expand_segment_labels,
    list_scorable_regions,
)
from restabench.analyses.specs import (
    HEADLINE_DELAY_S,
    ControlFor,
    ControlledSpec,
    ModelSpec,
    NamedControlFor,
    RegionalSpec,
    Scope,
    Spec,
    add_ceiling_metrics,
)
from restabench.errors import NotApplicableError, RestabenchError
from restabench.specs.feature_request import MODEL_ROLE, OTHER_ROLE, FeatureRequest
from restabench.specs.fields import (
    Comparison,
    ContextField,
    Delay,
    Distance,
    Name,
    OneOrMore,
    Precision,
)
from restabench.specs.model_card import CONTROLS
from restabench.specs.model_choice import ModelChoice, find_model, resolve_source
from restabench.specs.yaml_loader import StrictModel, build_field_error
from restabench.stimuli.inputs import Context, Perturbation

if TYPE_CHECKING:
    from restabench.datasets.dataset import Dataset

TextMetric = Literal["rsa", "rsa_rowwise", "cka"]
BrainMetric = Literal["rsa_lag", "rsa", "rsa_rowwise", "cka"]


class RsaSpec(Spec):
    distance: Distance = "cosine"
    """The distance between two units."""
    comparison: Comparison = "pearson"
    """The correlation of two RDMs."""


class Variant(StrictModel):
    """A change to the model or to its text."""

    name: Name | None = None
    """Its label in the `variant` column. By default, what it changes."""
    revision: Name | None = None
    """Another revision on the hub, such as a training step."""
    source: Name | None = None
    """Another hub id or directory. `{source}` stands for the scored model's source."""
    seed: Annotated[int, Field(ge=0)] | None = None
    """Random weights, drawn from this seed."""
    precision: Precision | None = None
    """Another precision."""
    perturbation: Perturbation | None = None
    """A change to the text."""

    @model_validator(mode="after")
    def _require_change(self) -> Self:
        if not self.model_dump(exclude_none=True, exclude={"name"}):
            raise ValueError("this variant changes nothing. The original is always included.")
        return self

    @property
    def label(self) -> str:
        seed = None if self.seed is None else f"seed-{self.seed}"
        source = self.source and self.source.replace("\\", "/").rstrip("/").rpartition("/")[2]
        changes = (source, self.revision, seed, self.precision, self.perturbation)
        return self.name or "+".join(change for change in changes if change)

    @property
    def role(self) -> str:
        return f"variant:{self.label}"

    def derive_model(self, model: ModelChoice, directory: Path) -> ModelChoice:
        """Apply this variant to `model`. A `source` is relative to `directory`."""
        changes = self.model_dump(include={"revision", "precision"}, exclude_none=True)
        if self.seed is not None:
            changes["random_seed"] = self.seed
        if self.source:
            source = resolve_source(self.source.replace("{source}", model.card.source), directory)
            changes = {"source": source, "revision": "main", **changes}
        if not changes:
            return model
        if model.loaded or model.card.role == "control":
            raise RestabenchError(
                f"variant {self.label!r} has to reload {model.name}. "
                "Give the model as a hub id or a directory."
            )
        card = model.card.model_copy(update={"name": f"{model.name} ({self.label})", **changes})
        return ModelChoice(card, model.argument)


class Stability(ModelSpec, RsaSpec):
    """ReStA: RSA between every layer, context and variant of one model."""

    kind: Literal["stability"]
    context: OneOrMore[ContextField] = Field(default=list[Context](range(8)))
    """Sentences of context: 0 is the unit alone, and `all` the run so far."""
    metrics: OneOrMore[TextMetric] = ["rsa"]
    """The first one also gives `context_sensitivity`, `sensitivity_change` and `first_to_last`."""
    variants: list[Variant] = []
    """Variants to compare with the `original` and with each other."""
    fixed_positions: bool = False
    """Also give `content_sensitivity`: context c + 1 against c at the same token positions."""

    @model_validator(mode="after")
    def _require_context_step(self) -> Self:
        if self.fixed_positions and not self.context_steps:
            message = f"fixed_positions needs two consecutive contexts, but got {self.context}."
            raise build_field_error(("fixed_positions",), message)
        return self

    @model_validator(mode="after")
    def _check_variant_labels(self) -> Self:
        labels = ["original"]
        for i, variant in enumerate(self.variants):
            if variant.label in labels:
                message = f"two variants are called {variant.label!r}. Give this one a 'name'."
                raise build_field_error(("variants", i), message)
            labels.append(variant.label)
        return self

    @property
    def reported_metrics(self) -> list[str]:
        derived = ["context_sensitivity", "sensitivity_change", "first_to_last"]
        return [*self.metrics, *derived, *(["content_sensitivity"] if self.fixed_positions else [])]

    @property
    def context_steps(self) -> list[int]:
        """Each context c for which c + 1 is listed too."""
        return [c for c in self.context if c != "all" and c + 1 in self.context]

    def get_models(self, model: ModelChoice, directory: Path) -> dict[str, ModelChoice]:
        variants = {v.role: v.derive_model(model, directory) for v in self.variants}
        return {MODEL_ROLE: model, **variants}

    def get_feature_requests(self) -> list[FeatureRequest]:
        return self.build_space_requests() + self.build_shifted_requests()

    def build_shifted_requests(self) -> list[FeatureRequest]:
        """Request each of `context_steps` at the positions of the next, if `fixed_positions`."""
        return [
            request._replace(positions_of=int(request.context) + 1)
            for request in self.build_space_requests()
            if self.fixed_positions and request.context in self.context_steps
        ]

    def build_space_requests(self) -> list[FeatureRequest]:
        """Return the requests in the order of variant and then context, the original first."""
        return super().get_feature_requests() + [
            self.build_request(context, variant.role)._replace(perturbation=variant.perturbation)
            for variant in self.variants
            for context in self.context
        ]


class CrossModel(ModelSpec, RsaSpec):
    """RSA between the layers and contexts of two models."""

    scope: ClassVar[Scope] = "pair"

    kind: Literal["cross-model"]
    metrics: OneOrMore[TextMetric] = ["rsa"]
    """What to compute."""
    references: list[Name] = list(CONTROLS)
    """Every model is compared with these, as well as with the other models of the run."""

    @property
    def reported_metrics(self) -> list[str]:
        return list(self.metrics)

    def get_references(self, directory: Path) -> list[ModelChoice]:
        return [find_model(name, directory) for name in self.references]

    def get_feature_requests(self) -> list[FeatureRequest]:
        other_requests = [self.build_request(context, OTHER_ROLE) for context in self.context]
        return super().get_feature_requests() + other_requests


class Alignment(ControlledSpec, RegionalSpec, RsaSpec):
    """RSA between a model and each subject, by layer, context, delay, region and segment."""

    min_region_columns: ClassVar[int] = MIN_RSA_COLUMNS

    kind: Literal["alignment"]
    delays_s: OneOrMore[Delay] = [HEADLINE_DELAY_S]
    """Seconds from a unit's scan to the response. Trials have no delay."""
    segments: OneOrMore[Name] = ["all"]
    """`all`, `sentence-end`, `character`, an annotation's name, or `each` for every segment."""
    random_subsets: Annotated[int, Field(ge=0, le=1000)] = 10
    """How many random subsets of a segment's size are averaged as `random:SEGMENT`."""
    metrics: OneOrMore[Literal[BrainMetric, "rsa_partial"]] = [
        "rsa_lag",
        "rsa_partial",
        "rsa",
        "rsa_rowwise",
    ]
    """What to compute. Each but `rsa_partial` also gives `METRIC_ceiling` and `METRIC_share`."""
    control_for: OneOrMore[NamedControlFor] = [ControlFor(model="word-rate")]
    """What `rsa_partial` regresses out of both sides."""

    @property
    def metrics_with_ceiling(self) -> list[str]:
        return [metric for metric in self.metrics if metric != "rsa_partial"]

    @property
    def reported_metrics(self) -> list[str]:
        return list(dict.fromkeys([*add_ceiling_metrics(self.metrics_with_ceiling), *self.metrics]))

    @property
    def controls(self) -> Sequence[ControlFor]:
        return self.control_for if "rsa_partial" in self.metrics else []

    def check_dataset(self, dataset: Dataset) -> None:
        super().check_dataset(dataset)
        if len(self.delays_s) > 1 and not dataset.runs[0].sampling.has_delays:
            raise NotApplicableError(
                f"{dataset.name} has one response for each trial, so no delays"
            )
        has_context = any(len(set(run.passage_starts)) < len(run.units) for run in dataset.runs)
        if len(self.context) > 1 and not has_context:
            raise NotApplicableError(
                f"each trial of {dataset.name} stands alone, so it has no context"
            )
        expand_segment_labels(self.segments, dataset)


class BrainBrain(RegionalSpec, RsaSpec):
    """RSA between subjects and between the regions of one subject, and the noise ceilings."""

    scope: ClassVar[Scope] = "dataset"
    min_region_columns: ClassVar[int] = MIN_RSA_COLUMNS

    kind: Literal["brain-brain"]
    delays_s: OneOrMore[Delay] = [HEADLINE_DELAY_S]
    """Seconds from a unit's scan to the response. Trials have no delay."""
    metrics: OneOrMore[BrainMetric] = ["rsa_lag", "rsa"]
    """What to compute. Each also gives `METRIC_ceiling`."""

    @property
    def reported_metrics(self) -> list[str]:
        return [*self.metrics, *(f"{metric}_ceiling" for metric in [*self.metrics, "r"])]

    def check_dataset(self, dataset: Dataset) -> None:
        super().check_dataset(dataset)
        if len(dataset.subjects) < 2 and len(list_scorable_regions(dataset, MIN_RSA_COLUMNS)) < 2:
            raise NotApplicableError(f"{dataset.name} has one subject, and no regions to compare")
