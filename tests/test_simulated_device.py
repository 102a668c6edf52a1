"""The simulated CUDA device must catch planted mistakes, and accept correct code."""

import numpy as np
import pytest
import torch
from support.simulated_device import simulate_cuda

MISTAKES = {
    "host operand": lambda x: x + torch.ones(3),
    "host factory in a list": lambda x: torch.cat([x, torch.zeros(1, 3)]),
    "host index in gather": lambda x: x.gather(0, torch.zeros(1, 3, dtype=torch.long)),
    "device index of a host tensor": lambda x: torch.ones(3)[x[0].long()],
    "host value at a device index": lambda x: x.__setitem__(x[0].long(), torch.ones(3, 3)),
    "host accumulator": lambda x: torch.zeros(()).add_(x.sum()),
    "host module": lambda x: torch.nn.Linear(3, 2)(x),
    "host generator": lambda x: torch.rand(3, device="cuda", generator=torch.Generator()),
    "numpy of a view": lambda x: x.T.numpy(),
    "numpy function": lambda x: np.asarray(x * 2),
    "numpy operand": lambda x: x * np.ones(3),
    "oneDNN kernel": lambda x: torch.ops.mkldnn._linear_pointwise(x, x, None, "none", [], ""),
    "LSTM backward": lambda x: torch.nn.LSTM(3, 2).to("cuda").eval()(x)[0].sum().backward(),
}
SYNCHRONIZATIONS = {
    "item": lambda x: x.sum().item(),
    "condition": lambda x: bool(x.any()),
    "tolist": lambda x: x.tolist(),
    "cpu": lambda x: x.cpu().numpy(),
    "to": lambda x: x.to("cpu", torch.float64).numpy(),
    "mask": lambda x: x[x > 0],
    "tensor as a slice bound": lambda x: x[: x.argmax()],
    "nonzero": lambda x: x.nonzero(),
    "eigh": lambda x: torch.linalg.eigh(x),
    "copy to the host": lambda x: torch.empty(3, 3).copy_(x).numpy(),
}


@pytest.fixture
def device():
    with simulate_cuda() as simulated:
        yield simulated


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistake_raises(device, mistake):
    x = torch.eye(3, device="cuda")
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)cuda|cudnn"):
        MISTAKES[mistake](x)


@pytest.mark.parametrize("operation", SYNCHRONIZATIONS)
def test_synchronization_is_counted_at_its_line(device, operation):
    SYNCHRONIZATIONS[operation](torch.eye(3, device="cuda"))
    line = SYNCHRONIZATIONS[operation].__code__.co_firstlineno
    assert device.synchronizations == {f"{__file__}:{line}": 1}


def test_correct_code_stays_on_device(device):
    array = np.ones((4, 3), np.float32)
    x = torch.as_tensor(array, device="cuda")
    x[x > 0] = 2
    x[0] = torch.zeros(3)
    y = torch.nn.Linear(3, 2).to("cuda")(x * torch.tensor(2.0))[torch.tensor([0, 1])]
    assert (y.device.type, y.is_cuda, y.is_cpu) == ("cuda", True, False)
    assert torch.ones(2).to(y).is_cuda
    assert y.new_zeros(2).is_cuda
    assert device.synchronization_count == 0
    assert (array == 1).all()


def test_memory_is_tracked(device):
    x = torch.zeros(1000, device="cuda")
    assert (x + 1)[:10].shape == (10,)
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (4000, 8000)
