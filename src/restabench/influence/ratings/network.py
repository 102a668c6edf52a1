"""A network with one hidden layer on sparse term counts, and its gradients in closed form."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit


class Network(NamedTuple):
    """The weights of `sigmoid(counts @ w1 + b1) @ w2 + b2`.

    In every method, `counts` is (text_count, term_count).

    Attributes
    ----------
    w1 : (term_count, unit_count)
    b1, w2 : (unit_count,)
    b2 : (1,)
    """

    w1: np.ndarray
    b1: np.ndarray
    w2: np.ndarray
    b2: np.ndarray

    def compute_activations(self, counts: csr_array) -> np.ndarray:
        """Return the hidden activations for `counts`: (text_count, unit_count), from 0 to 1."""
        return expit(counts @ self.w1 + self.b1)

    def predict(self, counts: csr_array) -> np.ndarray:
        """Return the output for `counts`: (text_count,)."""
        return self.compute_activations(counts) @ self.w2 + self.b2

    def compute_isolated_gradients(self) -> np.ndarray:
        """Differentiate the hidden units by each term's count, at the text of only that term.

        Returns (term_count, unit_count). Its product with `w2` is the gradient of the output.
        """
        return self.w1 * _compute_sigmoid_slope(expit(self.w1 + self.b1))

    def compute_contextual_gradients(self, counts: csr_array) -> np.ndarray:
        """Differentiate the hidden units by each term's count, at each text of `counts`.

        Returns (term_count, unit_count): the mean over the texts that contain the term, or 0 if
        none does.
        """
        contains_term = (counts > 0).astype(self.w1.dtype)
        slope_sums = contains_term.T @ _compute_sigmoid_slope(self.compute_activations(counts))
        return self.w1 * slope_sums / np.maximum(contains_term.sum(0), 1)[:, None]

    def compute_loss_gradients(self, counts: csr_array, targets: np.ndarray) -> Network:
        """Differentiate the mean squared error on `counts` and `targets` by each weight."""
        activations = self.compute_activations(counts)
        output_deltas = 2 * (activations @ self.w2 + self.b2 - targets) / len(targets)
        hidden_deltas = output_deltas[:, None] * self.w2 * _compute_sigmoid_slope(activations)
        return Network(
            w1=counts.T @ hidden_deltas,
            b1=hidden_deltas.sum(0),
            w2=output_deltas @ activations,
            b2=output_deltas.sum(keepdims=True),
        )


def _compute_sigmoid_slope(activations: np.ndarray) -> np.ndarray:
    return activations * (1 - activations)
