"""A simulated CUDA device, so that the GPU path is tested on every machine.

Tensors stay in host memory, and their storage is tagged as `cuda`. Operations raise where CUDA
would, and those that make the host wait for the device are counted. It says nothing about CUDA's
speed or rounding.
"""

import sys
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

TOTAL_MEMORY_BYTES = 80 * 2**30

_CUDA = torch.device("cuda", 0)
_PROPERTIES = {"device": _CUDA, "is_cuda": True, "is_cpu": False, "get_device": 0}
# These read a value, size their output by the data, or check a solver's status on the host.
_SYNCHRONIZING = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__"),
    *("__contains__", "equal", "allclose", "is_nonzero", "nonzero", "argwhere", "masked_select"),
    *("unique", "unique_consecutive", "bincount", "linalg_eigh", "linalg_eigvalsh", "linalg_svd"),
    *("linalg_svdvals", "linalg_cholesky", "linalg_solve", "linalg_inv", "linalg_pinv"),
    *("linalg_lstsq", "linalg_matrix_rank"),
}
_ACCEPTS_HOST_TENSORS = {
    *("expand_as", "view_as", "reshape_as", "tensor_split", "_pack_padded_sequence"),
    *("data", "_has_compatible_shallow_copy_type", "__deepcopy__"),
}
_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}


class SimulatedCuda(TorchFunctionMode):
    """The value of `simulate_cuda`.

    synchronizations : how often each `file:line` made the host wait for the device
    upload_count : the number of copies from the host to the device
    allocated_bytes, peak_bytes : the current and the highest size of the tensors on the device
    """

    def __init__(self):
        super().__init__()
        self.synchronizations = Counter()
        self.upload_count = self.allocated_bytes = self.peak_bytes = 0

    @property
    def synchronization_count(self):
        return self.synchronizations.total()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if name in ("__get__", "__set__"):
            name = func.__self__.__name__
        if name in _PROPERTIES and args and _is_on_device(args[0]):
            return _PROPERTIES[name]
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._move(name, *args, **kwargs)
        tensors = list(_iterate_tensors([args, kwargs]))
        if name in ("tensor", "as_tensor", "asarray") or kwargs.get("device") is not None:
            return self._create(func, args, kwargs, tensors)
        if not any(map(_is_on_device, tensors)):
            return func(*args, **kwargs)
        _check_supported(func, name, args, kwargs, tensors)
        if _is_synchronizing(name, args, kwargs):
            self.synchronize()
        output = func(*args, **kwargs)
        if name in ("copy_", "__setitem__", "data") and not _is_on_device(args[0]):
            return output
        if name in _RECURRENT:
            _reject_backward_in_eval_mode(args, output[0])
        return self._allocate(output)

    def synchronize(self, device=None):
        frame = sys._getframe()
        while frame.f_code.co_filename.startswith((__file__, *torch.__path__)):
            frame = frame.f_back
        self.synchronizations[f"{frame.f_code.co_filename}:{frame.f_lineno}"] += 1

    def reset_peak(self, device=None):
        self.peak_bytes = self.allocated_bytes

    def _move(self, name, tensor, *args, copy=False, **kwargs):
        device, dtype = torch.device(name) if name in ("cuda", "cpu") else None, None
        if name in ("to", "type_as"):
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            if args and _is_on_device(args[0]):
                device = _CUDA
        to_device = device.type == "cuda" if device else _is_on_device(tensor)
        crosses = to_device != _is_on_device(tensor)
        if crosses and to_device:
            self.upload_count += 1
        elif crosses and not kwargs.get("non_blocking"):
            self.synchronize()
        moved = tensor.to(None if to_device else device, dtype, copy=copy or crosses)
        return self._allocate(moved) if to_device else moved

    def _create(self, func, args, kwargs, tensors):
        is_conversion = func.__name__ in ("tensor", "as_tensor", "asarray", "new_tensor")
        device = kwargs.pop("device", None)
        device = None if device is None else torch.device(device)
        if is_conversion and isinstance(args[-1], Tensor):
            copy = "as" not in func.__name__
            return self._move("to", args[-1], device=device, dtype=kwargs.get("dtype"), copy=copy)
        if func.__name__ != "new_tensor" and is_conversion:
            for _ in filter(_is_on_device, tensors):  # each element of a list is read separately
                self.synchronize()
        if device is None or device.type != "cuda":
            return func(*args, device=device, **kwargs)
        _check_generator(kwargs)
        output = func(*args, device="cpu", **kwargs)
        self.upload_count += is_conversion
        shares_memory = is_conversion and not output.requires_grad  # with a NumPy array
        return self._allocate(output.clone() if shares_memory else output)

    def _allocate(self, output):
        for tensor in _iterate_tensors(output):
            if not _is_on_device(tensor):
                storage = _get_storage(tensor)
                storage.is_simulated_cuda = True
                self.allocated_bytes += storage.nbytes()
                self.peak_bytes = max(self.peak_bytes, self.allocated_bytes)
                weakref.finalize(storage, self._free, storage.nbytes())
        return output

    def _free(self, byte_count):
        self.allocated_bytes -= byte_count


