"""pytest collection: a spec file is a test file, and each of its jobs is a test."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from restabench.errors import RestabenchError
from restabench.evaluate.job import InvalidJob, Job, get_execution_order
from restabench.evaluate.outcome import Outcome
from restabench.evaluate.plan import Planner
from restabench.runner.terminal_summary import encode_outcome, get_output_directory

if TYPE_CHECKING:
    from restabench.evaluate.evaluator import Evaluator


class BenchmarkPlugin:
    """The planner and evaluator that all tests of one pytest session share.

    It is registered only once a spec file, a model or a dataset is given.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        models = config.option.resta_model or []
        datasets = config.option.resta_dataset or []
        try:
            self._planner = Planner.from_references(
                models, datasets, config.invocation_params.dir, config.option.resta_precision
            )
        except RestabenchError as error:
            raise pytest.UsageError(str(error)) from error
        self._jobs_by_path: dict[Path, list[Job | InvalidJob]] = {}
        self._selected_jobs: list[Job | InvalidJob] = []
        self._evaluator: Evaluator | None = None

    def create_collector(self, path: Path, parent: pytest.Collector) -> pytest.File:
        """Create the collector of the spec file `path`, as a child of `parent`."""
        return SpecCollector.from_parent(parent, path=path, plugin=self)

    def plan_jobs(self, path: Path, is_requested: bool) -> list[Job | InvalidJob]:
        """Return the jobs of the file `path`. An `on_request` suite needs `is_requested`."""
        if path not in self._jobs_by_path:
            self._jobs_by_path[path] = self._planner.plan(path, with_requested=is_requested)
        return self._jobs_by_path[path]

    def evaluate_job(self, job: Job | InvalidJob) -> Outcome:
        """Evaluate `job`. The first call creates the evaluator, which collection does not need."""
        if self._evaluator is None:
            self._evaluator = self._create_evaluator()
        return self._evaluator.evaluate(job, self._config.option.resta_strict)

    def _create_evaluator(self) -> Evaluator:
        if worker_input := getattr(self._config, "workerinput", None):
            from restabench.runner.processes import configure_worker

            configure_worker(int(worker_input["workerid"].removeprefix("gw")))
        from restabench.evaluate.evaluator import Evaluator

        output_directory = get_output_directory(self._config)
        return Evaluator(self._selected_jobs, output_directory, self._config.option.resta_device)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Sort the jobs in `items` into execution order. Other tests keep their positions."""
        if self._config.option.resta_model and not self._jobs_by_path:
            raise pytest.UsageError(
                "a model was given, but no spec. Name a suite or a spec: pytest benchmark/ ..."
            )
        positions = [index for index, item in enumerate(items) if isinstance(item, JobItem)]
        job_items = [item for item in items if isinstance(item, JobItem)]
        order = get_execution_order([item.job for item in job_items])
        for position, job_index in zip(positions, order, strict=True):
            items[position] = job_items[job_index]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._selected_jobs = [item.job for item in session.items if isinstance(item, JobItem)]

    def pytest_sessionfinish(self) -> None:
        if self._evaluator is not None:
            self._evaluator.close()


class SpecCollector(pytest.File):
    """Collects the jobs of one spec or suite file."""

    def __init__(self, *, plugin: BenchmarkPlugin, **options: Any) -> None:
        super().__init__(**options)
        self._plugin = plugin

    def collect(self) -> Iterator[pytest.Item]:
        for job in self._plugin.plan_jobs(self.path, self.session.isinitpath(self.path)):
            # The default node id of pytest 9.2 is not matched by --lf.
            node_id = f"{self.nodeid}::{job.name}"
            yield JobItem.from_parent(
                self, job=job, plugin=self._plugin, name=job.name, nodeid=node_id
            )


class JobItem(pytest.Item):
    """The test that evaluates one job."""

    def __init__(self, *, job: Job | InvalidJob, plugin: BenchmarkPlugin, **options: Any) -> None:
        super().__init__(**options)
        self.job = job
        self._plugin = plugin

    def runtest(self) -> None:
        with self._suspend_capture():
            outcome = self._plugin.evaluate_job(self.job)
        self.user_properties += encode_outcome(outcome)
        if outcome.status == "failed":
            pytest.fail(outcome.message, pytrace=False)
        if outcome.status != "passed":
            pytest.skip(outcome.message)

    def _suspend_capture(self) -> AbstractContextManager[None]:
        """Let progress bars reach the terminal, except in an xdist worker."""
        capture_manager = self.config.pluginmanager.getplugin("capturemanager")
        if capture_manager is None or hasattr(self.config, "workerinput"):
            return nullcontext()
        return capture_manager.global_and_fixture_disabled()

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, RestabenchError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style or "short")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
