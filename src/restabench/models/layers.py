"""The names of layers: `emb`, `L0`, `L1` and so on."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from restabench.errors import RestabenchError

_BLOCK_NAME = re.compile(r"L(0|[1-9]\d*)")


def name_hidden_states[State](states: Sequence[State]) -> dict[str, State]:
    """Name `states`, which hold the embeddings and then the output of each block."""
    names = ["emb", *(f"L{index}" for index in range(len(states) - 1))]
    return dict(zip(names, states, strict=True))


def parse_layers(output: Any, source: str) -> dict[str, Any]:
    """Convert the `output` of a user's model or file to a mapping of layers, in order.

    One array is `L0`, a sequence is `L0`, `L1` and so on, and a mapping has its own names.
    `source` names the model or file in errors.
    """
    if isinstance(output, Sequence):
        return {f"L{index}": layer for index, layer in enumerate(output)}
    if not isinstance(output, Mapping):
        return {"L0": output}
    block_names = [name for name in output if _BLOCK_NAME.fullmatch(str(name))]
    names = sorted(block_names, key=lambda name: int(name[1:]))
    if "emb" in output:
        names.insert(0, "emb")
    if not names or len(names) < len(output):
        raise RestabenchError(
            f"{source}: layers must be named emb, L0, L1 and so on, got "
            f"{', '.join(map(str, output))}. Rename them."
        )
    return {name: output[name] for name in names}
