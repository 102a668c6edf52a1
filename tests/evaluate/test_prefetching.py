"""One load of a model serves all jobs of a run, and a failure stays with its job."""

from contextlib import closing

import pytest
from support.reports import limit_permutations, write_yaml
from support.simulated import write_timecourse, write_trials
from support.tiny import save_tiny_gpt2

from restabench.errors import RestabenchError
from restabench.evaluate.evaluator import Evaluator
from restabench.evaluate.plan import Planner
from restabench.extraction import executor

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """The cards of `scans`, with the runs `run0` and `run1`, and `trials`, with the run `rows`."""
    directory = tmp_path_factory.mktemp("datasets")
    return [
        str(write_timecourse(directory / "scans", run_count=2, scan_count=60, name="scans")),
        str(write_trials(directory / "trials", [3, 4] * 8, name="trials")),
    ]


def plan_suite(directory, models, datasets, specs):
    """Plan each of `specs`, given as settings by name, on each of `datasets`."""
    for name, settings in specs.items():
        write_yaml(directory / f"{name}.resta.yaml", **settings)
    runs = [{"dataset": dataset, "specs": list(specs)} for dataset in datasets]
    suite = write_yaml(directory / "suite.resta.yaml", kind="suite", runs=runs)
    return Planner.from_references(map(str, models), []).plan(suite)


def evaluate_jobs(jobs):
    with closing(Evaluator(jobs, device="cpu")) as evaluator, limit_permutations(0):
        return {job.name: evaluator.evaluate(job) for job in jobs}


def test_each_model_loads_once(tiny_model, datasets, loaded_models, tmp_path):
    second_model = save_tiny_gpt2(tmp_path / "second", seed=1)
    checkpoint = {"source": str(save_tiny_gpt2(tmp_path / "step-9", seed=9))}
    variants = [checkpoint, {"seed": 5}, {"perturbation": "shuffle-context"}]
    specs = {
        "short-context": {"kind": "alignment", "context": 0, "metrics": "rsa_lag"},
        "variants": {"kind": "stability", "context": [0, 1], "variants": variants},
        "last-token": {"kind": "stability", "context": 2, "pooling": "last", "variants": variants},
        "surprisal": {"kind": "encoding", "context": 1, "layers": ["last", "surprisal"]},
        "pairs": {"kind": "cross-model", "context": "all", "references": []},
        "ranking": {"kind": "headline", "layers": "last"},
    }
    # The plan's order alternates between the models, which is the worst case.
    jobs = plan_suite(tmp_path, [tiny_model, second_model], datasets, specs)
    outcomes = evaluate_jobs(jobs)
    assert {outcome[:2] for outcome in outcomes.values()} == {("passed", "")}
    assert {job.scope[:2] for job in jobs} == {(s, d) for s in specs for d in ("scans", "trials")}
    # Both models have one architecture and one checkpoint as a variant, so they share features.
    assert sorted(loaded_models) == [
        *["second"],
        *["tiny", "tiny (seed-5)", "tiny (step-9)", "tiny-untrained"],
    ]


@pytest.mark.parametrize("error_type", [RestabenchError, RuntimeError])
def test_failed_prefetch_fails_only_its_job(
    tiny_model, datasets, tmp_path, monkeypatch, error_type
):
    encode_inputs, labels = executor.encode_inputs, []

    def fail_on_trials(model, label, **options):
        labels.append(label)
        if label in ("tiny: 3 runs", "tiny: rows"):
            raise error_type("cannot encode the trials")
        return encode_inputs(model, label=label, **options)

    monkeypatch.setattr(executor, "encode_inputs", fail_on_trials)
    specs = {"layers": {"kind": "stability", "context": 0}}
    scan_job, trial_job = jobs = plan_suite(tmp_path, [tiny_model], datasets, specs)
    with closing(Evaluator(jobs, device="cpu")) as evaluator:
        assert evaluator.evaluate(scan_job).status == "passed"
        assert labels == ["tiny: 3 runs", "tiny: run0", "tiny: run1", "tiny: rows"]
        with pytest.raises(error_type, match="cannot encode the trials"):
            evaluator.get_result(trial_job)


def test_unreadable_dataset_fails_only_its_job(tiny_model, datasets, tmp_path):
    runs = [{"name": "rows", "words": "missing.tsv"}]
    broken = write_yaml(tmp_path / "broken.yaml", name="broken", kind="trials", runs=runs)
    specs = {"layers": {"kind": "stability", "context": 0}}
    outcomes = evaluate_jobs(plan_suite(tmp_path, [tiny_model], [datasets[0], broken], specs))
    assert outcomes["layers[scans-tiny]"].status == "passed"
    assert outcomes["layers[broken-tiny]"].status == "failed"
    assert "missing.tsv" in outcomes["layers[broken-tiny]"].message
