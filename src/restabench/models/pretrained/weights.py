"""Reading named arrays as tensors, and checking their shapes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.errors import RestabenchError, format_cause
from restabench.io.files import compute_digest
from restabench.models.memory import MEMORY_HINT, check_weights_fit
from restabench.models.weight_files import check_parameter_count
from restabench.specs.model_card import ModelCard
from restabench.stats.linalg import multiply_transposed


class Affine(NamedTuple):
    """`x @ weight + bias`. weight: (input_size, output_size). bias: (output_size,)."""

    weight: Tensor
    bias: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        return multiply_transposed(x, self.weight.T, self.bias)

    @property
    def output_size(self) -> int:
        return self.weight.shape[1]


class WeightReader:
    """Reads `arrays` onto `device`, in the precision of `card`.

    If the card has a `random_seed`, each array is shuffled, which keeps only its distribution.
    """

    def __init__(self, card: ModelCard, arrays: Mapping[str, Any], device: str) -> None:
        self.device = torch.device(device)
        self._card = card
        self._arrays = arrays
        self._dtype = getattr(torch, card.precision)
        self._parameter_count = 0
        check_weights_fit(card.name, (card.n_parameters or 0) * self._dtype.itemsize, device)

    def read_tensor(self, name: str, *shape: int | None) -> Tensor:
        """Read the array `name`, which must have `shape`. A size of None matches any."""
        if name not in self._arrays:
            raise RestabenchError(
                f"{self._card.name}: its files lack the weights {name!r}. Check that no file is "
                f"missing, and that they are of the family {self._card.family!r}."
            )
        values = np.array(self._arrays[name], np.float32)
        if not _matches_shape(values, shape):
            raise RestabenchError(
                f"{self._card.name}: {name!r} has shape {values.shape}, but the other files imply "
                f"{shape}. Check that all files belong to one model."
            )
        if self._card.random_seed is not None:
            # RandomState's stream is frozen, so a twin is the same in every version of NumPy.
            seed = int(compute_digest(self._card.random_seed, name)[:8], 16)
            np.random.RandomState(seed).shuffle(values.reshape(-1))
        self._parameter_count += values.size
        try:
            return torch.from_numpy(values).to(self.device, self._dtype)
        except torch.OutOfMemoryError as error:
            raise RestabenchError(
                f"{self._card.name} does not fit in memory ({format_cause(error)}). {MEMORY_HINT}"
            ) from error

    def build_metadata(self, is_causal: bool, max_tokens: int | None = None) -> dict[str, Any]:
        """Check the parameter count, and return it with `is_causal` and `max_tokens` as metadata.

        Call this after all tensors have been read.
        """
        check_parameter_count(self._card, self._parameter_count)
        return {
            "architecture": self._card.family,
            "n_parameters": self._parameter_count,
            "causal": is_causal,
            "max_tokens": max_tokens,
            "precision": self._card.precision,
        }


def _matches_shape(values: np.ndarray, shape: tuple[int | None, ...]) -> bool:
    return values.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, values.shape, strict=True)
    )
