"""Checking the arguments that several functions share."""

from os import PathLike
from typing import TYPE_CHECKING

from restabench.errors import RestabenchError, format_suggestion

if TYPE_CHECKING:
    from restabench.datasets.dataset import Dataset

# A bundled name, or a path.
Reference = str | PathLike[str]


def check_choice(parameter: str, value: str, *choices: str) -> None:
    """Raise unless `value`, the argument of `parameter`, is one of `choices`."""
    if value not in choices:
        hint = format_suggestion(value, choices)
        raise RestabenchError(f"unknown {parameter} {value!r}. {hint}")


def resolve_dataset(dataset: Dataset | Reference) -> Dataset:
    """Return `dataset`, or else load the one that it names."""
    from restabench.datasets.dataset import Dataset
    from restabench.datasets.loading import load_dataset
    from restabench.specs.catalog import find_dataset

    if isinstance(dataset, str | PathLike):
        return load_dataset(find_dataset(str(dataset)))
    if not isinstance(dataset, Dataset):
        raise RestabenchError(
            f"dataset must be a name, a card's path or a Dataset, got a {type(dataset).__name__}. "
            "For arrays, see `Dataset.from_trials`."
        )
    return dataset
