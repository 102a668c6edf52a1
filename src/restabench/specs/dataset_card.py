"""The schema of dataset cards."""

from typing import Annotated, Any, Literal, override

from pydantic import AfterValidator, Field

from restabench.errors import format_suggestion
from restabench.registries.readers import READERS
from restabench.specs.dataset_settings import DatasetSettings
from restabench.specs.downloads import Downloads
from restabench.specs.fields import MAX_LIST_LENGTH, Name
from restabench.specs.word_level import EpochsLayout, LongTable
from restabench.specs.yaml_loader import Location, StrictModel, build_field_error

_FILE_LAYOUT_KEYS = ("runs", "mask", "region_names", "confound_columns")
_TIMECOURSE_RUN_KEYS = ("first_scan_s", "skip_scans", "max_scans", "transcript")
_NON_EPOCH_RUN_KEYS = ("confounds", "mask", "transpose", "columns")


def _check_reader_name(name: str) -> str:
    if name not in READERS:
        hint = format_suggestion(name, READERS)
        raise build_field_error((), f"unknown value {name!r} for 'reader'. {hint}")
    return name


def _add_reader_enum(schema: dict[str, Any]) -> None:
    schema["enum"] = list(READERS)


ReaderName = Annotated[
    str, AfterValidator(_check_reader_name), Field(json_schema_extra=_add_reader_enum)
]


class RunCard(StrictModel):
    """Paths are relative to the card's directory, and may contain `{subject}`, `{hemi}` and `*`."""

    name: Name
    """The run's name in results."""
    words: Name = ""
    """A table, BIDS events, a TextGrid, subtitles, or an aligner's output. For trials, a table."""
    words_in: list[Name] | Name | None = None
    """The column or tier of the words, if its name is not standard. Several tiers are merged."""
    passages_in: Name | None = None
    """For trials, the column of passage labels. `none` makes each row a passage; `all`, the run."""
    transcript: Name | None = None
    """The story as plain text, from which the words take their case and punctuation."""
    first_scan_s: float = 0.0
    """The start time of the first scan in the file, on the clock of the word onsets."""
    responses: Name | None = None
    """Scans (or trials) by voxels, as NumPy, text, MATLAB, HDF5, NIfTI, GIFTI or CIFTI."""
    subjects: list[Name] | None = None
    """The subjects for whom this run's words and times hold. By default, all that have a file."""
    variable: Name | None = None
    """The array of responses in a `.mat`, HDF5 or `.npz` file. `a.b` is a field of a struct."""
    columns: list[Name] | None = None
    """The columns that contain the responses, in a text table that also has others."""
    ignore_columns: list[Name | int] | None = None
    """The columns of a table that are not responses: names or, with no header, numbers from 1."""
    id_columns: list[Name] | None = None
    """The columns that match responses to trials. By default, those that both tables have."""
    header: bool | None = None
    """Whether a table's first row of numbers names its columns. Needed only if it is ambiguous."""
    decimal_mark: Literal[".", ","] | None = None
    """The decimal mark in a table of responses. Needed only if it is ambiguous."""
    empty_rows: Literal["censored", "skip"] | None = None
    """Whether a table's empty rows are censored scans or only spacing."""
    transpose: bool = False
    """Whether the responses are stored as voxels by scans."""
    skip_scans: Annotated[int, Field(ge=0)] = 0
    """The number of scans to drop at the start."""
    max_scans: Annotated[int, Field(ge=1)] | None = None
    """The number of scans to keep after `skip_scans`. By default, all."""
    mask: Name | None = None
    """This run's mask. A subject's voxels are the intersection of all of their masks."""
    confounds: Name | None = None
    """A table with a row for each scan, such as fMRIPrep's, to regress out."""


