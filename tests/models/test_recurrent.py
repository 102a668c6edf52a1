"""ELMo and GoogleLM."""

import json

import h5py
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit
from support.models import encode_layers, load_on_cpu, write_card
from support.released_models import save_elmo, save_googlelm

from restabench.errors import RestabenchError
from restabench.extraction.conformance import join_text_input
from restabench.models.pretrained import lstm

SENTENCE_FILES = {
    "elmo-tiny-skip": "sentences.json",
    "elmo-tiny-noskip": "lm_embeddings_sentences.json",
}


@pytest.fixture
def elmo_card(tmp_path):
    return write_card(tmp_path, family="elmo", source=save_elmo(tmp_path / "elmo"))


def run_elmo_reference(model, words, states):
    """Read all `words` in both directions, from the LSTM `states`, which are updated.

    Returns (layer_count, 2, word_count, feature_count).
    """
    special = model.cnn.special_characters
    tokens = model.cnn([[special.begin_sentence], *map(str.encode, words), [special.end_sentence]])

    def run_direction(direction, layers, x):
        outputs = [x[None]]
        for index, layer in enumerate(layers):
            output, states[direction, index] = layer(outputs[-1], states.get((direction, index)))
            outputs.append(output)
        return torch.cat(outputs)[:, 1:-1]

    forward = run_direction("forward", model.forward_layers, tokens)
    backward = run_direction("backward", model.backward_layers, tokens.flip(0)).flip(1)
    return torch.stack([forward, backward], 1).numpy()


@pytest.mark.parametrize("name", SENTENCE_FILES)
def test_elmo_matches_original_implementation(real_data, tmp_path, name):
    directory = real_data(name)
    model = load_on_cpu(write_card(tmp_path, family="elmo", source=directory))
    streams = json.loads((directory / SENTENCE_FILES[name]).read_text())
    assert min(map(len, streams)) > 0
    for stream_index, sentences in enumerate(streams):
        states = {}  # the originals carry their states from one sentence to the next
        with h5py.File(directory / f"lm_embeddings_{stream_index}.hdf5") as expected:
            for index, sentence in enumerate(sentences):
                actual = run_elmo_reference(model, sentence.split(), states)[-1]
                assert_allclose(actual, expected[str(index)], atol=1e-5, rtol=0)


def test_elmo_token_vectors_match_original_implementation(real_data, tmp_path):
    directory = real_data("elmo-tiny-skip")
    cnn = load_on_cpu(write_card(tmp_path, family="elmo", source=directory)).cnn
    special = cnn.special_characters
    delimiters = {"<S>": [special.begin_sentence], "</S>": [special.end_sentence]}
    words = (directory / "vocab_test.txt").read_text(encoding="utf-8").split()
    with h5py.File(directory / "elmo_token_embeddings.hdf5") as expected:
        actual = cnn([delimiters.get(word, word.encode()) for word in words])
        assert_allclose(actual, expected["embedding"], atol=1e-5, rtol=0)


@pytest.mark.parametrize(("pooling", "start"), [("mean", 3), ("last", 6), ("input", 0)])
def test_elmo_pooling_matches_full_bidirectional_pass(elmo_card, pooling, start):
    model = load_on_cpu(elmo_card)
    inputs = [
        join_text_input("Well, I", "don\u2019t know."),
        join_text_input("Well, I don\u2019t know.", "Go"),
    ]
    layers = encode_layers(model, inputs, pooling)
    reference = run_elmo_reference(model, ["Well", ",", "I", "don", "'t", "know", "."], {})
    assert list(layers) == ["emb", "L0", "L1"]
    for actual, expected in zip(layers.values(), reference, strict=True):
        assert_allclose(actual[0], expected[:, start:].mean(1).ravel(), atol=1e-5)


