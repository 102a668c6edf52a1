"""An installed package runs the default benchmark from any directory, without a checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import restabench
from restabench.ranking.references import list_reference_paths

PROJECT_DIRECTORY = Path(__file__).parents[1]
BENCHMARK_SCRIPT = """
import sys
from restabench.cli import main
from restabench.paths import get_bundled_directory
from restabench.ranking.references import get_reference_directory, list_reference_paths
from restabench.results.serialization import list_result_paths

install_directory, model, reference_count = sys.argv[1:]
spec_directory = get_bundled_directory("specs")
assert spec_directory.is_relative_to(install_directory), spec_directory
assert len(list_reference_paths()) == int(reference_count) > 0
assert len(list_result_paths(get_reference_directory())) == int(reference_count)
assert main(["validate", "default", "paper", "influence", "demo-reviews"]) == 0
sys.exit(main(["run", "--model", model, "--dataset", "demo", "--out", "out"]))
"""


def run_pip(*arguments):
    options = ["--no-deps", "--no-build-isolation", "--quiet", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *options], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_default_benchmark(source, tmp_path, tiny_model):
    if source == "wheel":
        run_pip("wheel", PROJECT_DIRECTORY, "--wheel-dir", tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    elif (PROJECT_DIRECTORY / ".git").exists():
        requirement = f"git+{PROJECT_DIRECTORY.as_uri()}"
    else:
        pytest.skip("requires a git checkout")
    install_directory = tmp_path / "installed"
    run_pip("install", requirement, "--target", install_directory)
    reference_count = str(len(list_reference_paths()))
    subprocess.run(
        [sys.executable, "-c", BENCHMARK_SCRIPT, install_directory, tiny_model, reference_count],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(install_directory)},
        check=True,
    )
    scores = restabench.load_scores(tmp_path / "out")
    assert {"headline", "delay", "encoding"} <= set(scores["spec"])
    assert "tiny" in (tmp_path / "out/site/index.html").read_text(encoding="utf-8")
