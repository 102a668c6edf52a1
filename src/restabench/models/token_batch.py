"""The input of one forward pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Span(NamedTuple):
    """The tokens `start:stop` of a batch's `row`, which are pooled into one vector."""

    row: int
    start: int
    stop: int


class TokenBatch(NamedTuple):
    """Token sequences, padded on the right, on the CPU.

    ids : (row_count, token_count)
    mask : (row_count, token_count), False for padding
    spans : the tokens to pool. A row has several if inputs share a prefix.
    position_offsets : (row_count,), added to the position of each token after the leading special
        ones. None if all are 0.
    """

    ids: Tensor
    mask: Tensor
    spans: Sequence[Span] = ()
    position_offsets: Tensor | None = None

    def list_span_tokens(self) -> tuple[Tensor, Tensor]:
        """Return the flat index of each token of each span, and where each span starts in those."""
        rows, starts, stops = np.array(self.spans).T
        lengths = stops - starts
        offsets = lengths.cumsum() - lengths
        first_indices = rows * self.ids.shape[1] + starts
        indices = np.repeat(first_indices - offsets, lengths) + np.arange(lengths.sum())
        return torch.from_numpy(indices), torch.from_numpy(offsets)


def build_token_batch(
    sequences: Sequence[Sequence[int]],
    spans: Sequence[Span] = (),
    position_offsets: Sequence[int] = (),
) -> TokenBatch:
    """Pad the ids in `sequences` to one length, and attach `spans` and `position_offsets`."""
    lengths = np.array([len(sequence) for sequence in sequences])
    ids = np.empty((len(sequences), lengths.max()), np.int64)
    for row, sequence in zip(ids, sequences, strict=True):
        row[: len(sequence)] = sequence
        row[len(sequence) :] = sequence[-1]  # many tokenizers have no pad token
    mask = np.arange(ids.shape[1]) < lengths[:, None]
    offsets = torch.tensor(position_offsets) if any(position_offsets) else None
    return TokenBatch(torch.from_numpy(ids), torch.from_numpy(mask), spans, offsets)


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor` on `device`. A copy to CUDA does not wait for the kernels in its queue."""
    return tensor.to(device, non_blocking=device.type == "cuda")
