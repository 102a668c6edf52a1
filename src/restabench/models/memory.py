"""Predicting and recognizing out-of-memory errors."""

import math
import os
from contextlib import suppress
from pathlib import Path

from restabench.errors import RestabenchError

MEMORY_HINT = (
    "Use `--precision bfloat16` (in a card, `precision: bfloat16`), a smaller model, or a device "
    "with more memory."
)

_CGROUP_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")


def is_out_of_memory(error: Exception) -> bool:
    """Check whether `error` is a failed allocation. On a CPU, torch raises a RuntimeError."""
    message = str(error).lower()
    return (
        isinstance(error, MemoryError) or "out of memory" in message or "allocate memory" in message
    )


def check_weights_fit(model_name: str, weight_bytes: int, device: str) -> None:
    """Reject the model `model_name` if `weight_bytes` exceeds the total memory of `device`.

    Otherwise Linux would kill the process without a message, and only after the download.
    """
    capacity_bytes = _get_capacity_bytes(device)
    if weight_bytes <= capacity_bytes:
        return
    hint = MEMORY_HINT
    if device == "cuda":
        hint += " `device_map: auto` spreads it over several GPUs."
    raise RestabenchError(
        f"{model_name} needs {weight_bytes / 1e9:.1f} GB for its weights, but the {device} has "
        f"{capacity_bytes / 1e9:.1f} GB of memory. {hint}"
    )


def _get_capacity_bytes(device: str) -> float:
    if device == "cuda":
        import torch

        return torch.cuda.get_device_properties(device).total_memory
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ValueError, OSError):  # no container, or no limit
        limits.append(int(_CGROUP_LIMIT_PATH.read_text()))
    return min(limits)
