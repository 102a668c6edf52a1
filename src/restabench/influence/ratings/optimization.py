"""Fitting a `Network` with minibatch Adam and early stopping."""

# This is NumPy and not torch, because the network is so small that the overhead of each torch call
# dominates. On 20,000 IMDB reviews, torch (`embedding_bag` and fused Adam) took 4.0 s of CPU time
# against 1.0 s, and several more to import, for scores within 1e-7. A test compares the two.

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from restabench.influence.ratings.network import Network

BATCH_SIZE = 64
LEARNING_RATE = 1e-3
# Early stopping counts steps, because an epoch of a small dataset is too short to show progress.
VALIDATION_INTERVAL_STEPS = 50
MAX_STEPS_WITHOUT_IMPROVEMENT = 600
MIN_LOSS_IMPROVEMENT = 1e-4
MAX_STEPS = 200_000

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


class Examples(NamedTuple):
    """`counts` of shape (text_count, term_count), and z-scored `targets` of shape (text_count,)."""

    counts: csr_array
    targets: np.ndarray


class Adam:
    """The equivalent of `torch.optim.Adam` with default settings, for the weights of `network`."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._moments = [(np.zeros_like(weights), np.zeros_like(weights)) for weights in network]
        self._step_count = 0

    def apply_gradients(self, gradients: Network) -> None:
        """Update the network in place. The arrays of `gradients` are overwritten as buffers."""
        self._step_count += 1
        bias_correction = (1 - _BETA2**self._step_count) ** 0.5
        step_size = LEARNING_RATE * bias_correction / (1 - _BETA1**self._step_count)
        # The moments are stored without their factors (1 - beta), which saves two passes over
        # the weights. The step size and epsilon absorb those factors.
        step_size = step_size * (1 - _BETA1) / (1 - _BETA2) ** 0.5
        epsilon = _EPSILON * bias_correction / (1 - _BETA2) ** 0.5
        for weights, gradient, (first_moment, second_moment) in zip(
            self._network, gradients, self._moments, strict=True
        ):
            first_moment *= _BETA1
            first_moment += gradient
            second_moment *= _BETA2
            second_moment += np.square(gradient, out=gradient)
            denominator = np.sqrt(second_moment, out=gradient)
            denominator += epsilon
            update = np.divide(first_moment, denominator, out=gradient)
            update *= step_size
            weights -= update


def fit_network(
    training: Examples, validation: Examples, unit_count: int, seed: int
) -> tuple[Network, int]:
    """Minimize the mean squared error on `training`, until it stops improving on `validation`.

    `unit_count` is the size of the hidden layer, and `seed` determines the initial weights and
    the batches. Returns the weights with the lowest validation loss, and their step count.
    """
    rng = np.random.RandomState(seed)
    network = _initialize_network(training.counts.shape[1], unit_count, rng)
    optimizer = Adam(network)
    best_network, best_step, best_loss = network, 0, np.inf
    for step, batch in enumerate(_generate_batches(training, rng), start=1):
        optimizer.apply_gradients(network.compute_loss_gradients(batch.counts, batch.targets))
        if step % VALIDATION_INTERVAL_STEPS != 0:
            continue
        loss = np.square(network.predict(validation.counts) - validation.targets).mean()
        if loss < best_loss - MIN_LOSS_IMPROVEMENT:
            best_network, best_step, best_loss = Network(*map(np.copy, network)), step, loss
        if step >= min(best_step + MAX_STEPS_WITHOUT_IMPROVEMENT, MAX_STEPS):
            break
    return best_network, best_step


def _initialize_network(term_count: int, unit_count: int, rng: np.random.RandomState) -> Network:
    # Near zero, so that a rare term's influence reflects training and not its initial value.
    w1 = rng.normal(0, 0.002, (term_count, unit_count))
    # Alternating signs and distinct biases break the symmetry between the units.
    signs = (-1) ** np.arange(1, unit_count + 1)
    w2 = rng.uniform(0.01, 0.03, unit_count) * signs / unit_count**0.5
    b1, b2 = np.linspace(-1, 1, unit_count), np.zeros(1)
    return Network(*(weights.astype(np.float32) for weights in (w1, b1, w2, b2)))


def _generate_batches(examples: Examples, rng: np.random.RandomState) -> Iterator[Examples]:
    """Yield batches indefinitely, and reshuffle `examples` for each epoch."""
    while True:
        order = rng.permutation(len(examples.targets))
        counts, targets = examples.counts[order], examples.targets[order]
        for start in range(0, len(order), BATCH_SIZE):
            rows = slice(start, start + BATCH_SIZE)
            yield Examples(counts[rows], targets[rows])
