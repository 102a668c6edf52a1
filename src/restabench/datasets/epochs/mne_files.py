"""Reading epochs with MNE: from an `-epo.fif`, or by cutting a continuous recording."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from restabench.datasets.channels import EpochAxes, round_times
from restabench.datasets.validation import check_response_size
from restabench.errors import RestabenchError, format_cause, format_suggestion
from restabench.paths import format_path
from restabench.specs.word_level import EpochsLayout

MNE_SUFFIXES = (".fif", ".fif.gz", ".edf", ".bdf", ".vhdr")

_EPOCHS_FILENAME = re.compile(r"epo(chs)?\.fif(\.gz)?$", re.IGNORECASE)
_BAD_COMMENT = re.compile("Comment/BAD")
_DATA_CHANNEL_TYPES = ("meg", "eeg", "csd", "ecog", "seeg", "dbs")
# MNE holds epochs in float64 at their original rate, so they are read in batches.
_VALUES_PER_BATCH = 8_000_000
_MIN_FRACTION_IN_RECORDING = 0.5


def is_mne_file(path: Path) -> bool:
    """Return whether `path` is named like a recording that MNE reads."""
    return path.name.lower().endswith(MNE_SUFFIXES)


def is_epochs_file(path: Path) -> bool:
    """Return whether `path` is named like MNE's epochs."""
    return bool(_EPOCHS_FILENAME.search(path.name))


def list_companion_files(path: Path) -> list[Path]:
    """List the other files of the recording `path`: BrainVision's data and markers."""
    if path.suffix.lower() != ".vhdr":
        return []
    candidates = (path.with_suffix(suffix) for suffix in (".eeg", ".dat", ".vmrk"))
    return [candidate for candidate in candidates if candidate.is_file()]


@contextmanager
def use_mne(label: str) -> Iterator[Any]:
    """Yield the module `mne`, silenced. Its errors are reported as those of the file `label`."""
    try:
        import mne
    except ImportError as error:
        raise RestabenchError(
            f"{label}: reading it requires MNE. Install the extra 'restabench[mne]'."
        ) from error
    try:
        with mne.use_log_level("ERROR"):
            yield mne
    except RestabenchError, MemoryError:
        raise
    except Exception as error:  # a damaged file raises many types, including AttributeError
        raise RestabenchError(
            f"{label}: MNE could not read it ({format_cause(error)}). Check that the file is "
            "complete, and that the name of a file of epochs ends in -epo.fif."
        ) from error


def open_epochs(path: Path) -> Any:
    """Return the `mne.Epochs` in `path`, without loading their values."""
    with use_mne(format_path(path)) as mne:
        return mne.read_epochs(path, preload=False)


def open_continuous(
    path: Path, onsets_s: Sequence[float], layout: EpochsLayout
) -> tuple[Any, np.ndarray]:
    """Define an epoch at each of `onsets_s` in the recording `path`, without loading any.

    Returns the `mne.Epochs`, with the times of `layout`, and the index of each onset's epoch.
    Words that start in the same sample share an epoch. An onset that is NaN or outside the
    recording has -1.
    """
    label = format_path(path)
    if layout.start_s is None or layout.stop_s is None:
        raise RestabenchError(
            f"{label}: it is a continuous recording, so the card must give the times to cut around "
            "each word, as in 'epochs: {start_s: -0.2, stop_s: 0.8}'."
        )
    with use_mne(label) as mne:
        raw = mne.io.read_raw(path)
        # BrainVision files store MNE's bad spans as comments.
        comments = [text for text in set(raw.annotations.description) if _BAD_COMMENT.match(text)]
        raw.annotations.rename(dict.fromkeys(comments, "BAD"))
        times_s = np.asarray(onsets_s) - layout.recording_start_s
        samples = np.round(times_s * raw.info["sfreq"])
        is_inside = (samples >= 0) & (samples < raw.n_times)
        if is_inside.mean() < _MIN_FRACTION_IN_RECORDING:
            raise RestabenchError(
                f"{label}: it lasts {raw.times[-1]:.1f} s, but the words start from "
                f"{np.nanmin(times_s):.1f} to {np.nanmax(times_s):.1f} s. Check the unit of the "
                "onsets, and 'recording_start_s' under 'epochs'."
            )
        epoch_indices = np.full(len(samples), -1)
        unique_samples, epoch_indices[is_inside] = np.unique(
            samples[is_inside], return_inverse=True
        )
        events = np.zeros((len(unique_samples), 3), np.int64)
        events[:, 0], events[:, 2] = unique_samples + raw.first_samp, 1
        epochs = mne.Epochs(raw, events, tmin=layout.start_s, tmax=layout.stop_s, baseline=None)
    return epochs, epoch_indices


