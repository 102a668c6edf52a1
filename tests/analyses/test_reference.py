"""Real models on real data, against values from an independent, plain implementation."""

import copy

import numpy as np
import pytest
from support.simulated import compute_mean

from restabench.datasets.readers import wehbe
from restabench.results.intervals import BlockScores
from restabench.results.table import build_score_table

DELAYS_S = [0, 2, 4, 6, 8, 10]
GPT2_RSA_LAG = [0.0011, 0.0068, 0.0190, 0.0212, 0.0145, 0.0070]
BERT_CONTEXT_SENSITIVITY = {
    "L0": [0.865, 0.830, 0.817, 0.801, 0.822, 0.769, 0.777],
    "L11": [0.557, 0.939, 0.962, 0.979, 0.978, 0.983, 0.982],
}
BERT_FIRST_TO_LAST = [0.325, 0.287, 0.331, 0.342, 0.325, 0.325, 0.311, 0.320]


@pytest.fixture(scope="module")
def alice(reference_alice):
    return reference_alice


@pytest.fixture
def wehbe_block_3(real_data, monkeypatch):
    """The name of Wehbe's dataset, whose reader then gives only the text of the third block."""
    real_data("wehbe2014")
    read_dataset = wehbe.read_dataset

    def read_block(file):
        source = read_dataset(file)
        return copy.replace(source, runs=source.runs[2:3], subjects={})

    monkeypatch.setattr(wehbe, "read_dataset", read_block)
    return "wehbe2014"


def compute_delay_curve(score, model, dataset, **settings):
    table = score(model, dataset, "alignment", delays_s=DELAYS_S, metrics=["rsa_lag"], **settings)
    return compute_mean(table, "rsa_lag", "delay_s")


def test_gpt2_alignment_on_alice(score, alice):
    result = score.compute_result("gpt2", alice, "alignment", layers=["L7"], delays_s=DELAYS_S)
    assert result.details["n_units"] == {"story": 356}
    assert len(result.provenance["dataset"]["subjects"]) == 27
    table = build_score_table([result])
    np.testing.assert_allclose(compute_mean(table, "rsa_lag", "delay_s"), GPT2_RSA_LAG, atol=5e-4)
    for metric, expected in {"rsa_rowwise": 0.0518, "rsa": 0.0176, "rsa_partial": 0.0183}.items():
        assert compute_mean(table, metric, delay_s=4) == pytest.approx(expected, abs=5e-4)


def test_gpt2_encoding_on_alice(score, alice):
    table = score("gpt2", alice, "encoding", layers=["L7"])
    assert compute_mean(table, "r") == pytest.approx(0.1014, abs=0.002)
    assert compute_mean(table, "r_nuisance") == pytest.approx(0.0751, abs=1e-4)


def test_gpt2_interval_on_alice(score, alice):
    result = score.compute_result("gpt2", alice, "headline", layers=["L7"])
    table = result.details["tables"]["rsa_lag"]
    estimate = BlockScores.from_stored(table).estimate()
    assert np.max(table["blocks"]) + 1 == 24
    assert (estimate.low, estimate.high) == pytest.approx((0.010, 0.028), abs=1e-3)
    assert table["p_value"] < 0.01


def test_word_rate_alignment_on_alice(score, alice):
    expected = [0.0005, 0.0045, 0.0099, 0.0088, 0.0038, 0.0008]
    np.testing.assert_allclose(compute_delay_curve(score, "word-rate", alice), expected, atol=2e-4)


def test_between_subject_rsa_on_alice(score, alice):
    table = score("word-rate", alice, "brain-brain")
    assert compute_mean(table, "rsa_lag") == pytest.approx(0.019, abs=5e-4)
    assert compute_mean(table, "rsa_lag_ceiling") == pytest.approx(0.080, abs=1e-3)


def test_noise_inflates_paper_metrics_but_not_rsa_lag(score, alice):
    white, slow = (score(noise, alice, "alignment") for noise in ("white-noise", "slow-noise"))
    assert compute_mean(white, "rsa_rowwise") == pytest.approx(0.090, abs=0.004)
    assert compute_mean(slow, "rsa") == pytest.approx(0.037, abs=0.008)
    # The bounds are three standard deviations of each null distribution.
    assert compute_delay_curve(score, "white-noise", alice).abs().max() < 0.003
    assert compute_delay_curve(score, "slow-noise", alice).abs().max() < 0.0075


