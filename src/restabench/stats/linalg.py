"""Fast float32 matrix products on the CPU.

PyTorch dispatches float32 products to MKL, which does not use AVX-512 on AMD processors. oneDNN,
which PyTorch also ships, does, and is several times faster there.
"""

import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

HAS_ONEDNN = platform.machine().lower() in ("x86_64", "amd64") and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
# oneDNN compiles a kernel for each new shape, which costs more than it saves on small products.
_MIN_ONEDNN_MULTIPLICATIONS = 30_000_000
_MIN_BAND_ROWS = 256
_MAX_BAND_COUNT = 16


def _should_use_onednn(x: Tensor, y: Tensor, repeat_count: int) -> bool:
    return (
        HAS_ONEDNN
        and y.ndim == 2
        and x.ndim >= 2
        and repeat_count * x.numel() * len(y) >= _MIN_ONEDNN_MULTIPLICATIONS
        and all(type(operand) in (Tensor, torch.nn.Parameter) for operand in (x, y))
        and x.dtype == y.dtype == torch.float32
        and x.is_cpu
        and y.is_cpu
        and not (torch.is_grad_enabled() and (x.requires_grad or y.requires_grad))
    )


def multiply_transposed(
    x: Tensor, y: Tensor, bias: Tensor | None = None, repeat_count: int = 1
) -> Tensor:
    """Return `x @ y.T + bias`.

    Parameters
    ----------
    x : (..., row_count, inner_size)
    y : (column_count, inner_size)
    bias : (column_count,), optional
    repeat_count : how many products of this shape the caller computes, which share one kernel
    """
    if not _should_use_onednn(x, y, repeat_count):
        return torch.nn.functional.linear(x, y, bias)
    if not (y.is_contiguous() or y.T.is_contiguous()):
        y = y.contiguous()  # oneDNN has only a slow kernel for other strides
    return torch.ops.mkldnn._linear_pointwise(x, y, bias, "none", [], "")


def multiply(x: Tensor, y: Tensor) -> Tensor:
    """Return `x @ y`, for `x` of `(..., row_count, size)` and `y` of `(size, column_count)`."""
    return multiply_transposed(x, y.T)


def compute_gram(x: Tensor) -> Tensor:
    """Return `x @ x.T`, for `x` of `(row_count, column_count)`.

    On the CPU, only the lower triangle is computed, in bands of rows, and then mirrored.
    """
    row_count = len(x)
    band_count = min(_MAX_BAND_COUNT, row_count // _MIN_BAND_ROWS) if x.is_cpu else 1
    if band_count < 2:
        return multiply_transposed(x, x)
    gram = x.new_empty(row_count, row_count)
    start = 0
    for band in x.tensor_split(band_count):
        stop = start + len(band)
        block = multiply_transposed(x[start:], band)
        gram[start:, start:stop] = block
        gram[start:stop, start:] = block.T
        start = stop
    return gram


class FastLinear(TorchFunctionMode):
    """A context that routes a model's linear layers through `multiply_transposed`."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is torch.nn.functional.linear and not kwargs:
            return multiply_transposed(*args)
        if func is torch.addmm and not kwargs and args[0].shape == args[2].shape[1:]:
            bias, x, weight = args
            return multiply_transposed(x, weight.T, bias)
        return func(*args, **(kwargs or {}))


@contextmanager
def enforce_full_precision() -> Iterator[None]:
    """Disable TF32 and bfloat16 in float32 products, convolutions and RNNs, until exit."""
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    with ExitStack() as stack:
        # PyTorch requires its two APIs to agree, and this getter raises if only the newer was used.
        with suppress(RuntimeError):
            if (previous := torch.get_float32_matmul_precision()) != "highest":
                stack.callback(torch.set_float32_matmul_precision, previous)
                torch.set_float32_matmul_precision("highest")
        # Parents come first, so that a setting which inherits its value still does afterwards.
        for setting in (
            *(backends, cudnn, backends.cuda.matmul, cudnn.conv, cudnn.rnn),
            *(mkldnn.matmul, mkldnn.conv, mkldnn.rnn),
        ):
            if setting.fp32_precision != "ieee":
                stack.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
                setting.fp32_precision = "ieee"
        yield
