"""Finding the checkpoints of a training run, and the step of each."""

import re
from pathlib import Path

_MODEL_CONFIG_FILES = ("config.json", "adapter_config.json")
_DIRECTORY_NAME = re.compile(r"(?:checkpoint|step)[-_]?(\d+)")
# As in `step1000`, `stage1-step1000-tokens5B`, `step_20k` and `1000`.
_REVISION_STEP = re.compile(
    r"(?:(?:steps?|checkpoint|ckpt|iter)[-_]?|^(?=\d+k?$))(\d+)(k?)(?![a-z\d]|\.\d)", re.IGNORECASE
)


def list_checkpoint_directories(directory: Path) -> list[tuple[int, Path]]:
    """List each subdirectory `checkpoint-N` or `step-N` of `directory` with its N, in order."""
    matches = ((_DIRECTORY_NAME.fullmatch(path.name), path) for path in directory.glob("*/"))
    return sorted((int(match[1]), path) for match, path in matches if match)


def has_model_config(directory: Path) -> bool:
    """Return whether a model or an adapter is saved in `directory` itself."""
    return any((directory / name).is_file() for name in _MODEL_CONFIG_FILES)


def is_series_directory(directory: Path) -> bool:
    """Return whether `directory` has checkpoints, and is not itself a model."""
    return not has_model_config(directory) and bool(list_checkpoint_directories(directory))


def is_model_directory(directory: Path) -> bool:
    """Return whether `directory` has a model or a series of them."""
    return has_model_config(directory) or is_series_directory(directory)


def parse_step(revision: str) -> int | None:
    """Return the training step that the name `revision` states, or None if it states none."""
    if (match := _REVISION_STEP.search(revision)) is None:
        return None
    return int(match[1]) * (1000 if match[2] else 1)
