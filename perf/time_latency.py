"""One layer of `latency` on simulated epochs of the Podcast's size, against himalaya.

restabench runs in a process of its own, `python -m perf.time_latency`, for its peak memory.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from perf.peer_folds import list_inner_splits
from perf.timing import Row, build_speedup_row, time_command, time_function
from restabench.analyses.latency.curves import EpochScorer
from restabench.analyses.regression.partial import build_target_folds, residualize_design
from restabench.analyses.residuals import ResidualRows, ResidualTarget
from restabench.analyses.responses import Responses
from restabench.datasets.dataset import Dataset
from restabench.stats.partial import PartialCorrelation
from restabench.stats.ridge import ALPHAS
from restabench.stats.signals import zscore


class Size(NamedTuple):
    """The shape of one subject's epochs, and the width of a layer."""

    word_count: int
    channel_count: int
    time_count: int
    feature_count: int


FULL_SIZE = Size(5136, 235, 128, 768)
RSA_LAYER_COUNT = 4
MAX_ABSOLUTE_ERROR = 1e-3
# himalaya needs batches of columns to fit in memory. Its backends are compared on one batch.
PEER_BATCH_COLUMNS = 4096


def run_timings(size: Size = FULL_SIZE) -> Iterator[Row]:
    """Yield the rows of both metrics and of the peak memory, at `size`."""
    with TemporaryDirectory() as directory:
        path = Path(directory) / "scores.npz"
        command = [sys.executable, "-m", "perf.time_latency", json.dumps(size), path]
        usage = time_command(command, working_directory=Path(__file__).parents[1])
        with np.load(path) as arrays:
            actual, (r_duration_s, rsa_duration_s) = arrays["r_partial"], arrays["durations_s"]

    target, features = simulate_study(size)
    backend = min(
        ("numpy", "torch"),
        key=lambda name: time_function(
            lambda: _fit_with_himalaya(target, features, name, PEER_BATCH_COLUMNS)
        )[0],
    )
    peer_duration_s, expected = time_function(lambda: _fit_with_himalaya(target, features, backend))
    np.testing.assert_allclose(actual.ravel(), expected, atol=MAX_ABSOLUTE_ERROR)

    shape = "{:,} words x {} channels x {} times, {} features".format(*size)
    peer = f"himalaya's RidgeCV on {backend}"
    yield build_speedup_row(
        f"`latency`, one layer's r_partial: {shape}", r_duration_s, peer, peer_duration_s, 5
    )
    duration = f"{rsa_duration_s:.3g} s"
    yield Row(f"`latency`, rsa_residual of {RSA_LAYER_COUNT} layers", duration, "", duration)
    memory = f"{usage.peak_memory_gib:.2f} GiB"
    yield Row("`latency`, peak memory of both, with the epochs", memory, "", memory, "6 GiB")


def simulate_study(size: Size) -> tuple[ResidualTarget, Tensor]:
    """Return one subject of `size`, and the features that drive the middle of each epoch."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((size.word_count, size.feature_count), np.float32)
    epochs = rng.standard_normal(size[:3], np.float32)
    signal = features @ rng.standard_normal((size.feature_count, size.channel_count), np.float32)
    times_s = np.linspace(-2, 2, size.time_count, endpoint=False)
    epochs[..., (times_s >= 0) & (times_s <= 0.5)] += signal[..., None] / size.feature_count**0.5
    words = rng.choice(["a", "the", "quick", "monkey", "podcast", "middle"], size.word_count)
    dataset = Dataset.from_epochs(words.tolist(), epochs, times_s)
    rows = ResidualRows(Responses(dataset, "cosine", "cpu"))
    return rows.list_targets(load=dataset.load_epochs)[0], torch.from_numpy(features)


def score_study(size: Size, path: Path) -> None:
    """Time both metrics at `size`, and save the durations and each column's score to `path`."""
    target, features = simulate_study(size)
    target.load_responses()  # the peer also starts from cleaned epochs

    def create_scorer() -> EpochScorer:
        return EpochScorer(target, {"all": None})

    r_duration_s, (_, r) = time_function(lambda: create_scorer().score_r_partial([[features]]))
    layers = [[features]] * RSA_LAYER_COUNT
    rsa_duration_s, _ = time_function(lambda: create_scorer().score_rsa_residual(layers))
    np.savez(path, r_partial=r, durations_s=[r_duration_s, rsa_duration_s])


def _fit_with_himalaya(
    target: ResidualTarget, features: Tensor, backend: str, column_count: int | None = None
) -> np.ndarray:
    """Return `r_partial` of the first `column_count` columns, on the same folds and alphas."""
    from himalaya.backend import set_backend
    from himalaya.ridge import RidgeCV

    set_backend(backend)
    y = target.load_responses()[:, :column_count]
    space, folds = target.build_space(y), build_target_folds(target) or []
    y, basis = space.residualize(y), space.basis.float()
    x = residualize_design(space, zscore(features)) / features.shape[1] ** 0.5
    predictions = torch.zeros_like(y)
    for fold in folds:
        train, test = fold.train_indices, fold.test_indices
        inner_splits = list_inner_splits(fold, folds)
        settings = {"local_alpha": False, "n_targets_batch": PEER_BATCH_COLUMNS}
        model = RidgeCV(ALPHAS.numpy(), cv=inner_splits, solver_params=settings)
        train_y = y[train]
        train_y -= basis[train] @ (torch.linalg.pinv(basis[train]) @ train_y)
        model.fit(x[train], train_y)
        predictions[test] = zscore(torch.as_tensor(model.predict(x[test])))
    correlation = PartialCorrelation(space.basis, folds, np.zeros(len(y), int), 1)
    return correlation.correlate(predictions, y)[0].numpy()


if __name__ == "__main__":
    score_study(Size(*json.loads(sys.argv[1])), Path(sys.argv[2]))
