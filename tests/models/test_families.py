"""The family registry, and the card validation that is derived from it."""

import pytest
from support.features import extract_features
from support.models import load_on_cpu, write_card
from support.stories import build_story

from restabench.errors import RestabenchError
from restabench.registries.families import FAMILIES, Family
from restabench.registries.lazy import import_object
from restabench.specs.model_card import ModelCard
from restabench.specs.model_choice import find_model

FAMILY_MODULE = """
from pathlib import Path

import numpy as np

from restabench.models.protocol import BatchLimits, EncodedInputs


class ConstantModel:
    def __init__(self, card):
        self.name, self.metadata, self.batch_limits = card.name, {}, BatchLimits()
        self._value = float(Path(card.source).read_text()) if card.random_seed is None else 0.0

    def encode_batch(self, inputs, pooling):
        vectors = np.full((len(inputs), 1), self._value, np.float32)
        return EncodedInputs({"L0": vectors}, np.zeros(len(inputs), bool))


def load(model, identity, device):
    return ConstantModel(model.card)
"""


def test_new_family_takes_one_module_and_one_registry_entry(tmp_path, monkeypatch):
    (tmp_path / "value.txt").write_text("7")
    card = write_card(tmp_path, family="constant", source="value.txt")
    with pytest.raises(RestabenchError, match="unknown value 'constant' for 'family'"):
        find_model(card)

    (tmp_path / "constant_family.py").write_text(FAMILY_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    family = Family(
        "restabench.models.weight_files:identify", "constant_family:load", {"random_seed"}
    )
    monkeypatch.setitem(FAMILIES, "constant", family)

    assert "constant" in ModelCard.model_json_schema()["properties"]["family"]["enum"]
    for reference, value in [(card, 7), (f"{card}-untrained", 0)]:
        features = extract_features(find_model(reference), build_story(8), 0)
        assert features.arrays["L0"].tolist() == [[value], [value]]
    with pytest.raises(RestabenchError, match="'constant' does not use 'max_words'"):
        find_model(write_card(tmp_path, family="constant", source="value.txt", max_words=1))


@pytest.mark.parametrize("name", FAMILIES)
def test_registry_entry_names_existing_functions_and_keys(name):
    family = FAMILIES[name]
    assert callable(import_object(family.identify))
    assert callable(import_object(family.load))
    assert family.card_keys <= ModelCard.model_fields.keys()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"family": "glove"}, "yaml:1: unknown value 'glove' for 'family'"),
        ({"family": "elmoo"}, "Did you mean 'elmo'"),
        ({"max_words": 9}, "yaml:1: the family 'huggingface' does not use 'max_words'"),
        ({"family": "static", "precision": "float16"}, "'static' does not use 'precision'"),
        ({"family": "elmo"}, "weights: no such file or directory"),
        ({"family": "precomputed"}, "weights matches no file"),
    ],
)
def test_invalid_card_is_explained(tmp_path, keys, message):
    with pytest.raises(RestabenchError, match=message):
        load_on_cpu(write_card(tmp_path, source="weights", **keys))


def test_weights_file_requires_card(tmp_path):
    (tmp_path / "vectors.txt").touch()
    with pytest.raises(RestabenchError, match=r"is a file\. Give the model's directory, or write"):
        find_model(tmp_path / "vectors.txt")
