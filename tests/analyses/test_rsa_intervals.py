"""The tables that give RSA scores their intervals."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from scipy.signal import lfilter
from support.simulated import compute_mean

from restabench.analyses.rsa import alignment
from restabench.analyses.rsa.space_pairs import split_correlations
from restabench.evaluate import evaluator
from restabench.results.aggregation import tabulate_means
from restabench.results.intervals import BlockScores
from restabench.results.table import build_score_table
from restabench.stats.cells import CellLayout, Cells
from restabench.stats.pairs import compute_lags
from restabench.stats.rdm import RdmConfig, compute_rdms
from restabench.stats.rsa import RdmNormalizer

SIMULATION_COUNT = 200


def assert_means_inside_intervals(result, metric, by, **labels):
    means = tabulate_means(result, metric, by, **labels)
    assert len(means) > 0
    assert (means["low"] < means["high"]).all()
    np.testing.assert_allclose((means["low"] + means["high"]) / 2, means["value"], atol=2e-4)


def test_alignment_tables_sum_to_scores(score, noise_study, empty_cache):
    settings = {
        "metrics": ["rsa_lag", "rsa_partial", "rsa", "rsa_rowwise", "cka"],
        "regions": ["A", "single"],
        "segments": ["all", "sentence-end"],
        "random_subsets": 2,
    }
    outputs, run_analysis = [], evaluator.Evaluator._run_analysis

    def record_output(*arguments):
        outputs.append(run_analysis(*arguments))
        return outputs[-1]

    with patch.object(evaluator.Evaluator, "_run_analysis", record_output):
        result = score.compute_result("white-noise", noise_study, "alignment", **settings)
    scores, tables = build_score_table([result]), outputs[0].tables
    assert [table.columns["metric"] for table in tables] == settings["metrics"]
    for table in tables:
        metric = table.columns["metric"]
        expected = compute_mean(scores, metric, ["segment", "subject"], region="A").unstack()
        actual = np.nansum(table.values[:, 0, 0, 0, 0], -1)
        np.testing.assert_allclose(actual, expected.loc[table.axes["segment"]], atol=1e-5)
        assert np.array_equal(table.blocks, tables[0].blocks)
        assert np.isnan(table.values[:, 0, 1]).all() == (metric != "cka")
    assert_means_inside_intervals(result, "rsa_lag", ["segment"], region="A")


def test_alignment_interval_matches_headline(score, noise_study):
    headline = score.compute_result("slow-noise", noise_study, "headline", metrics=["rsa_lag"])
    expected = BlockScores.from_stored(headline.details["tables"]["rsa_lag"]).estimate()
    result = score.compute_result("slow-noise", noise_study, "alignment", metrics=["rsa_lag"])
    (actual,) = tabulate_means(result, "rsa_lag", ["layer"])[["value", "low", "high"]].to_numpy()
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_oversized_table_is_omitted_with_same_scores(score, noise_study, empty_cache, monkeypatch):
    expected = score("position", noise_study, "alignment", metrics=["rsa_lag", "rsa"])
    monkeypatch.setattr(alignment, "MAX_TABLE_VALUES", 10)
    monkeypatch.setenv("RESTABENCH_CACHE", str(empty_cache / "second"))
    result = score.compute_result("position", noise_study, "alignment", metrics=["rsa_lag", "rsa"])
    np.testing.assert_allclose(build_score_table([result])["value"], expected["value"], atol=1e-4)
    assert tabulate_means(result, "rsa_lag", ["layer"])["low"].isna().all()
    assert any("no intervals" in note for note in result.notes)


def test_stability_and_cross_model_have_intervals(score, tiny_model):
    settings = {"context": [0, 1, 2], "variants": [{"perturbation": "drop-punctuation"}]}
    result = score.compute_result(tiny_model, "demo", "stability", **settings)
    for metric in ("context_sensitivity", "sensitivity_change", "first_to_last"):
        assert_means_inside_intervals(result, metric, ["variant", "context", "layer"])
    pair = {"context": 2, "other_context": 2, "layer": "L1", "other_layer": "L1"}
    assert_means_inside_intervals(
        result, "rsa", [], variant="drop-punctuation", other_variant="original", **pair
    )
    settings = {"context": [0, 2], "references": ["word-rate"]}
    result = score.compute_result(tiny_model, "demo", "cross-model", **settings)
    assert_means_inside_intervals(result, "rsa", ["layer"], context=2, other_context=2)


@pytest.mark.parametrize("noise_sd", [0.1, 0.5, 2])
def test_interval_of_correlation_has_right_coverage_and_width(noise_sd):
    """Two noisy copies of an autocorrelated space, from r near 0.2 to r near 0.99."""
    cells, rng = Cells(np.arange(180) // 10), np.random.default_rng(0)
    layout = CellLayout(cells, None, torch.device("cpu"))
    lags = compute_lags(torch.arange(180))
    normalizer = RdmNormalizer("rsa", lags, pair_order=layout.order_pairs())
    estimates = []
    for _ in range(SIMULATION_COUNT):
        shared, noise = lfilter([1], [1, -0.3], rng.normal(size=(2, 180, 8)), axis=1)
        spaces = torch.tensor(np.array([shared, shared + noise_sd * noise]), dtype=torch.float32)
        rdms = normalizer.normalize_rdms(compute_rdms(spaces, RdmConfig("cosine", False))).values
        by_cell = split_correlations(layout, rdms, rdms, np.array([[0, 1]])).double().numpy()
        estimates.append(BlockScores(by_cell, cells.blocks, cells.weights).estimate())
    values, lows, highs = np.array(estimates).T
    coverage = np.mean((lows < values.mean()) & (values.mean() < highs))
    width_ratio = (highs - lows).mean() / (2 * 1.96 * values.std())
    print(f"r {values.mean():.3f}: coverage {coverage:.1%}, relative width {width_ratio:.2f}")
    assert coverage >= 0.9
    assert width_ratio < 1.4
