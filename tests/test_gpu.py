"""CUDA against the CPU, for every kind. Without a GPU, they run on the simulated device."""

import numpy as np
import pytest
import torch
from support.reports import limit_permutations, write_yaml
from support.simulated import write_timecourse, write_trials

import restabench
from restabench.evaluate.spec_files import find_spec

pytestmark = pytest.mark.gpu

REGIONS = ["A"] * 6 + ["B"] * 6
# Every machine runs these, so each has the fewest conditions that reach the kind's code.
SCAN_SPECS = {
    "stability": {"context": [0, 1], "variants": [{"perturbation": "shuffle-context"}]},
    "cross-model": {"context": 1, "references": ["white-noise"]},
    "alignment": {
        "context": 1,
        "delays_s": [2, 4],
        "segments": ["all", "each"],
        "regions": ["all", "each"],
        "metrics": ["rsa", "rsa_lag", "rsa_rowwise", "rsa_partial"],
    },
    "brain-brain": {},
    "probe": {"context": 1, "layers": "last"},
    "encoding": {"context": 1, "layers": ["last", "surprisal"], "regions": ["all", "each"]},
    "headline": {"layers": ["first", "last"]},
}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scans")
    return write_timecourse(directory, scan_count=90, regions=REGIONS, columns_correspond=True)


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    return write_trials(tmp_path_factory.mktemp("trials"), [3, 4] * 10)


def assert_cuda_matches_cpu(model, dataset, spec):
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    with limit_permutations(2):
        on_gpu = restabench.score(model, dataset, spec, device="cuda")
        if find_spec(spec).spec.uses_torch:
            assert torch.cuda.max_memory_allocated() > initial_bytes
        on_cpu = restabench.score(model, dataset, spec, device="cpu")
    assert on_gpu.drop(columns="value").equals(on_cpu.drop(columns="value"))
    # Dividing by a ceiling near 0 amplifies rounding errors.
    is_share = on_cpu["metric"].str.endswith("_share")
    np.testing.assert_allclose(on_gpu["value"][~is_share], on_cpu["value"][~is_share], atol=2e-4)


@pytest.mark.parametrize("kind", SCAN_SPECS)
def test_cuda_matches_cpu_on_scans(kind, tiny_model, scans, tmp_path):
    spec = write_yaml(tmp_path / "small.resta.yaml", kind=kind, **SCAN_SPECS[kind])
    assert_cuda_matches_cpu(tiny_model, scans, spec)


@pytest.mark.parametrize("spec", ["brainscore-linear", "headline-residual"])
def test_cuda_matches_cpu_on_trials(spec, tiny_model, trials):
    assert_cuda_matches_cpu(tiny_model, trials, spec)
