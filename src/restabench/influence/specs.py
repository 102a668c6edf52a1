"""The schemas of word influence: its two kinds of spec, and the cards of rated reviews."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationError, model_validator

from restabench.analyses.specs import (
    ENCODING_DELAYS_S,
    DatasetRecord,
    ModelSpec,
    RegionalSpec,
    Scope,
    Spec,
)
from restabench.errors import RestabenchError
from restabench.specs.catalog import CardFile
from restabench.specs.downloads import Downloads
from restabench.specs.fields import Delay, Layer, Name, OneOrMore
from restabench.specs.model_choice import ModelChoice
from restabench.specs.yaml_loader import StrictModel, build_field_error

# The side file of both kinds: their word lists and highlighted texts.
VIEWS_FILE = "views.json"


class TrainingSettings(StrictModel):
    """How a rating model is trained."""

    hidden_units: Annotated[int, Field(ge=1, le=64)] = 5
    """The size of the hidden layer."""
    min_count: Annotated[int, Field(ge=1)] = 10
    """How often the training reviews must hold a word or phrase for it to be a term."""
    phrase_passes: Annotated[int, Field(ge=0, le=4)] = 2
    """Each pass joins pairs, so 2 find phrases of up to four words, and 0 keeps single words."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Determines which reviews are held out, the initial weights, and the order of training."""


def parse_training_settings(settings: Mapping[str, int]) -> TrainingSettings:
    """Validate `settings` from options or keyword arguments, which have no file and line."""
    try:
        return TrainingSettings.model_validate(settings)
    except ValidationError as error:
        detail = error.errors()[0]
        prefix = "".join(f"{name} is {detail['input']!r}. " for name in detail["loc"])
        message = f"{prefix}{detail['msg'].rstrip('.')}.".replace("?.", "?")
        raise RestabenchError(message) from error


class Influence(TrainingSettings, Spec):
    """A small network predicts ratings from reviews, and its gradients say which words count."""

    scope: ClassVar[Scope] = "dataset"
    dataset_kinds: ClassVar[tuple[str, ...]] = ("reviews",)
    uses_torch: ClassVar[bool] = False

    kind: Literal["influence"]
    datasets: OneOrMore[Name] = ["demo-reviews"]
    """Where the spec runs when neither a suite nor an option names a dataset."""

    @property
    def reported_metrics(self) -> list[str]:
        return ["r", "r2", "mae", "mae_baseline"]

    def describe_dataset(self, dataset: Any) -> DatasetRecord:
        settings = dataset.settings.model_dump(include={"simulated", "text_restricted"})
        return DatasetRecord(dataset.reviews.digest, {**settings, "notes": dataset.reviews.notes})


class BrainInfluence(ModelSpec, RegionalSpec):
    """Which words drive each region's predicted response, where it is predicted above chance."""

    # `text_restricted` determines the side files.
    dataset_settings: ClassVar[frozenset[str]] = Spec.dataset_settings | {"text_restricted"}
    uses_live_model: ClassVar[bool] = True

    kind: Literal["brain-influence"]
    layers: OneOrMore[Layer] = ["middle"]
    """One layer: `emb`, `L0`, `L1` ..., `first` (L0), `middle` or `last`."""
    regions: OneOrMore[Name] = ["all", "each"]
    """`all` (every voxel), `each` (every named region), `top-16` (or any number), or names."""
    delays_s: OneOrMore[Delay] = ENCODING_DELAYS_S
    """The delays at which each unit's vector enters the design, rounded to scans."""

    @model_validator(mode="after")
    def _check_single_layer_and_context(self) -> Self:
        if len(self.context) > 1:
            raise build_field_error(("context",), "influence is traced at one context. Keep one.")
        if len(self.layers) > 1 or self.layers[0] in ("all", "surprisal"):
            message = "influence is traced through one layer. Name one, such as 'middle'."
            raise build_field_error(("layers",), message)
        return self

    @property
    def reported_metrics(self) -> list[str]:
        return ["r", "r_nuisance", "gain", "p"]

    def get_baselines(self, models: Sequence[ModelChoice]) -> list[ModelChoice]:
        return []  # the controls read no words


class ReviewCard(StrictModel):
    """Texts, each with a rating."""

    name: Name
    """Its name in results, and its directory under `RESTABENCH_DATA` if it has downloads."""
    kind: Literal["reviews"]
    """Rated texts, for the `influence` kind of spec."""
    reader: Literal["table", "imdb", "synthetic"] = "table"
    """`table` reads `file`. The others read or generate one dataset."""
    file: Name | None = None
    """A CSV or TSV file with one review in each row, as a path from the card."""
    text: Name = "text"
    """The column of texts."""
    rating: Name = "rating"
    """The column of ratings."""
    simulated: bool = False
    """Whether the reviews are simulated. Every view then labels them so."""
    text_restricted: bool = False
    """If true, no result, side file or report holds any of the text, or any of its words."""
    description: str = ""
    """A sentence for lists and reports."""
    license: str = ""
    """The terms of the data."""
    citation: str = ""
    """Whom to credit."""
    downloads: Downloads | None = None
    """Where the files of a published dataset come from."""

    @model_validator(mode="after")
    def _check_reader(self) -> Self:
        if self.reader == "table" and not self.file:
            raise build_field_error(("file",), "the card has no 'file'. Name the table of reviews.")
        if self.reader == "imdb" and not self.downloads:
            raise build_field_error(
                ("reader",), "this reader takes its files from 'downloads'. Add it."
            )
        if self.reader == "synthetic" and not self.simulated:
            raise build_field_error(
                ("reader",), "these reviews are simulated. Add 'simulated: true'."
            )
        return self


type ReviewFile = CardFile[ReviewCard]
