"""Users' models: objects in memory, classes named in cards, and the manual's examples."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.features import extract_features
from support.models import encode_layers, load_on_cpu, write_card
from support.stories import build_story
from support.text_encoders import FunctionEncoder, embed_words
from torch import nn

import restabench
from restabench.cli import main
from restabench.errors import NotApplicableError, RestabenchError
from restabench.extraction.conformance import join_text_input
from restabench.specs.model_choice import find_model, resolve_model

MANUAL_PATH = Path(__file__).parents[2] / "docs/models.md"
MODEL_CODE = """
import numpy as np, torch
class Model(torch.nn.Embedding):
    tokenizer = len
    def __init__(self, weights):
        super().__init__(50, 2)
        self.weight.data[:] = float(open(weights).read())
"""
INPUTS = [join_text_input("a", word) for word in "bcdefb"]


@pytest.fixture
def manual_examples(tmp_path, monkeypatch):
    """Write the manual's examples as files in the working directory."""
    examples = re.findall(r"```\w+\n# (\S+)\n(.*?)```", MANUAL_PATH.read_text("utf-8"), re.DOTALL)
    assert len(examples) == 5
    for filename, text in examples:
        assert text.count("\n") < 20
        (tmp_path / filename).write_text(text, "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def find_best_delay(scores):
    return scores[scores.metric == "rsa_lag"].groupby("delay_s").value.mean().idxmax()


def test_manual_example_of_loaded_module(manual_examples):
    scores = runpy.run_path("loaded.py")["scores"]
    assert set(scores.layer.dropna()) == {"emb", "L0"}
    assert set(scores.model) == {"Reader"}
    assert find_best_delay(scores) == 4


def test_manual_example_of_class(manual_examples, capsys):
    assert main(["validate", "letters.yaml"]) == 0
    assert capsys.readouterr().out.count("  ok ") == 5
    assert find_best_delay(restabench.score("letters.yaml", "demo")) == 4


def test_manual_example_of_precomputed_vectors(manual_examples, capsys):
    assert main(["inputs", "demo", "--context", "3"]) == 0
    Path("inputs.jsonl").write_text(capsys.readouterr().out)
    runpy.run_path("precompute.py")
    assert find_best_delay(restabench.score("vowels.yaml", "demo")) == 4
    with pytest.raises(RestabenchError, match=r"-2\.npz is missing: .* at context 2"):
        restabench.represent("vowels.yaml", "demo", context=2)


def test_validate_prints_failed_check_with_hint(manual_examples, capsys):
    path = Path("letters.py")
    path.write_text(path.read_text().replace("text[start:]", "text"))
    assert main(["validate", "letters.yaml"]) == 1
    assert re.search("FAILED pools the unit's tokens: .*`unit_start`", capsys.readouterr().out)


class LstmNetwork(nn.Module):
    def __init__(self, select=lambda output: output[0], **options):
        super().__init__()
        self.embedding, self.dropout, self.select = nn.Embedding(1200, 6), nn.Dropout(0.5), select
        self.lstm = nn.LSTM(6, 5, **{"batch_first": True, **options})

    def forward(self, ids):
        return self.select(self.lstm(self.dropout(self.embedding(ids))))


@pytest.mark.parametrize("bidirectional", [False, True])
def test_module_is_pooled_over_unit_tokens(bidirectional):
    network = LstmNetwork(bidirectional=bidirectional)
    model = load_on_cpu(network, lambda word: list(word.encode()))
    inputs = [join_text_input("ab", "c d"), join_text_input("ab c d", "e")]
    actual = encode_layers(model, inputs)["L0"][0]
    assert model.metadata["causal"] == (not bidirectional)
    assert network.training
    expected = network.eval()(torch.tensor([list(b"abcd")]))[0, 2:].mean(0)
    assert_allclose(actual, expected.detach(), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_first": False}, "change from one batch to the next. Check for `batch_first=True`"),
        ({"select": lambda output: nn.functional.dropout(output[0])}, "dropout that ignores"),
        ({"select": lambda output: output}, "return the output without the state"),
        ({"select": lambda output: output[0].mean(1)}, r"must be \(batch, tokens, features\)"),
        ({"select": lambda output: {"top": output[0]}}, "must be named emb, L0, L1 .* got top"),
        (
            {"select": lambda output: 1 / 0},
            r"LstmNetwork: .*test_custom\.py:\d+: ZeroDivisionError",
        ),
    ],
)
def test_invalid_module_is_rejected(options, message):
    with pytest.raises(RestabenchError, match=message):
        load_on_cpu(LstmNetwork(**options), len)


