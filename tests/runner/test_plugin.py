import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.running import QUICK_SPEC, load_sorted_scores
from support.server import serve

from restabench.paths import get_bundled_directory

SUITE_DIRECTORY = get_bundled_directory("benchmark")


@pytest.fixture
def spec_path(working_directory):
    path = working_directory / "quick.resta.yaml"
    path.write_text(QUICK_SPEC)
    return path


@pytest.fixture
def collect_job_names(run_pytest):
    def collect(*arguments):
        status, output = run_pytest(*arguments, "--collect-only", "-q")
        assert status == 0, output
        return [line.partition("::")[2] for line in output.splitlines() if "::" in line]

    return collect


def test_spec_has_one_test_per_model_and_control(run_pytest, spec_path, tiny_model):
    status, output = run_pytest(spec_path, "--model", tiny_model, "--junitxml", "junit.xml")
    assert status == 0
    names = [case.get("name") for case in ElementTree.parse("junit.xml").iter("testcase")]
    models = ["tiny", "white-noise", "slow-noise", "position", "word-rate"]
    assert names == [f"quick[demo-{model}]" for model in models]
    scores = load_sorted_scores("resta-results").query("metric == 'rsa_lag' and delay_s == 4")
    expected = scores.query("model == 'tiny' and layer == 'L1'")["value"].mean()
    (line,) = [line for line in output.splitlines() if line.split()[:2] == ["tiny", "L1"]]
    assert line.split()[3].partition("±")[0] == f"{expected:.4f}"
    assert "quick on demo (simulated)" in output
    assert "Report: resta-results/site/index.html" in output
    assert Path("resta-results/site/index.html").is_file()


def test_invalid_spec_fails_without_stopping_others(run_pytest, spec_path):
    Path("a.resta.yaml").write_text("kind: alignment\n\ndelay_s: [4]\n")
    status, output = run_pytest("--model=word-rate")
    assert status == pytest.ExitCode.TESTS_FAILED
    assert "a.resta.yaml:3: unknown key 'delay_s'. Did you mean 'delays_s'?" in output
    assert "1 failed, 4 passed" in output
    assert "Traceback" not in output


def test_failed_expectation_is_rerun_by_last_failed(run_pytest, spec_path, tiny_model):
    spec_path.write_text(QUICK_SPEC + "expect:\n  - {metric: rsa_lag, layer: L0, above: 0.9}\n")
    status, output = run_pytest(spec_path, "--model", tiny_model)
    assert status == pytest.ExitCode.TESTS_FAILED
    assert "1 failed, 4 passed" in output
    assert "quick.resta.yaml:6: rsa_lag at layer L0" in output
    assert "quick[demo-tiny]" in Path(".pytest_cache/v/cache/lastfailed").read_text()
    spec_path.write_text(QUICK_SPEC + "expect:\n  - {metric: rsa_lag, layer: L0, below: 0.9}\n")
    status, output = run_pytest(spec_path, "--model", tiny_model, "--lf")
    assert status == 0
    assert "1 passed, 4 deselected" in output


def test_keyword_selection_with_relative_output_directory(run_pytest, spec_path, monkeypatch):
    subdirectory = spec_path.parent / "subdirectory"
    subdirectory.mkdir()
    monkeypatch.chdir(subdirectory)
    assert run_pytest(spec_path, "-k", "position", "--resta-out", "output").status == 0
    assert set(load_sorted_scores(subdirectory / "output")["model"]) == {"position"}


def test_node_id_selects_job(run_pytest, spec_path):
    assert "1 passed" in run_pytest(f"{spec_path}::quick[demo-position]").output


def test_paper_suite_is_collected_only_on_request(collect_job_names):
    default_names = collect_job_names(SUITE_DIRECTORY)
    assert "delay[alice2016-distilbert/distilgpt2]" in default_names
    assert not [name for name in default_names if "wehbe2014" in name]
    paper_names = collect_job_names(SUITE_DIRECTORY / "paper.resta.yaml")
    assert "delay[wehbe2014-distilbert/distilgpt2]" in paper_names


def test_dataset_option_overrides_suite_and_jobs_are_grouped_by_model(collect_job_names):
    options = "--model", "gpt2", "--model", "t5-small", "--resta-dataset", "demo"
    names = collect_job_names(SUITE_DIRECTORY, *options)
    assert all("[demo" in name for name in names)
    assert len(names) == len(set(names))
    indices = [
        index
        for index, name in enumerate(names)
        if "[demo-gpt2" in name and "untrained" not in name
    ]
    assert indices == list(range(indices[0], indices[-1] + 1))


def test_unavailable_dataset_is_skipped_unless_strict(run_pytest, spec_path, monkeypatch):
    monkeypatch.delenv("RESTABENCH_DATA", raising=False)
    spec_path.write_text(QUICK_SPEC.replace("[demo]", "[alice.yaml, demo]"))
    card = (get_bundled_directory("brain") / "alice2016.yaml").read_text()
    with serve(spec_path.parent / "missing") as server:
        Path("alice.yaml").write_text(re.sub(r"url: .*", f"url: {server.url}", card))
        status, output = run_pytest(spec_path, "--model", "word-rate", "-q")
        assert status == 0
        assert len(re.findall("SKIPPED: alice2016: .*restabench fetch", output)) == 1
        assert "quick on demo" in output
        status, output = run_pytest(spec_path, "--model", "word-rate", "--resta-strict")
    assert status == pytest.ExitCode.TESTS_FAILED
    assert "4 failed, 4 passed" in output


def test_inapplicable_spec_is_skipped_with_reason(run_pytest, spec_path):
    spec_path.write_text(QUICK_SPEC + "layers: [surprisal]\n")
    status, output = run_pytest(spec_path, "--model", "position", "-q")
    assert status == 0
    assert "quick does not apply: position gives no probabilities" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["quick.resta.yaml", "--resta-dataset", "dmeo"], "Did you mean 'demo'?"),
        (["quick.resta.yaml", "--model", "./no/such/directory"], "./no/such/directory"),
        (["empty", "--model", "gpt2"], "a model was given, but no spec"),
    ],
)
def test_invalid_options_are_usage_errors(run_pytest, spec_path, arguments, message):
    Path("empty").mkdir()
    status, output = run_pytest(*arguments)
    assert status == pytest.ExitCode.USAGE_ERROR
    assert message in output


def test_conftest_in_model_directory_is_not_executed(run_pytest, spec_path):
    Path("download").mkdir()
    Path("download/config.json").write_text("{}")
    Path("download/conftest.py").write_text("open('executed', 'w').close()")
    assert run_pytest(spec_path, "--model", "download", "--collect-only").status == 0
    assert not Path("executed").exists()


def test_plugin_is_inert_in_other_projects(pytester):
    pytester.makeconftest("def pytest_addoption(parser): parser.addoption('--model')")
    pytester.makefile(".yaml", settings="kind: alignment")
    pytester.makepyfile(
        """
        import sys

        def test_options_and_imports(request):
            assert request.config.getoption("--model") == "project-model"
            assert not {"torch", "numpy", "pandas", "xarray", "pydantic", "yaml"} & set(sys.modules)
        """
    )
    result = pytester.runpytest_subprocess("--model", "project-model")
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*= restabench =*")
    assert not (pytester.path / "resta-results").exists()
