"""The channels and times of one subject's epochs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from restabench.errors import RestabenchError

# FIF files store times in single precision.
TIME_TOLERANCE_S = 1e-6


class EpochAxes(NamedTuple):
    """The last two axes of a (row_count, channel_count, time_count) array.

    times_s : seconds from a word's onset, in increasing order
    channel_names : the name of each channel
    positions_mm : [x, y, z] for each channel whose position is known, by name. The axes point
        right, forward and up.
    space : "mni" for implanted electrodes, "head" for sensors on or around the scalp
    """

    times_s: Sequence[float]
    channel_names: Sequence[str]
    positions_mm: dict[str, list[float]]
    space: Literal["head", "mni"] = "head"


def round_times(times_s: Sequence[float] | np.ndarray) -> list[float]:
    """Round `times_s` to microseconds, so that every file format gives the same labels."""
    return (np.round(np.asarray(times_s, np.float64), 6) + 0.0).tolist()


def select_window(times_s: Sequence[float], window_s: Sequence[float] | None, origin: str) -> slice:
    """Return the indices of `times_s` that lie in `window_s`, including both of its ends.

    The default window starts at the word's onset. `origin` prefixes the error message.
    """
    start_s, stop_s = window_s or (max(times_s[0], min(0.0, times_s[-1])), times_s[-1])
    start = int(np.searchsorted(times_s, start_s - TIME_TOLERANCE_S))
    stop = int(np.searchsorted(times_s, stop_s + TIME_TOLERANCE_S))
    # A window may end where the sample after the last would be, as after resampling.
    step_s = float(np.max(np.diff(times_s), initial=0)) + TIME_TOLERANCE_S
    if start == stop or start_s < times_s[0] - step_s or stop_s > times_s[-1] + step_s:
        raise RestabenchError(
            f"{origin}: window_s is [{start_s:g}, {stop_s:g}], but the epochs have "
            f"{len(times_s)} times from {times_s[0]:g} to {times_s[-1]:g} s. Choose a window "
            "within them that contains at least one."
        )
    return slice(start, stop)


def build_array_axes(
    shape: Sequence[int],
    times_s: Sequence[float] | np.ndarray,
    names: Sequence[str] | None,
    label: str,
) -> EpochAxes:
    """Return the axes of an array of `shape`, which errors call `label`.

    `times_s` are its times. Its channels have `names`, or else are numbered from 1.
    """
    if len(shape) != 3:
        raise RestabenchError(
            f"{label}: expected a 3D array (words x channels x times), got the shape {shape}."
        )
    names = names or [str(index + 1) for index in range(shape[1])]
    if len(names) != shape[1] or len(set(names)) != len(names):
        raise RestabenchError(
            f"{label}: its shape is {shape} (words x channels x times), but 'channels' has "
            f"{len(set(names))} distinct names. Provide one for each channel."
        )
    return EpochAxes(round_times(times_s), list(names), {})
