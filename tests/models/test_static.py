import gzip
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.features import extract_features
from support.models import encode_layers, load_on_cpu, write_card
from support.released_models import save_word_vectors

from restabench.errors import RestabenchError
from restabench.extraction.conformance import join_text_input
from restabench.models.word_splitting import split_punctuation
from restabench.specs.model_choice import find_model
from restabench.stimuli.run import build_trial_run

WORDS = ["the", '"', "null", ",", ".", "do", "n't", "first", "year", "Harry", "harry", "u.s."]


@pytest.fixture
def vectors(tmp_path):
    return save_word_vectors(tmp_path / "vectors.txt", WORDS)


def test_glove_subset_is_same_from_copy_and_from_archive(real_data, tmp_path, monkeypatch):
    text = gzip.decompress(real_data("glove/glove.6B.50d.top40k.txt.gz").read_bytes())
    inputs = [join_text_input("She met the", "midwife, zzyzx.")]
    expected = encode_layers(load_on_cpu("glove-6b-50d-40k"), inputs)["L0"]
    (tmp_path / "glove").mkdir()
    with zipfile.ZipFile(tmp_path / "glove/glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", text + b"zzyzx" + b" 1.0" * 50 + b"\n")
        archive.writestr("glove.6B.100d.txt", b"")
    monkeypatch.setenv("RESTABENCH_DATA", str(tmp_path))
    assert_array_equal(encode_layers(load_on_cpu("glove-6b-50d-40k"), inputs)["L0"], expected)


@pytest.mark.parametrize(
    ("word", "tokens"),
    [
        ("\u201cMr.", ['"', "Mr."]),
        ("it\u2019s\u2014well\u2026", ["it's", "--", "well", "..."]),
        ("(10:30),", ["(", "10:30", ")", ","]),
        ("cafe\u0301!", ["café", "!"]),
        ("हिन्दी", ["हिन्दी"]),
    ],
)
def test_split_punctuation(word, tokens):
    assert split_punctuation(word) == tokens


@pytest.mark.parametrize(
    ("unit", "pooling", "tokens"),
    [
        ("Harry, The", "mean", ["Harry", ",", "the"]),
        ("\u201cDon\u2019t", "mean", ['"', "do", "n't"]),
        ("first-year zzz U.S.", "mean", ["first", "year", "u.s."]),
        ("the year", "last", ["year"]),
        ("year", "input", ["null", "year"]),
        ("zzz", "mean", WORDS),
    ],
)
def test_unit_vector_is_mean_of_known_tokens(vectors, tmp_path, unit, pooling, tokens):
    model = load_on_cpu(write_card(tmp_path, family="static", source="vectors.txt"))
    actual = encode_layers(model, [join_text_input("null", unit)], pooling)["L0"][0]
    assert_allclose(actual, np.mean([vectors[token] for token in tokens], axis=0), atol=1e-6)


def test_unknown_units_are_counted_and_limited(vectors, tmp_path):
    model = find_model(write_card(tmp_path, family="static", source="vectors.txt"))
    features = extract_features(model, build_trial_run("a", ["the", "year", "zzz"]), 0)
    assert features.metadata["n_unknown"] == 1
    with pytest.raises(RestabenchError, match="67% of the units"):
        extract_features(model, build_trial_run("b", ["das", "Jahr", "the"]), 0)


def test_card_pooling_overrides_requested_pooling(vectors, tmp_path):
    card = write_card(tmp_path, family="static", source="vectors.txt", pooling="input")
    run = build_trial_run("a", ["first", "year"], passages=[1, 1])
    rows = extract_features(find_model(card), run, "all").arrays["L0"]
    assert_allclose(rows[1], (vectors["first"] + vectors["year"]) / 2, atol=1e-6)
