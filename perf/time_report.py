"""The report of one model, and that of many models with every pair compared.

One small model is scored on the default suite. The many models are copies of its results, with
noise added to the headlines.
"""

import sys
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support.reports import write_results, write_yaml
from support.tiny import save_tiny_gpt2

from perf.timing import Row, build_usage_row, time_command
from restabench.results.result import Result
from restabench.results.serialization import read_results
from restabench.runner.batch import Batch

SUITE = "default"
PAIR_DATASET = "alice2016"
MODEL_COUNT = 50
LAYER_COUNT = 12

# Runs the command line, and fails if that imported torch.
_CLI_SCRIPT = (
    "import sys; from restabench.cli import main; sys.exit(main() or 'torch' in sys.modules)"
)


def run_timings() -> Iterator[Row]:
    """Yield a row for each report."""
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        single_directory, many_directory = _write_result_sets(directory)

        def time_report(workload: str, results_directory: Path, target: str = "") -> Row:
            command = [sys.executable, "-c", _CLI_SCRIPT, "report", results_directory]
            usage = time_command(command, {"RESTABENCH_CACHE": str(directory / "cache")})
            return build_usage_row(workload, usage, target)

        yield time_report("Report of one model and the controls, empty cache", single_directory)
        yield time_report("The same report again, unchanged", single_directory)
        workload = f"Report of {MODEL_COUNT} models, their twins and all pairs, without torch"
        yield time_report(workload, many_directory, "60 s")


def _write_result_sets(directory: Path) -> tuple[Path, Path]:
    """Return the directories with the results of one model, and with those of its copies."""
    source = str(save_tiny_gpt2(directory / "tiny", layer_count=LAYER_COUNT))
    cards = [write_yaml(directory / f"{name}.yaml", name=name, source=source) for name in "ab"]
    single_directory, many_directory = directory / "single", directory / "many"
    single_results = _run_batch(Batch([SUITE], cards[:1], [], single_directory, strict=True))
    pair_results = _run_batch(Batch(["cross-model"], cards, [PAIR_DATASET], directory / "pair"))
    (pair_result,) = (result for result in pair_results if result.other_model == "a")

    rng = np.random.default_rng(0)
    names = [f"copy-{index}" for index in range(MODEL_COUNT)]
    for result in single_results:
        if result.model not in ("a", "a-untrained"):
            write_results(many_directory, result)
            continue
        for name in names:
            new_names = {"a": name, "a-untrained": f"{name}-untrained"}
            write_results(many_directory, _copy_result(result, new_names, rng))
    for first, second in combinations(names, 2):
        write_results(many_directory, _copy_result(pair_result, {"a": first, "b": second}, rng))
    return single_directory, many_directory


def _run_batch(batch: Batch) -> list[Result]:
    for name, outcome in list(batch.run()):
        if outcome.status == "failed":
            raise RuntimeError(f"{name} failed: {outcome.message}")
    return list(read_results(batch.output_directory))


def _copy_result(result: Result, new_names: Mapping[str, str], rng: np.random.Generator) -> Result:
    """Copy `result` with its models renamed by `new_names`, and noise on its headline tables."""
    provenance, details = deepcopy(result.provenance), deepcopy(result.details)
    for metadata in provenance["models"].values():
        if new_name := new_names.get(metadata["name"]):
            copy_index = int(new_name.split("-")[1])
            # Twins with equal fingerprints would share a row.
            metadata.update(name=new_name, argument=new_name, fingerprint=new_name)
            metadata["n_parameters"] = int(1e7 * 1.1**copy_index)
    for table in details.get("tables", {}).values():
        values = np.array(table["values"])
        noise = rng.normal(0, values.std() / 3, values.shape) + rng.uniform(0, 0.02) / values.size
        table["values"] = (values + noise).round(9).tolist()
    return replace(
        result,
        model=new_names.get(result.model, result.model),
        other_model=new_names.get(result.other_model, result.other_model),
        provenance=provenance,
        details=details,
    )
