"""Each kind of analysis through pytest, the command line and Python, on a small and a large input.

Every run has an empty cache, and scores a small model with its twin and the controls.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from support.simulated import sample_words, write_card, write_timecourse

from perf.timing import PYTEST_COMMAND, RESTABENCH_COMMAND, Row, time_command
from restabench.paths import SPEC_SUFFIX, get_bundled_directory

MODEL = "EleutherAI/pythia-14m"
TIMECOURSE_SPECS = ("headline", "encoding-regions", "variance-partition", "stability-content")
LARGE_TIMECOURSE = {"subject_count": 5, "run_count": 3, "scan_count": 410, "voxel_count": 3000}
REGION_COUNT = 30
# Subjects, words, channels and times.
SMALL_EPOCHS, LARGE_EPOCHS = (2, 300, 16, 20), (3, 1500, 64, 50)

_SCORE_SCRIPT = """
import sys, restabench
model, dataset, spec, directory = sys.argv[1:]
restabench.score(model, dataset, spec, output_directory=directory, controls=True)
"""
# These read the results of `encoding-regions`.
_STORED_RESULT_COMMANDS = {
    "`scores`": (["scores"], "load_scores(directory)"),
    "`compare`": (
        ["compare", f"--where=metric=gain,model={MODEL}", "--a=layer=L3", "--by=region"],
        f"compare(directory, dict(metric='gain', model='{MODEL}', layer='L3'), by='region')",
    ),
}


def run_timings() -> Iterator[Row]:
    """Yield a row for each feature and input, with the time through each interface."""
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        _time_python(_SCORE_SCRIPT, [MODEL, "demo", "delay", directory / "download"], directory)
        regions = [f"r{i % REGION_COUNT}" for i in range(LARGE_TIMECOURSE["voxel_count"])]
        large = write_timecourse(directory / "timecourse", **LARGE_TIMECOURSE, regions=regions)
        timecourses = {"Alice": "alice2016", "a simulated time course": large}
        for spec in TIMECOURSE_SPECS:
            for label, dataset in timecourses.items():
                output_directory = Path(mkdtemp(dir=directory))
                yield _time_spec(spec, dataset, label, output_directory)
                if spec == "encoding-regions":
                    yield from _time_stored_results(label, output_directory)
        for dataset in ("frank2015-gaze", "futrell2018"):
            yield _time_spec("surprisal", dataset, dataset, Path(mkdtemp(dir=directory)))
        for shape in (SMALL_EPOCHS, LARGE_EPOCHS):
            card, label = _write_epochs(directory, shape), f"simulated epochs of {shape}"
            yield _time_spec("latency", card, label, Path(mkdtemp(dir=directory)))


def _time_spec(spec: str, dataset: str | Path, label: str, directory: Path) -> Row:
    """Each interface writes to the subdirectory of `directory` that has its name."""
    path = get_bundled_directory("specs") / (spec + SPEC_SUFFIX)
    options = {"model": MODEL, "dataset": dataset}
    pytest_options = [f"--resta-{key}={value}" for key, value in options.items()]
    run_options = [f"--{key}={value}" for key, value in options.items()]
    commands = {
        "pytest": [*PYTEST_COMMAND, path, "--resta-strict", *pytest_options, "--resta-out=pytest"],
        "command": [*RESTABENCH_COMMAND, "run", spec, "--strict", *run_options, "--out=command"],
    }
    durations_s = {name: _time_uncached(command, directory) for name, command in commands.items()}
    durations_s["Python"] = _time_python(_SCORE_SCRIPT, [MODEL, dataset, spec, "Python"], directory)
    return _build_row(f"`{spec}` on {label}", durations_s)


def _time_stored_results(label: str, directory: Path) -> Iterator[Row]:
    for name, (arguments, call) in _STORED_RESULT_COMMANDS.items():
        script = f"import sys, restabench; directory = sys.argv[1]; restabench.{call}"
        durations_s = {
            "command": _time_uncached([*RESTABENCH_COMMAND, *arguments, "command"], directory),
            "Python": _time_python(script, ["command"], directory),
        }
        yield _build_row(f"{name} of those results on {label}", durations_s)


def _time_python(script: str, arguments: Sequence[str | Path], directory: Path) -> float:
    return _time_uncached([sys.executable, "-c", script, *arguments], directory)


def _time_uncached(command: Sequence[str | Path], directory: Path) -> float:
    with TemporaryDirectory() as cache_directory:
        return time_command(command, {"RESTABENCH_CACHE": cache_directory}, directory).duration_s


def _build_row(workload: str, durations_s: dict[str, float]) -> Row:
    measurement = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in durations_s.items())
    return Row(workload, measurement, "", f"{max(durations_s.values()):.1f} s")


def _write_epochs(parent: Path, shape: tuple[int, int, int, int]) -> Path:
    """Write noise of `shape` to a new directory in `parent`, and return its card."""
    directory, rng = Path(mkdtemp(dir=parent)), np.random.default_rng(0)
    (directory / "words.tsv").write_text("\n".join(["word", *sample_words(shape[1])]), "utf-8")
    for subject, epochs in enumerate(rng.standard_normal(shape, np.float32)):
        np.save(directory / f"s{subject}.npy", epochs)
    run = {"name": "story", "words": "words.tsv", "responses": "{subject}.npy"}
    return write_card(directory, kind="epochs", epochs={"start_s": 0, "rate_hz": 50}, runs=[run])
