"""Modifying saved Hugging Face models, and comparing loaded ones with their reference."""

import json

from safetensors.torch import load_file, save_file
from support.models import encode_layers
from support.reference_vectors import compute_relative_error, encode_reference
from support.tiny import build_tokenizer

from restabench.extraction.conformance import join_text_input

INPUTS = [
    join_text_input("", "The boat"),
    join_text_input("The boat", "was late."),
    join_text_input("It rained", "all day."),
]


def compute_model_error(model, reference_network):
    """Return the largest relative error of the loaded `model` on `INPUTS`."""
    expected = encode_reference(reference_network, build_tokenizer(), INPUTS)
    return compute_relative_error(encode_layers(model, INPUTS), expected)


def drop_weights(path, substring):
    weights = {name: tensor for name, tensor in load_file(path).items() if substring not in name}
    save_file(weights, path, {"format": "pt"})


def update_json(path, **updates):
    path.write_text(json.dumps(json.loads(path.read_text()) | updates))