def run_googlelm_reference(variables, words):
    """Evaluate the published equations word by word: (word_count, 3, feature_count)."""

    def join_shards(name):
        return np.vstack([variables[f"{name}_{shard}"] for shard in range(8)]).astype(float)

    def apply_dense(x, name):
        group = f"char_embedding/{name}"
        return x @ join_shards(f"{group}/W") + variables[f"{group}/b"][0]

    def embed_word(character_ids):
        characters = variables["char_embedding/W"][([2, *character_ids, 3] + [4] * 50)[:50]]
        maxima = []
        for index in range(8):
            group = f"char_embedding/cnn_{index}"
            kernel = variables[f"{group}/kernel"][:, :, 0]
            windows = [characters[t : t + len(kernel)] for t in range(51 - len(kernel))]
            sums = np.einsum("twe,wen->tn", windows, kernel) + variables[f"{group}/b"].ravel()
            maxima.append(np.maximum(sums, 0).max(0))
        x = np.concatenate(maxima)
        for index in range(2):
            gate = expit(apply_dense(x, f"dense_{index}/gate") - 2)
            x = gate * np.maximum(apply_dense(x, f"dense_{index}/tr"), 0) + (1 - gate) * x
        return apply_dense(x, "proj")

    cells, outputs, rows = np.zeros((2, 16)), np.zeros((2, 8)), []
    for character_ids in [[0], *(list(word.encode()[:48]) for word in words)]:
        layers = [embed_word(character_ids)]
        for index, group in enumerate(["lstm/lstm_0", "lstm/lstm_1"]):
            peep_i, peep_f, peep_o = (variables[f"{group}/W_{gate}_diag"] for gate in "IFO")
            gates = np.r_[layers[-1], outputs[index]] @ join_shards(f"{group}/W")
            i, j, f, o = np.split(gates + variables[f"{group}/B"], 4)
            cell = cells[index]
            cell = expit(f + 1 + peep_f * cell) * cell + expit(i + peep_i * cell) * np.tanh(j)
            output = (expit(o + peep_o * cell) * np.tanh(cell)) @ join_shards(f"{group}/W_P")
            cells[index], outputs[index] = cell, output
            layers.append(output)
        rows.append(layers)
    return np.array(rows[1:])


def test_googlelm_matches_published_equations(tmp_path):
    variables = save_googlelm(tmp_path / "lm")
    model = load_on_cpu(write_card(tmp_path, family="googlelm", source="lm"))
    words = ["I", "love", "naïve", "x" * 60, "日本", "."]
    inputs = [join_text_input(" ".join(words[:index]), word) for index, word in enumerate(words)]
    actual = np.stack(list(encode_layers(model, inputs).values()), axis=1)
    assert_allclose(actual, run_googlelm_reference(variables, words), atol=1e-5, rtol=0)


def test_chunk_size_does_not_change_vectors(elmo_card, monkeypatch):
    model, inputs = load_on_cpu(elmo_card), [join_text_input("a b c d e f g h i j", "k l m n")]
    expected = encode_layers(model, inputs)["L1"]
    monkeypatch.setattr(lstm, "_TOKENS_PER_CHUNK", 3)
    assert_allclose(encode_layers(model, inputs)["L1"], expected, atol=1e-6)


def test_googlelm_reports_weights_of_missing_file(tmp_path):
    save_googlelm(tmp_path / "lm")
    (tmp_path / "lm/ckpt-lstm").unlink()
    with pytest.raises(RestabenchError, match="lack the weights 'lstm/lstm_0/B'"):
        load_on_cpu(write_card(tmp_path, family="googlelm", source="lm"))


@pytest.mark.parametrize(
    ("filename", "damage", "message"),
    [
        ("options.json", lambda data: data.replace(b"10", b"11"), "has shape .* imply"),
        (
            "options.json",
            lambda data: b"{}",
            "options.json: not the options .*KeyError: 'char_cnn'",
        ),
        ("weights.hdf5", lambda data: data[:999], "weights.hdf5: .*truncated file.*fetch it again"),
    ],
)
def test_elmo_rejects_invalid_files(elmo_card, tmp_path, filename, damage, message):
    path = tmp_path / "elmo" / filename
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RestabenchError, match=message):
        load_on_cpu(elmo_card)
