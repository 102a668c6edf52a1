"""What repeated runs do to one output directory, and how a run ends."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.reports import limit_permutations, write_story, write_vectors_card, write_yaml

import restabench
from restabench.analyses.rsa import alignment
from restabench.cli import main
from restabench.results.failures import read_failures
from restabench.results.serialization import list_result_paths, read_result, write_result
from restabench.runner import summary

SCAN_COUNT = 130
SPEC = {"kind": "alignment", "delays_s": [4], "metrics": ["rsa_lag"]}


def write_study(directory, seed=0, **card):
    """Write a simulated study that is called `study`, and return its card."""
    directory, rng = Path(directory), np.random.default_rng(seed)
    directory.mkdir(parents=True, exist_ok=True)
    run = write_story(directory, "story", SCAN_COUNT, rng)
    np.save(directory / "story-s1.npy", rng.standard_normal((SCAN_COUNT, 6)))
    keys = {"name": "study", "kind": "timecourse", "tr_s": 2.0, "simulated": True}
    return write_yaml(directory / "card.yaml", runs=[run], **keys, **card)


def write_model(path, noise=1, name="net"):
    features = np.random.default_rng(9).standard_normal((SCAN_COUNT, 4))
    return write_vectors_card(Path(path), name, features, noise)


def write_input(role, directory, version):
    """Write the `version` of a spec, a dataset or a model. Return it as arguments of `run_spec`."""
    if role == "spec":
        return {"spec": write_yaml(Path(directory, "quick.resta.yaml"), **SPEC, context=version)}
    if role == "dataset":
        return {"dataset": write_study(directory, seed=version)}
    return {"model": write_model(Path(directory, "net.yaml"), noise=version)}


def run_spec(*options, spec="quick.resta.yaml", dataset="card.yaml", model="net.yaml"):
    with limit_permutations(0):
        return main(["run", spec, "--dataset", dataset, "--model", model, "--out=out", *options])


def read_result_files():
    return {path: path.read_bytes() for path in list_result_paths(Path("out"))}


def find_stale_scopes():
    scores = restabench.load_scores("out").query("stale and model in ['net', 'second']")
    return set(zip(scores["spec"], scores["model"], strict=True))


@pytest.fixture(autouse=True)
def project(working_directory, monkeypatch):
    """A project with a spec, a dataset and a model. Runs draw no site, which would be slow."""
    (directory := working_directory / "project").mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setattr(summary, "build_site", lambda _, site: site / "index.html")
    write_yaml(Path("quick.resta.yaml"), **SPEC)
    write_study(".")
    write_model("net.yaml")
    return directory


@pytest.mark.parametrize("role", ["spec", "dataset", "model"])
def test_same_name_from_other_source_is_rejected(role, capsys):
    assert run_spec(**write_input(role, "english", 1)) == 0
    expected = read_result_files()
    assert run_spec(**write_input(role, "french", 2)) == 1
    assert f"another {role} that is also called" in capsys.readouterr().err
    assert read_result_files() == expected


def test_other_study_cannot_make_results_stale_through_new_model():
    assert run_spec(dataset=write_study("english")) == 0
    second = write_model("second.yaml", name="second")
    assert run_spec(dataset=write_study("french", seed=1), model=second) == 1
    assert not Path("out/study/second").exists()


@pytest.mark.parametrize("role", ["spec", "dataset", "model"])
def test_edited_input_of_moved_project_is_scored_in_place(role, project, monkeypatch):
    assert run_spec(**write_input(role, "inputs", 1)) == 0
    previous_files = read_result_files()
    assert not any(str(project).encode() in content for content in previous_files.values())
    monkeypatch.chdir(project.rename(project.with_name("moved")))
    assert run_spec(**write_input(role, "inputs", 2)) == 0
    path = Path("out/study/net/quick.resta.json")
    assert path.read_bytes() != previous_files[path]


def test_results_without_recorded_sources_are_protected_and_rescored():
    assert run_spec(dataset=write_study("english")) == 0
    for path in read_result_files():
        result = read_result(path)
        del result.provenance["sources"]
        write_result(result, path)
    assert run_spec(dataset=write_study("french", seed=1)) == 1
    assert run_spec(dataset=write_study("english", seed=2)) == 0


def test_current_results_follow_last_run():
    second = write_model("second.yaml", name="second")
    assert run_spec() == 0
    write_study(".", seed=1)
    assert run_spec(model=second) == 0
    assert find_stale_scopes() == {("quick", "net")}
    write_study(".")
    assert run_spec() == 0
    assert find_stale_scopes() == {("quick", "second")}
    expected = read_result_files()
    assert run_spec() == 0
    assert read_result_files() == expected


def test_correction_makes_other_specs_stale(capsys):
    for name, settings in {"other": SPEC, "text": {"kind": "stability"}}.items():
        write_yaml(Path(f"{name}.resta.yaml"), **settings)
    assert run_spec() == run_spec(spec="text.resta.yaml", model="position") == 0
    write_study(".", seed=1)
    assert run_spec(spec="other.resta.yaml") == 0
    assert set(restabench.load_scores("out").query("stale")["spec"]) == {"quick", "text"}
    capsys.readouterr()
    assert main(["scores", "out"]) == 0
    output = capsys.readouterr().out
    assert "STALE: quick on study" in output
    assert "STALE: other" not in output
    assert main(["scores", "out", "--csv"]) == 0
    assert "True,scored on another version of the dataset" in capsys.readouterr().out


def test_macos_metadata_files_are_ignored():
    assert run_spec() == 0
    expected = restabench.load_scores("out")
    for name in ("._quick.resta.json", "._quick.resta.json.gz"):
        Path("out/study/net", name).write_bytes(b"\x00\x05\x16\x07")
    assert restabench.load_scores("out").equals(expected)


def test_exception_fails_only_its_job(monkeypatch, empty_cache, project, capsys):
    analyse, calls = alignment.analyse, []

    def raise_once(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            raise RuntimeError(f"eigh failed on {project}/net.npz")
        return analyse(*arguments)

    monkeypatch.setattr(alignment, "analyse", raise_once)
    assert run_spec() == 1
    *_, totals, _, verdict = capsys.readouterr().out.splitlines()
    assert totals == "1 failed, 4 passed"
    assert verdict.startswith("net: FAILED in quick on study: RuntimeError: eigh failed")
    (failure,) = read_failures(Path("out"))
    assert failure.model == "net"
    assert "eigh failed on .../net.npz" in failure.message
    assert run_spec() == 0
    assert not read_failures(Path("out"))


@pytest.mark.parametrize("runner", ["cli", "pytest", "xdist"])
def test_verdict_is_last_and_tables_need_verbose(runner, run_pytest, capsys):
    runs = [{"dataset": "card.yaml", "specs": ["headline-residual", "quick"]}]
    suite = write_yaml(Path("suite.resta.yaml"), kind="suite", runs=runs)
    broken = write_model("broken.yaml", name="broken")
    shutil.copy("card.yaml", "broken.npz")
    for options in [["-n", "1"]] if runner == "xdist" else [[], ["-v"]]:
        if runner == "cli":
            assert run_spec("--model", broken, *options, spec=suite) == 1
            output = capsys.readouterr().out
        else:
            output = run_pytest(suite, "--model=net.yaml", f"--model={broken}", *options).output
        verdict, failure = output.splitlines()[-2:]
        assert verdict.startswith("net on study (simulated): rsa_residual ")
        assert failure.startswith("broken: FAILED in headline-residual on study, quick on study")
        assert ("quick on study (simulated):" in output) == ("-v" in options)
