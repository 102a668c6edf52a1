import json
import re
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from support.reviews import PLANTED_IN_REGIONS, write_planted_study

from restabench.evaluate.evaluator import Evaluator
from restabench.evaluate.plan import Planner
from restabench.influence.brain.region_fit import compute_corrected_p_values
from restabench.influence.views.pages import build_influence_pages
from restabench.reports.influence_table import format_influence_tables
from restabench.reports.render import render_page
from restabench.results.result import Result
from restabench.results.serialization import read_result
from restabench.results.side_files import (
    find_side_files,
    get_side_file_directory,
    remove_side_files,
)
from restabench.results.table import build_score_table
from restabench.stats.ridge import compute_ridge_weights


class StoredInfluence(NamedTuple):
    """A result at `path`, with the content of its side file `views.json` if there is one."""

    path: Path
    result: Result
    views: dict | None

    def format_text(self):
        (text,) = format_influence_tables([(self.path, self.result)])
        return text

    def render_html(self):
        (page,) = build_influence_pages([(self.path, self.result)])
        return render_page(page.template, **page.context)


@pytest.fixture
def few_permutations(monkeypatch, empty_cache):
    """The fewest that can give a p-value of 0.05. Their results stay out of the shared cache."""
    monkeypatch.setattr("restabench.influence.brain.region_fit.MAX_PERMUTATIONS", 19)


def evaluate_influence(model, card, device="cpu", settings="context: 1\nlayers: first"):
    spec = card.parent / "traced.resta.yaml"
    spec.write_text(f"kind: brain-influence\nregions: each\n{settings}")
    (job,) = Planner.from_references([str(model)], [str(card)]).plan(spec)
    with closing(Evaluator([job], card.parent / device, device)) as evaluator:
        outcome = evaluator.evaluate(job)
    assert outcome.status == "passed", outcome.message
    path = outcome.result_path
    result = read_result(path)
    views_path = find_side_files(path, result).get("views.json")
    return StoredInfluence(path, result, views_path and json.loads(views_path.read_text()))


def assert_planted_words_recovered(influence):
    region_views = influence.views["regions"]
    assert sorted(influence.result.details["above_chance"]) == sorted(region_views) == ["A", "B"]
    for region, view in region_views.items():
        top_words = [view["lists"][direction][0][0] for direction in ("up", "down")]
        assert top_words == list(PLANTED_IN_REGIONS[region])
    assert influence.result.notes[-1].endswith("so shown with no words: noise.")


@pytest.mark.parametrize("trials", [False, True])
def test_planted_words_are_recovered_and_kept_in_side_files(tiny_model, tmp_path, trials):
    influence = evaluate_influence(tiny_model, write_planted_study(tmp_path, trials=trials))
    assert_planted_words_recovered(influence)
    assert "boat" not in influence.path.read_text()
    assert re.search(r"\n +A( +[\d.-]+(±[\d.]+)?){4} +boat, ", influence.format_text())
    html = influence.render_html()
    assert ">boat</mark>" in html
    assert "no: its words are not shown" in html
    assert "simulated data" in html
    remove_side_files(influence.path)
    html = influence.render_html()
    assert "boat" not in html
    assert "lie in side files" in html


@pytest.mark.usefixtures("few_permutations")
def test_missing_rows_are_left_out(tiny_model, tmp_path):
    def get_mean_r(influence):
        scores = build_score_table([influence.result])
        return scores.query("metric == 'r' and region != 'noise'")["value"].mean()

    card = write_planted_study(tmp_path, trials=True)
    complete = evaluate_influence(tiny_model, card)
    for subject, first_row in zip("abc", (0, 0, 1), strict=True):
        responses = np.load(tmp_path / f"{subject}.npy")
        responses[first_row::3] = np.nan
        np.save(tmp_path / f"{subject}.npy", responses)
    influence = evaluate_influence(tiny_model, card)
    assert sorted(influence.result.details["above_chance"]) == ["A", "B"]
    # Scoring the missing third as zeros would multiply r by at most 0.82.
    assert get_mean_r(influence) > 0.88 * get_mean_r(complete)


@pytest.mark.slow
def test_planted_words_are_recovered_with_trained_model(tmp_path):
    card = write_planted_study(tmp_path)
    assert_planted_words_recovered(evaluate_influence("distilgpt2", card, settings=""))


def test_restricting_text_removes_side_files(tiny_model, tmp_path):
    assert evaluate_influence(tiny_model, write_planted_study(tmp_path)).views
    influence = evaluate_influence(tiny_model, write_planted_study(tmp_path, text_restricted=True))
    assert influence.result.details["above_chance"]
    assert not get_side_file_directory(influence.path).exists()
    html = influence.render_html()
    assert "marks its text as restricted" in html
    assert "boat" not in html + influence.path.read_text() + influence.format_text()
    assert "its text is restricted" in influence.format_text()


def test_runs_too_short_for_permutations_show_no_words(tiny_model, tmp_path):
    influence = evaluate_influence(tiny_model, write_planted_study(tmp_path, unit_count=60))
    assert not influence.views
    assert "too short to test against chance" in influence.render_html()


@pytest.mark.parametrize("feature_count", [5, 40])
def test_ridge_weights_match_scikit_learn(feature_count):
    generator = torch.Generator().manual_seed(0)
    x, y = (torch.randn(20, width, generator=generator) for width in (feature_count, 2))
    alphas = torch.tensor([0.01, 3])
    expected = Ridge(alphas.numpy() * feature_count, fit_intercept=False).fit(x, y).coef_.T
    np.testing.assert_allclose(compute_ridge_weights(x, y, alphas), expected, atol=1e-4)


def draw_null_gains(draw_count):
    """Draw (draw_count, 100 permutations, 30 regions), with SDs from 0.001 to 1 by region."""
    generator = torch.Generator().manual_seed(0)
    return torch.randn(draw_count, 100, 30, generator=generator) * torch.logspace(-3, 0, 30)


def test_corrected_p_values_control_family_wise_error():
    p_values = torch.stack([compute_corrected_p_values(gains) for gains in draw_null_gains(600)])
    assert 0.025 < (p_values <= 0.05).any(1).double().mean() < 0.075


def test_corrected_p_values_standardize_each_region():
    (gains,) = draw_null_gains(1)
    gains[0, 0] = 0.01  # small, but 10 SDs in this region
    gains[:, 1] = torch.nan
    p_values = compute_corrected_p_values(gains)
    assert p_values[0] == pytest.approx(0.01)
    assert p_values[1].isnan()


@pytest.mark.gpu
@pytest.mark.usefixtures("few_permutations")
def test_cuda_matches_cpu_in_scores_and_influence(tiny_model, tmp_path):
    card = write_planted_study(tmp_path)
    on_gpu, on_cpu = (evaluate_influence(tiny_model, card, device) for device in ("cuda", "cpu"))
    assert on_gpu.result.provenance["device"] == "cuda"
    # Rounding can change a p-value by a whole step.
    gpu_scores, cpu_scores = (
        build_score_table([influence.result]).query("metric != 'p'")["value"]
        for influence in (on_gpu, on_cpu)
    )
    np.testing.assert_allclose(gpu_scores, cpu_scores, atol=2e-4)
    assert on_gpu.views["regions"].keys() == on_cpu.views["regions"].keys() >= {"A"}
    for region, cpu_view in on_cpu.views["regions"].items():
        gpu_view = on_gpu.views["regions"][region]
        np.testing.assert_allclose(gpu_view["runs"]["story"], cpu_view["runs"]["story"], atol=2e-3)
