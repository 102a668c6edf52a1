"""A long run and many regions, against the baseline. The responses are simulated."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from support.simulated import write_timecourse

from perf.baseline import DEFAULT_BASELINE, time_against_baseline
from perf.devices import SIMULATED_DEVICE
from perf.models import prepare_model
from perf.timing import Row

SUBJECT_COUNT = 10
LONG_RUN_SCAN_COUNT = 4000
LONG_RUN_VOXEL_COUNT = 200
REGION_COUNT = 1000
REGION_SCAN_COUNT = 360
VOXELS_PER_REGION = 10
TARGET_SPEEDUP = 10
# On the simulated device, the long run and the regions shrink by this factor.
SMALL_SIZE_DIVISOR = 20


def run_timings(device: str = "cpu", baseline: str = DEFAULT_BASELINE) -> Iterator[Row]:
    """Yield the speedups of `headline` and `regions` over `baseline`, on `device`."""
    divisor = SMALL_SIZE_DIVISOR if device == SIMULATED_DEVICE else 1
    scan_count, region_count = LONG_RUN_SCAN_COUNT // divisor, REGION_COUNT // divisor

    def time_spec(spec: str, size: str, directory: Path, **card: object) -> Row:
        model = prepare_model(device, directory)
        dataset = str(write_timecourse(directory, subject_count=SUBJECT_COUNT, **card))
        workload = f"`{spec}`, {SUBJECT_COUNT} subjects, {size}"
        row, _ = time_against_baseline(
            workload, directory, model, dataset, [spec], [3], TARGET_SPEEDUP, device, baseline
        )
        return row

    with TemporaryDirectory() as name:
        sizes = {"scan_count": scan_count, "voxel_count": LONG_RUN_VOXEL_COUNT}
        yield time_spec("headline", f"{scan_count:,} scans in one run", Path(name), **sizes)
    with TemporaryDirectory() as name:
        regions = [f"r{i // VOXELS_PER_REGION}" for i in range(region_count * VOXELS_PER_REGION)]
        card = {"scan_count": REGION_SCAN_COUNT, "voxel_count": len(regions), "regions": regions}
        yield time_spec("regions", f"{region_count:,} regions", Path(name), **card)
        size_mb = sum(file.stat().st_size for file in Path(name, "cache").rglob("*.*")) / 1e6
        yield Row("Its cache", f"{size_mb:.0f} MB", "", f"{size_mb:.0f} MB", "300 MB")
