"""The reader of a user's files, which the card's `runs` name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from restabench.datasets.file_patterns import (
    HEMISPHERE,
    SUBJECT,
    Files,
    find_files,
    get_first_path,
    is_group_summary,
)
from restabench.datasets.formats import images
from restabench.datasets.formats.trial_tables import Trials, read_trials
from restabench.datasets.readers.published import get_remote_files
from restabench.datasets.readers.subject_files import RunFiles, SubjectFiles
from restabench.datasets.source import DatasetSource, SubjectSource
from restabench.datasets.words import (
    build_run_from_transcript,
    build_run_from_trials,
    read_transcript,
)
from restabench.errors import DatasetUnavailableError, RestabenchError, format_suggestion
from restabench.paths import format_path
from restabench.specs.catalog import DatasetFile, resolve_path
from restabench.specs.dataset_card import DatasetCard, RunCard
from restabench.stimuli.run import Run

# The name of the only subject, if `responses` has no {subject}.
DEFAULT_SUBJECT = "subject"

# Subjects share a run's scan times, so theirs may differ by this fraction of the TR.
_MAX_START_TIME_SPREAD = 0.1


def read(dataset: DatasetFile) -> DatasetSource:
    """Read the words of `dataset`, and locate its responses, which are read on demand."""
    card, resolver = dataset.card, PatternResolver(dataset)
    subjects_by_run, notes = _select_subjects(dataset, resolver)
    runs, trials_by_run = [], {}
    for run_card in card.runs:
        path = resolver.resolve_file(run_card.words)
        if card.tr_s is None:
            trials = trials_by_run[run_card.name] = read_trials(
                path,
                run_card.words_in,
                run_card.columns or (),
                extra_columns=card.covariates,
                passages_in=run_card.passages_in,
            )
            run = build_run_from_trials(
                card, run_card.name, path, trials.texts, trials.passages, trials.annotations
            )
            notes += [f"Run {run.name!r}: {note}" for note in trials.notes]
        else:
            run, run_notes = _read_timed_run(
                card, run_card, subjects_by_run[run_card.name], resolver
            )
            notes += run_notes
        runs.append(run)
    subjects = {}
    for subject in sorted({name for names in subjects_by_run.values() for name in names}):
        run_cards = [run for run in card.runs if subject in subjects_by_run[run.name]]
        files = _locate_subject_files(dataset, subject, run_cards, trials_by_run, resolver)
        subjects[subject] = SubjectSource(files.paths, files.read)
    covariates = {name: trials.columns for name, trials in trials_by_run.items() if trials.columns}
    return DatasetSource(runs, subjects, notes, covariates=covariates)


class PatternResolver:
    """Resolves the path patterns of one card, and searches for each only once."""

    def __init__(self, dataset: DatasetFile) -> None:
        self._card_path = format_path(dataset.path)
        self._directory = prepare_base_directory(dataset)
        self._matches: dict[str, dict[str, Files]] = {}
        card = dataset.card
        auxiliary_names = [card.mask, card.regions, card.region_names]
        for run in card.runs:
            auxiliary_names += [run.words, run.transcript, run.mask, run.confounds]
        self._auxiliary_paths = {
            resolve_path(name, self._directory) for name in auxiliary_names if isinstance(name, str)
        }

    def list_subjects(self, pattern: str) -> list[str]:
        """List the subjects that match `pattern`, except files that the card names otherwise."""
        return [
            subject
            for subject, files in self._find_matches(pattern).items()
            if not subject or self._auxiliary_paths.isdisjoint(files.values())
        ]

    def resolve_files(self, pattern: str, subject: str) -> Files:
        """Return the file, or the file of each hemisphere, that `pattern` gives for `subject`."""
        files = self._find_matches(pattern).get(subject if SUBJECT in pattern else "")
        if not files:
            raise RestabenchError(
                f"{self._card_path}: no file matches {pattern!r} for subject {subject!r}. "
                "Add it, or list the 'subjects' to keep."
            )
        if HEMISPHERE in pattern and len(files) < 2:
            raise RestabenchError(
                f"{format_path(get_first_path(files))}: the other hemisphere has no file. "
                f"To read only one, replace {HEMISPHERE} with its name."
            )
        return files

    def resolve_file(self, pattern: str, subject: str | None = None) -> Path:
        """Return the single file that `pattern` gives for `subject`, or for all subjects."""
        if HEMISPHERE in pattern or (SUBJECT in pattern and subject is None):
            raise RestabenchError(
                f"{self._card_path}: {pattern!r} must be one file for all subjects and "
                "hemispheres. If subjects differ in their words or times, make each version a "
                "separate run, with its own 'subjects'."
            )
        return get_first_path(self.resolve_files(pattern, subject or ""))

    def _find_matches(self, pattern: str) -> dict[str, Files]:
        if pattern not in self._matches:
            self._matches[pattern] = find_files(self._directory, pattern)
        if not self._matches[pattern]:
            raise RestabenchError(
                f"{self._card_path}: no file matches {pattern!r}. "
                "Paths are relative to the card's directory."
            )
        return self._matches[pattern]


def prepare_base_directory(dataset: DatasetFile) -> Path:
    """Fetch any downloads, and return the directory that the card's paths are relative to."""
    downloads = dataset.card.downloads
    if not downloads or not downloads.files:
        return dataset.path.parent
    remote = get_remote_files(dataset)
    if downloads.on_request and remote.list_missing_files():
        raise DatasetUnavailableError(
            f"{remote.name} is not on this machine. {remote.format_download_hint()}"
        )
    relative_name, path = next(iter(remote.fetch().items()))
    return path.parents[relative_name.count("/")]


