"""Nested and banded ridge regression against himalaya, on the CPU or a GPU.

`python -m perf ridge --device cuda` compares with himalaya's CUDA backend. `--device simulated`
runs that code at a small size without a GPU, so its times say nothing about one.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from himalaya.backend import get_backend, set_backend
from himalaya.kernel_ridge import KernelRidgeCV, MultipleKernelRidgeCV
from himalaya.scoring import correlation_score, l2_neg_loss
from torch import Tensor

from perf.devices import SIMULATED_DEVICE, open_device
from perf.peer_folds import list_inner_splits
from perf.timing import Row, build_speedup_row, time_function
from restabench.sampling.folds import generate_folds
from restabench.sampling.schemes import ScanSampling
from restabench.sampling.timeline import Timeline
from restabench.stats.banded import WeightedDesign, fit_banded_ridge, generate_weightings
from restabench.stats.folds import Fold
from restabench.stats.ridge import ALPHAS, Design, Target, fit_nested_ridge


class Size(NamedTuple):
    """The rows of each run, the features of a layer, and the voxels of a subject."""

    row_counts: Sequence[int]
    feature_count: int
    voxel_count: int


FULL_SIZE = Size((326, 338, 265, 366), 3072, 10_000)  # the units in each run of the paper
SIMULATED_SIZE = Size((30, 32, 28, 34), 160, 200)
LAYER_COUNT = 2
SUBJECT_COUNT = 2
SOURCE_COUNT = 50
BASELINE_FEATURE_COUNTS = (200, 8)
WEIGHTING_COUNT = 8
MAX_ABSOLUTE_ERROR = 1e-3


def run_timings(device: str = "auto") -> Iterator[Row]:
    """Yield a row for each model, against himalaya's fastest backend on `device`."""
    is_simulated = device == SIMULATED_DEVICE
    device_name, context = open_device(device)
    with context:
        rows = list(_compare_models(SIMULATED_SIZE if is_simulated else FULL_SIZE, device_name))
    for row in rows:
        simulated_row = row._replace(workload=f"{row.workload} (simulated GPU)", target="")
        yield simulated_row if is_simulated else row


def _compare_models(size: Size, device: str) -> Iterator[Row]:
    torch.manual_seed(0)
    sources = torch.randn(sum(size.row_counts), SOURCE_COUNT)

    def mix_sources(column_count: int, strength: float) -> Tensor:
        noise = torch.randn(len(sources), column_count)
        return (strength * sources @ torch.randn(SOURCE_COUNT, column_count) + noise).to(device)

    layers = [mix_sources(size.feature_count, 0.1) for _ in range(LAYER_COUNT)]
    responses = [mix_sources(size.voxel_count, 0.05) for _ in range(SUBJECT_COUNT)]
    spaces = [layers[0], *(mix_sources(count, 0.1) for count in BASELINE_FEATURE_COUNTS)]
    folds = _build_folds(size.row_counts, device)
    shape = f"{len(sources):,} x {size.feature_count:,} to {size.voxel_count:,} voxels"
    yield _compare_with_himalaya(
        f"Nested ridge, {LAYER_COUNT} layers x {SUBJECT_COUNT} subjects, {shape}",
        lambda: _fit_nested(layers, responses, folds),
        lambda: [_fit_with_himalaya([x], y, folds) for x, y in product(layers, responses)],
        device,
        target_speedup=20 if device == "cpu" else 10,
    )
    yield _compare_with_himalaya(
        f"Banded ridge, {len(spaces)} spaces x {WEIGHTING_COUNT} weightings, {shape}",
        lambda: _fit_banded(spaces, responses[0], folds),
        lambda: _fit_with_himalaya(spaces, responses[0], folds),
        device,
        target_speedup=5,
    )


