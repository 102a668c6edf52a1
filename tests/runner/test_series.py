"""Series of checkpoints, and their training curves."""

import shutil
from pathlib import Path

import pytest
import yaml
from support.tiny import build_tokenizer
from support.training import HEADLINE_SPEC, build_noisy_network, save_series, simulate_trials

import restabench
from restabench import RestabenchError, plot
from restabench.evaluate.plan import Planner
from restabench.specs.checkpoints import parse_step
from restabench.specs.model_choice import find_model
from restabench.specs.series import find_models

STEPS = [0, 200, 1000]


@pytest.fixture(scope="module")
def saved_runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    save_series(directory / "a", dict(zip(STEPS, [0.3, 0.02, 0], strict=True)))
    save_series(directory / "b", {200: 0.1, 500: 0.01})
    return directory


@pytest.fixture(autouse=True)
def runs(saved_runs, working_directory):
    shutil.copytree(saved_runs, "runs")


def write_card(**keys):
    Path("card.yaml").write_text(yaml.safe_dump({"name": "pythia", "source": "org/model", **keys}))
    return "card.yaml"


def list_points(reference):
    return [(model.name, model.point and model.point.step) for model in find_models(reference)]


def test_series_gives_curve_and_contrast(empty_cache, loaded_models):
    data = simulate_trials()
    loaded_models.clear()
    spec = {"kind": "alignment", "metrics": "rsa"}
    restabench.score("runs/a/checkpoint-200", data, HEADLINE_SPEC, output_directory="out")
    for series in ("runs/a", "runs/b"):
        restabench.score(series, data, HEADLINE_SPEC, output_directory="out", controls=True)
    restabench.score("runs/a", data, spec, output_directory="out")
    assert len(loaded_models) == len(set(loaded_models)) == 5 + 1

    means = restabench.summarize("out", by="step", series="runs/a", spec="headline")
    assert means["step"].tolist() == STEPS
    assert means["value"].is_monotonic_increasing
    contrast = restabench.compare("out", {"step": 1000}, {"step": 0}, spec="headline")
    assert contrast["series"].tolist() == ["runs/a"]
    assert contrast["low"].item() > 0

    ax = plot.training_curve("out", "runs/a", spec="headline")
    curve, error_bars, _ = (line.get_ydata() for line in ax.lines[-3:])
    assert curve == pytest.approx(means["value"], abs=1e-3)
    assert error_bars.reshape(3, 3)[:, :2] == pytest.approx(means[["low", "high"]].values, abs=1e-3)
    labels = {"spec": "alignment", "layer": "L1"}
    curve = plot.training_curve("out", spec="alignment").lines[-3].get_ydata()
    assert curve == pytest.approx(restabench.summarize("out", by="step", **labels)["value"])


def test_run_loads_each_checkpoint_once_and_prints_last(run_pytest, empty_cache, loaded_models):
    spec = {**HEADLINE_SPEC, "datasets": ["demo"], "layers": ["L1"]}
    Path("score.resta.yaml").write_text(yaml.safe_dump(spec))
    Path("words.resta.yaml").write_text(
        "{kind: stability, datasets: [demo], context: [0, 1], layers: [L1]}"
    )
    status, output = run_pytest("--model", "runs/b")
    assert status == 0, output
    assert loaded_models == ["runs/b/checkpoint-200", "runs/b/checkpoint-500", "runs/b-untrained"]
    assert "rsa_residual by training step" in output
    assert "runs/b/checkpoint-500 on demo" in output
    assert output.count("your model") == output.count(", rank ") == 1
    assert "rsa_residual by training step" in Path("resta-results/site/index.html").read_text()


@pytest.mark.parametrize(("steps", "scale"), [([10, 20], "linear"), ([0, 4, 900], "symlog")])
def test_loaded_models_form_series(steps, scale):
    data = simulate_trials()
    for step in steps:
        model = build_noisy_network(1 / (1 + step)), build_tokenizer()
        restabench.score(model, data, HEADLINE_SPEC, output_directory="out", name="run", step=step)
    ax = plot.training_curve("out")
    ax.figure.draw_without_rendering()
    assert (ax.lines[-3].get_xdata().tolist(), ax.get_xscale()) == (steps, scale)


def test_only_last_checkpoints_are_paired():
    Path("pairs.resta.yaml").write_text("{kind: cross-model, references: [position]}")
    jobs = Planner.from_references(["runs/a", "runs/b"], ["demo"]).plan("pairs.resta.yaml")
    pairs = [job.scope[2:] for job in jobs if job.other.name != "position"]
    assert pairs == [("runs/b/checkpoint-500", "runs/a/checkpoint-1000")]
    assert len(jobs) == 5 + 1


def test_final_model_hides_checkpoints_unless_they_are_named():
    shutil.copytree("runs/b/checkpoint-500", "runs/b", dirs_exist_ok=True)
    for path in Path("runs/b/checkpoint-200").glob("tokenizer*"):
        path.unlink()
    assert list_points("runs/b") == [("runs/b", None)]
    first, second = find_models("runs/b/checkpoint-*")
    assert (first.card.tokenizer, second.card.tokenizer) == (str(Path("runs/b").absolute()), None)


def test_cards_and_twins_expand():
    card = write_card(revisions=["step1000", "step8"])
    assert list_points(card) == [("pythia@step8", 8), ("pythia@step1000", 1000)]
    assert [model.card.revision for model in find_models(card)] == ["step8", "step1000"]
    assert list_points(write_card(revisions={"main": 9})) == [("pythia@main", 9)]
    assert list_points(write_card(source="runs/b"))[0] == ("pythia/checkpoint-200", 200)
    assert list_points("runs/a-untrained") == [("runs/a-untrained", None)]
    with pytest.raises(RestabenchError, match="is a series of checkpoints"):
        find_model("runs/a")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"revisions": ["step1", "main"]}, "'main' states no step"),
        ({"revisions": ["stage1-step5", "stage2-step5"]}, "distinct step"),
        ({"revisions": ["step1"], "revision": "step2"}, "Remove one"),
        ({"revisions": ["step1"], "source": "runs/a"}, "'source' is a directory"),
    ],
)
def test_invalid_series_card_errors(keys, message):
    with pytest.raises(RestabenchError, match=message):
        find_models(write_card(**keys))


def test_step_is_parsed_from_revision():
    expected = {"stage1-step1000-tokens5B": 1000, "step_20k": 20_000, "global_step7": 7, "30": 30}
    expected |= dict.fromkeys(["v1.0", "3fa9c21", "step-1.5k", "step12M"])
    assert {revision: parse_step(revision) for revision in expected} == expected
