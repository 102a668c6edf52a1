"""The influence kinds as jobs."""

from contextlib import closing

import pytest
import torch  # noqa: F401  (pytester unloads what its run imports first, and torch loads only once)
from support.reviews import make_review_rows, write_rows

import restabench
from restabench.evaluate.evaluator import Evaluator
from restabench.evaluate.plan import Planner
from restabench.paths import get_bundled_directory
from restabench.reports.site import build_site
from restabench.results.side_files import get_side_file_directory


def evaluate_spec(spec, dataset, output_directory):
    (job,) = Planner.from_references(["white-noise"], [str(dataset)]).plan(spec)
    with closing(Evaluator([job], output_directory)) as evaluator:
        return evaluator.evaluate(job)


def test_influence_suite_runs_only_on_request():
    suite = get_bundled_directory("benchmark") / "influence.resta.yaml"
    assert Planner.from_references([], []).plan(suite, with_requested=False) == []
    assert [job.name for job in Planner.from_references(["gpt2"], []).plan(suite)] == [
        "influence[demo-reviews]",
        "influence[imdb]",
        "brain-influence[alice2016-gpt2]",
    ]


def test_pytest_writes_result_page_and_model(pytester):
    pytester.makefile(".resta.yaml", ratings="kind: influence\nexpect: [{metric: r, above: 0.9}]")
    pytester.runpytest("ratings.resta.yaml", "--resta-out", "out").assert_outcomes(passed=1)
    result_directory, site = pytester.path / "out/demo-reviews", pytester.path / "out/site"
    assert "dreadful" not in (result_directory / "ratings.resta.json").read_text()
    (page,) = site.glob("influence-*.html")
    assert page.name in (site / "index.html").read_text("utf-8")
    assert "dreadful" in page.read_text("utf-8")
    assert "simulated data" in page.read_text("utf-8")
    assert restabench.influence.load(result_directory / "ratings.files").predict("superb") > 6


def test_restricting_text_removes_words_from_all_output(tmp_path):
    write_rows(tmp_path / "r.csv", make_review_rows(100))
    card, output_directory = tmp_path / "card.yaml", tmp_path / "out"
    for is_restricted in (False, True):
        card.write_text(f"name: r\nkind: reviews\nfile: r.csv\ntext_restricted: {is_restricted}")
        outcome = evaluate_spec("influence", card, output_directory)
        assert outcome.status == "passed"
        assert get_side_file_directory(outcome.result_path).exists() != is_restricted
        build_site(output_directory, output_directory / "site")
        files = [path for path in output_directory.rglob("*") if path.is_file()]
        assert any(b"dreadful" in path.read_bytes() for path in files) != is_restricted


@pytest.mark.parametrize(
    ("spec", "dataset", "reason"),
    [
        ("influence", "demo", "demo has no ratings"),
        ("delay", "demo-reviews", "holds rated reviews"),
        ("brain-influence", "demo", "white-noise gives no gradients"),
    ],
)
def test_inapplicable_spec_is_skipped(spec, dataset, reason, tmp_path):
    outcome = evaluate_spec(spec, dataset, tmp_path)
    assert outcome.status == "skipped"
    assert reason in outcome.message


@pytest.mark.parametrize("setting", ["layers: all", "layers: [L0, L1]", "context: [1, 2]"])
def test_brain_influence_requires_single_layer_and_context(setting, tmp_path):
    (tmp_path / "x.resta.yaml").write_text(f"kind: brain-influence\n{setting}")
    (job,) = Planner.from_references([], []).plan(tmp_path / "x.resta.yaml")
    assert "x.resta.yaml:2: influence is traced" in job.message
