"""Reducing the states of a batch's tokens to one vector for each span, on their device."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from restabench.models.token_batch import TokenBatch, copy_to_device

# Pooled vectors stay on a GPU only if they leave most of its free memory to the batches.
_MAX_FREE_MEMORY_FRACTION = 0.25


class SpanPooler:
    """Pools a layer over the spans of `batch`, in float32. `reduction` is `mean` or `sum`."""

    def __init__(self, batch: TokenBatch, reduction: str) -> None:
        self._reduction = reduction
        self._indices, self._offsets = batch.list_span_tokens()

    def __call__(self, states: Tensor) -> Tensor:
        """Map (row_count, token_count, feature_count) to (span_count, feature_count)."""
        # Some PyTorch builds lack embedding_bag for MPS, which shares the CPU's memory anyway.
        rows = (states.cpu() if states.is_mps else states).flatten(0, 1).float()
        self._indices = copy_to_device(self._indices, rows.device)
        self._offsets = copy_to_device(self._offsets, rows.device)
        return torch.nn.functional.embedding_bag(
            self._indices, rows, self._offsets, mode=self._reduction
        )


class VectorBuffer:
    """Collects the pooled vectors of `input_count` inputs, so that they are transferred once.

    `first_batch` has each layer's (span_count, feature_count), and sets the sizes and the device.
    """

    def __init__(self, input_count: int, first_batch: Mapping[str, Tensor]) -> None:
        self._input_count = input_count
        self._sizes = {layer: input_count * rows.shape[1] for layer, rows in first_batch.items()}
        size, device = sum(self._sizes.values()), next(iter(first_batch.values())).device
        if device.type == "cuda" and 4 * size > _MAX_FREE_MEMORY_FRACTION * _get_free_bytes(device):
            device = torch.device("cpu")
        self._values = torch.empty(size, dtype=torch.float32, device=device)
        self._layers = self._split_layers(self._values)

    def write(self, input_indices: Sequence[int], vectors: Mapping[str, Tensor]) -> None:
        """Store each layer's `vectors`, (span_count, feature_count), at `input_indices`."""
        indices = copy_to_device(torch.tensor(input_indices), self._values.device)
        for layer, rows in vectors.items():
            self._layers[layer].index_copy_(0, indices, rows.to(self._values.device))

    def read(self) -> dict[str, np.ndarray]:
        """Return each layer's (input_count, feature_count), on the host."""
        # A non-blocking copy goes to page-locked memory, which is several times faster.
        values = self._values.to("cpu", non_blocking=self._values.is_cuda)
        if self._values.is_cuda:
            torch.cuda.synchronize(self._values.device)
        layers = self._split_layers(values)
        return {layer: rows.numpy() for layer, rows in layers.items()}

    def _split_layers(self, values: Tensor) -> dict[str, Tensor]:
        parts = values.split(list(self._sizes.values()))
        return {
            layer: part.view(self._input_count, -1)
            for layer, part in zip(self._sizes, parts, strict=True)
        }


def compute_pooling_weights(batch: TokenBatch) -> Tensor:
    """Compute each token's weight in the sum of all span means of `batch`.

    Returns (row_count, token_count).
    """
    weights = torch.zeros(batch.ids.shape)
    for row, start, stop in batch.spans:
        weights[row, start:stop] += 1 / (stop - start)
    return weights


def _get_free_bytes(device: torch.device) -> int:
    """Include the memory that PyTorch's allocator has reserved but does not use."""
    cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached_bytes
