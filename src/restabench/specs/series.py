"""Expanding a reference to a training run into one model for each of its checkpoints."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from restabench.errors import RestabenchError
from restabench.specs.checkpoints import list_checkpoint_directories
from restabench.specs.model_choice import ModelChoice, SeriesPoint, find_model_or_series

# Selects the checkpoints of a directory that also has the final model.
CHECKPOINT_PATTERN = "checkpoint-*"

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")


def find_models(reference: str | Path, base: Path | None = None) -> list[ModelChoice]:
    """Like `find_model`, but return each checkpoint if `reference` is a series.

    A series is a directory of `checkpoint-N`, a card with such a `source`, or one with `revisions`.
    A relative path starts from `base`.
    """
    if Path(reference).name == CHECKPOINT_PATTERN:
        run = find_model_or_series(Path(reference).parent, base)
        return _expand_directory(replace(run, argument=f"{run.argument}/{CHECKPOINT_PATTERN}"))
    model = find_model_or_series(reference, base)
    if not model.is_series:
        return [model]
    checkpoints = _expand_revisions(model) if model.card.revisions else _expand_directory(model)
    if model.card.role == "twin":  # no twin reads the weights, so one stands for all
        first = checkpoints[0]
        return [replace(first.rename(model.name), point=None)]
    return checkpoints


def list_final_models(models: Sequence[ModelChoice]) -> list[ModelChoice]:
    """Return `models` without those checkpoints that another of their series follows."""
    final = {model.point.series: model for model in models if model.point}
    return [model for model in models if not model.point or final[model.point.series] is model]


def _expand_revisions(series: ModelChoice) -> list[ModelChoice]:
    if Path(series.card.source).is_absolute():
        raise RestabenchError(
            f"{series.argument}: 'revisions' are for a hub id, but 'source' is a directory. "
            "Remove 'revisions', and name its checkpoints `checkpoint-N`."
        )
    return [
        _create_checkpoint(series, step, f"@{revision}", revision=revision, revisions=None)
        for revision, step in sorted(series.card.revision_steps.items(), key=lambda x: x[1])
    ]


def _expand_directory(series: ModelChoice) -> list[ModelChoice]:
    directory = Path(series.card.source)
    if not (directory.is_absolute() and (matches := list_checkpoint_directories(directory))):
        raise RestabenchError(f"{series.argument}: no `checkpoint-N` directories. Check the path.")
    paths: dict[int, Path] = {}
    checkpoints = []
    for step, path in matches:
        if paths.setdefault(step, path) != path:
            raise RestabenchError(
                f"{series.argument}: {paths[step].name} and {path.name} have one step. Remove one."
            )
        tokenizer = series.card.tokenizer
        # A training script may save the tokenizer once, next to its checkpoints.
        if not tokenizer and not _has_tokenizer(path) and _has_tokenizer(directory):
            tokenizer = str(directory)
        checkpoints.append(
            _create_checkpoint(series, step, f"/{path.name}", source=str(path), tokenizer=tokenizer)
        )
    return checkpoints


def _has_tokenizer(directory: Path) -> bool:
    return any((directory / name).is_file() for name in _TOKENIZER_FILES)


def _create_checkpoint(
    series: ModelChoice, step: int, name_suffix: str, **card_keys: str | None
) -> ModelChoice:
    name = series.name.rstrip("/") + name_suffix
    card = series.card.model_copy(update={"name": name, **card_keys})
    return replace(series, card=card, point=SeriesPoint(series.name, step))