@contextmanager
def simulate_cuda():
    """Make the device `cuda` available in this thread, and yield its `SimulatedCuda`."""
    device = SimulatedCuda()
    properties = SimpleNamespace(name="a simulated CUDA device", total_memory=TOTAL_MEMORY_BYTES)
    functions = {
        "is_available": lambda: True,
        "is_current_stream_capturing": lambda: False,
        "device_count": lambda: 1,
        "get_device_name": lambda *_: properties.name,
        "get_device_properties": lambda *_: properties,
        "mem_get_info": lambda *_: (
            TOTAL_MEMORY_BYTES - device.allocated_bytes,
            TOTAL_MEMORY_BYTES,
        ),
        "memory_allocated": lambda *_: device.allocated_bytes,
        "memory_reserved": lambda *_: device.allocated_bytes,
        "max_memory_allocated": lambda *_: device.peak_bytes,
        "reset_peak_memory_stats": device.reset_peak,
        "synchronize": device.synchronize,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **functions))
        stack.enter_context(patch.object(torch.nn.RNNBase, "flatten_parameters", lambda _: None))
        yield stack.enter_context(device)


def _iterate_tensors(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, slice):
        yield from _iterate_tensors([value.start, value.stop])
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_tensors(item)


def _get_storage(tensor):
    if tensor.layout == torch.strided:
        return tensor.untyped_storage()
    return (tensor._values() if tensor.is_sparse else tensor.values()).untyped_storage()


def _is_on_device(value):
    return isinstance(value, Tensor) and hasattr(_get_storage(value), "is_simulated_cuda")


def _check_generator(kwargs):
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")


def _check_supported(func, name, args, kwargs, tensors):
    """Raise the error that CUDA would, for a call with at least one tensor on the device."""
    if name in ("numpy", "__array__"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu()")
    if "mkldnn" in (getattr(func, "__module__", None) or ""):
        raise NotImplementedError(f"Could not run {name} with arguments from the 'CUDA' backend")
    _check_generator(kwargs)
    if name in ("__getitem__", "__setitem__"):
        indices = [index for index in _iterate_tensors(args[1]) if index.ndim]
        # Indices may be on the host. Assignment to a slice is a copy, which may cross devices.
        tensors = [args[0], *filter(_is_on_device, indices), *(args[2:] if indices else ())]
        tensors = list(_iterate_tensors(tensors))
    elif name in {"copy_", *_ACCEPTS_HOST_TENSORS}:
        return
    is_in_place = name.endswith("_") and not name.endswith("__")
    has_host_tensor = any(tensor.ndim and not _is_on_device(tensor) for tensor in tensors)
    has_host_output = is_in_place and isinstance(args[0], Tensor) and not _is_on_device(args[0])
    if has_host_output or (has_host_tensor and any(map(_is_on_device, tensors))):
        raise RuntimeError(
            f"{name}: Expected all tensors to be on the same device, but found at least two "
            "devices, cuda:0 and cpu!"
        )


def _is_synchronizing(name, args, kwargs):
    if name in ("copy_", "__setitem__") and not _is_on_device(args[0]):
        return True
    if name in ("__getitem__", "__setitem__"):
        indices = list(filter(_is_on_device, _iterate_tensors(args[1])))
        has_mask = any(index.dtype == torch.bool for index in indices)
        is_masked_fill = len(indices) == 1 and args[2:] and not isinstance(args[2], Tensor)
        return (has_mask and not is_masked_fill) or any(not index.ndim for index in indices)
    if name == "repeat_interleave":
        repeats = kwargs.get("repeats", args[:2][-1])
        return isinstance(repeats, Tensor) and "output_size" not in kwargs
    return name in _SYNCHRONIZING or (name == "where" and len(args) + len(kwargs) == 1)


def _reject_backward_in_eval_mode(args, output):
    def raise_error(gradient):
        raise RuntimeError("cudnn RNN backward can only be called in training mode")

    is_training = args[6]
    if torch.backends.cudnn.enabled and not is_training and output.requires_grad:
        output.register_hook(raise_error)
