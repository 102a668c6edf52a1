"""Shortcuts for writing cards, and for loading and running models without the feature store."""

import json

import yaml

from restabench.extraction.executor import encode_inputs
from restabench.models.loading import identify_model, load_model
from restabench.specs.model_choice import resolve_model


def write_card(directory, name="stand-in", **keys):
    path = directory / f"{name}.yaml"
    plain_keys = json.loads(json.dumps(keys, default=str))  # converts paths to strings
    path.write_text(yaml.safe_dump({"name": name, **plain_keys}))
    return path


def load_on_cpu(model, tokenizer=None):
    """Load `model`, which is a name, a path, or an object with its `tokenizer`."""
    choice = resolve_model(model, tokenizer)
    return load_model(choice, identify_model(choice), "cpu")


def encode_layers(model, inputs, pooling="mean"):
    return encode_inputs(model, inputs, pooling, label=None).vectors
