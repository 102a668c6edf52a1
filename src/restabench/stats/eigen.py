"""Eigendecompositions of Gram matrices, batched where each call would synchronize a GPU."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from restabench.stats.threads import map_concurrently

_MAX_BATCH_ELEMENTS = 100_000_000
# A larger matrix is decomposed alone, since it keeps all threads busy.
_MAX_CPU_BATCH_ELEMENTS = 4_000_000
# Below this size, starting the threads takes longer than they save.
_MIN_CONCURRENT_SIZE = 100


class Eigendecomposition(NamedTuple):
    """`eigenvalues`, (size,), ascending and non-negative, and `eigenvectors`, (size, size)."""

    eigenvalues: Tensor
    eigenvectors: Tensor


def decompose_grams(grams: Iterable[Tensor]) -> Iterator[Eigendecomposition]:
    """Decompose each of `grams`, whose sizes may differ. The CPU reads a few at a time."""
    batch: list[Tensor] = []
    for gram in grams:
        batch.append(gram)
        max_elements = _MAX_CPU_BATCH_ELEMENTS if gram.is_cpu else _MAX_BATCH_ELEMENTS
        if len(batch) * max(map(len, batch)) ** 2 > max_elements:
            yield from _decompose_on_device(batch)
            batch.clear()
    if batch:
        yield from _decompose_on_device(batch)


def _decompose_on_device(grams: Sequence[Tensor]) -> list[Eigendecomposition]:
    if not grams[0].is_cpu:
        return _decompose_batch(grams)
    is_large = len(grams[0]) >= _MIN_CONCURRENT_SIZE
    return [x for (x,) in map_concurrently(_decompose_batch, [[x] for x in grams], is_large)]


def _decompose_batch(grams: Sequence[Tensor]) -> list[Eigendecomposition]:
    size = max(map(len, grams))
    padded = grams[0].new_zeros(len(grams), size, size)
    shifts = []
    for gram, matrix in zip(grams, padded.unbind(), strict=True):
        # LAPACK fails to converge on many eigenvalues near 0, as when most rows have no words. A
        # shift moves them without changing any eigenvector, and sorts them after the padding.
        shift = gram.diagonal().mean()
        shifts.append(torch.where(shift > 0, shift, 1))
        matrix[: len(gram), : len(gram)] = gram
        matrix.diagonal()[: len(gram)].add_(shifts[-1])
    eigenvalues, eigenvectors = torch.linalg.eigh(padded)
    return [
        Eigendecomposition(
            (eigenvalues[i, size - len(gram) :] - shift).clamp(min=0),
            eigenvectors[i, : len(gram), size - len(gram) :],
        )
        for i, (gram, shift) in enumerate(zip(grams, shifts, strict=True))
    ]
