"""Parallel, concurrent and interrupted runs give the scores of a serial run."""

import os
import signal
import subprocess
import sys
import time

import pytest
from support.running import QUICK_SPEC, assert_same_scores
from support.tiny import save_tiny_gpt2

from restabench.cli import main
from restabench.results.serialization import list_result_paths, read_result

SUITE = "kind: suite\nruns:\n  - {dataset: demo, specs: [quick, stability, cross-model]}\n"

# Each xdist worker loads this plugin, which logs one line for each extraction.
EXTRACTION_LOGGER = """
from restabench.models.huggingface.transformer import Transformer

build_tasks = Transformer.build_tasks

def log_and_build_tasks(self, *arguments):
    with open("extractions.txt", "a") as file:
        print(id(self), file=file)
    return build_tasks(self, *arguments)

Transformer.build_tasks = log_and_build_tasks
"""


@pytest.fixture(scope="module")
def arguments(tmp_path_factory, tiny_model):
    """The command-line arguments for a suite and two models."""
    directory = tmp_path_factory.mktemp("project")
    (directory / "quick.resta.yaml").write_text(QUICK_SPEC)
    (directory / "suite.resta.yaml").write_text(SUITE)
    second_model = save_tiny_gpt2(tmp_path_factory.mktemp("models") / "second", seed=1)
    return [f"{directory}/suite.resta.yaml", f"--model={tiny_model}", f"--model={second_model}"]


@pytest.fixture(scope="module")
def serial_directory(tmp_path_factory, arguments):
    """The output directory of a serial run."""
    directory = tmp_path_factory.mktemp("serial")
    assert main(["run", *arguments, "--out", str(directory)]) == 0
    return directory


@pytest.fixture
def output_directory(working_directory, empty_cache):
    """The default output directory, for a run that starts with an empty cache."""
    return working_directory / "resta-results"


def start_module(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", *arguments], **options)


def wait_until(condition, process):
    """Poll until `condition()` is true or `process` exits."""
    while not condition() and process.poll() is None:
        time.sleep(0.005)


def test_xdist_extracts_each_model_once(arguments, serial_directory, output_directory, tmp_path):
    (tmp_path / "extraction_logger.py").write_text(EXTRACTION_LOGGER)
    options = ["-n", "2", "-p", "extraction_logger"]
    process = start_module("pytest", *arguments, *options, stdout=subprocess.PIPE, text=True)
    output, _ = process.communicate()
    assert process.returncode == 0, output
    assert "quick on demo (simulated)" in output
    model_count = 2  # all runs and contexts of a model share one call
    assert len((tmp_path / "extractions.txt").read_text().split()) == model_count
    assert_same_scores(output_directory, serial_directory)


def test_processes_match_serial_run(arguments, serial_directory, output_directory):
    assert main(["run", *arguments, "--jobs=2"]) == 0
    assert_same_scores(output_directory, serial_directory)


def test_local_slurm_jobs_match_serial_run(arguments, serial_directory, output_directory):
    assert main(["run", *arguments, "--slurm-local"]) == 0
    assert_same_scores(output_directory, serial_directory)
    job_count = 3  # one for each model, and one for the controls
    assert len(list(output_directory.glob("slurm/*_result.pkl"))) == job_count


def test_slurm_error_without_cluster(arguments, working_directory, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(working_directory))
    assert main(["run", *arguments, "--slurm"]) == 1
    message = capsys.readouterr().err
    assert "srun" in message
    assert "Run this on a login node" in message
    assert "--sbatch" not in message


def test_slurm_error_without_submitit(arguments, working_directory, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "submitit", None)
    assert main(["run", *arguments, "--slurm"]) == 1
    message = capsys.readouterr().err
    assert "ModuleNotFoundError: import of submitit halted" in message
    assert "pip install submitit" in message


@pytest.mark.parametrize(
    ("requested", "expected"),
    [
        (["cpus-per-task=1", "mem=4G"], ["cpus-per-task=1", "gpus-per-node=1", "mem=4G"]),
        (["mem-per-cpu=4G"], ["cpus-per-task=2", "gpus-per-node=1", "mem-per-cpu=4G"]),
        (["cpus-per-gpu=4", "gres=gpu:2"], ["cpus-per-gpu=4", "gres=gpu:2", "mem=16GB"]),
    ],
)
def test_sbatch_options_override_defaults(
    requested, expected, arguments, working_directory, capsys, monkeypatch
):
    for name in ("sbatch", "srun"):
        path = working_directory / name
        path.write_text('#!/bin/sh\ncp "$1" script.txt; echo no such queue >&2; exit 1\n')
        path.chmod(0o755)
    monkeypatch.setenv("PATH", str(working_directory), prepend=os.pathsep)
    options = ["--slurm", *(f"--sbatch={option}" for option in requested), "--device=cuda"]
    assert main(["run", *arguments, *options]) == 1
    message = capsys.readouterr().err
    assert "no such queue" in message
    assert "login node" not in message
    lines = (working_directory / "script.txt").read_text().replace("#SBATCH --", "").splitlines()
    resources = [line for line in lines if line.startswith(("array", "cpus", "g", "mem"))]
    assert resources == ["array=0-2%3", *expected]


def test_concurrent_runs_share_cache_and_output_directory(
    arguments, serial_directory, output_directory, empty_cache
):
    process = start_module("restabench", "run", *arguments)
    wait_until(lambda: any(empty_cache.glob("arrays/*")), process)
    assert main(["run", *arguments]) == 0
    assert process.wait() == 0
    assert_same_scores(output_directory, serial_directory)


def test_killed_run_resumes(arguments, serial_directory, output_directory):
    def kill_run(result_count):
        process = start_module("restabench", "run", *arguments)
        wait_until(lambda: len(list(output_directory.rglob("*.json"))) >= result_count, process)
        process.kill()
        assert process.wait() == -signal.SIGKILL

    write_times = {}
    for result_count in (1, 6, 12):
        kill_run(result_count)
        for path in list_result_paths(output_directory):
            read_result(path)
            write_times.setdefault(path, path.stat().st_mtime_ns)
    assert len(write_times) >= 12
    assert main(["run", *arguments]) == 0
    assert {path: path.stat().st_mtime_ns for path in write_times} == write_times
    assert_same_scores(output_directory, serial_directory)
