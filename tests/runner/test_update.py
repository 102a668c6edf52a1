import errno
import os
import re
from pathlib import Path

import pytest
import yaml
from support.reports import limit_permutations, write_planted_study, write_vectors_card, write_yaml

import restabench
from restabench.cli import main
from restabench.evaluate.job import Job
from restabench.evaluate.plan import Planner

WORKFLOW_DIRECTORY = Path(__file__).parents[2] / ".github/workflows"


@pytest.fixture
def latent_features(tmp_path, monkeypatch):
    """Create a checkout with two cards and a suite, and return the dataset's true features."""
    monkeypatch.chdir(tmp_path)
    dataset, features = write_planted_study(tmp_path / "study")
    write_yaml(tmp_path / "pairs.resta.yaml", kind="cross-model", references=["word-rate"])
    runs = [{"dataset": dataset, "specs": ["headline", "pairs"]}]
    write_yaml(tmp_path / "suite.resta.yaml", kind="suite", runs=runs)
    for name, noise in {"good": 0.1, "poor": 5}.items():
        write_vectors_card(tmp_path / f"models/{name}.yaml", name, features, noise)
    return features


def run_update(*arguments):
    with limit_permutations(0):
        return main(["leaderboard", "update", "--suite", "suite.resta.yaml", *arguments])


def get_write_times():
    paths = [*Path("reports").rglob("*.*"), *Path("site").rglob("*.*")]
    return {path: path.stat().st_mtime_ns for path in paths}


def find_rescored_models(previous_times):
    return {
        path.parent.name
        for path, write_time in get_write_times().items()
        if path.is_relative_to("reports") and write_time != previous_times.get(path)
    }


def test_update_scores_only_missing_and_stale_results(latent_features, tmp_path, capsys):
    assert run_update() == 0
    assert {path.suffix for path in Path("reports/results").rglob("*.*")} == {".gz"}
    assert restabench.leaderboard("reports/results")["model"][0] == "good"

    write_times = get_write_times()
    assert run_update() == 0
    assert get_write_times() == write_times
    assert "No model was scored." in capsys.readouterr().out

    write_vectors_card(tmp_path / "models/poor.yaml", "poor", latent_features, 0.01)
    assert run_update("--summary", "summary.md") == 0
    assert find_rescored_models(write_times) == {"poor"}
    assert "Scored now: poor." in Path("summary.md").read_text()
    assert re.search(
        r"\| 1 \| [^|]+ \| poor \| model \| 0\.\d{4} \|", Path("summary.md").read_text()
    )

    write_times = get_write_times()
    added_card = tmp_path / "models/added.yaml"
    write_vectors_card(added_card, "added", latent_features, 1)
    assert run_update() == 0
    assert find_rescored_models(write_times) == {"added"}

    capsys.readouterr()
    write_vectors_card(added_card, "added", latent_features, 1, description="A new description.")
    Path("models/poor.yaml").unlink()
    assert run_update() == 0
    assert "A new description." in Path("site/model-added.html").read_text()
    assert re.search(r"No model was scored\.\nNo card.*: poor\.", capsys.readouterr().out)
    assert Path("site/model-poor.html").exists()


def test_update_continues_after_invalid_cards(latent_features, tmp_path, capsys):
    cards = tmp_path / "models"
    (cards / "a-typo.yaml").write_text("name: typo\nsorce: x\n")
    write_yaml(cards / "absent.yaml", name="absent", source="./no/such/directory")
    write_yaml(cards / "excluded.yaml", name="excluded", source="./never/read", leaderboard=False)
    write_vectors_card(cards / "same.yaml", "good", latent_features, 3)
    (cards / "crash.py").write_text("raise ZeroDivisionError('oops')")
    write_yaml(cards / "crash.yaml", name="crash", family="python", source="crash.py:M")
    assert run_update("--summary", "summary.md") == 1
    for text in (capsys.readouterr().err, Path("summary.md").read_text()):
        for cause in ("a-typo.yaml", "no/such/directory", "also named 'good'", "oops"):
            assert cause in text
        assert "never/read" not in text
    listed_models = re.findall('data-name="(.*?)"', Path("site/index.html").read_text())
    assert {"good", "poor"} <= set(listed_models)


def test_update_scores_only_selected_cards(latent_features):
    assert run_update("poor") == 0
    assert Path("reports/results/planted/poor").exists()
    assert not Path("reports/results/planted/good").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["god"], "Did you mean 'good'?"),
        (["--cards", "missing"], "missing: no model cards"),
        (["poor", "--summary", "models"], f"models: {os.strerror(errno.EISDIR)}"),
    ],
)
def test_update_reports_invalid_arguments(latent_features, arguments, message, capsys):
    assert run_update(*arguments) == 1
    assert message in capsys.readouterr().err


def test_leaderboard_suite_ranks_real_datasets_without_model_pairs():
    planner = Planner.from_references(["gpt2", "distilgpt2"], [])
    planner.pairs = False
    jobs = planner.plan("leaderboard")
    assert all(isinstance(job, Job) for job in jobs)
    scopes = [job.scope for job in jobs]
    ranked_datasets = {dataset for spec, dataset, _, _ in scopes if spec == "headline"}
    assert ranked_datasets == {"alice2016", "tuckute2024"}
    assert ("headline-residual", "frank2015-n400", "gpt2", None) in scopes
    assert not [scope for scope in scopes if scope[2:] == ("gpt2", "openai-community/gpt2")]
    assert ("cross-model-fixed", "alice2016", "distilgpt2", "openai-community/gpt2") in scopes
    assert not {other_model for *_, other_model in scopes} & {"gpt2", "distilgpt2"}


def test_workflows_run_project_code_without_secrets_or_write_access():
    paths = list(WORKFLOW_DIRECTORY.glob("*.yml"))
    assert paths
    for path in paths:
        workflow = yaml.safe_load(path.read_text())
        triggers = set(workflow[True])  # YAML 1.1 parses the key `on` as true
        assert triggers <= {"push", "pull_request", "workflow_dispatch"}
        assert "secrets." not in path.read_text()
        for job in workflow["jobs"].values():
            if "write" in job.get("permissions", workflow["permissions"]).values():
                assert "pull_request" not in triggers
                assert not re.search(r"restabench|python|\.ci", str(job["steps"]))
