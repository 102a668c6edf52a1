"""The growth of time and memory with the size of simulated data, and with the number of models."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from support.simulated import Scorer, write_timecourse
from support.tiny import save_tiny_gpt2

from perf.scoring import ScoringReport, time_scoring
from perf.timing import RESTABENCH_COMMAND, ResourceUsage, Row, time_command


class Dimension(NamedTuple):
    """One size of the data.

    Attributes
    ----------
    keyword : its parameter in `write_timecourse`
    label : what it counts
    pairwise_specs : the specs that work on its pairs, and so have no target
    """

    keyword: str
    label: str
    pairwise_specs: Sequence[str] = ()


GROWTH_FACTOR = 10
TARGET_RATIO = "12x"
SPECS = ("delay", "encoding", "brain-brain")
BASE_SIZES = {"subject_count": 4, "run_count": 3, "scan_count": 200, "voxel_count": 5000}
DIMENSIONS = (
    Dimension("voxel_count", "voxels"),
    Dimension("run_count", "runs"),
    Dimension("subject_count", "subjects", ["brain-brain"]),
    Dimension("scan_count", "units in a run", SPECS),
)
TALL_DESIGN_RUN_COUNT = 10
BASE_MODEL_COUNT = 4


def run_timings() -> Iterator[Row]:
    """Yield the ratios of time and of memory when one size grows by `GROWTH_FACTOR`."""
    yield from _time_data_growth()
    with TemporaryDirectory() as directory:
        yield _time_tall_design(Path(directory))
        yield from _time_model_growth(Path(directory))


def _time_data_growth() -> Iterator[Row]:
    base = _time_simulated_dataset(BASE_SIZES, SPECS)
    for keyword, label, pairwise_specs in DIMENSIONS:
        base_size = BASE_SIZES[keyword]
        grown = _time_simulated_dataset(BASE_SIZES | {keyword: base_size * GROWTH_FACTOR}, SPECS)
        change = f"{GROWTH_FACTOR}x the {label}"
        for spec in SPECS:
            yield _build_time_row(
                f"`{spec}`, {change} (from {base_size})",
                base.summaries[spec].duration_s,
                grown.summaries[spec].duration_s,
                is_pairwise=spec in pairwise_specs,
            )
        yield _build_memory_row(f"All three, {change}", base.usage, grown.usage)


def _time_tall_design(directory: Path) -> Row:
    """Time `encoding` with a single delay, so that the design has more rows than columns."""
    spec_path = Scorer(directory).write_spec("encoding", delays_s=[4])
    base, grown = (
        _time_simulated_dataset(BASE_SIZES | {"run_count": count}, [spec_path]).summaries[
            "encoding"
        ]
        for count in (TALL_DESIGN_RUN_COUNT, TALL_DESIGN_RUN_COUNT * GROWTH_FACTOR)
    )
    change = f"{GROWTH_FACTOR}x the runs (from {TALL_DESIGN_RUN_COUNT})"
    workload = f"`encoding` on 768 columns, {change}"
    return _build_time_row(workload, base.duration_s, grown.duration_s)


def _time_model_growth(directory: Path) -> Iterator[Row]:
    """Time whole commands, including their start-up and their report."""
    model_options = [
        f"--model={save_tiny_gpt2(directory / f'm{index}', seed=index)}"
        for index in range(BASE_MODEL_COUNT * GROWTH_FACTOR)
    ]

    def time_run(spec: str, model_count: int) -> ResourceUsage:
        name = f"{spec}-{model_count}"
        options = ["--dataset=demo", *model_options[:model_count], f"--out={directory / name}"]
        environment = {"RESTABENCH_CACHE": str(directory / f"cache-{name}")}
        return time_command([*RESTABENCH_COMMAND, "run", spec, *options], environment)

    for spec in ("delay", "cross-model"):
        base, grown = time_run(spec, BASE_MODEL_COUNT), time_run(spec, len(model_options))
        workload = f"`{spec}`, {GROWTH_FACTOR}x the models (from {BASE_MODEL_COUNT})"
        yield _build_time_row(
            workload, base.duration_s, grown.duration_s, is_pairwise=spec == "cross-model"
        )
        yield _build_memory_row(workload, base, grown)


def _time_simulated_dataset(sizes: Mapping[str, int], specs: Sequence[str | Path]) -> ScoringReport:
    with TemporaryDirectory() as directory:
        card_path = write_timecourse(directory, **sizes)
        # `describe` runs first, so that the times of `specs` exclude start-up and reading the data.
        return time_scoring(Path(directory), "white-noise", card_path, ["describe", *specs])


def _build_time_row(workload: str, base_s: float, grown_s: float, is_pairwise: bool = False) -> Row:
    ratio = grown_s / base_s
    measurement, result = f"{base_s:.2f} to {grown_s:.2f} s", f"{ratio:.1f}x the time"
    if is_pairwise:
        exponent = math.log(ratio, GROWTH_FACTOR)
        return Row(workload, measurement, "", f"{result}: exponent {exponent:.1f}")
    return Row(workload, measurement, "", result, TARGET_RATIO)


def _build_memory_row(workload: str, base: ResourceUsage, grown: ResourceUsage) -> Row:
    measurement = f"{base.peak_memory_gib:.2f} to {grown.peak_memory_gib:.2f} GiB"
    ratio = grown.peak_memory_gib / base.peak_memory_gib
    return Row(workload, measurement, "", f"{ratio:.1f}x the memory", TARGET_RATIO)
