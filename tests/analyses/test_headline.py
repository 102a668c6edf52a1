import numpy as np
import pytest
from support.simulated import compute_mean, select_rows

from restabench.results.table import build_score_table


@pytest.mark.parametrize(
    ("metric", "kind"),
    [("rsa_lag", "alignment"), ("rsa_partial", "alignment"), ("gain", "encoding")],
)
def test_single_layer_headline_matches_plain_score(score, noise_study, metric, kind):
    expected = compute_mean(score("white-noise", noise_study, kind), metric, "subject")
    assert expected.count() == 5
    result = score.compute_result("white-noise", noise_study, "headline")
    actual = compute_mean(build_score_table([result]), metric, "subject")
    np.testing.assert_allclose(actual, expected, atol=2e-5)
    cell_scores = np.array(result.details["tables"][metric]["values"], float)
    np.testing.assert_allclose(cell_scores.sum(1) * len(cell_scores), expected, atol=1e-4)


def test_headline_selects_planted_layer_in_card_region(score, layer_study, tiny_model):
    card = layer_study.with_name("tuned.yaml")
    card.write_text(layer_study.read_text() + "headline: {region: tuned, metric: gain}\n")
    result = score.compute_result(tiny_model, card, "headline")
    assert (result.details["metric"], result.details["region"]) == ("gain", "tuned")
    tables = result.details["tables"].values()
    assert {layer for table in tables for layer in table["layers"]} == {"L1"}
    assert set(select_rows(build_score_table([result]), metric="gain")["region"]) == {"tuned"}


@pytest.mark.parametrize("metric", ["rsa_lag", "gain"])
def test_only_planted_model_has_small_p_value(score, noise_study, metric):
    def compute_p_value(model):
        result = score.compute_result(model, noise_study, "headline")
        return result.details["tables"][metric]["p_value"]

    assert compute_p_value("white-noise") < 0.02
    assert compute_p_value("slow-noise") > 0.05
