"""Timing the same specs with this source and with an earlier release, each with its own cache."""

import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import yaml

from perf.devices import SIMULATED_DEVICE
from perf.scoring import ScoringReport, build_environment, time_scoring
from perf.timing import Row

DEFAULT_BASELINE = "e614bc1"
# The baseline is stopped at this multiple of the target speedup, which is then a lower bound.
TIMEOUT_FACTOR = 1.5

_REPOSITORY = Path(__file__).parent.parent
# These use only the public interface, so that any release can run them.
_EXTRACTION_SCRIPT = """
import sys, restabench
model, dataset, spec = sys.argv[1:]
restabench.score(model, dataset, spec)
"""
_SCORING_SCRIPT = """
import sys, restabench
model, dataset, suite, device = sys.argv[1:]
restabench.score(model, dataset, suite, device=device)
"""


def time_against_baseline(
    workload: str,
    directory: Path,
    model: str,
    dataset: str,
    specs: Sequence[str],
    contexts: Sequence[int | str],
    target_speedup: float,
    device: str,
    baseline: str,
) -> tuple[Row, ScoringReport]:
    """Time a process that scores `model` on `dataset`, with this source and with `baseline`.

    Parameters
    ----------
    workload : the description in the row
    directory : holds the data, and gets the caches
    model, dataset, specs : names or paths. The specs run as one suite.
    contexts : the features of these contexts are extracted beforehand
    target_speedup : the expected speedup on a CPU
    device : as in `--device`. The baseline is timed only on a CPU.
    baseline : a git revision, or the directory that holds its package `restabench`
    """
    environment = build_environment(directory)
    _extract_features(directory, model, dataset, contexts, environment)
    report = time_scoring(directory, model, dataset, specs, as_suite=True, device=device)
    duration_s, memory_gib = report.usage
    durations = ", ".join(f"{spec} {x.duration_s:.1f}" for spec, x in report.summaries.items())
    measurement = f"{duration_s:.1f} s ({durations}), {memory_gib:.2f} GiB, {device}"
    if device == SIMULATED_DEVICE:
        return Row(workload, measurement, "", "ran at a small size"), report
    if device == "cuda":
        return Row(workload, measurement, "", f"{duration_s:.1f} s"), report

    environment["RESTABENCH_CACHE"] += "-baseline"
    environment["PYTHONPATH"] = str(locate_baseline(baseline, directory))
    _extract_features(directory, model, dataset, contexts, environment)
    suite = {"kind": "suite", "runs": [{"dataset": dataset, "specs": list(specs)}]}
    arguments = [model, dataset, _write_spec(directory, suite), device]
    start, timeout_s = time.perf_counter(), TIMEOUT_FACTOR * target_speedup * duration_s
    try:
        _run_script(_SCORING_SCRIPT, arguments, environment, timeout_s)
        bound = ""
    except subprocess.TimeoutExpired:
        bound = "over "
    baseline_s = time.perf_counter() - start
    peer, result = f"{baseline}, {bound}{baseline_s:.1f} s", baseline_s / duration_s
    target = f"{target_speedup:g}x"
    return Row(workload, measurement, peer, f"{bound}{result:.1f}x", target), report


def locate_baseline(baseline: str, directory: Path) -> Path:
    """Return the directory that holds the package of `baseline`, exported to `directory`."""
    if Path(baseline, "restabench").is_dir():
        return Path(baseline).resolve()
    archive = subprocess.check_output(["git", "archive", baseline], cwd=_REPOSITORY)
    with tarfile.open(fileobj=BytesIO(archive)) as file:
        file.extractall(directory / "baseline")
    return directory / "baseline" / "src"


def _extract_features(
    directory: Path,
    model: str,
    dataset: str,
    contexts: Sequence[int | str],
    environment: dict[str, str],
) -> None:
    # `stability` reads no responses, and the cache keeps all layers whichever are requested.
    spec = {"kind": "stability", "context": list(contexts), "layers": ["first", "last"]}
    _run_script(_EXTRACTION_SCRIPT, [model, dataset, _write_spec(directory, spec)], environment)


def _write_spec(directory: Path, content: dict[str, object]) -> str:
    path = directory / f"timed-{content['kind']}.resta.yaml"
    path.write_text(yaml.safe_dump(content))
    return str(path)


def _run_script(
    script: str,
    arguments: Sequence[str],
    environment: dict[str, str],
    timeout_s: float | None = None,
) -> None:
    command = [sys.executable, "-c", script, *arguments]
    subprocess.run(command, env={**os.environ, **environment}, timeout=timeout_s, check=True)
