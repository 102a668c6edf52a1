"""The reference for extraction: one forward pass of a Hugging Face network for each input."""

import numpy as np
import torch


def tokenize_reference(tokenizer, text_input):
    """Return the ids of `text_input`, and the indices of its unit's tokens."""
    encoded = tokenizer(
        text_input.text, return_offsets_mapping=True, return_special_tokens_mask=True
    )
    ids, is_special = encoded["input_ids"], encoded["special_tokens_mask"]
    unit_indices = [
        index
        for index, (_, stop) in enumerate(encoded["offset_mapping"])
        if stop > text_input.unit_start and not is_special[index]
    ]
    if not is_special[0] and tokenizer.bos_token_id is not None:
        return [tokenizer.bos_token_id, *ids], [index + 1 for index in unit_indices]
    return ids, unit_indices


def pool_reference(network, ids, indices):
    """Run `ids`, and average the states at `indices`: (layer_count, feature_count)."""
    if getattr(network.config, "is_encoder_decoder", False):
        network = network.get_encoder()
    with torch.no_grad():
        layers = network(input_ids=torch.tensor([ids]), output_hidden_states=True).hidden_states
    return np.stack([states[0, indices].float().mean(0).numpy() for states in layers])


def encode_reference(network, tokenizer, inputs):
    """Return (input_count, layer_count, feature_count)."""
    tokenized = [tokenize_reference(tokenizer, text_input) for text_input in inputs]
    return np.stack([pool_reference(network, ids, indices) for ids, indices in tokenized])


def compute_relative_error(layers, expected):
    """Return the largest over all vectors. expected: (input_count, layer_count, feature_count)."""
    actual = np.stack(list(layers.values()), axis=1)
    assert actual.shape == expected.shape
    return (np.linalg.norm(actual - expected, axis=2) / np.linalg.norm(expected, axis=2)).max()
