"""`rsa_residual`, against a plain implementation and against reference values on real data."""

import numpy as np
import pytest
from support.residuals import compute_plain_score
from support.simulated import (
    compute_mean,
    load_card,
    write_timecourse,
    write_trials,
)

import restabench
from restabench.analyses.headline import residual
from restabench.results.intervals import BlockScores
from restabench.results.table import build_score_table

METRIC = "rsa_residual"


def score_residual(score, model, dataset, **settings):
    return score.compute_result(model, dataset, "headline", metrics=[METRIC], **settings)


def compute_statistic(result):
    return BlockScores.from_stored(result.details["tables"][METRIC]).compute_statistic()


def remove_rows(card):
    """Give each subject different missing rows, and all of them row 20."""
    for index, file in enumerate(sorted(card.parent.glob("*.npy"))):
        responses = np.load(file)
        responses[[20, 30 + index, 31 + index]] = np.nan
        np.save(file, responses)


@pytest.mark.parametrize("columns_correspond", [False, True])
@pytest.mark.parametrize("kind", ["timecourse", "trials"])
def test_score_matches_plain_implementation(score, tmp_path, kind, columns_correspond):
    settings = {"voxel_count": 3, "columns_correspond": columns_correspond}
    if kind == "timecourse":
        card = write_timecourse(tmp_path, run_count=2, scan_count=90, **settings)
        (tmp_path / "s2-run1.npy").unlink()
    else:
        card = write_trials(tmp_path, [3, 4, 5] * 12, **settings)
    remove_rows(card)
    dataset, features = load_card(card), restabench.represent("slow-noise", card)
    layers = {run: by_layer["L0"] for run, by_layer in features.items()}
    groups = [dataset.subjects] if columns_correspond else [[s] for s in dataset.subjects]
    expected = [compute_plain_score(dataset, subjects, layers) for subjects in groups]
    result = score_residual(score, "slow-noise", card)
    np.testing.assert_allclose(build_score_table([result])["value"], expected, atol=3e-6)
    assert compute_statistic(result).value == pytest.approx(np.mean(expected), abs=1e-5)


def test_only_planted_model_is_clear_of_zero(score, noise_study):
    def estimate_score(model):
        return compute_statistic(score_residual(score, model, noise_study)).estimate()

    assert estimate_score("white-noise").is_above_zero
    assert not estimate_score("slow-noise").is_above_zero
    assert not estimate_score("word-rate").is_above_zero


def test_trials_choose_between_mean_and_last_pooling(score, tiny_model, tmp_path):
    def make_signal(card):
        vectors = restabench.represent(tiny_model, card, pooling="last")["rows"]["L1"]
        return 3 * (vectors - vectors.mean(0)) / vectors.std(0)

    card = write_trials(tmp_path, [1] * 150, voxel_count=30, make_signal=make_signal)
    layers = score_residual(score, tiny_model, card).details["tables"][METRIC]["layers"]
    assert all(layer.endswith(" (last)") for layer in layers)
    fixed = score_residual(score, tiny_model, card, pooling="mean")
    assert not any("last" in layer for layer in fixed.details["tables"][METRIC]["layers"])


def test_design_within_nuisance_scores_zero_and_constant_design_is_undefined(score, tmp_path):
    card = write_trials(tmp_path, [1] * 60)
    assert compute_statistic(score_residual(score, "word-rate", card))[:2] == (0, 0)
    assert score_residual(score, "position", card).undefined_reason == "no feature varies"


def test_unknown_language_drops_frequency_with_note(score, tmp_path):
    results = [
        score_residual(score, "white-noise", write_trials(tmp_path / name, [4] * 15, language=name))
        for name in ("en", "haw")
    ]
    assert ["word frequency" in " ".join(result.notes) for result in results] == [False, True]
    assert len({compute_mean(build_score_table([result]), METRIC) for result in results}) == 2


def test_row_limit_is_enforced(score, tmp_path, monkeypatch):
    monkeypatch.setattr(residual, "MAX_ROWS", 40)
    with pytest.raises(restabench.RestabenchError, match=r"has 44 scans or trials.* is 40"):
        score_residual(score, "white-noise", write_trials(tmp_path, [4] * 11))


def test_gpt2_on_alice_matches_reference(score, reference_alice, tmp_path):
    card = tmp_path / "group.yaml"
    card.write_text(reference_alice.read_text() + "columns_correspond: true\n")
    fixed = compute_statistic(score_residual(score, "gpt2", card, layers=["L7"]))
    assert fixed.value == pytest.approx(0.0379, abs=2e-4)
    held_out = compute_statistic(score_residual(score, "gpt2", card))
    assert (held_out.value, held_out.variance**0.5) == pytest.approx((0.0392, 0.0086), abs=2e-4)


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        ("frank2015-n400", 0.0199),
        pytest.param("naturalstories-fmri", 0.0140, marks=pytest.mark.slow),
        pytest.param("tuckute2024-participants", 0.0300, marks=pytest.mark.slow),
        pytest.param("pereira2018-mean", 0.0308, marks=pytest.mark.slow),
    ],
)
def test_gpt2_layer_7_matches_reference(score, real_data, dataset, expected):
    real_data(".")
    result = score_residual(score, "gpt2", dataset, layers=["L7"], pooling="mean")
    assert compute_statistic(result).value == pytest.approx(expected, abs=1e-3)