class DatasetCard(DatasetSettings):
    """The stimulus words, and each subject's responses to them."""

    reader: ReaderName = "files"
    """`files` reads the files that `runs` lists. Each other reader reads one specific dataset."""
    runs: Annotated[list[RunCard], Field(max_length=MAX_LIST_LENGTH)] = []
    """The recordings."""
    subjects: list[Name] | None = None
    """The subjects to read. By default, all that have a file."""
    stories: list[Name] | None = None
    """The stories or experiments of a published dataset to read. By default, all downloaded."""
    mask: Name | None = None
    """A NIfTI, GIFTI or CIFTI file that is non-zero at the voxels to read."""
    regions: list[Name] | Name | None = None
    """A name for each column, a file with one name on each line, or an atlas."""
    region_names: dict[int, Name] | Name | None = None
    """The name of each atlas label to use, or the atlas's lookup table."""
    confound_columns: list[Name] | None = None
    """The confounds to use; `*` matches any text. For fMRIPrep: motion, CSF and white matter."""
    characters: list[Name] = []
    """Names whose mentions form the `character` segment."""
    epochs: EpochsLayout = EpochsLayout()
    """For epochs, their times and channels."""
    long_table: LongTable | None = None
    """A table with a row for each subject and word, in place of `runs`."""
    downloads: Downloads | None = None
    """The source of the files. For a published dataset's reader, by default the shipped card's."""

    @property
    def settings(self) -> DatasetSettings:
        """The keys that do not describe files."""
        return DatasetSettings(**{key: getattr(self, key) for key in DatasetSettings.model_fields})

    @override
    def _check_key_combinations(self) -> None:
        self._check_reader_keys()
        super()._check_key_combinations()
        self._check_runs()
        self._check_epoch_keys()

    @override
    def _find_timecourse_keys(self) -> list[Location]:
        run_keys: list[Location] = [
            ("runs", index, key)
            for index, run in enumerate(self.runs)
            for key in _TIMECOURSE_RUN_KEYS
            if getattr(run, key) and (self.kind, key) != ("epochs", "transcript")
        ]
        return super()._find_timecourse_keys() + run_keys

    def _check_reader_keys(self) -> None:
        reader = READERS[self.reader]
        if reader.kind not in (None, self.kind):
            raise build_field_error(
                ("kind",),
                f"the reader {self.reader!r} requires 'kind: {reader.kind}', got {self.kind!r}.",
            )
        if self.long_table and (self.reader, self.kind) != ("files", "trials"):
            raise build_field_error(
                ("long_table",), "'long_table' requires 'kind: trials', and takes no 'reader'."
            )
        if self.long_table or not reader.requires_runs:
            owner = "'long_table'" if self.long_table else f"the reader {self.reader!r}"
            for key in _FILE_LAYOUT_KEYS:
                if getattr(self, key):
                    raise build_field_error((key,), f"{owner} takes no {key!r}. Remove it.")
        elif not self.runs:
            raise build_field_error(("runs",), "the card has no 'runs'. Add at least one.")
        elif self.stories:
            raise build_field_error(
                ("stories",), "'stories' is for published datasets. Use 'runs'."
            )

    def _check_epoch_keys(self) -> None:
        if self.kind != "epochs":
            if self.epochs != EpochsLayout():
                raise build_field_error(("epochs",), "'epochs' requires 'kind: epochs'.")
            return
        locations: list[Location] = [
            *((key,) for key in ("mask", "region_names") if getattr(self, key)),
            *(
                ("runs", index, key)
                for index, run in enumerate(self.runs)
                for key in _NON_EPOCH_RUN_KEYS
                if getattr(run, key)
            ),
        ]
        if locations:
            key = locations[0][-1]
            raise build_field_error(locations[0], f"{key!r} does not apply to epochs. Remove it.")
        if isinstance(self.regions, str):
            raise build_field_error(
                ("regions",), "for epochs, 'regions' must be a list with a name for each channel."
            )

    def _check_runs(self) -> None:
        for index, run in enumerate(self.runs):
            if not run.words and self.kind != "epochs":
                raise build_field_error(
                    ("runs", index, "words"), "missing key 'words'. Name the run's file of words."
                )
        if self.confound_columns and not any(run.confounds for run in self.runs):
            raise build_field_error(
                ("confound_columns",),
                "'confound_columns' is set, but no run has 'confounds'. Add them.",
            )
        names = [run.name for run in self.runs]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise build_field_error(
                    ("runs", index), f"two runs are named {name!r}. Rename one."
                )
