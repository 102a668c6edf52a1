import pytest

from restabench import RestabenchError
from restabench.evaluate.job import InvalidJob, get_execution_order
from restabench.evaluate.plan import Planner
from restabench.specs.catalog import find_dataset
from restabench.specs.model_card import CONTROLS


def plan_suite(directory, runs, name="suite"):
    """Plan a suite that has each of `runs` on one line, from line 3."""
    path = directory / f"{name}.resta.yaml"
    path.write_text("kind: suite\nruns:\n" + "".join(f"  - {run}\n" for run in runs))
    return Planner.from_references([], []).plan(path)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("stability", []),
        ("delay", [*CONTROLS]),
        ("headline", ["gpt2-untrained", *CONTROLS]),
        ("brain-influence", []),
    ],
)
def test_baselines_depend_on_kind(spec, expected):
    model_job, *baseline_jobs = Planner.from_references(["gpt2"], ["demo"]).plan(spec)
    assert (model_job.model.name, model_job.is_baseline) == ("gpt2", False)
    assert [job.model.name for job in baseline_jobs] == expected
    assert all(job.is_baseline for job in baseline_jobs)


def test_each_job_and_unordered_pair_is_planned_once():
    planner = Planner.from_references(["gpt2", "position", "distilgpt2"], ["demo"])
    pairs = [frozenset([job.model.name, job.other.name]) for job in planner.plan("cross-model")]
    assert len(pairs) == len(set(pairs))
    assert {"gpt2", "distilgpt2"} in pairs
    assert planner.plan("cross-model") == []


def test_execution_order_groups_jobs_by_model():
    planner = Planner.from_references(["gpt2", "distilgpt2"], ["demo"])
    jobs = [job for spec in ("stability", "perturbation", "describe") for job in planner.plan(spec)]
    models = [job.model and job.model.name for job in jobs]
    expected = [None, "gpt2", "gpt2", "distilgpt2", "distilgpt2"]
    assert [models[i] for i in get_execution_order(jobs)] == expected


def test_error_in_suite_invalidates_only_its_job(tmp_path):
    runs = ["{dataset: demo, specs: [descibe, describe]}", "{dataset: imbd, specs: influence}"]
    unknown_spec, valid_job, unknown_dataset = plan_suite(tmp_path, runs)
    assert valid_job.name == "describe[demo]"
    assert isinstance(unknown_spec, InvalidJob)
    assert "Did you mean 'describe'?" in unknown_spec.message
    assert "suite.resta.yaml:4: " in unknown_dataset.message
    assert "Did you mean 'imdb'?" in unknown_dataset.message


def test_suite_prefers_adjacent_specs_and_may_share_a_spec_name(tmp_path):
    (tmp_path / "delay.resta.yaml").write_text("kind: describe")
    jobs = plan_suite(tmp_path, ["{dataset: demo, specs: [delay, describe]}"], name="describe")
    assert [job.spec.kind for job in jobs] == ["describe", "describe"]


def test_suite_includes_suites(tmp_path):
    (tmp_path / "inner.resta.yaml").write_text(
        "kind: suite\non_request: true\ninclude: [outer]\nruns: [{dataset: demo, specs: describe}]"
    )
    (tmp_path / "outer.resta.yaml").write_text("kind: suite\ninclude: [inner, delay]")
    cycle, job, spec = Planner.from_references([], []).plan(tmp_path / "outer.resta.yaml")
    assert "inner.resta.yaml:3: the suite 'outer' includes itself" in cycle.message
    assert job.name == "describe[demo]"
    assert "'delay' is a spec. List it under 'runs'" in spec.message


def test_duplicate_dataset_name_is_rejected(tmp_path):
    (tmp_path / "card.yaml").write_text("name: demo\nkind: reviews\nfile: r.csv")
    with pytest.raises(RestabenchError, match="also called 'demo'"):
        Planner.from_references([], ["demo", str(tmp_path / "card.yaml")])


def test_find_dataset_rejects_reviews():
    with pytest.raises(RestabenchError, match="imdb holds rated reviews"):
        find_dataset("imdb")
