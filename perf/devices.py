"""The values of `--device`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from restabench.devices import select_device

SIMULATED_DEVICE = "simulated"


def open_device(name: str) -> tuple[str, AbstractContextManager[Any]]:
    """Return restabench's name of the `--device` `name`, and the context in which it exists."""
    if name != SIMULATED_DEVICE:
        return select_device(name), nullcontext()
    from support.simulated_device import simulate_cuda

    return "cuda", simulate_cuda()