def _select_subjects(
    dataset: DatasetFile, resolver: PatternResolver
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the subjects of each run, and notes on files that are not subjects."""
    card = dataset.card
    subjects_by_run: dict[str, list[str]] = {}
    summaries = set()
    for run in card.runs:
        matches = resolver.list_subjects(run.responses) if run.responses else []
        matches = [subject or DEFAULT_SUBJECT for subject in matches]
        for name in run.subjects or ():
            if name not in matches:
                raise RestabenchError(
                    f"{format_path(dataset.path)}: run {run.name!r} has no file for subject "
                    f"{name!r}. {format_suggestion(name, matches)}"
                )
        individuals = [name for name in matches if not is_group_summary(name)]
        if individuals and not card.subjects and not run.subjects:
            summaries.update(set(matches).difference(individuals))
            matches = individuals
        subjects_by_run[run.name] = run.subjects or matches
    # Unselected subjects may lack files. If a selected one does not exist, all are kept, so that
    # the error about it can suggest a name.
    if card.subjects and set().union(*subjects_by_run.values()).issuperset(card.subjects):
        subjects_by_run = {
            run_name: [name for name in names if name in card.subjects]
            for run_name, names in subjects_by_run.items()
        }
    notes = [
        f"{name!r} is named like a summary of subjects, so it is left out. To read it, list it in "
        "'subjects'."
        for name in sorted(summaries)
    ]
    return subjects_by_run, notes


def _read_timed_run(
    card: DatasetCard, run_card: RunCard, subjects: Sequence[str], resolver: PatternResolver
) -> tuple[Run, list[str]]:
    assert card.tr_s
    story_path = resolver.resolve_file(run_card.transcript) if run_card.transcript else None
    path = resolver.resolve_file(run_card.words)
    transcript = read_transcript(path, run_card.words_in, story_path)
    response_paths = [
        get_first_path(resolver.resolve_files(run_card.responses, subject))
        for subject in subjects
        if run_card.responses
    ]
    start_time_s = _read_start_time_s(response_paths, card.tr_s)
    first_scan_s = run_card.first_scan_s + start_time_s + run_card.skip_scans * card.tr_s
    run, notes = build_run_from_transcript(card, run_card.name, transcript, first_scan_s)
    if start_time_s:
        notes.append(f"Run {run.name!r}: scan times include the StartTime of {start_time_s:g} s.")
    return run, notes


def _read_start_time_s(paths: Sequence[Path], tr_s: float) -> float:
    """Read the time within a scan to which slice-timing correction has moved the images `paths`."""
    times_s = {
        path: images.read_sidecar_seconds(path, "StartTime") or 0.0
        for path in paths
        if path.name.lower().endswith((*images.VOLUME_SUFFIXES, *images.SURFACE_SUFFIXES))
    }
    if not times_s:
        return 0.0
    earliest, latest = min(times_s, key=times_s.__getitem__), max(times_s, key=times_s.__getitem__)
    if times_s[latest] - times_s[earliest] > _MAX_START_TIME_SPREAD * tr_s:
        raise RestabenchError(
            f"{format_path(latest)}: its sidecar has a StartTime of {times_s[latest]:g} s, but "
            f"{earliest.name} starts at {times_s[earliest]:g} s. Add the missing sidecar, or make "
            "a run for each time, with its own 'subjects'."
        )
    return median(times_s.values())


def _locate_subject_files(
    dataset: DatasetFile,
    subject: str,
    run_cards: Sequence[RunCard],
    trials_by_run: Mapping[str, Trials],
    resolver: PatternResolver,
) -> SubjectFiles:
    card = dataset.card
    runs = [
        RunFiles(
            card=run,
            responses=resolver.resolve_files(run.responses, subject),
            confounds=resolver.resolve_file(run.confounds, subject) if run.confounds else None,
            trials=trials_by_run[run.name].table if trials_by_run else None,
        )
        for run in run_cards
        if run.responses
    ]
    mask_patterns = dict.fromkeys([card.mask, *(run.mask for run in run_cards)])
    masks = [resolver.resolve_files(pattern, subject) for pattern in mask_patterns if pattern]
    regions = region_names = None
    if isinstance(card.regions, str):
        regions = resolver.resolve_files(card.regions, subject)
    if isinstance(card.region_names, str):
        region_names = resolver.resolve_file(card.region_names, subject)
    return SubjectFiles(dataset, runs, masks, regions, region_names)
