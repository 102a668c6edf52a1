"""RSA of many model spaces with many brain spaces on one run, against rsatoolbox."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from rsatoolbox.data import Dataset
from rsatoolbox.rdm import calc_rdm, compare

from perf.devices import SIMULATED_DEVICE, open_device
from perf.timing import Row, build_speedup_row, time_function
from restabench.stats.pairs import compute_lags
from restabench.stats.rdm import compute_delayed_rdms, compute_layer_rdms, concatenate_rdms
from restabench.stats.rsa import RdmNormalizer, compare_all, get_rdm_config


class Scenario(NamedTuple):
    """The size of the responses, and the speedup over rsatoolbox that is expected on them."""

    subject_count: int
    delay_count: int
    voxel_count: int
    target_speedup: float


SCENARIOS = (
    Scenario(8, 6, voxel_count=5000, target_speedup=30),  # about the paper's top 16 regions
    Scenario(8, 6, voxel_count=37_000, target_speedup=30),  # its whole brain
    Scenario(8, 6, voxel_count=320, target_speedup=2),  # one region
    Scenario(48, 1, voxel_count=5000, target_speedup=2),  # no shared Gram matrix, as in `rsa_lag`
)
SMALL_SCENARIO = Scenario(2, 2, voxel_count=200, target_speedup=1)
UNIT_COUNT = 265  # block 3 of the paper's story
MODEL_SPACE_COUNT = 104  # 13 layers at 8 contexts
FEATURE_COUNT = 768
SOURCE_COUNT = 8
DISTANCE = "correlation"  # rsatoolbox has no cosine distance
MAX_ABSOLUTE_ERROR = 1e-4


def run_timings(device: str = "cpu") -> Iterator[Row]:
    """Yield a row for each of `SCENARIOS`, on `device`."""
    for scenario in [SMALL_SCENARIO] if device == SIMULATED_DEVICE else SCENARIOS:
        yield _time_scenario(scenario, device)


def _time_scenario(scenario: Scenario, device_name: str) -> Row:
    subject_count, delay_count, voxel_count, target_speedup = scenario
    rng = np.random.default_rng(0)
    sources = rng.standard_normal((UNIT_COUNT + delay_count, SOURCE_COUNT), np.float32)
    layers = _generate_spaces(rng, sources[:UNIT_COUNT], MODEL_SPACE_COUNT, FEATURE_COUNT)
    responses = _generate_spaces(rng, sources, subject_count, voxel_count)

    device, context = open_device("cpu" if device_name == "auto" else device_name)
    with context:
        duration_s, actual = time_function(
            lambda: _compare_with_restabench(layers, responses, delay_count, device), repeat_count=5
        )
    peer_duration_s, expected = time_function(
        lambda: _compare_with_rsatoolbox(layers, responses, delay_count), repeat_count=3
    )
    np.testing.assert_allclose(actual, expected, atol=MAX_ABSOLUTE_ERROR)
    layout = f"{subject_count} subjects x {delay_count} delays" if delay_count > 1 else "unrelated"
    workload = (
        f"RSA, {MODEL_SPACE_COUNT} spaces against {subject_count * delay_count} "
        f"({layout}, of {voxel_count:,} voxels)"
    )
    return build_speedup_row(workload, duration_s, "rsatoolbox", peer_duration_s, target_speedup)


def _generate_spaces(
    rng: np.random.Generator, sources: np.ndarray, space_count: int, column_count: int
) -> np.ndarray:
    """Return (space_count, row_count, column_count): random mixtures of `sources`, plus noise."""
    noise = rng.standard_normal((space_count, len(sources), column_count), np.float32)
    weights = rng.standard_normal((space_count, SOURCE_COUNT, column_count), np.float32)
    return noise + sources @ weights / 4


def _compare_with_restabench(
    layers: np.ndarray, responses: np.ndarray, delay_count: int, device: str
) -> np.ndarray:
    """Return the scores from `device`: (model_space_count, subject_count * delay_count)."""
    config = get_rdm_config("rsa", DISTANCE)
    normalizer = RdmNormalizer("rsa", compute_lags(torch.arange(UNIT_COUNT)))
    positions = np.arange(delay_count, dtype=float)[:, None] + np.arange(UNIT_COUNT)
    brain_rdms = concatenate_rdms(
        [
            compute_delayed_rdms(scans, positions, config)
            for scans in torch.as_tensor(responses, device=device)
        ]
    )
    model_rdms = compute_layer_rdms(torch.as_tensor(layers, device=device), config)
    similarities = compare_all(
        normalizer.normalize_rdms(model_rdms), normalizer.normalize_rdms(brain_rdms)
    )
    return similarities.values.cpu().numpy()


def _compare_with_rsatoolbox(
    layers: np.ndarray, responses: np.ndarray, delay_count: int
) -> np.ndarray:
    """Return the same scores as `_compare_with_restabench`."""
    brain_spaces = [
        scans[delay : delay + UNIT_COUNT] for scans in responses for delay in range(delay_count)
    ]
    model_rdms = calc_rdm([Dataset(space) for space in layers], method=DISTANCE)
    brain_rdms = calc_rdm([Dataset(space) for space in brain_spaces], method=DISTANCE)
    return compare(model_rdms, brain_rdms, "corr")
