import json

import numpy as np
import pytest
from safetensors import SafetensorError
from safetensors.numpy import save_file
from support.reviews import train_synthetic_model

from restabench import RestabenchError, influence
from restabench.influence.ratings.model import MODEL_FILE

TEXTS = [
    "The soup was superb. Superb, superb, superb cake! Unheard-of, but the tea was stale.",
    "stale tea",
]
UNIT_COLUMNS = [f"unit_{number}" for number in range(1, 6)]


@pytest.fixture
def model():
    return train_synthetic_model().model


def write_model_file(directory, network, **header_overrides):
    """Write the released file format, without the serializer under test."""
    header = {
        "format_version": 1,
        "terms": ["top shelf", "flat", "."],
        "phrases": [[["top", "shelf"]]],
        "facts": {"r": 0.5},
        **header_overrides,
    }
    weights = dict(zip(["w1", "b1", "w2", "b2"], network, strict=True))
    save_file(weights, directory / "influence.safetensors", {"restabench": json.dumps(header)})


def test_influence_covers_vocabulary_by_default(model):
    assert model.influence().shape == (len(model.vocabulary.terms), 2)
    np.testing.assert_array_equal(model.influence(of="hidden")[UNIT_COLUMNS], model.network.w1)


def test_influence_selects_terms_of_texts(model):
    all_terms = model.influence().set_index("term")
    selected = model.influence(TEXTS).set_index("term")
    assert selected["influence"].equals(all_terms["influence"][selected.index])
    assert selected["n_texts"][["superb", "stale"]].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("layer", "columns"), [("output", ["influence"]), ("hidden", UNIT_COLUMNS)]
)
def test_contextual_influence_averages_texts(model, layer, columns):
    first, second, combined = (
        model.influence(texts, of=layer, context=True).set_index("term").loc["stale", columns]
        for texts in (TEXTS[0], TEXTS[1], TEXTS)
    )
    assert not np.allclose(first, second)
    np.testing.assert_allclose(combined, (first + second) / 2, rtol=1e-5)


def test_activations_are_sigmoid_of_weighted_counts(toy_rating_model):
    expected = 1 / (1 + np.exp(-np.array([[1, -1], [-4, 1]])))
    actual = toy_rating_model.compute_activations(["top shelf", "flat flat"])
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_invalid_arguments_raise(model):
    with pytest.raises(RestabenchError, match=r"got 'hiden'. Did you mean 'hidden'"):
        model.influence(of="hiden")
    with pytest.raises(RestabenchError, match="context=True requires texts"):
        model.influence(context=True)
    with pytest.raises(RestabenchError, match="text 1 is nan"):
        model.predict(["fine", float("nan")])


def test_model_file_round_trip(toy_rating_model, tmp_path):
    (tmp_path / MODEL_FILE).write_bytes(toy_rating_model.to_bytes())
    loaded = influence.load(tmp_path)
    assert loaded.vocabulary == toy_rating_model.vocabulary
    assert loaded.predict("top shelf, flat") == toy_rating_model.predict("top shelf, flat")


def test_load_reads_released_format(toy_rating_model, tmp_path):
    write_model_file(tmp_path, toy_rating_model.network)
    loaded = influence.load(tmp_path / MODEL_FILE)
    assert (loaded.vocabulary, loaded.facts) == (toy_rating_model.vocabulary, {"r": 0.5})
    assert loaded.predict("top shelf, flat") == toy_rating_model.predict("top shelf, flat")


def test_load_rejects_missing_file(tmp_path):
    with pytest.raises(RestabenchError, match=f"has no {MODEL_FILE}"):
        influence.load(tmp_path)


@pytest.mark.parametrize("stop", [-4, 0])
def test_load_reports_cause_for_truncated_file(toy_rating_model, tmp_path, stop):
    (tmp_path / MODEL_FILE).write_bytes(toy_rating_model.to_bytes()[:stop])
    with pytest.raises(RestabenchError, match="Train it again") as raised:
        influence.load(tmp_path)
    assert isinstance(raised.value.__cause__, SafetensorError)
    assert str(raised.value.__cause__) in str(raised.value)


def test_load_gives_no_hint_for_unreadable_file(tmp_path, monkeypatch):
    def deny_access(*arguments):
        raise PermissionError("Permission denied")

    (tmp_path / MODEL_FILE).touch()
    monkeypatch.setattr("restabench.influence.ratings.model.safe_open", deny_access)
    with pytest.raises(RestabenchError, match=r"cannot read .*: Permission denied\.$"):
        influence.load(tmp_path)


@pytest.mark.parametrize(
    ("header_overrides", "message"),
    [
        ({"format_version": 9}, "format version is 9, .* Upgrade"),
        ({"terms": ["flat"]}, r"expected weights of shapes \[\(1, 2\), .* got \[\(3, 2\)"),
    ],
)
def test_load_rejects_invalid_header(toy_rating_model, tmp_path, header_overrides, message):
    write_model_file(tmp_path, toy_rating_model.network, **header_overrides)
    with pytest.raises(RestabenchError, match=message):
        influence.load(tmp_path)