def test_distilgpt2_peaks_at_hemodynamic_delay(score, real_data):
    real_data("alice2016")
    table = score("distilgpt2", "alice2016", "alignment", delays_s=DELAYS_S, metrics=["rsa_lag"])
    curves = compute_mean(table, "rsa_lag", ["layer", "delay_s"]).unstack()
    assert curves.idxmax(axis=1).isin([4, 6]).all()
    assert curves.loc["L3"].max() > 0.012


@pytest.mark.slow
def test_bundled_alice_approximates_reference(score, real_data):
    real_data("alice2016")
    curve = compute_delay_curve(score, "gpt2", "alice2016", layers=["L7"])
    np.testing.assert_allclose(curve, GPT2_RSA_LAG, atol=0.003)
    table = score("gpt2", "alice2016", "encoding", layers=["L7"])
    # The reference counts "did n't" as two words, which changes `r_nuisance` and `r` equally.
    assert compute_mean(table, "gain") == pytest.approx(0.1014 - 0.0751, abs=0.003)
    assert compute_mean(table, "r_nuisance") == pytest.approx(0.0698, abs=1e-4)


def test_describe_reproduces_paper_table_2(score, real_data):
    real_data("wehbe2014")
    table = score("word-rate", "wehbe2014", "describe")
    assert compute_mean(table, "n_words", "run").tolist() == [1303, 1351, 1059, 1463]
    assert compute_mean(table, "n_units", "run").tolist() == [326, 338, 265, 366]
    sentence_counts = compute_mean(table, "n_sentences", "run")
    np.testing.assert_allclose(sentence_counts, [115, 163, 134, 177], atol=1)


@pytest.mark.parametrize("context_count", [3, pytest.param(8, marks=pytest.mark.slow)])
def test_bert_stability_on_wehbe_block_3(score, wehbe_block_3, context_count):
    settings = {"layers": ["L0", "L11"], "context": list(range(context_count))}
    table = score("bert-base-cased", wehbe_block_3, "stability", **settings)
    for layer, expected in BERT_CONTEXT_SENSITIVITY.items():
        actual = compute_mean(table, "context_sensitivity", "context", layer=layer)
        np.testing.assert_allclose(actual, expected[: context_count - 1], atol=0.005)
    first_to_last = compute_mean(table, "first_to_last", "context")
    np.testing.assert_allclose(first_to_last, BERT_FIRST_TO_LAST[:context_count], atol=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "expected_context", "expected_content"),
    [
        # One forward pass for each input gives these content values. The method's first reference,
        # 0.986 and 0.922, could not be reproduced.
        ("bert-base-cased", [0.741, 0.830, 0.939], [1.000, 0.991, 0.948]),
        ("gpt2", [0.456, 0.563, 0.889], [1.000, 0.985, 0.812]),
    ],
)
def test_content_sensitivity_on_wehbe_block_3(
    score, wehbe_block_3, model, expected_context, expected_content
):
    settings = {"layers": ["emb", "L0", "L11"], "context": [1, 2], "fixed_positions": True}
    table = score(model, wehbe_block_3, "stability", **settings)
    context, content = (
        compute_mean(table, f"{name}_sensitivity", "layer") for name in ("context", "content")
    )
    print(model, context.round(3).to_dict(), content.round(3).to_dict())
    np.testing.assert_allclose(context, expected_context, atol=0.005)
    np.testing.assert_allclose(content, expected_content, atol=0.005)


@pytest.mark.slow
def test_bert_reproduces_paper_findings(score, real_data):
    real_data("wehbe2014")
    settings = {"layers": ["first", "last"], "metrics": ["rsa_rowwise"], "context": [0, 1, 2, 3]}
    table = score("bert-base-cased", "wehbe2014", "stability", **settings)
    first_layer = compute_mean(table, "context_sensitivity", "context", layer="L0")
    last_layer = compute_mean(table, "context_sensitivity", "context", layer="L11")
    first_to_last = compute_mean(table, "first_to_last", "context")
    print(first_layer, last_layer, first_to_last)
    assert (first_layer < last_layer).tolist() == [False, True, True]
    np.testing.assert_allclose(first_to_last.drop(0), 0.35, atol=0.03)


def test_brainscore_reproduces_published_value_on_tuckute(score, real_data):
    real_data("tuckute2024")
    table = score("openai-gpt", "tuckute2024", "brainscore", layers=["last"])
    assert compute_mean(table, "r") == pytest.approx(0.337, abs=5e-4)
