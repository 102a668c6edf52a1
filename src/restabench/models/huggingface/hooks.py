"""Forward hooks that give each hidden state as soon as it is computed.

With `output_hidden_states`, a network keeps the states of every layer and token until it returns.
No interface says which modules produce those states, so one traced forward pass finds them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor


class ModuleEvent(NamedTuple):
    """The input or the output of a submodule, at its `call_index` within one forward pass."""

    module_name: str
    is_output: bool
    call_index: int


@contextmanager
def observe_modules(
    network: torch.nn.Module,
    module_names: Iterable[str],
    callback: Callable[[ModuleEvent, Tensor], None],
) -> Iterator[None]:
    """Pass the first input and output of each of `module_names` in `network` to `callback`."""
    call_counts: Counter[tuple[str, bool]] = Counter()

    def notify(name: str, is_output: bool, *hook_arguments: Any) -> None:
        value = hook_arguments[-1]
        if isinstance(value, tuple | list) and value:
            value = value[0]
        if isinstance(value, Tensor):
            callback(ModuleEvent(name, is_output, call_counts[name, is_output]), value)
            call_counts[name, is_output] += 1

    with ExitStack() as stack:
        for name in module_names:
            module = network.get_submodule(name)
            stack.enter_context(module.register_forward_pre_hook(partial(notify, name, False)))
            stack.enter_context(module.register_forward_hook(partial(notify, name, True)))
        yield


def match_layer_events(
    layers: Mapping[str, Tensor], trace: Mapping[ModuleEvent, Tensor]
) -> dict[str, ModuleEvent] | None:
    """Find the event in `trace` whose tensor is each of `layers`. Return None if one has none."""

    def get_view_key(tensor: Tensor) -> object:
        return tensor.data_ptr(), tensor.shape, tensor.stride()

    # The outermost module wins, since its calls do not depend on the data as those of experts do.
    by_depth = sorted(trace, key=lambda event: -event.module_name.count("."))
    events = {get_view_key(trace[event]): event for event in by_depth}
    keys = {layer: get_view_key(states) for layer, states in layers.items()}
    if not events.keys() >= set(keys.values()):
        return None
    return {layer: events[key] for layer, key in keys.items()}
