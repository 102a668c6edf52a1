import numpy as np
import pytest
from wordfreq import zipf_frequency

from restabench.models import controls
from restabench.stimuli.run import build_trial_run

TEXTS = ["The cat sat.", "It purred.", "Rain fell.", "The end came.", "Dogs bark."]
RUN = build_trial_run("trials", TEXTS, ["a", "a", "b", "b", "b"])


def test_position_encodes_index_within_passage():
    features = controls.encode_positions(RUN)
    np.testing.assert_array_equal(features[:2], features[2:4])
    assert len(np.unique(features, axis=0)) == 3


def test_word_frequency_has_sum_and_minimum():
    frequencies = [zipf_frequency(word, "en") for word in ("it", "purred")]
    actual = controls.compute_word_frequency(RUN)
    assert actual.shape == (5, 2)
    assert actual[1] == pytest.approx([sum(frequencies), min(frequencies)])


def test_oasm_has_kernel_of_identity_smoothed_within_passages():
    indices, passages = np.arange(5), np.array(RUN.passage_starts)
    smoothed = np.exp(-((indices[:, None] - indices) ** 2) / 8) * (passages[:, None] == passages)
    features = controls.build_smoothed_identity(RUN)
    np.testing.assert_allclose(features @ features.T, smoothed @ smoothed.T, rtol=1e-6)
