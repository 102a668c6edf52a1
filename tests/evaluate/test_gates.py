"""`significantly_above` and `not_below`, against models and stored results."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import yaml
from support.scores import make_result
from support.tiny import save_model
from support.training import HEADLINE_SPEC, build_noisy_network, simulate_trials

import restabench
from restabench import RestabenchError
from restabench.evaluate.evaluator import Evaluator
from restabench.evaluate.gates import find_gate_failures
from restabench.evaluate.job import LoadedDataset
from restabench.evaluate.plan import Planner
from restabench.evaluate.spec_files import parse_spec_mapping
from restabench.results.cell_tables import CellTable
from restabench.results.scores import build_scores
from restabench.results.serialization import list_result_paths, read_result, write_result
from restabench.results.table_storage import ResultTables, encode_tables
from restabench.specs.expectation import Expectation
from restabench.specs.model_choice import find_model

ALIGNMENT_SPEC = {"kind": "alignment", "metrics": ["rsa"]}


@pytest.fixture(scope="module")
def data():
    return simulate_trials()


@pytest.fixture(scope="module")
def stored_project(tmp_path_factory, data):
    directory = tmp_path_factory.mktemp("project")
    for name, noise_scale in {"v1": 0, "unchanged": 0, "destroyed": 1}.items():
        save_model(build_noisy_network(noise_scale), directory / name)
    for spec in (HEADLINE_SPEC, ALIGNMENT_SPEC):
        restabench.score(directory / "v1", data, spec, output_directory=directory / "baselines/v1")
    return directory


@pytest.fixture
def project(stored_project, tmp_path):
    """The directory of the spec, which is not the working directory."""
    return Path(shutil.copytree(stored_project, tmp_path / "project"))


def run_gate(project, data, model, spec=HEADLINE_SPEC, output="out", **entry):
    path = project / "gate.resta.yaml"
    path.write_text(yaml.safe_dump(spec | {"expect": [{"metric": spec["metrics"][0], **entry}]}))
    dataset = LoadedDataset(data.settings, data)
    (job,) = Planner([find_model(project / model)], [dataset], controls=False).plan(path)
    with closing(Evaluator([job], project / output)) as evaluator:
        return evaluator.evaluate(job)


@pytest.mark.parametrize(
    ("spec", "entry"),
    [
        (HEADLINE_SPEC, {"significantly_above": "white-noise"}),
        (HEADLINE_SPEC, {"not_below": "baselines/v1", "tolerance": 0.002}),
        (HEADLINE_SPEC, {"not_below": "v1"}),
        (ALIGNMENT_SPEC, {"not_below": "baselines/v1"}),
        (ALIGNMENT_SPEC, {"layer": "best", "not_below": "baselines/v1"}),
        (ALIGNMENT_SPEC, {"layer": "best", "significantly_above": "white-noise"}),
    ],
)
def test_destroyed_checkpoint_fails_and_unchanged_passes(project, data, spec, entry):
    unchanged = run_gate(project, data, "unchanged", spec, **entry)
    assert (unchanged.status, unchanged.message) == ("passed", "")
    destroyed = run_gate(project, data, "destroyed", spec, **entry)
    assert destroyed.status == "failed"
    assert "95% interval" in destroyed.message
    assert "conservative" not in destroyed.message


@pytest.mark.parametrize(
    ("model", "entry", "status"),
    [
        ("destroyed", {"not_below": "baselines/v1", "tolerance": 1}, "passed"),
        ("unchanged", {"significantly_above": "baselines/v1"}, "failed"),
        ("unchanged", {"significantly_above": 0}, "passed"),
        ("unchanged", {"not_below": 0.99}, "failed"),
    ],
)
def test_tolerance_and_numbers(project, data, model, entry, status):
    assert run_gate(project, data, model, **entry).status == status


def test_gate_spec_stores_its_own_baseline(project, data):
    entry = {"not_below": "baselines/v2", "significantly_above": "destroyed"}
    assert run_gate(project, data, "v1", output="baselines/v2", **entry).status == "passed"
    assert run_gate(project, data, "unchanged", **entry).status == "passed"
    assert "not below baselines/v2" in run_gate(project, data, "destroyed", **entry).message


def test_result_is_not_preferred_as_its_own_baseline(project, data):
    outcome = run_gate(project, data, "destroyed", output="baselines/v1", not_below="baselines/v1")
    assert outcome.status == "failed"


@pytest.mark.parametrize(
    ("change", "cause"),
    [("data", "another version of the dataset"), ("spec", "layers was"), ("method", "version 1")],
)
def test_incomparable_baseline_says_how_to_renew(project, data, change, cause):
    if change == "method":
        for path in list_result_paths(project / "baselines"):
            result = read_result(path)
            result.provenance["method_version"] = 1
            write_result(result, path)
    spec = HEADLINE_SPEC | ({"layers": ["L1"]} if change == "spec" else {})
    data = simulate_trials(seed=1) if change == "data" else data
    outcome = run_gate(project, data, "unchanged", spec, not_below="baselines/v1")
    assert outcome.status == "failed"
    assert cause in outcome.message
    assert f"--model v1 --out {project / 'baselines/v1'}" in outcome.message


def test_missing_or_ambiguous_baseline_fails(project, data):
    assert "create it" in run_gate(project, data, "v1", not_below="../no/results").message
    (project / "empty").mkdir()
    assert "Store it" in run_gate(project, data, "v1", not_below="empty").message
    baselines = project / "baselines/v1"
    restabench.score(project / "destroyed", data, HEADLINE_SPEC, output_directory=baselines)
    outcome = run_gate(project, data, "unchanged", not_below="baselines/v1")
    assert "several models: destroyed, v1" in outcome.message


def make_layer_scores(t_values):
    """Make a result in which each layer has one of `t_values`, over 200 blocks."""
    noise = np.resize([-1.0, 1.0], 200) / 200
    values = np.array([[noise + t / 200**1.5] for t in t_values])
    axes, columns = {"layer": [f"L{i}" for i in range(len(values))]}, {"metric": "rsa"}
    blocks = np.arange(200).repeat(2).reshape(-1, 2)
    result = make_result(build_scores(values.sum((1, 2)), axes, **columns))
    details, _ = encode_tables([CellTable(values, axes, columns, blocks, np.ones(200))])
    result.details.update(details)
    return ResultTables(result)


@pytest.mark.parametrize(
    ("t_value", "entry", "holds"),
    [
        (2.5, {"layer": "L0", "significantly_above": 0}, True),
        (2.5, {"layer": "best", "significantly_above": 0}, False),
        (3.5, {"layer": "best", "significantly_above": 0}, True),
        (-2.5, {"layer": "L0", "not_below": 0}, False),
        (-2.5, {"not_below": 0}, True),
        (-3.5, {"not_below": 0}, False),
    ],
)
def test_significance_is_corrected_for_twelve_layers(t_value, entry, holds):
    expectation = Expectation(metric="rsa", **entry)
    source, (key,) = make_layer_scores([t_value, *[0] * 11]), expectation.gates
    assert (find_gate_failures(expectation, key, source, 0.0) == []) == holds


def test_without_interval_only_tolerance_passes():
    source = ResultTables(make_result(build_scores([0.5], {"layer": ["L0"]}, metric="rsa")))
    for entry, failure_count in [
        ({"significantly_above": 0}, 1),
        ({"not_below": 0.6}, 1),
        ({"not_below": 0.6, "tolerance": 0.2}, 0),
    ]:
        expectation = Expectation(metric="rsa", **entry)
        ((key, reference),) = expectation.gates.items()
        assert len(find_gate_failures(expectation, key, source, reference)) == failure_count


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"above": 0, "tolerance": 0.1}, "applies to 'not_below'"),
        ({"peak": "layer", "not_below": "gpt2"}, "has no interval"),
    ],
)
def test_invalid_gate_errors(entry, message):
    with pytest.raises(RestabenchError, match=message):
        parse_spec_mapping(ALIGNMENT_SPEC | {"expect": [{"metric": "rsa", **entry}]})
