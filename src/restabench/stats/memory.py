"""The memory budget of the statistics, and the batch sizes that follow from it."""

import functools
from collections.abc import Iterable

import torch

_CPU_BUDGET_BYTES = 2 * 2**30
_GPU_BUDGET_FRACTION = 0.25
# On the CPU, repeated passes over a batch are fastest while it fits in the processor's cache.
_CPU_BATCH_VALUES = 1_500_000
# A float32 batch on the GPU, with its temporaries.
_GPU_BYTES_PER_VALUE = 64


@functools.cache
def get_memory_budget(device: torch.device) -> int:
    """Return the bytes on `device` that may hold responses and RDMs between analyses."""
    if device.type == "cpu":
        return _CPU_BUDGET_BYTES
    return int(torch.cuda.get_device_properties(device).total_memory * _GPU_BUDGET_FRACTION)


def get_batch_size(device: torch.device, values_per_item: int) -> int:
    """Return how many items of `values_per_item` values to process at once on `device`."""
    if device.type == "cpu":
        batch_values = _CPU_BATCH_VALUES
    else:
        batch_values = get_memory_budget(device) // _GPU_BYTES_PER_VALUE
    return max(1, batch_values // max(1, values_per_item))


def split_batches[Item](items: Iterable[Item], batch_size: int) -> list[tuple[Item, ...]]:
    """Split `items` into batches of at most `batch_size`.

    `itertools.batched` would allocate all of `batch_size`, which can be millions on a GPU.
    """
    values = tuple(items)
    return [values[start : start + batch_size] for start in range(0, len(values), batch_size)]
