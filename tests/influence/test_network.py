import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from restabench.influence.ratings.network import Network
from restabench.influence.ratings.optimization import LEARNING_RATE, Adam


@st.composite
def draw_network_and_counts(draw):
    """Draw a random network, and dense counts of shape (text_count, term_count)."""
    rng = np.random.RandomState(draw(st.integers(0, 10_000)))
    text_count, term_count, unit_count = (draw(st.integers(1, 6)) for _ in range(3))
    shapes = (term_count, unit_count), unit_count, unit_count, 1
    network = Network(*(rng.standard_normal(shape) for shape in shapes))
    return network, rng.poisson(0.8, (text_count, term_count)).astype(float)


def compute_finite_differences(function, text_counts, step=1e-5):
    offsets = step * np.eye(len(text_counts))
    above, below = csr_array(text_counts + offsets), csr_array(text_counts - offsets)
    return (function(above) - function(below)) / (2 * step)


def compute_closed_form(network, text_counts):
    logits = text_counts @ network.w1 + network.b1
    return network.w1 * np.exp(-logits) / (1 + np.exp(-logits)) ** 2


@given(draw_network_and_counts())
def test_contextual_gradients_match_references_for_single_text(case):
    network, counts = case
    text_counts, is_present = counts[0], counts[0] > 0
    actual = network.compute_contextual_gradients(csr_array(counts[:1]))
    for expected in (
        compute_closed_form(network, text_counts),
        compute_finite_differences(network.compute_activations, text_counts),
    ):
        np.testing.assert_allclose(actual[is_present], expected[is_present], atol=1e-8)
    expected = compute_finite_differences(network.predict, text_counts)
    np.testing.assert_allclose((actual @ network.w2)[is_present], expected[is_present], atol=1e-8)
    assert not actual[~is_present].any()


@given(draw_network_and_counts())
def test_isolated_gradients_match_references_for_one_hot_texts(case):
    network, _ = case
    for term, text_counts in enumerate(np.eye(len(network.w1))):
        actual = network.compute_isolated_gradients()[term]
        expected = compute_closed_form(network, text_counts)[term]
        np.testing.assert_allclose(actual, expected, atol=1e-8)
        expected = compute_finite_differences(network.predict, text_counts)[term]
        np.testing.assert_allclose(actual @ network.w2, expected, atol=1e-8)


@given(draw_network_and_counts())
def test_contextual_gradients_average_texts_that_contain_term(case):
    network, counts = case
    actual = network.compute_contextual_gradients(csr_array(counts))
    for term in range(counts.shape[1]):
        gradients = [compute_closed_form(network, row)[term] for row in counts if row[term]]
        expected = np.mean(gradients, 0) if gradients else 0
        np.testing.assert_allclose(actual[term], expected, atol=1e-8)


@given(draw_network_and_counts())
def test_training_steps_match_torch(case):
    network, counts = case
    targets = np.linspace(-1, 1, len(counts))
    torch_weights = [torch.tensor(weights, requires_grad=True) for weights in network]
    w1, b1, w2, b2 = torch_weights
    optimizer, torch_optimizer = Adam(network), torch.optim.Adam(torch_weights, LEARNING_RATE)
    for _ in range(20):
        optimizer.apply_gradients(network.compute_loss_gradients(csr_array(counts), targets))
        torch_optimizer.zero_grad()
        predictions = torch.sigmoid(torch.tensor(counts) @ w1 + b1) @ w2 + b2
        torch.nn.functional.mse_loss(predictions, torch.tensor(targets)).backward()
        torch_optimizer.step()
    for actual, expected in zip(network, torch_weights, strict=True):
        np.testing.assert_allclose(actual, expected.detach(), atol=1e-9)
