"""Parallel execution in worker processes on one machine."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing.queues import Queue

from restabench.errors import format_cause
from restabench.runner.batch import Batch, FinishedJob


def count_gpus(device: str = "auto") -> int:
    """Return the number of CUDA devices that the option `device` allows."""
    if device not in ("auto", "cuda"):
        return 0
    import torch

    return torch.cuda.device_count()


def configure_worker(worker_index: int) -> None:
    """Assign GPUs round-robin by `worker_index`. Call this before importing torch."""
    # Every worker keeps all cores, because workers often wait for another's features. Idle OpenMP
    # threads must therefore sleep: by default they spin, which slows down the other workers.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if (gpu_count := count_gpus()) > 1:
        import torch

        torch.cuda.set_device(worker_index % gpu_count)


def run_in_processes(batch: Batch, process_count: int) -> Iterator[FinishedJob]:
    """Run the job groups of `batch` in `process_count` processes, and yield finished jobs."""
    context = multiprocessing.get_context("spawn")  # CUDA is not fork-safe
    worker_indices = context.Queue()
    for worker_index in range(process_count):
        worker_indices.put(worker_index)
    with ProcessPoolExecutor(process_count, context, _initialize_worker, (worker_indices,)) as pool:
        groups = {pool.submit(batch.run_group, group): group for group in batch.group_job_names()}
        try:
            for future in as_completed(groups):
                try:
                    yield from future.result()
                except Exception as error:  # a broken pool, or a failure outside any job
                    reason = f"A worker process was terminated ({format_cause(error)})."
                    yield from batch.fail_jobs(groups[future], reason)
        finally:
            pool.shutdown(cancel_futures=True)


def _initialize_worker(worker_indices: Queue[int]) -> None:
    configure_worker(worker_indices.get())
