"""Simulated epochs, and the word-level analyses on features that are given as arrays."""

import numpy as np
from support.published import get_demo_words
from support.reports import generate_slow_noise

from restabench.analyses.latency.analysis import analyse
from restabench.analyses.latency.specs import Latency
from restabench.extraction.feature_set import FeatureSet


def draw_words(rng, word_count):
    """Draw `word_count` words from the demo story."""
    return [str(word) for word in rng.choice(get_demo_words(300), word_count)]


def draw_epochs(rng, word_count, channel_count, time_count, rejected_fraction=0.0):
    """Draw noise that is autocorrelated over times and words, and correlated across channels."""
    noise = generate_slow_noise(rng, (time_count, word_count, channel_count), 0.8)
    noise = noise.transpose(1, 2, 0)
    epochs = noise + 0.5 * np.roll(noise, 1, 0) + 0.5 * noise[:, :1]
    epochs[rng.permutation(word_count)[: round(rejected_fraction * word_count)]] = np.nan
    return epochs


def compute_latency(dataset, layers, device="cpu", **settings):
    """Return the `AnalysisOutput` of `layers`, `{layer: (word_count, feature_count)}`."""
    spec = Latency(kind="latency", **settings)
    arrays = {name: x.astype(np.float32) for name, x in layers.items()}
    keys = spec.list_feature_keys(dataset)
    return analyse(spec, dataset, FeatureSet(device, dict.fromkeys(keys, arrays)))


def get_scores(output, metric):
    """Return the array of `metric` in `output`, without the dimensions of length 1."""
    return next(x for x in output.scores if x["metric"].item() == metric).squeeze()
