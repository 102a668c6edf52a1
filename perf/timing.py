"""Timing functions and commands, and formatting the results as rows of the table."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

RESTABENCH_COMMAND = (sys.executable, "-m", "restabench")
PYTEST_COMMAND = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider")

# A child process inherits its parent's peak memory, so commands start from this small process.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)
"""


class Row(NamedTuple):
    """One row of the table.

    Attributes
    ----------
    workload : what was timed
    measurement : restabench's time, rate or memory
    peer : the name and measurement of the peer, if there is one
    result : the value to compare with `target`, such as the speedup over the peer
    target : the bound on `result`, if there is one
    """

    workload: str
    measurement: str
    peer: str
    result: str
    target: str = ""


class ResourceUsage(NamedTuple):
    """The wall time and the peak resident memory of a process."""

    duration_s: float
    peak_memory_gib: float


def build_speedup_row(
    workload: str, duration_s: float, peer: str, peer_duration_s: float, target_speedup: float = 2
) -> Row:
    """Compare restabench's `duration_s` on `workload` with the `peer_duration_s` of `peer`."""
    return Row(
        workload,
        measurement=f"{duration_s:.3g} s",
        peer=f"{peer}, {peer_duration_s:.3g} s",
        result=f"{peer_duration_s / duration_s:.1f}x",
        target=f"{target_speedup:g}x",
    )


def build_usage_row(workload: str, usage: ResourceUsage, target: str = "") -> Row:
    """Report the `usage` of a `workload` that has no peer, with its `target`."""
    precision = ".3g" if usage.duration_s < 100 else ".0f"
    duration = f"{usage.duration_s:{precision}} s"
    return Row(workload, duration, "", f"{duration}, {usage.peak_memory_gib:.2f} GiB", target)


def time_function[Value](
    function: Callable[[], Value], repeat_count: int = 1
) -> tuple[float, Value]:
    """Call `function` `repeat_count` times. Return the minimum seconds, and the last value."""
    durations_s = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        value = function()
        durations_s.append(time.perf_counter() - start)
    return min(durations_s), value


def time_command(
    command: Sequence[str | Path],
    environment: Mapping[str, str] | None = None,
    working_directory: Path | None = None,
) -> ResourceUsage:
    """Run `command` in `working_directory`, with `environment` added. Raise if it fails."""
    output = subprocess.check_output(
        [sys.executable, "-c", _LAUNCHER_SCRIPT, *command],
        env={**os.environ, **(environment or {})},
        cwd=working_directory,
    )
    return ResourceUsage(*map(float, output.split()))
