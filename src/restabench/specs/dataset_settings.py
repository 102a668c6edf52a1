"""The settings of a dataset that analyses and reports read, wherever its data comes from."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from restabench.specs.fields import Name
from restabench.specs.word_level import Interval
from restabench.specs.yaml_loader import Location, StrictModel, build_field_error


class HeadlineChoice(StrictModel):
    region: Name = "all"
    """The region that is ranked, such as a language mask."""
    metric: Literal["rsa_residual", "rsa_lag", "gain"] = "rsa_residual"
    """The metric that is ranked. `rsa_lag` is undefined for a single column."""


class DatasetSettings(StrictModel):
    """The keys of a dataset card that do not describe its files."""

    name: Name
    """The dataset's name in results."""
    kind: Literal["timecourse", "trials", "epochs"]
    """Scans, one response to each sentence or word, or channels by times for each word."""
    tr_s: Annotated[float, Field(gt=0, le=30)] | None = None
    """Seconds from one scan to the next. Required for a time course."""
    applied_delay_s: Annotated[float, Field(ge=0, le=30)] = 0.0
    """Seconds by which the responses are already shifted earlier, for the haemodynamic delay."""
    check_timing: bool = True
    """Whether to stop if the responses clearly contradict `tr_s`, `first_scan_s` or `transpose`."""
    positions_mm: dict[str, Annotated[list[float], Field(min_length=3, max_length=3)]] = {}
    """The MNI position of each region, for brain maps."""
    positions_approximate: bool = False
    """Whether `positions_mm` are typical positions, not measured ones. If so, maps say so."""
    window_s: Interval | None = None
    """For epochs, the times whose mean all specs but `latency` read. By default, from 0 s on."""
    language: Annotated[str, Field(min_length=2, max_length=35)] = "en"
    """The code of the text's language, such as `de` or `zh`, for word frequencies."""
    covariates: list[Name] = []
    """Columns of the trial table to control for. A column of text is a categorical variable."""
    columns_correspond: bool = False
    """Whether a column is the same location in every subject. If so, `r` has a noise ceiling."""
    r_ceiling: Annotated[float, Field(gt=0, le=1)] | None = None
    """A published noise ceiling for `r` over the whole brain."""
    headline: HeadlineChoice = HeadlineChoice()
    """The region and metric that the leaderboard ranks."""
    simulated: bool = False
    """Whether the responses are simulated. If so, every output labels them."""
    text_restricted: bool = False
    """Whether the text must not be shown. If so, no report or side file contains any of it."""
    description: str = ""
    """One sentence, for lists and reports."""
    license: str = ""
    """The terms of use of the data."""
    citation: str = ""
    """The publication to cite."""

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        self._check_key_combinations()
        return self

    def _check_key_combinations(self) -> None:
        if self.kind == "timecourse" and self.tr_s is None:
            raise build_field_error(
                ("tr_s",), "a time course requires 'tr_s', the seconds from one scan to the next."
            )
        if self.kind == "timecourse" and self.covariates:
            raise build_field_error(
                ("covariates",),
                "'covariates' is for trials and epochs. For a time course, use 'confounds'.",
            )
        if self.kind != "timecourse" and (locations := self._find_timecourse_keys()):
            location = locations[0]
            raise build_field_error(
                location, f"{location[-1]!r} is for time courses, not {self.kind}. Remove it."
            )
        if self.kind != "epochs" and self.window_s:
            raise build_field_error(
                ("window_s",), f"'window_s' is for epochs, not {self.kind}. Remove it."
            )

    def _find_timecourse_keys(self) -> list[Location]:
        """Return the location of each key that is set and applies only to time courses."""
        return [(key,) for key in ("tr_s", "applied_delay_s") if getattr(self, key)]
