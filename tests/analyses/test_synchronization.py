"""The analyses wait for the device a bounded number of times, whatever the size of the data."""

import numpy as np
import pytest
from support.simulated import write_timecourse
from support.simulated_device import simulate_cuda

import restabench

MAX_SYNCHRONIZATIONS = 200
SPECS = [
    "delay",
    "context",
    "segments",
    "brain-brain",
    "stability",
    "cross-model",
    "stability-content",
    "headline",
    "headline-residual",
    "probe",
    "encoding",
    "encoding-regions",
]


def count_synchronizations(model, dataset, spec):
    with simulate_cuda() as device:
        table = restabench.score(model, dataset, spec, device="cuda")
    return device.synchronization_count, table


@pytest.mark.parametrize("spec", ["delay", "brain-brain"])
def test_synchronizations_do_not_grow_with_subjects_or_missing_rows(spec, tmp_path, empty_cache):
    counts = []
    for subject_count in (2, 4):
        directory = tmp_path / str(subject_count)
        card = write_timecourse(directory, subject_count, scan_count=40, columns_correspond=True)
        for i in range(subject_count):
            responses = np.load(directory / f"s{i}-run0.npy")
            responses[10 + 3 * i] = np.nan
            np.save(directory / f"s{i}-run0.npy", responses)
        count, actual = count_synchronizations("white-noise", card, spec)
        counts.append(count)
    assert 0 < counts[1] <= counts[0]
    expected = restabench.score("white-noise", card, spec, device="cpu")
    np.testing.assert_allclose(actual["value"], expected["value"], atol=1e-4, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS)
def test_synchronizations_on_alice(spec, real_data, tiny_model):
    real_data("alice2016")
    count, _ = count_synchronizations(tiny_model, "alice2016", spec)
    print(f"{spec}: {count} synchronizations")
    assert count <= MAX_SYNCHRONIZATIONS
