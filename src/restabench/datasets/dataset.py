"""A dataset: runs of words, and the responses of each subject to them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from restabench.datasets import array_inputs
from restabench.datasets.array_inputs import ResponseArrays
from restabench.datasets.response_notes import describe_run, describe_subjects
from restabench.datasets.response_store import ResponseStore
from restabench.datasets.source import SubjectSource
from restabench.datasets.subjects import Subject, check_same_times, have_same_columns
from restabench.datasets.validation import check_run, get_column_noun
from restabench.datasets.voxel_maps import build_map_files
from restabench.errors import RestabenchError
from restabench.io.files import compute_digest
from restabench.specs.dataset_settings import DatasetSettings
from restabench.stimuli.run import Run


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Stimuli and responses, built by `load_dataset`, or from arrays by a `from_*` method.

    `settings`, `runs` and `text_hash` read no responses. The first use of `subjects`, or of a
    member that depends on them, reads and validates all responses, unless they are cached.

    settings : the name, kind and other metadata
    response_store : the runs, and lazy access to the responses
    text_notes : remarks on how the text was read
    responses_missing : a message on how to get responses that are not on this machine
    fold_groups : for each run's name, one label per unit. The publishers' cross-validation keeps
        units with the same label in the same fold.
    covariates : for each run's name, (trial_count, covariate_count)
    """

    settings: DatasetSettings
    response_store: ResponseStore
    text_notes: Sequence[str] = ()
    responses_missing: str | None = None
    fold_groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for run in self.runs:
            check_run(run, self.response_store.origin)

    def __repr__(self) -> str:
        return f"<Dataset {self.name!r}: {self.settings.kind}>"

    @classmethod
    def from_trials(
        cls,
        texts: Iterable[str],
        responses: ResponseArrays,
        passages: Iterable[Hashable | None] | None = None,
        columns_correspond: bool = False,
        *,
        covariates: Mapping[str, Iterable[object]] | None = None,
        language: str = "en",
        name: str = array_inputs.DEFAULT_DATASET_NAME,
        simulated: bool = False,
    ) -> Dataset:
        """Build a dataset with one response to each text.

        Parameters
        ----------
        texts : the text of each trial
        responses : an array of shape (trial_count, column_count), or one for each subject's name.
            It is copied. A row that is all NaN is missing, and such a column is excluded.
        passages : the passage label of each trial. The trials of a passage must be contiguous.
            By default, each trial is a passage.
        columns_correspond : whether a column is the same location in every subject
        covariates : for each variable to control for, a number or a category for each trial
        language : the code of the texts' language
        name : the dataset's name in results
        simulated : whether the responses are simulated. If so, every output labels them.
        """
        settings = array_inputs.build_settings(
            name=name,
            simulated=simulated,
            kind="trials",
            columns_correspond=columns_correspond,
            language=language,
        )
        run = array_inputs.build_run_from_trials(texts, passages)
        sources = array_inputs.build_subject_sources(responses)
        return cls._from_run(settings, run, sources, covariates=covariates)

    @classmethod
    def from_timecourse(
        cls,
        words: Iterable[str],
        onsets_s: Iterable[float],
        responses: ResponseArrays,
        tr_s: float,
        first_scan_s: float = 0.0,
        *,
        columns_correspond: bool = False,
        check_timing: bool = True,
        language: str = "en",
        name: str = array_inputs.DEFAULT_DATASET_NAME,
        simulated: bool = False,
    ) -> Dataset:
        """Build a dataset from one continuous recording.

        Parameters
        ----------
        words : the words in presentation order. Without punctuation, sentences end at pauses.
        onsets_s : the onset of each word, in seconds
        responses : an array of shape (scan_count, column_count), or one for each subject's name.
            It is copied. A row that is all NaN is missing, and such a column is excluded.
        tr_s : seconds from one scan to the next
        first_scan_s : the start time of the first scan, on the clock of `onsets_s`
        columns_correspond : whether a column is the same location in every subject
        check_timing : whether to stop if the responses clearly contradict the given times
        language : the code of the words' language
        name : the dataset's name in results
        simulated : whether the responses are simulated. If so, every output labels them.
        """
        tr_s = array_inputs.convert_seconds(tr_s, "tr_s")
        first_scan_s = array_inputs.convert_seconds(first_scan_s, "first_scan_s")
        settings = array_inputs.build_settings(
            name=name,
            simulated=simulated,
            kind="timecourse",
            tr_s=tr_s,
            columns_correspond=columns_correspond,
            check_timing=check_timing,
            language=language,
        )
        run, notes = array_inputs.build_run_from_words(words, onsets_s, tr_s, first_scan_s)
        return cls._from_run(settings, run, array_inputs.build_subject_sources(responses), notes)

    @classmethod
    def from_epochs(
        cls,
        words: Any,
        responses: Any = None,
        times_s: Iterable[float] | None = None,
        passages: Iterable[Hashable | None] | str | None = None,
        *,
        channels: Sequence[str] | None = None,
        window_s: Iterable[float] | None = None,
        columns_correspond: bool = False,
        covariates: Mapping[str, Iterable[object]] | None = None,
        language: str = "en",
        name: str = array_inputs.DEFAULT_DATASET_NAME,
        simulated: bool = False,
    ) -> Dataset:
        """Build a dataset with an epoch for each word.

        Parameters
        ----------
        words : every word in reading order, including those whose epochs were rejected. Or, in
            place of both `words` and `responses`, `mne.Epochs` whose metadata has a column `word`.
        responses : an array of shape (word_count, channel_count, time_count) or an `mne.Epochs`,
            or one for each subject's name. It is copied. An epoch that is all NaN is missing, and
            such a channel is excluded.
        times_s : for arrays, the times of an epoch, in seconds from the word's onset
        passages : the passage label of each word, or the name of a column of the metadata. By
            default, the metadata's `passage` or `sentence`, or else the words are one passage.
        channels : the name of each channel of an array, or the channels of `mne.Epochs` to read
        window_s : the first and last time whose mean all specs but `latency` read. By default,
            from the word's onset to the end of the epoch.
        columns_correspond : whether every subject has the same channels
        covariates : for each variable to control for, a number or a category for each word
        language : the code of the words' language
        name : the dataset's name in results
        simulated : whether the responses are simulated. If so, every output labels them.
        """
        from restabench.datasets.epochs.arrays import convert_arguments

        if window_s is not None:
            window_s = array_inputs.convert_all_seconds(window_s, "window_s")
        settings = array_inputs.build_settings(
            name=name,
            simulated=simulated,
            kind="epochs",
            window_s=window_s,
            columns_correspond=columns_correspond,
            language=language,
        )
        run, sources = convert_arguments(words, responses, times_s, passages, channels)
        return cls._from_run(settings, run, sources, covariates=covariates)

    @classmethod
    def _from_run(
        cls,
        settings: DatasetSettings,
        run: Run,
        sources: Mapping[str, SubjectSource],
        text_notes: Sequence[str] = (),
        covariates: Mapping[str, Iterable[object]] | None = None,
    ) -> Dataset:
        origin = f"dataset {settings.name!r}"
        store = ResponseStore([run], sources, origin, window_s=settings.window_s)
        encoded = {} if covariates is None else array_inputs.convert_covariates(covariates, run)
        dataset = cls(settings, store, text_notes, covariates=encoded)
        # Validate now, so that an error is raised at the call that passed the arrays.
        if not dataset.subjects:
            raise RestabenchError("responses must vary, but every column is constant or all NaN.")
        return dataset

    @property
    def name(self) -> str:
        """The dataset's name in results."""
        return self.settings.name

    @property
    def runs(self) -> Sequence[Run]:
        """All runs, including those without responses."""
        return self.response_store.runs

    @property
    def text_hash(self) -> str:
        """A hash of the parsed words and their rows, independent of the file format."""
        return self.response_store.runs_hash

    @cached_property
    def content_hash(self) -> str:
        """A hash of the parsed words, responses and covariates, independent of the file format."""
        subject_digests = {subject.name: subject.digest for subject in self.subjects}
        extras = {
            "covariates": {name: values.tolist() for name, values in self.covariates.items()},
            "window_s": self.settings.window_s,
        }
        # Absent extras add nothing, so that the hashes in released results remain valid.
        used_extras = [(name, value) for name, value in extras.items() if value]
        return compute_digest(self.text_hash, subject_digests, *used_extras)

    @cached_property
    def subjects(self) -> list[Subject]:
        """The subjects whose responses vary in at least one run."""
        subjects = [subject for subject in self.response_store.subjects if subject.row_counts]
        if self.settings.columns_correspond and not have_same_columns(subjects):
            hint = "channels" if self.settings.kind == "epochs" else "mask and atlas"
            raise RestabenchError(
                f"{self.response_store.origin}: the subjects have different columns. Use the same "
                f"{hint} for all of them, or remove 'columns_correspond'."
            )
        check_same_times(subjects, self.response_store.origin)
        return subjects

    @cached_property
    def times_s(self) -> list[float]:
        """The times of the epochs, in seconds from a word's onset. Empty for the other kinds."""
        axes = self.subjects[0].epoch_axes if self.subjects else None
        return list(axes.times_s) if axes else []

    @cached_property
    def recorded_runs(self) -> list[Run]:
        """The runs for which at least one subject has responses."""
        return [run for run in self.runs if self.get_subjects(run)]

    @cached_property
    def regions(self) -> list[str]:
        """The names of the regions that at least one subject has."""
        return list(dict.fromkeys(name for subject in self.subjects for name in subject.columns))

    @cached_property
    def positions_mm(self) -> dict[str, list[float]]:
        """The MNI position of each region: from the settings, or else the mean over subjects."""
        mean_positions = {}
        for region in self.regions:
            positions = [
                subject.positions_mm[region]
                for subject in self.subjects
                if region in subject.positions_mm
            ]
            if positions:
                mean_positions[region] = np.mean(positions, axis=0).round(1).tolist()
        return mean_positions | self.settings.positions_mm

    @cached_property
    def response_notes(self) -> list[str]:
        """Remarks on the subjects, columns and scans that were excluded."""
        noun = get_column_noun(self.runs[0], self.settings.kind == "epochs")
        notes = describe_subjects(self.response_store.subjects, noun)
        for run in self.recorded_runs:
            present_rows = {s: self.get_present_rows(s, run) for s in self.get_subjects(run)}
            notes += describe_run(run, self.subjects, present_rows)
        return notes

    def get_subjects(self, run: Run) -> list[Subject]:
        """Return the subjects who have responses in `run`."""
        return [subject for subject in self.subjects if run.name in subject.row_counts]

    def get_row_count(self, run: Run) -> int:
        """Return the number of scans or trials of `run`, including missing rows."""
        return self._row_counts[run.name]

    @cached_property
    def _row_counts(self) -> dict[str, int]:
        return {
            run.name: min(subject.row_counts[run.name] for subject in self.get_subjects(run))
            for run in self.recorded_runs
        }

    def get_present_rows(self, subject: Subject, run: Run) -> np.ndarray:
        """Return a mask (row_count,) of the rows of `run` that `subject` has, without loading."""
        is_present = np.full(subject.row_counts[run.name], True)
        is_present[subject.missing_rows.get(run.name, [])] = False
        return is_present[: self.get_row_count(run)]

    def get_covariates(self, run: Run) -> np.ndarray:
        """Return the covariates of `run`, as float64 (row_count, covariate_count).

        A categorical covariate has an indicator for each category, so it spans the intercept.
        """
        if run.name in self.covariates:
            return self.covariates[run.name]
        return np.empty((self._row_counts.get(run.name, len(run.units)), 0))

    def load_responses(self, subject: Subject, run: Run, cleaning: str) -> np.ndarray:
        """Load cleaned responses, from the cache if possible.

        Parameters
        ----------
        subject : one of `get_subjects(run)`
        run : one of `recorded_runs`
        cleaning : "cosine", "butterworth" or "mean"

        Returns
        -------
        (get_row_count(run), column_count), float32. A missing row is NaN. In the others, a column
        that is constant in `run` is zero. For epochs, a column is a channel's mean over `window_s`.
        """
        responses = self.response_store.load_responses(subject, run, cleaning)
        return responses[: self.get_row_count(run)]

    def load_epochs(self, subject: Subject, run: Run) -> np.ndarray:
        """Load the epochs of `subject` in `run`, z-scored for each channel and time.

        Returns (row_count, channel_count, time_count), float32. A missing row is NaN. In the
        others, a channel that is constant or marked as bad is zero.
        """
        if subject.epoch_axes is None:
            raise RestabenchError(f"{self.name} has no epochs: its kind is {self.settings.kind!r}.")
        return self.response_store.load_epochs(subject, run)

    def build_voxel_map_files(self, subject: Subject, values: np.ndarray) -> dict[str, bytes]:
        """Serialize `values`, (column_count,), in the geometry of `subject`.

        Returns the content of each NIfTI, GIFTI or NumPy file, by the suffix of its name.
        """
        return build_map_files(values, subject.geometry)
