"""Expanding specs, suites, datasets and models into jobs. This reads YAML files only."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from restabench.errors import RestabenchError
from restabench.evaluate.job import DatasetChoice, InvalidJob, Job
from restabench.evaluate.spec_files import SpecFile, SuiteFile, find_spec
from restabench.paths import format_path
from restabench.specs.catalog import find_any_dataset, get_file_name
from restabench.specs.model_choice import DEFAULT_MODEL, ModelChoice, find_model
from restabench.specs.series import find_models, list_final_models


@dataclass
class Planner:
    """Plans each job once, and rejects two different inputs with one name.

    models : the models to score
    datasets : if any, they replace the datasets of specs and suites
    pairs : whether `models` are paired with each other, as well as with a spec's references. Of a
        series, only the last checkpoint is.
    controls : whether to add the baselines of each spec
    precision : if set, it replaces the precision of the models and of their references
    """

    models: Sequence[ModelChoice]
    datasets: Sequence[DatasetChoice] = ()
    pairs: bool = True
    controls: bool = True
    precision: str | None = None
    _planned_scopes: set[object] = field(default_factory=set)
    _identities: dict[tuple[str, str], object] = field(default_factory=dict)

    @classmethod
    def from_references(
        cls,
        models: Iterable[str],
        datasets: Iterable[str],
        base: Path | None = None,
        precision: str | None = None,
    ) -> Planner:
        """Resolve the names or paths in `models` and `datasets`, relative to `base`.

        `precision` is that of the class.
        """
        choices = [choice for model in models for choice in find_models(model, base)]
        choices = choices or [find_model(DEFAULT_MODEL)]
        return cls(
            choices, [find_any_dataset(dataset, base) for dataset in datasets], precision=precision
        )

    def __post_init__(self) -> None:
        self.models = [model.override_precision(self.precision) for model in self.models]
        for model in self.models:
            self._register_name("model", model.name, model.card.source, model.card)
        for dataset in self.datasets:
            self._register_name("dataset", dataset.card.name, dataset.path, dataset.path)

    def plan(self, reference: str | Path, with_requested: bool = True) -> list[Job | InvalidJob]:
        """Return the new jobs of the spec or suite `reference`.

        Without `with_requested`, a suite that sets `on_request` has no jobs.
        """
        try:
            file = find_spec(reference)
            if isinstance(file, SuiteFile):
                is_enabled = with_requested or not file.suite.on_request
                return list(self._plan_suite(file)) if is_enabled else []
            location = file.document.format_location("datasets")
            datasets = self._resolve_datasets(file.spec.datasets, file.directory, location)
            return [job for dataset in datasets for job in self.plan_spec(file, dataset)]
        except RestabenchError as error:
            return [InvalidJob(get_file_name(Path(reference)), str(error))]

    def _register_name(self, category: str, name: str, source: object, identity: object) -> None:
        if self._identities.setdefault((category, name), identity) != identity:
            hint = "Give one a card with a unique name." if category == "model" else "Rename one."
            raise RestabenchError(
                f"{source}: another {category} of this run is also called {name!r}, and their "
                f"results would overwrite each other. {hint}"
            )

    def _resolve_datasets(
        self, names: Sequence[str], directory: Path, location: str
    ) -> Sequence[DatasetChoice]:
        try:
            return self.datasets or [find_any_dataset(name, directory) for name in names]
        except RestabenchError as error:
            raise RestabenchError(f"{location}: {error}") from error

    def _plan_suite(
        self, file: SuiteFile, ancestors: tuple[Path, ...] = ()
    ) -> Iterator[Job | InvalidJob]:
        """Plan `file`, which the suites at the paths `ancestors` include."""
        document = file.document
        ancestors = (*ancestors, document.path)
        for i, name in enumerate(file.suite.include):
            try:
                included = _find_included_suite(
                    name, ancestors, document.format_location("include", i)
                )
                yield from self._plan_suite(included, ancestors)
            except RestabenchError as error:
                yield InvalidJob(get_file_name(Path(name)), str(error))
        for i, run in enumerate(file.suite.runs):
            for j, name in enumerate(run.specs):
                try:
                    datasets = self._resolve_datasets(
                        [run.dataset], document.path.parent, document.format_location("runs", i)
                    )
                    location = document.format_location("runs", i, "specs", j)
                    spec = _find_suite_member(name, document.path, location)
                    yield from [job for d in datasets for job in self.plan_spec(spec, d)]
                except RestabenchError as error:
                    yield InvalidJob(f"{get_file_name(Path(name))}[{run.dataset}]", str(error))

    def plan_spec(self, file: SpecFile, dataset: DatasetChoice) -> list[Job]:
        """Return the new jobs of the spec `file` on `dataset`."""
        self._register_name("spec", file.name, format_path(file.document.path), file.document.path)
        if path := dataset.path:
            self._register_name("dataset", dataset.card.name, format_path(path), path)
        new_jobs = []
        for job in self._expand_scope(file, dataset):
            # The order within a pair of models is irrelevant.
            scope = (*job.scope[:2], frozenset(job.scope[2:]))
            if scope not in self._planned_scopes:
                self._planned_scopes.add(scope)
                new_jobs.append(job)
        return new_jobs

    def _expand_scope(self, file: SpecFile, dataset: DatasetChoice) -> list[Job]:
        if file.spec.scope == "dataset":
            return [Job(file, dataset)]
        if file.spec.scope == "pair":
            return [Job(file, dataset, model, other) for model, other in self._pair_models(file)]
        jobs = [Job(file, dataset, model) for model in self.models]
        if self.controls and dataset.card.kind in file.spec.dataset_kinds:
            baselines = file.spec.get_baselines(self.models)
            jobs += [Job(file, dataset, model, is_baseline=True) for model in baselines]
        return jobs

    def _pair_models(self, file: SpecFile) -> Iterator[tuple[ModelChoice, ModelChoice]]:
        references = [
            model.override_precision(self.precision)
            for model in file.spec.get_references(file.directory)
        ]
        paired = list_final_models(self.models) if self.pairs else []
        for model in self.models:
            earlier_models = paired[: paired.index(model)] if model in paired else []
            for other in [*references, *earlier_models]:
                self._register_name("model", other.name, other.card.source, other.card)
                is_own_reference = other in references and _have_same_weights(model, other)
                if other.name != model.name and not is_own_reference:
                    yield model, other


def _have_same_weights(first: ModelChoice, second: ModelChoice) -> bool:
    """Return whether the cards of two models differ only in keys that affect no vector."""
    labels = {"name", "description", "leaderboard"}
    return first.card.model_dump(exclude=labels) == second.card.model_dump(exclude=labels)


def _find_listed_file(name: str, suite_path: Path, location: str) -> SpecFile | SuiteFile:
    try:
        return find_spec(name, suite_path)
    except RestabenchError as error:
        raise RestabenchError(f"{error}\n(listed at {location})") from error


def _find_suite_member(name: str, suite_path: Path, location: str) -> SpecFile:
    file = _find_listed_file(name, suite_path, location)
    if isinstance(file, SuiteFile):
        raise RestabenchError(f"{location}: {name!r} is a suite. List it under 'include'.")
    return file


def _find_included_suite(name: str, ancestors: Sequence[Path], location: str) -> SuiteFile:
    file = _find_listed_file(name, ancestors[-1], location)
    if isinstance(file, SpecFile):
        raise RestabenchError(f"{location}: {name!r} is a spec. List it under 'runs'.")
    if file.document.path in ancestors:
        raise RestabenchError(f"{location}: the suite {name!r} includes itself. Remove this entry.")
    return file
