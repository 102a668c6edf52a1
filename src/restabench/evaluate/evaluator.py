"""Evaluating jobs: reuse a stored result, or else extract features and run the analysis."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from restabench.analyses.device_cache import DEVICE_CACHE
from restabench.analyses.output import AnalysisOutput
from restabench.analyses.specs import DatasetRecord
from restabench.errors import (
    DatasetUnavailableError,
    NotApplicableError,
    RestabenchError,
    format_cause,
)
from restabench.evaluate.baselines import find_baseline_directory, load_baseline
from restabench.evaluate.expectations import find_expectation_failures
from restabench.evaluate.gates import find_gate_failures
from restabench.evaluate.job import InvalidJob, Job, LoadedDataset
from restabench.evaluate.outcome import Outcome, Status
from restabench.evaluate.provenance import (
    build_dataset_provenance,
    build_provenance,
    compute_result_key,
)
from restabench.evaluate.result_store import ComputedResult, ResultStore
from restabench.evaluate.sources import check_sources
from restabench.extraction.feature_set import (
    FeatureKey,
    FeatureSet,
    LiveModel,
    StoredFeatures,
    plan_extractions,
)
from restabench.extraction.feature_store import Extraction, FeatureStore
from restabench.io import cache
from restabench.models.protocol import ModelIdentity
from restabench.registries.dataset_kinds import DATASET_KINDS
from restabench.registries.kinds import KINDS
from restabench.registries.lazy import import_object
from restabench.results.blocks import encode_block
from restabench.results.result import Result
from restabench.results.side_files import hash_side_files
from restabench.results.table_storage import ResultTables, encode_tables
from restabench.specs.expectation import Expectation
from restabench.specs.model_choice import find_model

MAX_REPORTED_FAILURES = 10
MAX_REPORTED_FRAMES = 4


class Evaluator:
    """Evaluates the jobs of one run. Call `close` afterwards.

    Parameters
    ----------
    jobs : all jobs that may be evaluated, so that one load of a model can serve them all
    output_directory : where result files go. With None, only the cache is used.
    device : `auto`, `cpu`, `cuda` or `mps`
    side_files : whether to write side files. Results that will be committed have none.
    """

    def __init__(
        self,
        jobs: Sequence[Job | InvalidJob],
        output_directory: Path | None = None,
        device: str = "auto",
        side_files: bool = True,
    ) -> None:
        self._jobs = [job for job in jobs if isinstance(job, Job)]
        self._output_directory = output_directory
        self._finished_jobs: set[Job] = set()
        self._datasets: dict[Path, Any] = {}
        self._features = FeatureStore(device)
        self._results = ResultStore(output_directory, device, side_files)
        self._cache_limit_bytes = cache.get_limit_bytes()

    def evaluate(self, job: Job | InvalidJob, strict: bool = False) -> Outcome:
        """Evaluate `job` as a test. With `strict`, an unavailable dataset is a failure."""
        if isinstance(job, InvalidJob):
            return Outcome("failed", job.message)
        return self._evaluate_valid_job(job, strict)._replace(scope=job.scope)

    def is_current(self, job: Job) -> bool:
        """Return whether the output directory has an up-to-date result of `job`."""
        return self._results.read_current_result(job, self._compute_key(job)) is not None

    def get_result(self, job: Job) -> Result:
        """Return the result of `job`, computing and storing it unless it is current."""
        self._finished_jobs.add(job)
        key = self._compute_key(job)
        if stored := self._results.read_current_result(job, key):
            return stored
        if self._output_directory:
            fingerprints = {role: i.fingerprint for role, i in self._identify_models(job).items()}
            check_sources(job, self._output_directory, self._record_dataset(job), fingerprints)
        if not (computed := self._results.load_cached_result(job, key)):
            computed = self._compute_result(job, key)
            if all(identity.is_cacheable for identity in self._identify_models(job).values()):
                self._results.cache_result(job, computed)
        self._results.write_result(job, computed)
        return computed.result

    def close(self) -> None:
        """Release the models and the device's memory, and enforce the limit of the disk cache."""
        self._features.close()
        DEVICE_CACHE.clear()
        cache.evict_entries(self._cache_limit_bytes)

    def _evaluate_valid_job(self, job: Job, strict: bool) -> Outcome:
        try:
            failures = list(self._find_failures(job, self.get_result(job)))
        except DatasetUnavailableError as error:
            return Outcome("failed" if strict else "unavailable", str(error))
        except NotApplicableError as error:
            return Outcome("skipped", f"{job.spec_file.name} does not apply: {error}.")
        except RestabenchError as error:
            return Outcome("failed", str(error))
        except (Exception, SystemExit) as error:  # from a library, or from a user's model
            frames = "".join(traceback.format_tb(error.__traceback__, -MAX_REPORTED_FRAMES))
            return Outcome("failed", f"{format_cause(error)}\nIn {job.name}:\n{frames.rstrip()}")
        status: Status = "failed" if failures else "passed"
        return Outcome(status, "\n".join(failures), self._results.get_path(job))

    def _load_dataset(self, job: Job) -> Any:
        """Load each dataset once. A failure is cached too, so that a download is tried once."""
        file, kind = job.dataset, DATASET_KINDS[job.dataset.card.kind]
        if file.card.kind not in job.spec.dataset_kinds:
            raise NotApplicableError(f"{file.card.name} {kind.mismatch}")
        if isinstance(file, LoadedDataset):
            return file.dataset
        if file.path not in self._datasets:
            try:
                self._datasets[file.path] = import_object(kind.load)(file)
            except RestabenchError as error:
                self._datasets[file.path] = error
        if isinstance(dataset := self._datasets[file.path], RestabenchError):
            raise dataset
        return dataset

    def _describe_dataset(self, job: Job) -> DatasetRecord:
        dataset = self._load_dataset(job)
        job.spec.check_dataset(dataset)
        return job.spec.describe_dataset(dataset)

    def _record_dataset(self, job: Job) -> dict[str, Any]:
        text_hash = getattr(self._load_dataset(job), "text_hash", None)  # reviews have none
        return build_dataset_provenance(job, self._describe_dataset(job), text_hash)

    def _identify_models(self, job: Job) -> dict[str, ModelIdentity]:
        return {role: self._features.identify_model(model) for role, model in job.models.items()}

    def _compute_key(self, job: Job) -> str:
        return compute_result_key(job, self._describe_dataset(job), self._identify_models(job))

    def _list_feature_keys(self, job: Job) -> list[FeatureKey]:
        return job.spec.list_feature_keys(self._load_dataset(job))

    def _plan_extractions(self, job: Job) -> list[Extraction]:
        return [
            extraction
            for request, run in self._list_feature_keys(job)
            for extraction in plan_extractions(request, job.models[request.role], run)
        ]

    def _plan_pending_extractions(self, required: Sequence[Extraction]) -> list[Extraction]:
        """Plan the unfinished jobs that use a model which has to run for `required`."""
        cards = {e.model.card for e in required if self._features.needs_forward_pass(e)}
        pending: list[Extraction] = []
        for job in self._jobs if cards else ():
            with suppress(Exception):  # that job will report it
                is_related = any(model.card in cards for model in job.models.values())
                if is_related and job not in self._finished_jobs and not self._is_stored(job):
                    pending += self._plan_extractions(job)
        return pending

    def _is_stored(self, job: Job) -> bool:
        return self._results.has_cached_result(job, self._compute_key(job)) or self.is_current(job)

    def _compute_result(self, job: Job, key: str) -> ComputedResult:
        required = self._plan_extractions(job)
        self._features.extract(required, self._plan_pending_extractions(required))
        features = StoredFeatures(self._features, job.models, self._list_feature_keys(job))
        device = self._features.device if job.spec.uses_torch else "cpu"
        output = self._run_analysis(job, features, device)
        table_details, table_files = encode_tables(output.tables)
        side_files = {**output.side_files, **table_files}
        dataset, identities = self._describe_dataset(job), self._identify_models(job)
        record = self._record_dataset(job)
        provenance = build_provenance(job, record, identities, features.model_metadata, device)
        if twin_fingerprint := self._features.identify_twin(job.model):
            provenance["models"]["model"]["twin_fingerprint"] = twin_fingerprint
        result = Result(
            *job.scope,
            key=key,
            provenance=provenance | {"side_files": hash_side_files(side_files)},
            notes=[*dataset.notes, *features.notes, *output.notes],
            details={**output.details, **table_details},
            scores=[encode_block(scores) for scores in output.scores],
        )
        return ComputedResult(result, side_files)

    def _run_analysis(self, job: Job, arrays: StoredFeatures, device: str) -> AnalysisOutput:
        live_model = None
        if job.model and job.spec.uses_live_model:
            live_model = LiveModel(job.model.card, self._features.load_model(job.model))
        # MPS has neither float64 nor eigendecompositions, so its statistics run on the CPU.
        features = FeatureSet("cuda" if device == "cuda" else "cpu", arrays, live_model)
        precision: AbstractContextManager[None] = nullcontext()
        if job.spec.uses_torch:
            from restabench.stats.linalg import enforce_full_precision

            precision = enforce_full_precision()
        analyse = import_object(KINDS[job.spec.kind].analysis)
        with precision:
            return analyse(job.spec, self._load_dataset(job), features)

    def _find_failures(self, job: Job, result: Result) -> Iterator[str]:
        is_control = job.model is not None and job.model.card.role == "control"
        # A control may have no score, as `position` has none on unrelated sentences.
        if result.undefined_reason and not (is_control and job.is_baseline):
            yield f"{job.name}: no score could be computed: {result.undefined_reason}."
        if job.is_baseline or is_control:
            return
        for i, expectation in enumerate(job.spec.expect):
            if self._is_checked_by_other_job(job, expectation.other_model):
                continue
            try:
                failures = self._check_expectation(job, result, expectation)
            except NotApplicableError as error:  # a skip would let the model pass untested
                failures = [f"the reference cannot be scored: {error}"]
            except RestabenchError as error:
                failures = [str(error)]
            location = job.spec_file.document.format_location("expect", i)
            yield from (f"{location}: {failure}" for failure in failures[:MAX_REPORTED_FAILURES])

    def _check_expectation(self, job: Job, result: Result, expectation: Expectation) -> list[str]:
        results = {
            name: self._score_reference(job, name).result for name in expectation.reference_models
        }
        failures = find_expectation_failures(expectation, result, results)
        path = self._results.get_path(job)
        for key, name in expectation.gates.items():
            reference: ResultTables | float
            if not isinstance(name, str):
                reference = name
            elif directory := find_baseline_directory(name, job, self._features.identify_model):
                reference = load_baseline(directory, job, result, path, expectation.metric)
            else:
                reference = self._score_reference(job, name)
            failures += find_gate_failures(expectation, key, ResultTables(result, path), reference)
        return failures

    def _score_reference(self, job: Job, name: str) -> ResultTables:
        """Evaluate the spec of `job` on the model `name`, in place of the model of `job`."""
        reference_job = replace(job, model=find_model(name, job.spec_file.directory))
        return ResultTables(self.get_result(reference_job), self._results.get_path(reference_job))

    def _is_checked_by_other_job(self, job: Job, other_model: str | None) -> bool:
        """Return whether a different job pairs the model of `job` with `other_model`."""
        if job.other is None or other_model in (None, job.other.name):
            return False
        return any(other.scope == (*job.scope[:3], other_model) for other in self._jobs)
