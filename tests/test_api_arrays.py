"""The Python interface, with datasets and specs that have no file."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support.lab import write_card, write_words
from support.published import get_demo_words
from support.tiny import build_tokenizer
from support.training import HEADLINE_SPEC, build_noisy_network, build_texts, simulate_trials

import restabench
from restabench import Dataset, RestabenchError
from restabench.reports.provenance import ReportArguments, format_run_commands
from restabench.results.serialization import read_results

RSA_SPEC = {"kind": "alignment", "metrics": "rsa", "layers": "last"}


@pytest.fixture(scope="module")
def data():
    return simulate_trials()


@pytest.fixture(scope="module")
def loaded_model():
    return build_noisy_network(0), build_tokenizer()


@pytest.mark.parametrize("kind", ["timecourse", "trials", "epochs"])
def test_arrays_and_card_give_same_scores(kind, tiny_model, tmp_path):
    words, onsets_s = get_demo_words(120), np.arange(120.0)
    shape = {"timecourse": (64, 6), "trials": (120, 6), "epochs": (120, 6, 5)}[kind]
    responses = {name: np.random.default_rng(ord(name)).normal(size=shape) for name in "ab"}
    for name, values in responses.items():
        np.save(tmp_path / f"{name}.npy", values)
    keys = {"kind": kind, "tr_s": None}
    if kind == "timecourse":
        write_words(tmp_path / "words.tsv", words, onsets_s)
        data, keys = Dataset.from_timecourse(words, onsets_s, responses, tr_s=2), {}
    elif kind == "trials":
        pd.DataFrame({"text": build_texts()}).to_csv(tmp_path / "words.tsv", sep="\t", index=False)
        data = Dataset.from_trials(build_texts(), responses)
    else:
        pd.DataFrame({"word": words}).to_csv(tmp_path / "words.tsv", sep="\t", index=False)
        data = Dataset.from_epochs(words, responses, np.arange(5) / 10)
        keys["epochs"] = {"start_s": 0.0, "rate_hz": 10.0}
    (spec_path := tmp_path / "x.resta.yaml").write_text("{kind: alignment, delays_s: [4]}")
    expected = restabench.score(tiny_model, write_card(tmp_path, **keys), spec_path)
    actual = restabench.score(tiny_model, data, {"kind": "alignment", "delays_s": np.array([4])})
    assert expected["value"].notna().any()
    names = ["spec", "dataset", "run"]
    pd.testing.assert_frame_equal(actual.drop(columns=names), expected.drop(columns=names))


def test_stored_results_serve_compare(data, loaded_model, tmp_path):
    options = {"output_directory": tmp_path, "controls": True, "name": "mine"}
    for _ in range(2):  # as when a script is run again
        scores = restabench.score(loaded_model, data, HEADLINE_SPEC, **options)
    assert {"mine", "white-noise"} <= set(scores["model"])
    (row,) = restabench.compare(tmp_path, {"model": "mine"}, {"model": "white-noise"}).itertuples()
    assert row.low > 0
    assert row.simulated
    assert format_run_commands(read_results(tmp_path), ReportArguments(["."], ".", False, [])) == []


def test_other_input_with_same_name_is_refused(data, tiny_model, tmp_path):
    def score(model, data, spec):
        return restabench.score(model, data, spec, output_directory=tmp_path)

    # The smaller result covers the text only, which both datasets have.
    score("white-noise", data, {"kind": "stability", "context": [0, 1]})
    expected = score(tiny_model, data, RSA_SPEC)
    for model in (tiny_model, "white-noise"):
        with pytest.raises(RestabenchError, match=r"another dataset .* 'arrays'.* another `name`"):
            score(model, simulate_trials(seed=1), RSA_SPEC)
        with pytest.raises(RestabenchError, match=r"another spec .* 'alignment'"):
            score(model, data, RSA_SPEC | {"layers": "first"})
    pd.testing.assert_frame_equal(score(tiny_model, simulate_trials(), RSA_SPEC), expected)
    score(tiny_model, simulate_trials(seed=1, name="second"), RSA_SPEC)
    score(tiny_model, data, RSA_SPEC | {"name": "first-layer", "layers": "first"})
    assert not restabench.load_scores(tmp_path)["stale"].any()


def test_texts_are_read_separately(data, loaded_model):
    network, tokenizer = loaded_model
    texts = build_texts()
    vectors = restabench.represent(loaded_model, texts[:3], pooling="last")
    inputs = tokenizer("<s>" + texts[2], return_tensors="pt")
    expected = network(inputs["input_ids"], output_hidden_states=True).hidden_states[1][0, -1]
    np.testing.assert_allclose(vectors["L0"][2], expected.detach(), atol=1e-5)
    (by_layer,) = restabench.represent(loaded_model, data, pooling="last").values()
    np.testing.assert_allclose(by_layer["L0"][:3], vectors["L0"], atol=1e-5)


def test_fit_encoding_matches_encoding_spec(data, loaded_model):
    fits = restabench.fit_encoding(loaded_model, data, layer="L1")
    scores = restabench.score(loaded_model, data, {"kind": "encoding", "layers": "L1"})
    expected = scores.query("metric == 'r'").set_index("subject")["value"]
    assert {name: fit.r.mean() for name, fit in fits.items()} == pytest.approx(
        expected.to_dict(), abs=1e-4
    )
    assert fits["a"].weights.shape == (1, 32, 24)
    assert fits["a"].alphas.shape == (24,)
    assert fits["a"].predictions["run"].shape == (120, 24)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"spec": RSA_SPEC | {"delay_s": 4}}, r"^spec\['delay_s'\]: unknown key .* 'delays_s'"),
        ({"spec": RSA_SPEC | {"context": [0, -1]}}, r"^spec\['context'\]\[1\]: context must"),
        ({"spec": {}}, "^spec: the key 'kind' is missing"),
        ({"spec": RSA_SPEC | {"name": 3}}, r"spec\['name'\] must be"),
        ({"dataset": np.eye(3)}, "got a ndarray"),
        ({"output_directory": "unused"}, "needs a name"),
        ({"name": "white-noise"}, "names no control"),
        ({"name": "run", "step": 1.5}, "step must be"),
    ],
)
def test_invalid_score_argument_errors(data, loaded_model, keywords, message):
    with pytest.raises(RestabenchError, match=message):
        restabench.score(loaded_model, **{"dataset": data, "spec": RSA_SPEC, **keywords})


@pytest.mark.parametrize(
    ("layer", "message"), [("all", "one layer"), ("7", "Did you mean 'L7'"), ("L9", "L9")]
)
def test_invalid_layer_errors(data, loaded_model, layer, message):
    with pytest.raises(RestabenchError, match=message):
        restabench.fit_encoding(loaded_model, data, layer)


def test_import_loads_no_numpy():
    code = "import sys, restabench; restabench.score; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
