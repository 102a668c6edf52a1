"""The subprocess of `scoring.time_scoring`. It writes the summary of each spec as JSON."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd
import torch  # noqa: F401 (so that the time of the first spec excludes this import)

import restabench
from perf.devices import open_device
from perf.scoring import SpecSummary
from perf.timing import time_function
from restabench.errors import RestabenchError
from restabench.evaluate.evaluator import Evaluator
from restabench.evaluate.job import InvalidJob, Job
from restabench.evaluate.plan import Planner
from restabench.results.table import build_score_table
from restabench.specs.catalog import find_dataset, get_file_name
from restabench.specs.model_choice import find_model


def _time_spec(compute_scores: Callable[[], pd.DataFrame]) -> SpecSummary:
    duration_s, scores = time_function(compute_scores)
    delay_means = scores[scores["metric"] == "rsa_lag"].groupby("delay_s")["value"].mean()
    return SpecSummary(
        duration_s,
        metric_means=scores.groupby("metric")["value"].mean().to_dict(),
        peak_delay_s=None if delay_means.empty else delay_means.idxmax(),
    )


def _score_separately(
    model: str, dataset: str, specs: Sequence[str], device: str
) -> dict[str, SpecSummary]:
    return {
        get_file_name(Path(spec)): _time_spec(
            partial(restabench.score, model, dataset, spec, device=device)
        )
        for spec in specs
    }


def _score_as_suite(
    model: str, dataset: str, specs: Sequence[str], device: str
) -> dict[str, SpecSummary]:
    """Do what `restabench.score` does for a suite of `specs`, but time each job."""
    planner = Planner([find_model(model)], [find_dataset(dataset)], controls=False)
    jobs = []
    for spec in specs:
        (job,) = planner.plan(spec)
        if isinstance(job, InvalidJob):
            raise RestabenchError(job.message)
        jobs.append(job)
    with closing(Evaluator(jobs, device=device)) as evaluator:

        def compute_scores(job: Job) -> pd.DataFrame:
            return build_score_table([evaluator.get_result(job)])

        return {job.spec_file.name: _time_spec(partial(compute_scores, job)) for job in jobs}


def main() -> None:
    """Parse the command line that `time_scoring` builds, and score its specs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_path", type=Path)
    parser.add_argument("model")
    parser.add_argument("dataset")
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--as-suite", action="store_true")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    score_specs = _score_as_suite if arguments.as_suite else _score_separately
    sys.path.append(str(Path(__file__).parent.parent / "tests"))  # for the simulated device
    device, context = open_device(arguments.device)
    with context:
        summaries = score_specs(arguments.model, arguments.dataset, arguments.specs, device)
    content = {name: summary._asdict() for name, summary in summaries.items()}
    arguments.output_path.write_text(json.dumps(content))


if __name__ == "__main__":
    main()
