"""A job: one spec in one scope. It is one test, and produces one result file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from restabench.analyses.specs import Spec
from restabench.evaluate.spec_files import SpecFile
from restabench.specs.catalog import AnyDatasetFile, format_argument
from restabench.specs.dataset_settings import DatasetSettings
from restabench.specs.feature_request import OTHER_ROLE
from restabench.specs.model_choice import ModelChoice


class LoadedDataset(NamedTuple):
    """A `dataset` in memory, in place of a card's file. `card` has its settings."""

    card: DatasetSettings
    dataset: Any
    path: None = None


type DatasetChoice = AnyDatasetFile | LoadedDataset


@dataclass(frozen=True, eq=False)
class Job:
    """`other` is the second model of a pair. `is_baseline` marks an added control or twin."""

    spec_file: SpecFile
    dataset: DatasetChoice
    model: ModelChoice | None = None
    other: ModelChoice | None = None
    is_baseline: bool = False

    @property
    def spec(self) -> Spec:
        return self.spec_file.spec

    @property
    def scope(self) -> tuple[str, str, str | None, str | None]:
        """The names of the spec, the dataset, the model and the other model."""
        model, other = (choice.name if choice else None for choice in (self.model, self.other))
        return self.spec_file.name, self.dataset.card.name, model, other

    @property
    def name(self) -> str:
        """The test's name, such as `delay[alice2016-gpt2]`."""
        spec, *parameters = self.scope
        return f"{spec}[{'-'.join(filter(None, parameters))}]"

    @property
    def spec_argument(self) -> str:
        """The command-line argument that selects the spec, or its name if it has no file."""
        return format_argument(path) if (path := self.spec_file.path) else self.spec_file.name

    @property
    def dataset_argument(self) -> str:
        """The command-line argument that selects the dataset, or its name if it has no file."""
        return format_argument(path) if (path := self.dataset.path) else self.dataset.card.name

    @property
    def has_input_in_memory(self) -> bool:
        """Whether the spec, the dataset or a model is a Python object, which no command names."""
        has_files = self.spec_file.path and self.dataset.path
        return not has_files or any(model.loaded for model in self.models.values())

    @cached_property
    def models(self) -> Mapping[str, ModelChoice]:
        """Every model that the job requires, by role."""
        if self.model is None:
            return {}
        models = self.spec.get_models(self.model, self.spec_file.directory)
        return {**models, OTHER_ROLE: self.other} if self.other else models


@dataclass(frozen=True)
class InvalidJob:
    """An error found during planning. It fails like a job, so that the other jobs still run."""

    name: str
    message: str


def get_execution_order(jobs: Sequence[Job | InvalidJob]) -> list[int]:
    """Return indices that group `jobs` by model, after those that have none."""
    names = [job.model.name if isinstance(job, Job) and job.model else None for job in jobs]
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys([None, *names]))}
    return sorted(range(len(jobs)), key=lambda i: ranks[names[i]])
