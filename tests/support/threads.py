"""Setting PyTorch's thread count, so that a test does not depend on the machine's cores."""

from contextlib import contextmanager

import torch


@contextmanager
def use_threads(thread_count):
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