def get_montage_positions(montage: str, names: Sequence[str]) -> dict[str, list[float]]:
    """Return the position, in millimetres, of each of the channels `names` that `montage` has."""
    with use_mne(f"montage {montage!r}") as mne:
        if montage not in (choices := mne.channels.get_builtin_montages()):
            raise RestabenchError(
                f"unknown montage {montage!r}. {format_suggestion(montage, choices)}"
            )
        positions_m = mne.channels.make_standard_montage(montage).get_positions()["ch_pos"]
    by_lower_case = {name.lower(): position for name, position in positions_m.items()}
    positions_mm = {
        name: np.round(1000 * by_lower_case[name.lower()], 1).tolist()
        for name in names
        if name.lower() in by_lower_case
    }
    if not positions_mm:
        raise RestabenchError(
            f"montage {montage!r} has none of the channels, such as {names[0]!r}. Choose another, "
            "or list the channels' standard names in 'channels'."
        )
    return positions_mm


class EpochReader:
    """Converts an `mne.Epochs` to an array, with the baseline, times and channels of a card.

    Parameters
    ----------
    epochs : an `mne.Epochs`, loaded or not. It is not modified.
    layout : the times and channels to read
    label : the name of `epochs` in error messages
    """

    def __init__(self, epochs: Any, layout: EpochsLayout, label: str) -> None:
        self._epochs, self._layout, self.label = epochs, layout, label
        self._rate_hz = layout.rate_hz or epochs.info["sfreq"]
        self._check_times()
        with use_mne(label) as mne:
            names = layout.channels or self._list_data_channels(mne)
            times_s = self._transform(mne, np.zeros((1, 1, len(epochs.times)))).times
            self.axes = self._build_axes(mne, names, times_s)

    def read(self, epoch_indices: np.ndarray) -> np.ndarray:
        """Return (word_count, channel_count, time_count) float32.

        `epoch_indices`, (word_count,), has each word's epoch, or -1. A word without a usable epoch
        is NaN, and so is a channel that is absent or marked as bad.
        """
        epochs, names = self._epochs, self.axes.channel_names
        shape = len(epoch_indices), len(names), len(self.axes.times_s)
        check_response_size(shape, self.label)
        usable_names = set(epochs.ch_names) - set(epochs.info["bads"])
        columns = [index for index, name in enumerate(names) if name in usable_names]
        picks = [epochs.ch_names.index(names[index]) for index in columns]
        values = np.full(shape, np.nan, np.float32)
        if not picks:
            return values
        batch_size = max(1, _VALUES_PER_BATCH // (len(epochs.ch_names) * len(epochs.times)))
        index_by_selection = {int(selection): i for i, selection in enumerate(epochs.selection)}
        with use_mne(self.label) as mne:
            operator = self._build_operator(mne) if self._is_resampled else None
            for start in range(0, len(epochs.events), batch_size):
                # Loading drops the epochs that overlap an end or a span that is annotated as bad.
                batch = epochs[start : start + batch_size].load_data()
                if not len(batch):
                    continue
                data = batch.get_data(copy=False)
                if picks != list(range(data.shape[1])):
                    data = data.take(picks, axis=1)  # unlike indexing, this stays contiguous
                if operator is None:
                    data = self._transform(mne, data).get_data(copy=False)
                else:
                    data = np.tensordot(data, operator, 1)
                for selection, epoch in zip(batch.selection.tolist(), data, strict=True):
                    rows = np.flatnonzero(epoch_indices == index_by_selection[selection])
                    values[np.ix_(rows, columns)] = epoch
        return values

    @property
    def _is_resampled(self) -> bool:
        return not np.isclose(self._rate_hz, self._epochs.info["sfreq"], rtol=1e-6)

    def _check_times(self) -> None:
        layout, times_s = self._layout, self._epochs.times
        tolerance_s = 1.001 / self._epochs.info["sfreq"]
        for time_s in (layout.start_s, layout.stop_s, *(layout.baseline_s or ())):
            if time_s is not None and np.abs(times_s - time_s).min() > tolerance_s:
                raise RestabenchError(
                    f"{self.label}: its epochs last from {times_s[0]:g} to {times_s[-1]:g} s, but "
                    f"the card's 'epochs' has the time {time_s:g} s. Choose one within them."
                )

    def _list_data_channels(self, mne: Any) -> list[str]:
        types = dict.fromkeys(_DATA_CHANNEL_TYPES, True)
        picks = mne.pick_types(self._epochs.info, ref_meg=False, exclude=(), **types)
        if not len(picks):
            raise RestabenchError(
                f"{self.label}: it has no EEG, MEG or intracranial channel. List the channels to "
                "read in 'channels'."
            )
        return [self._epochs.ch_names[index] for index in picks]

    def _build_axes(self, mne: Any, names: Sequence[str], times_s: np.ndarray) -> EpochAxes:
        by_name = {channel["ch_name"]: channel for channel in self._epochs.info["chs"]}
        channels = [by_name[name] for name in names if name in by_name]
        if not channels:
            hint = format_suggestion(names[0], by_name)
            raise RestabenchError(f"{self.label}: it has none of the listed 'channels'. {hint}")
        if self._layout.montage:
            positions_mm = get_montage_positions(self._layout.montage, names)
            return EpochAxes(round_times(times_s), names, positions_mm)
        positions_mm = {
            channel["ch_name"]: np.round(1000 * position_m, 1).tolist()
            for channel in channels
            if np.isfinite(position_m := channel["loc"][:3]).all() and position_m.any()
        }
        is_mni = channels[0]["coord_frame"] == mne.io.constants.FIFF.FIFFV_MNE_COORD_MNI_TAL
        return EpochAxes(round_times(times_s), names, positions_mm, "mni" if is_mni else "head")

    def _transform(self, mne: Any, data: np.ndarray) -> Any:
        """Apply the baseline, crop and resample `data`, which has the original times."""
        layout, times_s = self._layout, self._epochs.times

        def clip_time(time_s: float | None) -> float | None:
            return None if time_s is None else float(np.clip(time_s, times_s[0], times_s[-1]))

        info = mne.create_info(data.shape[1], self._epochs.info["sfreq"], "eeg")
        baseline_s = layout.baseline_s and tuple(map(clip_time, layout.baseline_s))
        epochs = mne.EpochsArray(data, info, tmin=times_s[0], baseline=baseline_s)
        epochs.crop(clip_time(layout.start_s), clip_time(layout.stop_s))
        return epochs.resample(self._rate_hz) if self._is_resampled else epochs

    def _build_operator(self, mne: Any) -> np.ndarray:
        """Return `_transform`, which is linear, as a matrix (original_time_count, time_count).

        MNE resamples one channel of one epoch at a time, which is far slower than this product.
        """
        count = len(self._epochs.times)
        batch_size = max(1, _VALUES_PER_BATCH // count)
        impulses = (
            np.eye(min(batch_size, count - start), count, start)[:, None]
            for start in range(0, count, batch_size)
        )
        return np.concatenate([self._transform(mne, part).get_data()[:, 0] for part in impulses])