def _compare_with_himalaya(
    workload: str,
    fit: Callable[[], Any],
    fit_with_peer: Callable[[], Any],
    device: str,
    target_speedup: float,
) -> Row:
    """Time two functions that return each voxel's held-out r on the host, and compare those."""
    duration_s, actual = time_function(fit, repeat_count=3)
    peer_durations_s = {}
    for backend in ("numpy", "torch") if device == "cpu" else ("torch_cuda",):
        set_backend(backend)
        repeat_count = 1 if device == "cpu" else 3
        peer_durations_s[backend], expected = time_function(fit_with_peer, repeat_count)
        np.testing.assert_allclose(actual, expected, atol=MAX_ABSOLUTE_ERROR)
    backend = min(peer_durations_s, key=peer_durations_s.__getitem__)
    peer = f"himalaya on {backend}"
    return build_speedup_row(workload, duration_s, peer, peer_durations_s[backend], target_speedup)


def _build_folds(row_counts: Sequence[int], device: str) -> list[Fold]:
    sampling = ScanSampling(onsets_s=(), tr_s=2.0)
    timelines = [Timeline(np.arange(row_count), sampling) for row_count in row_counts]
    masks = generate_folds(timelines, stories=range(len(timelines)))
    return [Fold(train, test, device) for train, test in masks]


def _build_target(y: Tensor) -> Target:
    groups = torch.zeros(y.shape[1], dtype=torch.long, device=y.device)  # all share one alpha
    return Target(y.detach, y.new_ones(len(y), 1), groups, group_count=1)


def _fit_nested(
    layers: Sequence[Tensor], responses: Sequence[Tensor], folds: Sequence[Fold]
) -> np.ndarray:
    """Return the held-out r, (voxel_count,), for each pair of a layer and a subject."""
    fits = fit_nested_ridge(map(Design, layers), list(map(_build_target, responses)), folds)
    r_by_pair = {(layer, subject): fit.r for layer, subject, fit in fits}
    return torch.stack([r_by_pair[pair] for pair in sorted(r_by_pair)]).cpu().numpy()


def _fit_banded(spaces: Sequence[Tensor], y: Tensor, folds: Sequence[Fold]) -> np.ndarray:
    designs, weightings = list(map(Design, spaces)), generate_weightings(len(spaces))
    ((fit,),) = fit_banded_ridge(
        lambda weights: WeightedDesign(designs, weights),
        [weightings[-WEIGHTING_COUNT:]],
        [_build_target(y)],
        folds,
    )
    return fit.r.cpu().numpy()


def _score_summed_error(y: Any, predictions: Any) -> Any:
    """Sum the squared errors, as restabench does. Their mean would weight unequal folds alike."""
    return l2_neg_loss(y, predictions) * len(y)


def _fit_with_himalaya(spaces: Sequence[Tensor], y: Tensor, folds: Sequence[Fold]) -> np.ndarray:
    """Return the held-out r of `spaces` on the responses `y`. Several get banded ridge."""
    kernels = torch.stack([x @ x.T / x.shape[1] for x in spaces]).squeeze(0)
    fold_scores = []
    for fold in folds:
        train, test = fold.train_indices, fold.test_indices
        inner_splits = list_inner_splits(fold, folds)
        settings: dict[str, Any] = {"local_alpha": False, "score_func": _score_summed_error}
        if len(spaces) == 1:
            model = KernelRidgeCV(
                ALPHAS.numpy(), "precomputed", cv=inner_splits, solver_params=settings, warn=False
            )
        else:
            weightings = np.array(generate_weightings(len(spaces))[-WEIGHTING_COUNT:])
            settings |= {"n_iter": weightings, "alphas": ALPHAS.numpy(), "progress_bar": False}
            model = MultipleKernelRidgeCV("precomputed", solver_params=settings, cv=inner_splits)
        model.fit(kernels[..., train[:, None], train], y[train] - y[train].mean(0))
        r = correlation_score(y[test], model.predict(kernels[..., test[:, None], train]))
        fold_scores.append(get_backend().to_numpy(r))
    return np.mean(fold_scores, 0)
