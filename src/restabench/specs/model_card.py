"""The schema of model cards."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from restabench.errors import format_suggestion
from restabench.registries.families import FAMILIES
from restabench.specs.checkpoints import parse_step
from restabench.specs.downloads import Checksum, Downloads
from restabench.specs.fields import MAX_LIST_LENGTH, Name, Precision
from restabench.specs.yaml_loader import StrictModel, build_field_error

# These are scored beside every model. The other controls are scored only on request.
CONTROLS = ("white-noise", "slow-noise", "position", "word-rate")
ALL_CONTROLS = (*CONTROLS, "word-frequency", "oasm")
TWIN_SUFFIX = "-untrained"

_COMMON_KEYS = {"name", "family", "source", "description", "leaderboard"}


def _add_family_enum(schema: dict[str, Any]) -> None:
    schema["enum"] = list(FAMILIES)


class ModelCard(StrictModel):
    """A model, and how to run it."""

    name: Name
    """The model's name in results."""
    family: str = Field("huggingface", json_schema_extra=_add_family_enum)
    """How the model is loaded."""
    source: Name
    """A hub id or a path relative to the card. With `downloads`: a name in `RESTABENCH_DATA`."""
    revision: Name = "main"
    """A branch, tag or commit on the hub."""
    revisions: (
        Annotated[
            list[Name] | dict[Name, Annotated[int, Field(ge=0)]],
            Field(min_length=1, max_length=MAX_LIST_LENGTH),
        ]
        | None
    ) = None
    """A series of checkpoints: revisions such as `step1000`, or a mapping of each to its step."""
    description: str = ""
    """A sentence for reports."""
    leaderboard: bool = True
    """Whether a leaderboard update scores the model. False if the weights are too large."""
    pooling: Literal["mean", "last", "input"] | None = None
    """Overrides the specs' pooling. `input` is the mean over the whole input, context included."""
    precision: Precision = "float32"
    """The type that the weights are cast to, however they are stored."""
    max_tokens: Annotated[int, Field(ge=8)] | None = None
    """A limit on the input length, below the model's limit."""
    random_seed: Annotated[int, Field(ge=0)] | None = None
    """Replace the trained weights with random ones from this seed."""
    tokenizer: Name | None = None
    """The hub id or directory of the tokenizer, for a checkpoint saved without one."""
    device_map: Literal["auto"] | None = None
    """Distribute the layers over all GPUs, and then the CPU."""
    allow_pickle: bool = False
    """Read `pytorch_model.bin` if there are no safetensors."""
    trust_remote_code: bool = False
    """Run the Python code that comes with the model."""
    downloads: Downloads | None = None
    """Where to download the released files."""
    copies: dict[Name, Checksum] = {}
    """Files that give the same vectors as the downloads, and are read instead if they exist."""
    n_parameters: Annotated[int, Field(ge=1)] | None = None
    """The approximate parameter count. Weights that differ by a factor of 1.5 are rejected."""
    member: Name | None = None
    """The file to read from a zip archive that has several."""
    max_words: Annotated[int, Field(ge=1)] | None = None
    """Read only this many words from the start of the file, which has the most frequent."""
    options: dict[str, JsonValue] = {}
    """Keyword arguments for the class."""
    depends_on: list[Name] | None = None
    """Every other file or directory that affects the vectors. Without this key, none are cached."""

    @field_validator("family")
    @classmethod
    def _check_family(cls, family: str) -> str:
        if family not in FAMILIES:
            hint = format_suggestion(family, FAMILIES)
            raise build_field_error((), f"unknown value {family!r} for 'family'. {hint}")
        return family

    @model_validator(mode="after")
    def _check_reserved_names(self) -> Self:
        if self.family == "control" and self.source not in ALL_CONTROLS:
            hint = format_suggestion(self.source, ALL_CONTROLS)
            raise build_field_error(("source",), f"unknown control {self.source!r}. {hint}")
        if self.name in ALL_CONTROLS and (self.family, self.source) != ("control", self.name):
            raise build_field_error(("name",), f"{self.name!r} is a control. Choose another name.")
        if self.name.endswith(TWIN_SUFFIX) and self.random_seed is None:
            message = f"names that end in {TWIN_SUFFIX!r} are for random weights. Choose another."
            raise build_field_error(("name",), message)
        return self

    @model_validator(mode="after")
    def _check_family_keys(self) -> Self:
        if key := self.unused_key:
            message = (
                f"the family {self.family!r} does not use {key!r}. Remove it, or set `family`."
            )
            raise build_field_error((key,), message)
        module_name, _, class_name = self.source.rpartition(":")
        is_class_reference = module_name and class_name.isidentifier()
        if FAMILIES[self.family].source_type == "class" and not is_class_reference:
            message = f"source must be file.py:Class or package.module:Class, got {self.source!r}."
            raise build_field_error(("source",), message)
        return self

    @model_validator(mode="after")
    def _check_revisions(self) -> Self:
        if self.revisions and self.revision != "main":
            raise build_field_error(("revision",), "'revisions' replaces 'revision'. Remove one.")
        steps = self.revision_steps
        for revision in self.revisions or ():
            if revision not in steps or list(steps.values()).count(steps[revision]) > 1:
                message = (
                    f"{revision!r} states no step of its own. Map each revision to a distinct "
                    "step, as in `revisions: {early: 1000, main: 50000}`."
                )
                raise build_field_error(("revisions",), message)
        return self

    def __hash__(self) -> int:
        return hash((self.name, self.source))  # pydantic's hash fails on lists and mappings

    @property
    def revision_steps(self) -> dict[str, int]:
        """The training step of each of `revisions` that has one."""
        if isinstance(self.revisions, dict):
            return self.revisions
        steps = {revision: parse_step(revision) for revision in self.revisions or ()}
        return {revision: step for revision, step in steps.items() if step is not None}

    @property
    def unused_key(self) -> str | None:
        """A key that is set but that the family would ignore, if there is one."""
        set_keys = self.model_dump(exclude_defaults=True).keys()
        return min(set_keys - _COMMON_KEYS - FAMILIES[self.family].card_keys, default=None)

    @property
    def role(self) -> Literal["model", "twin", "control"]:
        if self.family == "control":
            return "control"
        return "model" if self.random_seed is None else "twin"

    @property
    def has_twin(self) -> bool:
        """Whether the model is trained, and its family can replace the weights by random ones."""
        return self.role == "model" and "random_seed" in FAMILIES[self.family].card_keys