def test_module_requires_tokenizer():
    with pytest.raises(RestabenchError, match=r"as \(model, tokenizer\)"):
        resolve_model(LstmNetwork())


@pytest.mark.parametrize("depends_on", [None, ["weights.txt"]])
def test_class_never_gets_stale_vectors(depends_on, tmp_path, empty_cache):
    weights_path, code_path = tmp_path / "weights.txt", tmp_path / "model.py"
    keys = {"options": {"weights": weights_path}, "depends_on": depends_on}
    card = write_card(tmp_path, family="python", source="model.py:Model", **keys)
    negating_code = MODEL_CODE.replace("float(", "-int(")
    for weight, code, expected in [(1, MODEL_CODE, 1), (2, MODEL_CODE, 2), (2, negating_code, -2)]:
        weights_path.write_text(str(weight))
        code_path.write_text(code)
        features = extract_features(find_model(card), build_story(8), 0)
        assert_allclose(features.arrays["L0"], expected)
    assert any(empty_cache.rglob("*.npz")) == (depends_on is not None)
    assert not find_model(card).has_twin


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("model.py:Modle", "has no 'Modle'. Did you mean 'Model'"),
        ("other.py:Model", "other.py: no such file"),
        ("no_such_package:Model", "no module named 'no_such_package'. Install it"),
        ("no_such_package.x:Model", "cannot import 'no_such_package.x' .*named 'no_such_package'"),
        ("model.py:Model", "missing 1 required positional argument: 'weights'"),
        ("collections:Counter", "needs a method `represent"),
        ("model.py", r"stand-in.yaml:3: source must be file\.py:Class .* got 'model.py'"),
        ("Model", r"source must be file\.py:Class"),
    ],
)
def test_invalid_class_source_is_explained(source, message, tmp_path):
    (tmp_path / "model.py").write_text(MODEL_CODE)
    with pytest.raises(RestabenchError, match=message):
        load_on_cpu(write_card(tmp_path, family="python", source=source))


def test_missing_dependency_of_package_is_named(tmp_path, monkeypatch):
    (tmp_path / "lab_package").mkdir()
    (tmp_path / "lab_package/__init__.py").write_text("import absent_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RestabenchError, match="No module named 'absent_dependency'"):
        load_on_cpu(write_card(tmp_path, family="python", source="lab_package.model:Model"))


def test_represent_is_retried_with_fewer_texts():
    def encode(text, unit_start, texts):
        if len(texts) > 2:
            raise MemoryError
        return embed_words(text)

    actual = encode_layers(load_on_cpu(FunctionEncoder(encode)), INPUTS)["L0"]
    assert_allclose(actual, [embed_words(text_input.text) for text_input in INPUTS], atol=1e-6)


def test_represent_has_only_declared_pooling():
    with pytest.raises(NotApplicableError, match="has no 'last' pooling"):
        encode_layers(load_on_cpu(FunctionEncoder(lambda *_: np.ones(3))), INPUTS, "last")


def test_represent_must_return_one_vector_per_text():
    with pytest.raises(RestabenchError, match="Return one vector for each text"):
        encode_layers(load_on_cpu(FunctionEncoder(lambda *_: np.ones((2, 3)))), INPUTS)


def test_represent_must_return_same_layers_for_each_batch():
    model = load_on_cpu(FunctionEncoder(lambda text, unit_start, texts: np.ones(len(texts))))
    inputs = [join_text_input("a", str(number)) for number in range(33)]
    with pytest.raises(RestabenchError, match=r"\{'L0': 32\} for one batch and \{'L0': 1\}"):
        encode_layers(model, inputs)
