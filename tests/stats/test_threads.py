"""Concurrent CPU tasks, against sequential ones."""

import threading

import numpy as np
import pytest
import torch
from support.threads import use_threads

from restabench.stats.eigen import decompose_grams
from restabench.stats.threads import map_concurrently


def test_two_tasks_run_at_once_with_half_of_the_threads():
    barrier = threading.Barrier(2, timeout=10)

    def wait_for_other_task(item):
        barrier.wait()
        return item, torch.get_num_threads()

    with use_threads(4):
        assert list(map_concurrently(wait_for_other_task, range(10))) == [(i, 2) for i in range(10)]
        assert torch.get_num_threads() == 4


@pytest.mark.parametrize(
    ("thread_count", "item_count", "is_enabled"),
    [(1, 3, True), (3, 3, True), (2, 1, True), (2, 0, True), (2, 3, False)],
)
def test_caller_runs_tasks_that_gain_nothing(thread_count, item_count, is_enabled):
    def describe_thread(_):
        return threading.get_ident(), torch.get_num_threads()

    with use_threads(thread_count):
        actual = list(map_concurrently(describe_thread, range(item_count), is_enabled))
    assert actual == [(threading.get_ident(), thread_count)] * item_count


def test_error_stops_reading_items_and_restores_threads():
    items = iter(range(100))
    with use_threads(2):
        with pytest.raises(ZeroDivisionError):
            list(map_concurrently(lambda item: 1 / item, items))
        assert torch.get_num_threads() == 2
    assert next(items) < 10


def test_tasks_can_write_to_tensors_of_inference_mode():
    with use_threads(2), torch.inference_mode():
        rows = torch.zeros(4, 2)
        list(map_concurrently(lambda row: row.add_(1), rows))
    assert rows.eq(1).all()


def test_concurrent_decompositions_reproduce_their_matrices():
    torch.manual_seed(0)
    grams = [x @ x.T / 300 for x in (torch.randn(size, 300) for size in (120, 101, 150))]
    with use_threads(2):
        decompositions = list(decompose_grams(grams))
    for gram, (values, vectors) in zip(grams, decompositions, strict=True):
        np.testing.assert_allclose(vectors * values @ vectors.T, gram, atol=1e-5)
