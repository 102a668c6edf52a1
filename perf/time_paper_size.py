"""All brain specs as one suite, on simulated files of the paper's size, with cached features."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from scipy.io import savemat
from support.wehbe import PAPER_SCAN_COUNTS, Planted, build_subject_variables, generate_blocks

from perf.baseline import DEFAULT_BASELINE, time_against_baseline
from perf.devices import SIMULATED_DEVICE
from perf.models import PRETRAINED_MODEL, prepare_model
from perf.timing import Row


class Size(NamedTuple):
    """The size of the simulated files. `scan_counts` has one entry for each run."""

    subject_count: int
    scan_counts: Sequence[int]
    voxel_count: int
    region_count: int


DATASET = "wehbe2014"
SPECS = ("brain-brain", "headline", "delay", "context", "segments", "regions", "probe", "encoding")
CONTEXTS = (*range(8), "all")
PAPER_SIZE = Size(8, PAPER_SCAN_COUNTS, voxel_count=37_913, region_count=116)
SMALL_SIZE = Size(3, (100,) * len(PAPER_SCAN_COUNTS), voxel_count=400, region_count=20)
TARGET_SPEEDUP = 2
TARGET_ON_GPU = "20 s"
SIGNAL = Planted()
SIGNAL_STRENGTH = 3


def run_timings(device: str = "cpu", baseline: str = DEFAULT_BASELINE) -> Iterator[Row]:
    """Yield one row, with each spec's time on `device`, and the speedup over `baseline`."""
    size = SMALL_SIZE if device == SIMULATED_DEVICE else PAPER_SIZE
    workload = (
        f"All brain specs: {size.subject_count} subjects, {sum(size.scan_counts):,} scans, "
        f"{size.voxel_count:,} voxels, {size.region_count} regions"
    )
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        model = prepare_model(device, directory)
        _write_subjects(directory / DATASET, size)
        row, report = time_against_baseline(
            workload, directory, model, DATASET, SPECS, CONTEXTS, TARGET_SPEEDUP, device, baseline
        )
    delay_s = report.summaries["delay"].peak_delay_s
    assert delay_s == SIGNAL.delay_s or model != PRETRAINED_MODEL, f"the peak is at {delay_s} s"
    yield row._replace(target=TARGET_ON_GPU) if device == "cuda" else row


def _write_subjects(dataset_directory: Path, size: Size) -> None:
    """Write each subject's file. As in the real data, their voxel counts differ."""

    def generate_signal(*arguments: Any) -> np.ndarray:
        return SIGNAL_STRENGTH * SIGNAL(*arguments)

    dataset_directory.mkdir()
    blocks = generate_blocks(size.scan_counts)
    for index in range(size.subject_count):
        variables = build_subject_variables(
            index + 1, blocks, size.voxel_count - index, size.region_count, generate_signal
        )
        savemat(dataset_directory / f"subject_{index + 1}.mat", variables)
