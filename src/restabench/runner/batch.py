"""A run outside pytest: its options, its jobs, and their execution in this process."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from restabench.evaluate.job import InvalidJob, Job, get_execution_order
from restabench.evaluate.outcome import Outcome
from restabench.evaluate.plan import Planner
from restabench.specs.series import find_models


class FinishedJob(NamedTuple):
    name: str
    outcome: Outcome


@dataclass(frozen=True)
class Batch:
    """The options of a run. They are picklable, and let another process rebuild the same plan.

    Parameters
    ----------
    specs : the names or paths of specs and suites
    models : the names, paths or hub ids of models. If empty, the default model is used.
    datasets : the names or paths of datasets. If any are given, they replace those of `specs`.
    output_directory : where results are written
    device : "auto", "cpu", "cuda" or "mps"
    strict : whether an unavailable dataset is a failure instead of a skip
    precision : if set, it replaces the precision of the models' cards
    """

    specs: Sequence[str]
    models: Sequence[str]
    datasets: Sequence[str]
    output_directory: Path
    device: str = "auto"
    strict: bool = False
    precision: str | None = None

    def plan(self) -> list[Job | InvalidJob]:
        """Return the jobs in execution order."""
        planner = Planner.from_references(self.models, self.datasets, precision=self.precision)
        jobs = [job for spec in self.specs for job in planner.plan(spec)]
        return [jobs[index] for index in get_execution_order(jobs)]

    def count_models(self) -> int:
        """Count the models that were named, and each checkpoint of a series as one."""
        return sum(len(find_models(model)) for model in self.models)

    def run(self, job_names: Sequence[str] | None = None) -> Iterator[FinishedJob]:
        """Evaluate the jobs named in `job_names`, by default all, and yield each when it ends."""
        from restabench.evaluate.evaluator import Evaluator

        jobs = [job for job in self.plan() if job_names is None or job.name in job_names]
        with closing(Evaluator(jobs, self.output_directory, self.device)) as evaluator:
            for job in jobs:
                yield FinishedJob(job.name, evaluator.evaluate(job, self.strict))

    def run_group(self, job_names: Sequence[str]) -> list[FinishedJob]:
        """Evaluate the jobs named in `job_names`. This is the entry point of a worker process."""
        return list(self.run(job_names))

    def fail_jobs(self, job_names: Sequence[str], reason: str) -> list[FinishedJob]:
        """Mark `job_names` as failed, because their worker terminated with `reason`."""
        message = f"{reason}\nRun the command again to resume."
        scopes = {job.name: job.scope for job in self.plan() if isinstance(job, Job)}
        return [
            FinishedJob(name, Outcome("failed", message, scope=scopes.get(name)))
            for name in job_names
        ]

    def group_job_names(self) -> list[list[str]]:
        """Partition the job names by dataset and model.

        The controls of a dataset share one group with its jobs that have no model.
        """
        groups: dict[tuple[str, str | None] | None, list[str]] = {}
        for job in self.plan():
            key = _get_group_key(job) if isinstance(job, Job) else None
            groups.setdefault(key, []).append(job.name)
        return list(groups.values())


def _get_group_key(job: Job) -> tuple[str, str | None]:
    _, dataset_name, model_name, _ = job.scope
    if job.model is not None and job.model.card.family == "control":
        return dataset_name, None
    return dataset_name, model_name
