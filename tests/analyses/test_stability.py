"""The `stability` and `cross-model` kinds, against the same comparisons made one at a time."""

from functools import partial

import pytest
from support.simulated import compute_mean, get_score, select_rows
from support.tiny import save_tiny_gpt2

import restabench
from restabench.errors import RestabenchError

approx = partial(pytest.approx, abs=2e-5)


def test_stability_and_derived_curves(score, tiny_model):
    table = select_rows(score(tiny_model, "demo", "stability", context=[0, 1, 2]), run="part2")
    spaces = [restabench.represent(tiny_model, "demo", context)["part2"] for context in range(3)]
    pair = {"context": 2, "layer": "emb", "other_context": 0, "other_layer": "L1"}
    expected = restabench.rsa(spaces[2]["emb"], spaces[0]["L1"])
    assert get_score(table, metric="rsa", **pair) == approx(expected)
    first, second = (restabench.rsa(spaces[i]["L0"], spaces[i + 1]["L0"]) for i in (0, 1))
    assert get_score(table, metric="context_sensitivity", context=1, layer="L0") == approx(second)
    assert get_score(table, metric="sensitivity_change", layer="L0") == approx(second - first)
    expected = restabench.rsa(spaces[1]["L0"], spaces[1]["L1"])
    assert get_score(table, metric="first_to_last", context=1) == approx(expected)


def test_content_sensitivity_holds_positions_fixed(score, tiny_model):
    # At context 1, a unit that starts the input has no leading space, and so other tokens.
    table = score(tiny_model, "demo", "stability", context=[2, 3], fixed_positions=True)
    content, context = (
        compute_mean(table, f"{name}_sensitivity", "layer") for name in ("content", "context")
    )
    assert content["emb"] == approx(1)  # it sees no context
    assert context["emb"] < 0.9
    assert content["L1"] < 0.99999
    assert set(select_rows(table, metric="rsa")["context"]) == {2, 3}


def test_content_sensitivity_is_undefined_without_position_ids(score):
    table = score("slow-noise", "demo", "stability", context=[1, 2], fixed_positions=True)
    rows = select_rows(table, metric="content_sensitivity")
    assert len(rows) > 0
    assert rows["value"].isna().all()
    assert rows["reason"].str.contains("position").all()


def test_fixed_positions_requires_consecutive_contexts(score):
    with pytest.raises(RestabenchError, match="needs two consecutive contexts"):
        score("slow-noise", "demo", "stability", context=[1, 3], fixed_positions=True)


def test_stability_compares_variants(score, tiny_model, tmp_path):
    checkpoint = save_tiny_gpt2(tmp_path / "step-9", seed=9)
    variants = [{"source": str(checkpoint)}, {"seed": 5}, {"precision": "bfloat16"}]
    variants += [{"perturbation": name} for name in ("shuffle-context", "drop-punctuation")]
    table = score(tiny_model, "demo", "stability", context=3, layers=["L1"], variants=variants)
    means = compute_mean(table, "rsa", "other_variant", variant="original", run="part1")
    x, y = (restabench.represent(m, "demo")["part1"]["L1"] for m in (tiny_model, checkpoint))
    assert means["step-9"] == approx(restabench.rsa(x, y))
    assert 0.999 < means["bfloat16"] < 1
    assert means["seed-5"] < means["drop-punctuation"] < means["shuffle-context"] < 1


def test_stability_rejects_variant_with_different_layers(score, tiny_model, tmp_path):
    variants = [{"source": str(save_tiny_gpt2(tmp_path / "deeper", layer_count=3))}]
    with pytest.raises(RestabenchError, match=r"'deeper' has other layers.*cross-model"):
        score(tiny_model, "demo", "stability", context=0, variants=variants)


def test_cross_model_compares_with_reference(score, tiny_model):
    table = score(tiny_model, "demo", "cross-model", context=[0, 3], references=["word-rate"])
    x, y = (restabench.represent(model, "demo")["part1"] for model in (tiny_model, "word-rate"))
    rows = select_rows(table, run="part1", context=3, other_context=0, other_model="word-rate")
    assert get_score(rows, layer="L1") == approx(restabench.rsa(x["L1"], y["L0"]))
