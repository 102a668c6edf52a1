"""Start-up times, and the default suite through pytest, the command line and the Python API."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from perf.baseline import DEFAULT_BASELINE, locate_baseline
from perf.timing import (
    PYTEST_COMMAND,
    RESTABENCH_COMMAND,
    ResourceUsage,
    Row,
    build_usage_row,
    time_command,
)
from restabench.paths import get_bundled_directory

SUITE_DIRECTORY = get_bundled_directory("benchmark")
RUN_COMMAND = (*RESTABENCH_COMMAND, "run", "--strict")
SCORE_SCRIPT = "import restabench; restabench.score('distilbert/distilgpt2', 'alice2016', 'delay')"
STARTUP_REPEAT_COUNT = 3


def run_timings(baseline: str = DEFAULT_BASELINE) -> Iterator[Row]:
    """Yield a row for each command and each state of the cache, and one against `baseline`."""
    yield from _time_startup()
    with TemporaryDirectory() as directory:
        yield from _time_default_suite(Path(directory), baseline)


def _time_startup() -> Iterator[Row]:
    commands = {
        "`restabench --help`": [*RESTABENCH_COMMAND, "--help"],
        "`restabench list`": [*RESTABENCH_COMMAND, "list"],
        "`pytest --collect-only benchmark/`": [*PYTEST_COMMAND, "--collect-only", SUITE_DIRECTORY],
    }
    for workload, command in commands.items():
        fastest = min(time_command(command) for _ in range(STARTUP_REPEAT_COUNT))
        yield build_usage_row(workload, fastest, "1 s")


def _time_default_suite(directory: Path, baseline: str) -> Iterator[Row]:
    cache_directory, output_directory = directory / "cache", directory / "resta-results"
    pytest_command = [*PYTEST_COMMAND, SUITE_DIRECTORY, "--resta-strict"]
    score_command = [sys.executable, "-c", SCORE_SCRIPT]

    def time_workload(workload: str, command: Sequence[str | Path], target: str = "") -> Row:
        usage = time_command(command, {"RESTABENCH_CACHE": str(cache_directory)}, directory)
        return build_usage_row(workload, usage, target)

    time_command(score_command)  # downloads the weights
    usage = time_command(pytest_command, {"RESTABENCH_CACHE": str(cache_directory)}, directory)
    yield _compare_with_baseline(usage, directory, baseline)
    yield time_workload("`pytest benchmark/`, full cache and results", pytest_command, "10 s")
    yield time_workload("`restabench run`, full cache and results", RUN_COMMAND)
    shutil.rmtree(output_directory)
    workload = "`pytest benchmark/`, full cache, new output directory"
    yield time_workload(workload, pytest_command, "10 s")

    workload = "`restabench.score` of `delay` on Alice, with Python's start-up"
    yield time_workload(f"{workload}, full cache", score_command)
    shutil.rmtree(cache_directory)
    yield time_workload(f"{workload}, empty cache", score_command)


def _compare_with_baseline(usage: ResourceUsage, directory: Path, baseline: str) -> Row:
    """Compare `usage`, that of the default suite, with the default suite of `baseline`."""
    source = locate_baseline(baseline, directory)
    environment = {"RESTABENCH_CACHE": str(directory / "baseline-cache"), "PYTHONPATH": str(source)}
    command = [*PYTEST_COMMAND, source.parent / "benchmark", "--resta-strict"]
    (working_directory := directory / "baseline-run").mkdir()
    baseline_s = time_command(command, environment, working_directory).duration_s
    return build_usage_row("`pytest benchmark/`, empty cache", usage)._replace(
        peer=f"{baseline}, {baseline_s:.1f} s",
        result=f"{usage.duration_s / baseline_s:.2f} times as long",
        target="1.3",
    )
