"""Timing specs in a subprocess, so that its peak memory excludes the generation of the data."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from perf.timing import ResourceUsage, time_command


class SpecSummary(NamedTuple):
    """The time of one spec, and the values that its scores are checked by.

    Attributes
    ----------
    duration_s : the time to compute the table of scores
    metric_means : the mean score of each metric
    peak_delay_s : the delay with the highest mean `rsa_lag`, or None if there is none
    """

    duration_s: float
    metric_means: dict[str, float]
    peak_delay_s: float | None


class ScoringReport(NamedTuple):
    """`usage` covers the whole process. `summaries` is indexed by the name of the spec."""

    usage: ResourceUsage
    summaries: dict[str, SpecSummary]


def build_environment(directory: Path) -> dict[str, str]:
    """Return the environment variables that put both the data and the cache in `directory`."""
    return {"RESTABENCH_DATA": str(directory), "RESTABENCH_CACHE": str(directory / "cache")}


def time_scoring(
    directory: Path,
    model: str,
    dataset: str | Path,
    specs: Sequence[str | Path],
    as_suite: bool = False,
    device: str = "auto",
) -> ScoringReport:
    """Score `model` on `dataset` in a new process.

    Parameters
    ----------
    directory : holds the data and the cache
    model : a model's name
    dataset : a dataset's name, or its card's path
    specs : names or paths, in the order of evaluation
    as_suite : whether `specs` share one evaluator, and so the responses and RDMs in its memory.
        Otherwise, each is a separate call of `restabench.score`.
    device : as in `restabench.score`, or "simulated"
    """
    output_path = directory / "summaries.json"
    command = [sys.executable, "-m", "perf.scoring_worker", output_path, model, dataset, *specs]
    command.append(f"--device={device}")
    if as_suite:
        command.append("--as-suite")
    usage = time_command(command, build_environment(directory), Path(__file__).parent.parent)
    summaries = json.loads(output_path.read_text())
    return ScoringReport(usage, {name: SpecSummary(**fields) for name, fields in summaries.items()})
