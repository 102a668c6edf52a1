"""The schema of suites."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from restabench.specs.fields import Name, OneOrMore
from restabench.specs.yaml_loader import StrictModel, build_field_error


class SuiteRun(StrictModel):
    dataset: Name
    """A dataset's name, or a card's path relative to this file."""
    specs: OneOrMore[Name]
    """Names of specs, or their paths relative to this file."""


class SuiteIndex(StrictModel):
    """The mean over datasets of 100 times a score, divided by that dataset's scale."""

    metric: Name
    """The metric that is averaged."""
    method_version: int
    """The method version with which the scales were measured."""
    scales: Annotated[dict[Name, Annotated[float, Field(gt=0)]], Field(min_length=1)]
    """For each dataset, the score that counts as 100."""


class Suite(StrictModel):
    """Which specs run on which datasets."""

    kind: Literal["suite"]
    description: str = ""
    """A sentence for lists."""
    on_request: bool = False
    """If true, pytest runs this file only when it is named, and not as part of its directory."""
    include: list[Name] = []
    """Other suites to run first: their names, or paths relative to this file."""
    runs: list[SuiteRun] = []
    """Datasets, each with its specs."""
    index: SuiteIndex | None = None
    """A ranking over several datasets. Only that of a bundled suite is reported."""

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not self.runs and not self.include:
            raise build_field_error(("runs",), "a suite requires an entry in 'runs' or 'include'.")
        return self
