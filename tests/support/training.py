"""Checkpoints of a tiny model, and simulated responses that follow the last of them."""

import numpy as np
import torch
from support.tiny import build_network, build_tokenizer, save_model

import restabench

TRIAL_COUNT = 120
HEADLINE_SPEC = {"kind": "headline", "metrics": ["rsa_residual"], "pooling": "mean"}


def build_noisy_network(noise_scale, seed=1):
    """Build the final network, and add noise with this standard deviation to every weight."""
    network, generator = build_network("gpt2"), torch.Generator().manual_seed(seed)
    for weight in network.parameters():
        weight.data += noise_scale * torch.randn(weight.shape, generator=generator)
    return network


def save_series(directory, noise_by_step):
    for step, noise_scale in noise_by_step.items():
        save_model(build_noisy_network(noise_scale), directory / f"checkpoint-{step}")
    return directory


def build_texts():
    """One token each. Any network, even a random one, would reflect tokens that texts share."""
    tokens = sorted(token for token in build_tokenizer().get_vocab() if token.isalpha())
    return [token for token in tokens if token.isascii()][:TRIAL_COUNT]


def simulate_trials(seed=0, **options):
    """Simulate two subjects, whose responses are a noisy mixture of the final network's `L1`."""
    texts, rng = build_texts(), np.random.default_rng(seed)
    vectors = restabench.represent((build_noisy_network(0), build_tokenizer()), texts)["L1"]
    signal = vectors @ rng.normal(size=(vectors.shape[1], 24))
    responses = {name: signal / signal.std() + rng.normal(size=signal.shape) for name in "ab"}
    return restabench.Dataset.from_trials(texts, responses, simulated=True, **options)
