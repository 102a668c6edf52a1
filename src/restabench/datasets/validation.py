"""Size limits, and checks for mistakes in a recording that would give a plausible, wrong score."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from restabench.datasets.source import RawResponses
from restabench.errors import RestabenchError
from restabench.paths import format_path
from restabench.sampling.schemes import ScanSampling
from restabench.stimuli.run import Run

MIN_ROWS_PER_RUN = 8
MAX_UNITS_PER_RUN = 20_000
MAX_WORDS_PER_RUN = 100_000
MAX_VALUES_PER_RUN = 1_000_000_000
MAX_WORD_FILE_CHARACTERS = 30_000_000

# Each tolerance is the larger of a duration and a fraction of the run's duration.
# Some labs trim the end of a run, so the words may continue after the last scan.
_MAX_OVERRUN_S = 30.0
_MAX_OVERRUN_FRACTION = 0.05
# The scanner may run before the first word and after the last.
_MAX_REST_S = 90.0
_MAX_FINAL_REST_FRACTION = 0.2
_MAX_INITIAL_REST_FRACTION = 0.25
# Speech is never this slow, whereas 0.1 s written in milliseconds exceeds it.
_MAX_MEDIAN_ONSET_GAP_S = 30.0


def check_run(run: Run, origin: str) -> None:
    """Check the size of `run` and the unit of its onsets. `origin` prefixes error messages."""
    if isinstance(run.sampling, ScanSampling):
        gaps_s = np.diff(np.unique(run.sampling.onsets_s))
        if len(gaps_s) and (median_gap_s := np.median(gaps_s)) > _MAX_MEDIAN_ONSET_GAP_S:
            raise RestabenchError(
                f"{origin}: run {run.name!r}: the median gap between words is {median_gap_s:.0f} "
                "s, so the onsets seem to be in milliseconds. Divide them by 1000 (in a table, "
                "name the column 'onset_ms')."
            )
    if len(run.units) > MAX_UNITS_PER_RUN or len(run.words) > MAX_WORDS_PER_RUN:
        raise RestabenchError(
            f"{origin}: run {run.name!r}: it has {len(run.units):,} units and {len(run.words):,} "
            f"words, and the limits are {MAX_UNITS_PER_RUN:,} and {MAX_WORDS_PER_RUN:,}. "
            "Split it into several runs."
        )


def check_response_size(shape: Sequence[int], file: Path | str) -> None:
    """Reject a response array of `shape` that exceeds the limit. `file` is its path or label.

    Readers call this with the shape from the file's header, before they read the values.
    """
    if math.prod(map(int, shape)) > MAX_VALUES_PER_RUN:
        label = format_path(file) if isinstance(file, Path) else file
        dimensions = " x ".join(f"{length:,}" for length in shape)
        hint = "Resample or crop the epochs" if len(shape) == 3 else "Use a mask"
        raise RestabenchError(
            f"{label}: it has {dimensions} values, and the limit for a run is "
            f"{MAX_VALUES_PER_RUN:,}. {hint}, or split the run."
        )


def check_response_shape(
    raw: RawResponses, run: Run, origin: str, time_count: int | None = None
) -> None:
    """Check that responses are an array of numbers whose rows match the run.

    Parameters
    ----------
    raw : one subject's responses
    run : the stimuli that they belong to
    origin : the dataset's name in error messages
    time_count : for epochs, the length of their last axis
    """
    values = raw.values
    if time_count is not None:
        axes = ["words", "channels", "times"]
    else:
        axes = ["scans", "voxels"] if run.sampling.has_delays else ["trials", "columns"]
    if values.ndim != len(axes) or values.dtype.kind not in "fiu" or not values.size:
        raise RestabenchError(
            f"{raw.label}: expected a {len(axes)}D array of numbers ({' x '.join(axes)}), got "
            f"{values.dtype} of shape {values.shape}."
        )
    check_response_size(values.shape, raw.label)
    if isinstance(run.sampling, ScanSampling):
        mismatch = _find_timing_mismatch(raw, run.sampling)
    elif time_count is None:
        mismatch = _find_trial_mismatch(raw, len(run.units))
    else:
        mismatch = _find_epoch_mismatch(raw, len(run.units), time_count)
    if mismatch:
        raise RestabenchError(f"{origin}: run {run.name!r}: {mismatch}")


def get_column_noun(run: Run, is_epochs: bool) -> str:
    """Return the noun for a column of the responses to `run`, which may be epochs."""
    if is_epochs:
        return "channel"
    return "voxel" if run.sampling.has_delays else "column"


def mask_incomplete_columns(values: np.ndarray) -> np.ndarray:
    """Set each column of `values`, (row_count, column_count), that has any NaN to all NaN.

    This excludes the column, where an error would ask users to repair a published file. Rows that
    are all NaN are missing rows, and exclude no column.
    """
    is_nan = np.isnan(values)
    return np.where(is_nan[~is_nan.all(axis=1)].any(axis=0), np.nan, values)


def _format_transpose_hint(column_count: int) -> str:
    return (
        f"It has {column_count} columns, so it seems to be transposed. Transpose it (in a card, "
        "add 'transpose: true' to the run)."
    )


def _find_trial_mismatch(raw: RawResponses, trial_count: int) -> str | None:
    row_count, column_count = raw.values.shape
    if row_count != trial_count:
        hint = "Provide one row for each trial, in the same order, with NaN in a missing one."
        if column_count == trial_count:
            hint = _format_transpose_hint(column_count)
        return f"it has {trial_count} trials, but {raw.label} has {row_count} rows. {hint}"
    if row_count < MIN_ROWS_PER_RUN:
        return (
            f"it has {row_count} trials, and the minimum is {MIN_ROWS_PER_RUN}. "
            "Merge it with another run."
        )
    return None


def _find_epoch_mismatch(raw: RawResponses, word_count: int, time_count: int) -> str | None:
    shape = raw.values.shape
    if (shape[0], shape[2]) != (word_count, time_count):
        hint = "Provide an epoch for each word, in the same order, with NaN in a rejected one."
        if word_count in shape:
            hint = "Check the times, and order the axes as words x channels x times."
        return (
            f"it has {word_count} words and {time_count} times, but {raw.label} has the shape "
            f"{shape}. {hint}"
        )
    if word_count < MIN_ROWS_PER_RUN:
        return f"it has {word_count} words, and the minimum is {MIN_ROWS_PER_RUN}."
    return None


def _is_plausible_scan_count(scan_count: int, sampling: ScanSampling) -> bool:
    """Return whether `scan_count` scans would end close to the last word."""
    duration_s = scan_count * sampling.tr_s
    final_rest_s = sampling.first_scan_s + duration_s - sampling.onsets_s[-1]
    max_overrun_s = max(_MAX_OVERRUN_S, _MAX_OVERRUN_FRACTION * duration_s)
    max_rest_s = max(_MAX_REST_S, _MAX_FINAL_REST_FRACTION * duration_s)
    return scan_count >= MIN_ROWS_PER_RUN and -max_overrun_s <= final_rest_s <= max_rest_s


def _find_timing_mismatch(raw: RawResponses, sampling: ScanSampling) -> str | None:
    scan_count, column_count = raw.values.shape
    first_onset_s, last_onset_s = sampling.onsets_s[0], sampling.onsets_s[-1]
    duration_s = scan_count * sampling.tr_s
    end_s = sampling.first_scan_s + duration_s
    if not _is_plausible_scan_count(scan_count, sampling):
        if _is_plausible_scan_count(column_count, sampling):
            hint = _format_transpose_hint(column_count)
        elif last_onset_s < end_s and scan_count >= MIN_ROWS_PER_RUN:
            hint = (
                "Check tr_s and the unit of the onsets. If the scanner ran after the story, drop "
                "those scans (in a card, set 'max_scans')."
            )
        else:
            hint = "Check tr_s and first_scan_s."
        return (
            f"the last word starts at {last_onset_s:.1f} s, but {raw.label} ends at {end_s:.1f} s "
            f"({scan_count} scans x {sampling.tr_s} s). {hint}"
        )
    initial_rest_s = first_onset_s - sampling.first_scan_s
    if abs(initial_rest_s) > max(_MAX_REST_S, _MAX_INITIAL_REST_FRACTION * duration_s):
        hint = "Check first_scan_s."
        if initial_rest_s > 0:
            hint += (
                " If the scanner ran that long before the story, drop those scans (in a card, "
                "set 'skip_scans')."
            )
        return (
            f"the first word starts at {first_onset_s:.1f} s, but the first scan starts at "
            f"{sampling.first_scan_s:.1f} s. {hint}"
        )
    return None
