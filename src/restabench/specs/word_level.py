"""The schemas of a card's `epochs` and `long_table`."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from restabench.specs.fields import Name, OneOrMore
from restabench.specs.yaml_loader import StrictModel, build_field_error

MAX_TIME_S = 60

_Seconds = Annotated[float, Field(ge=-MAX_TIME_S, le=MAX_TIME_S)]


def _check_interval(interval_s: list[float]) -> list[float]:
    if interval_s[0] > interval_s[1]:
        raise ValueError(f"expected [start, stop] in increasing order, got {interval_s}.")
    return interval_s


Interval = Annotated[
    list[_Seconds], Field(min_length=2, max_length=2), AfterValidator(_check_interval)
]


class EpochsLayout(StrictModel):
    """The times and channels of epochs. Times are in seconds from a word's onset."""

    start_s: _Seconds | None = None
    """The first time. Required for arrays and continuous recordings. It crops an `-epo.fif`."""
    stop_s: _Seconds | None = None
    """The last time. Required for continuous recordings. It crops an `-epo.fif`."""
    rate_hz: Annotated[float, Field(gt=0, le=100_000)] | None = None
    """The sampling rate of an array. MNE's files are resampled to it."""
    baseline_s: Interval | None = None
    """For MNE's files, an interval whose mean is subtracted from each epoch and channel."""
    recording_start_s: float = 0.0
    """The time of a continuous recording's first sample, on the clock of the word onsets."""
    channels: list[Name] | None = None
    """The name of each channel of an array. For MNE's files, the channels to read."""
    montage: Name | None = None
    """One of MNE's standard montages, such as `colin27_1020`, for the channels' positions."""
    match_on: OneOrMore[Name] | None = None
    """The columns that identify a word, in both the metadata of an `-epo.fif` and `words`."""

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.start_s is not None and self.stop_s is not None and self.stop_s <= self.start_s:
            raise build_field_error(
                ("stop_s",), f"'stop_s' must exceed 'start_s' ({self.start_s}), got {self.stop_s}."
            )
        return self


class Bounds(StrictModel):
    """A condition on a numeric column. Both bounds are exclusive."""

    above: float | None = None
    """The value must be greater than this."""
    below: float | None = None
    """The value must be less than this."""


Condition = Bounds | bool | float | str | list[bool | float | str]


class LongTable(StrictModel):
    """A table with a row for each subject and word. Keys name its columns, unless noted."""

    files: OneOrMore[Name]
    """The tables' paths, relative to the card's directory. They may contain `*`."""
    subject: Name
    """The column that identifies the subject."""
    passage: OneOrMore[Name] | None = None
    """The columns that identify a sentence or story. By default, the text is one passage."""
    position: Name | None = None
    """The column that numbers the words of a passage. Omit it if each passage is one trial."""
    word: Name
    """The column with the text of the word, or of the trial."""
    responses: OneOrMore[Name]
    """The columns with the responses."""
    region: Name | None = None
    """The column that names a region or channel, if each has its own rows."""
    words: Name | None = None
    """The path of a table with the whole text, and the columns `passage`, `position` and `word`."""
    select: dict[Name, Condition] = {}
    """For each column, a value, a list or bounds. Other rows are ignored, with their words."""
    valid: dict[Name, Condition] = {}
    """Like `select`, but other rows are missing responses, and their words remain context."""
    log: bool = False
    """Whether to take the logarithm of the responses, as is usual for reading times."""
    anonymize: bool = False
    """Whether to replace the subjects' identifiers with indices, in order of appearance."""

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not self.passage and not self.position:
            raise build_field_error(
                ("position",), "a long table requires 'passage', 'position' or both."
            )
        if self.region and len(self.responses) > 1:
            raise build_field_error(
                ("responses",), "with 'region', 'responses' must name exactly one column."
            )
        return self
