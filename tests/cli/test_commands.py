import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.running import QUICK_SPEC, assert_same_scores

import restabench
from restabench.cli import main
from restabench.paths import get_bundled_directory

SLOW_MODULES = {"torch", "transformers", "sklearn", "pandas", "numpy", "xarray"}
SUITE_DIRECTORY = get_bundled_directory("benchmark")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quick.resta.yaml").write_text(QUICK_SPEC)


def find_slow_imports(statement):
    """Return the `SLOW_MODULES` that `statement` imports in a new interpreter."""
    code = f"import sys\ntry: {statement}\nfinally: print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    modules = set(process.stdout.splitlines()[-1].split())
    assert "restabench" in modules
    return modules & SLOW_MODULES


def read_csv_output(output_directory, capsys):
    capsys.readouterr()
    assert main(["scores", output_directory, "--csv"]) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out))


def test_cli_pytest_and_api_give_identical_scores(tiny_model, empty_cache, capsys):
    assert main(["run", "quick.resta.yaml", "--model", str(tiny_model), "--out", "cli"]) == 0
    shutil.rmtree(empty_cache)  # otherwise the next interface would load the cached result
    arguments = ["quick.resta.yaml", f"--model={tiny_model}", "--resta-out=test", "--capture=sys"]
    assert pytest.main(arguments) == 0
    assert_same_scores("cli", "test", atol=0)
    shutil.rmtree(empty_cache)
    stored = restabench.load_scores("cli").query("model == 'tiny'").reset_index(drop=True)
    pd.testing.assert_frame_equal(restabench.score(tiny_model, "demo", "quick.resta.yaml"), stored)
    printed = read_csv_output("cli", capsys).query("model == 'tiny'")
    np.testing.assert_array_equal(printed["value"], stored["value"])


def test_csv_escapes_formulas(tiny_model, capsys):
    Path("card.yaml").write_text(f"name: '=1+1'\nsource: {tiny_model}\n")
    assert main(["run", "quick.resta.yaml", "--model", "card.yaml"]) == 0
    assert "'=1+1" in set(read_csv_output("resta-results", capsys)["model"])


def test_cached_run_does_not_import_torch(tiny_model):
    arguments = ["run", "quick.resta.yaml", "--model", str(tiny_model)]
    assert main(arguments) == 0
    statement = f"from restabench.cli import main; assert main({arguments}) == 0"
    assert find_slow_imports(statement) <= {"numpy", "pandas", "xarray"}


@pytest.mark.parametrize(
    "statement",
    [
        "from restabench.cli import main; main(['--help'])",
        "from restabench.cli import main; main(['list'])",
        f"import pytest; assert not pytest.main(['--collect-only', {str(SUITE_DIRECTORY)!r}])",
    ],
    ids=["help", "list", "collect"],
)
def test_fast_commands_avoid_slow_imports(statement):
    assert find_slow_imports(statement) == set()


def test_list_prints_bundled_names(capsys):
    assert main(["list"]) == 0
    first_words = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line}
    assert {"default", "paper", "delay", "alice2016", "imdb", "gpt2", "word-rate"} <= first_words


def test_validate_accepts_bundled_specs_and_suites():
    paths = [*get_bundled_directory("specs").glob("*.yaml"), *SUITE_DIRECTORY.glob("*.yaml")]
    assert main(["validate", *map(str, paths)]) == 0


def test_validate_accepts_datasets_and_models(tiny_model, capsys):
    card_path = get_bundled_directory("brain") / "demo.yaml"
    assert main(["validate", "demo", str(card_path), str(tiny_model)]) == 0
    assert "tiny" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "dealy"], "Did you mean 'delay'?"),
        (["run", "delay", "--dataset", "alice"], "Did you mean 'alice2016'?"),
        (["run", "--sbatch", "partition=gpu"], "Add --slurm"),
        (["scores", "missing"], "missing: no results here"),
        (["validate", "missing.yaml"], "missing.yaml: No such file"),
    ],
)
def test_invalid_input_prints_message_and_returns_1(arguments, message, capsys):
    assert main(arguments) == 1
    assert message in capsys.readouterr().err
