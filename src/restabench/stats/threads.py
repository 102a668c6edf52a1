"""Running independent CPU tasks two at a time, each with half of PyTorch's threads.

Small operations and eigendecompositions scale poorly over threads, and Python runs between them.
A second task keeps the other cores busy. That pays only if the tasks are of similar size, and take
far longer than the millisecond in which the threads start.
"""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import torch

_WORKER_COUNT = 2


def map_concurrently[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], is_enabled: bool = True
) -> Generator[Output]:
    """Yield `function` of each of `items`, in order. Unless `is_enabled`, this is `map`.

    The calling thread iterates `items`, a few ahead of the outputs, and has half of its threads
    until the generator is exhausted or closed. Of its thread-local state, `function` inherits only
    the autograd modes.
    """
    thread_count = torch.get_num_threads()
    worker_threads = thread_count // _WORKER_COUNT
    items = iter(items)
    # With 3 threads, one would be idle.
    first_items = list(islice(items, _WORKER_COUNT * (is_enabled and thread_count not in (1, 3))))
    item_count, items = len(first_items), chain(iter(first_items), items)
    del first_items  # so that they are released once consumed
    if item_count < _WORKER_COUNT:
        yield from map(function, items)
        return
    is_inference, has_gradients = torch.is_inference_mode_enabled(), torch.is_grad_enabled()

    def run_task(item: Item) -> Output:
        with torch.inference_mode(is_inference), torch.set_grad_enabled(has_gradients):
            return function(item)

    pool = ThreadPoolExecutor(_WORKER_COUNT, "restabench", torch.set_num_threads, (worker_threads,))
    try:
        torch.set_num_threads(worker_threads)
        yield from pool.map(run_task, items, buffersize=2 * _WORKER_COUNT)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)
