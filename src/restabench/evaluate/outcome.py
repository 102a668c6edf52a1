"""How a job ended."""

from pathlib import Path
from typing import Literal, NamedTuple

# `unavailable` is a skip that is highlighted: the dataset could not be obtained.
Status = Literal["passed", "failed", "skipped", "unavailable"]


class Outcome(NamedTuple):
    """`message` explains a failure or a skip. `result_path` is set if a result was stored.

    `scope` has the names of the job's spec, dataset, model and other model, if it is valid.
    """

    status: Status
    message: str = ""
    result_path: Path | None = None
    scope: tuple[str, str, str | None, str | None] | None = None
