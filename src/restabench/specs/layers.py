"""The layers that the aliases `first`, `middle` and `last` refer to."""

from collections.abc import Sequence


def list_block_layers(layers: Sequence[str]) -> Sequence[str]:
    """Return `layers` without the embedding, unless that is the only one."""
    return [layer for layer in layers if layer != "emb"] or layers


def find_middle_layer(layers: Sequence[str]) -> str:
    """Return the middle one of the block layers among `layers`."""
    blocks = list_block_layers(layers)
    return blocks[len(blocks) // 2]
