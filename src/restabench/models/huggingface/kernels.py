"""oneDNN kernels for the networks that restabench loads itself. They give the same numbers.

PyTorch's eager mode neither keeps packed weights between calls nor fuses a GELU into a matrix
product. `torch.compile` does both, but needs a C++ compiler and compiles for longer than a
typical extraction takes.
"""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor

from restabench.models.token_batch import TokenBatch
from restabench.stats.linalg import HAS_ONEDNN

# Packing keeps a second copy of the weights, which is too much memory for a large model.
_MAX_PACKED_PARAMETERS = 500_000_000
# oneDNN compiles a kernel for each new shape, which costs more than it saves on a small layer.
_MIN_PACKED_LAYER_SIZE = 100_000
_EXPECTED_BATCH_TOKENS = 1024
# With more tokens to pool, selecting them costs more than the others' products.
_MAX_SELECTED_FRACTION = 0.9
_GELU_SCALE = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715


class _PackedLinear:
    """The forward pass of a linear layer, and optionally its GELU, with weights packed once."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._weight, self._bias = weight, bias
        self._packed_weight = torch.ops.mkldnn._reorder_linear_weight(
            weight.contiguous(), _EXPECTED_BATCH_TOKENS
        )
        self.applies_gelu = False
        self.token_indices: Tensor | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)  # the replicas of a network share its weights

    def __call__(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled():  # the packed kernel has no backward pass
            y = torch.nn.functional.linear(x, self._weight, self._bias)
            return torch.nn.functional.gelu(y, approximate="tanh") if self.applies_gelu else y
        if self.token_indices is None:
            return self._multiply(x)
        selected = self._multiply(x.flatten(0, 1).index_select(0, self.token_indices))
        y = x.new_zeros(*x.shape[:2], selected.shape[1])
        y.flatten(0, 1).index_copy_(0, self.token_indices, selected)
        return y

    def _multiply(self, x: Tensor) -> Tensor:
        activation, algorithm = ("gelu", "tanh") if self.applies_gelu else ("none", "")
        return torch.ops.mkldnn._linear_pointwise(
            x, self._packed_weight, self._bias, activation, [], algorithm
        )


class _TanhGelu(torch.nn.Module):
    """GELU's tanh approximation. Written with a sigmoid, it is faster on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not x.is_cpu or x.dtype != torch.float32:
            return torch.nn.functional.gelu(x, approximate="tanh")
        factor = torch.addcmul(x.new_tensor(_GELU_SCALE), x, x, value=_GELU_SCALE * _GELU_CUBIC)
        return factor.mul_(x).sigmoid_().mul_(x)


def install_fast_kernels(network: torch.nn.Module) -> None:
    """Pack the large float32 CPU linear layers of `network`, and fuse its GELUs, in place."""
    modules = list(network.modules())
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    if HAS_ONEDNN and parameter_count <= _MAX_PACKED_PARAMETERS:
        for module in modules:
            _pack_linear_layer(module)
    for module in modules:
        for name, child in list(module.named_children()):
            if type(child).__name__ == "NewGELUActivation":
                setattr(module, name, _fuse_gelu(module))


def is_packed(layer: torch.nn.Module) -> bool:
    """Return whether `install_fast_kernels` has packed `layer`."""
    return isinstance(layer.forward, _PackedLinear)


@contextmanager
def skip_unpooled_tokens(layers: Iterable[Any], batch: TokenBatch) -> Iterator[None]:
    """Make the packed `layers` output zeros for the tokens in no span of `batch`, until exit.

    That is valid only after the last attention, where context tokens affect no pooled token.
    """
    kernels = [layer.forward for layer in layers]
    indices = batch.list_span_tokens()[0].unique()
    if len(indices) <= _MAX_SELECTED_FRACTION * batch.ids.numel():
        for kernel in kernels:
            kernel.token_indices = indices
    try:
        yield
    finally:
        for kernel in kernels:
            kernel.token_indices = None


def _pack_linear_layer(layer: Any) -> None:
    is_transposed = type(layer).__name__ == "Conv1D"  # GPT-2's name for a linear layer
    is_patched = "forward" in vars(layer)
    if is_patched or not (is_transposed or type(layer) is torch.nn.Linear):
        return
    weight = layer.weight.detach()
    if weight.is_cpu and weight.dtype == torch.float32 and weight.numel() >= _MIN_PACKED_LAYER_SIZE:
        layer.forward = _PackedLinear(weight.T if is_transposed else weight, layer.bias)


def _fuse_gelu(parent: Any) -> torch.nn.Module:
    """Return a replacement for the GELU of `parent`, which is eight tensor operations."""
    # Without AVX-512, oneDNN's fused GELU takes three times as long as a separate one.
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    if has_avx512 and type(parent).__name__ == "GPT2MLP" and is_packed(parent.c_fc):
        parent.c_fc.forward.applies_gelu = True
        return torch.nn.Identity()
    return _TanhGelu()
