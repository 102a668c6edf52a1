"""Resolving a user's reference to a model: a card, a directory, a hub id or a Python object."""

import re
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from restabench.errors import RestabenchError
from restabench.registries.families import FAMILIES
from restabench.specs.catalog import find_yaml, format_argument, list_bundled_files, resolve_path
from restabench.specs.checkpoints import is_series_directory
from restabench.specs.model_card import ALL_CONTROLS, TWIN_SUFFIX, ModelCard
from restabench.specs.yaml_loader import read_yaml

DEFAULT_MODEL = "distilbert/distilgpt2"

_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
# `torch.compile` and data parallelism wrap a network in these classes.
_WRAPPER_CLASS_NAMES = ("OptimizedModule", "DataParallel", "DistributedDataParallel")


class SeriesPoint(NamedTuple):
    """The name of a checkpoint's `series`, and its training `step`."""

    series: str
    step: int


@dataclass(frozen=True, eq=False)
class ModelChoice:
    """A model that the user selected.

    card : its card, with absolute paths
    argument : the value of `--model` that selects it again
    is_named_after_directory : whether it has no card file, so that its name is a path
    loaded : the model and its tokenizer, if they are objects in memory
    card_path : the absolute path of its card file, if it has one
    point : its series and step, if it was selected as a checkpoint of a series
    """

    card: ModelCard
    argument: str
    is_named_after_directory: bool = False
    loaded: tuple[Any, Any] | None = None
    card_path: Path | None = None
    point: SeriesPoint | None = None

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def has_twin(self) -> bool:
        return self.card.has_twin and not self.loaded

    @property
    def is_series(self) -> bool:
        """Whether this stands for several checkpoints, which `series.find_models` lists."""
        source = Path(self.card.source)
        is_local = self.card.family == "huggingface" and source.is_absolute()
        return bool(self.card.revisions) or (is_local and is_series_directory(source))

    def rename(self, name: str) -> ModelChoice:
        """Return this model with `name` as its name in results."""
        return replace(self, card=self.card.model_copy(update={"name": name}))

    def override_precision(self, precision: str | None) -> ModelChoice:
        """Return this model at `precision`. It is unchanged for None, or if it cannot be cast."""
        if not precision or self.loaded or "precision" not in FAMILIES[self.card.family].card_keys:
            return self
        return replace(self, card=self.card.model_copy(update={"precision": precision}))

    def create_twin(self) -> ModelChoice:
        """Create the untrained twin: the same model with random weights."""
        if not self.has_twin:
            raise RestabenchError(
                f"{self.name} has no untrained twin: its weights cannot be reinitialized."
            )
        name = (self.point.series if self.point else self.name) + TWIN_SUFFIX
        card = self.card.model_copy(update={"name": name, "random_seed": 0})
        return replace(self, card=card, argument=self.argument + TWIN_SUFFIX, point=None)


def find_model(reference: str | Path, base: Path | None = None) -> ModelChoice:
    """Find a model without loading it.

    Parameters
    ----------
    reference : a control, a directory, a card's name or path, or a hub id. With the suffix
        `-untrained`, the twin of that model.
    base : the directory that a relative path starts from. None is the working directory.
    """
    if (model := find_model_or_series(reference, base)).is_series:
        raise RestabenchError(
            f"{str(reference)!r} is a series of checkpoints, but one model is required here. "
            "Name the directory of one checkpoint, or a card with one `revision`."
        )
    return model


def find_model_or_series(reference: str | Path, base: Path | None = None) -> ModelChoice:
    """Like `find_model`, with the same `reference` and `base`, but accept a series."""
    text = str(reference)
    path = resolve_path(reference, base)
    bundled_cards = list_bundled_files("models")
    if text in ALL_CONTROLS:
        return ModelChoice(ModelCard(name=text, family="control", source=text), text)
    if (path / "config.json").is_file() or (path.is_dir() and text not in bundled_cards):
        name = _name_directory(path)
        card = ModelCard(name=name, source=str(path))
        return ModelChoice(card, name, is_named_after_directory=True)
    if text in bundled_cards or path.suffix.lower() in (".yaml", ".yml"):
        path = find_yaml(reference, base, "model", bundled_cards)
        card = read_yaml(path).parse(ModelCard)
        card = _resolve_card_paths(card, path.parent)
        return ModelChoice(card, format_argument(path), card_path=path.absolute())
    if text.endswith(TWIN_SUFFIX):
        return find_model_or_series(text.removesuffix(TWIN_SUFFIX), base).create_twin()
    if path.is_file():
        raise RestabenchError(
            f"{text!r} is a file. Give the model's directory, or write a card with this file as "
            "its `source` (for word vectors, with `family: static`)."
        )
    if not _HUB_ID.fullmatch(text):
        raise RestabenchError(
            f"{text!r} is not a directory, card or hub id. Check the path, or see "
            "`restabench list`."
        )
    return ModelChoice(ModelCard(name=text, source=text), text)


def resolve_model(model: Any, tokenizer: Any = None) -> ModelChoice:
    """Find a model as `find_model` does, or wrap one that is in memory.

    Parameters
    ----------
    model : a reference for `find_model`, an object with a `represent` method, a torch module,
        or a pair of a torch module and its tokenizer
    tokenizer : the tokenizer of a torch module
    """
    if isinstance(model, str):
        return find_model(model)
    if isinstance(model, PathLike):
        return find_model(Path(model))
    if isinstance(model, tuple | list) and len(model) == 2:
        model, tokenizer = model
    if not hasattr(model, "represent") and (tokenizer is None or not hasattr(model, "forward")):
        raise RestabenchError(
            "a loaded model must be a torch module with its tokenizer, as (model, tokenizer), or "
            f"an object with a `represent` method, got only a {type(model).__name__}."
        )
    while type(model).__name__ in _WRAPPER_CLASS_NAMES:
        model = next(model.children())
    name, family = type(model).__name__, "python"
    if hasattr(model, "config") and hasattr(model, "get_input_embeddings"):
        name, family = model.config.name_or_path or name, "huggingface"
    card = ModelCard.model_construct(name=name, family=family, source=name)
    return ModelChoice(card, name, loaded=(model, tokenizer))


def resolve_source(source: str, base: Path | None) -> str:
    """Return `source` if it is a hub id, and otherwise its absolute path, starting from `base`."""
    path = resolve_path(source, base)
    return str(path) if path.is_dir() or not _HUB_ID.fullmatch(source) else source


def _name_directory(path: Path) -> str:
    # The relative path keeps runs/a/final and runs/b/final apart.
    is_below_cwd = path.is_relative_to(Path.cwd()) and path != Path.cwd()
    name = path.relative_to(Path.cwd()).as_posix() if is_below_cwd else path.name
    is_reserved = name in ALL_CONTROLS or name.endswith(TWIN_SUFFIX)
    return f"{name}/" if is_reserved else name


def _resolve_card_paths(card: ModelCard, base: Path) -> ModelCard:
    updates: dict[str, Any] = {}
    match FAMILIES[card.family].source_type:
        case "hub":
            updates["source"] = resolve_source(card.source, base)
        case "class":
            module_name, _, class_name = card.source.rpartition(":")
            if module_name.endswith(".py"):
                updates["source"] = f"{resolve_path(module_name, base)}:{class_name}"
        case "path" if not card.downloads:
            updates["source"] = str(resolve_path(card.source, base))
    if card.tokenizer:
        updates["tokenizer"] = resolve_source(card.tokenizer, base)
    if card.depends_on:
        updates["depends_on"] = [str(resolve_path(path, base)) for path in card.depends_on]
    return card.model_copy(update=updates)
