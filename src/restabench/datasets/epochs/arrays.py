"""Validating the arguments of `Dataset.from_epochs`."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from restabench.datasets import array_inputs
from restabench.datasets.channels import build_array_axes
from restabench.datasets.epochs.metadata import (
    WORD,
    Columns,
    collect_words,
    extract_metadata,
    find_passages,
    match_epochs,
)
from restabench.datasets.epochs.mne_files import EpochReader
from restabench.datasets.source import SubjectSource
from restabench.errors import RestabenchError
from restabench.specs.word_level import MAX_TIME_S, EpochsLayout
from restabench.stimuli.run import Run

_WORDS_HINT = "Pass the whole text, as in from_epochs(words, epochs)."


def convert_arguments(
    words: Any,
    responses: Any,
    times_s: Iterable[float] | None,
    passages: Iterable[Hashable | None] | str | None,
    channels: Sequence[str] | None,
) -> tuple[Run, dict[str, SubjectSource]]:
    """Return the run and the sources that the arguments of `Dataset.from_epochs` describe."""
    if responses is None:
        words, responses = None, words
    labeled = array_inputs.label_responses(responses)
    names = None if channels is None else array_inputs.convert_strings(channels, "channels")
    metadata = {
        subject: extract_metadata(value, None, label)
        for subject, (value, label) in labeled.items()
        if hasattr(value, "drop_log")  # an `mne.Epochs`, without importing MNE
    }
    columns: Columns
    if words is not None:
        columns = {WORD: array_inputs.convert_strings(words, "words")}
    elif len(metadata) == len(labeled):
        columns = collect_words(list(metadata.values()), _WORDS_HINT)
    else:
        raise RestabenchError(
            "from_epochs requires words, responses and times_s, or an mne.Epochs."
        )
    if passages is None or isinstance(passages, str):
        passages = find_passages(columns, passages, "the metadata")
    run = array_inputs.build_run_from_trials(columns[WORD], passages, "words")

    times = None if times_s is None else _convert_times(times_s)
    sources = {}
    for subject, (value, label) in labeled.items():
        if subject in metadata:
            reader = EpochReader(value, EpochsLayout(channels=names), label)
            values, axes = reader.read(match_epochs(columns, metadata[subject])), reader.axes
            if times and (
                len(times) != len(axes.times_s) or not np.allclose(times, axes.times_s, atol=1e-5)
            ):
                raise RestabenchError(f"times_s differs from the times of {label}. Omit it.")
        elif times:
            values = array_inputs.convert_array(value, label)
            axes = build_array_axes(values.shape, times, names, label)
        else:
            raise RestabenchError(f"times_s is required, because {label} is not an mne.Epochs.")
        sources[subject] = array_inputs.build_source(values, label, axes)
    return run, sources


def _convert_times(times_s: Iterable[float]) -> list[float]:
    times = array_inputs.convert_all_seconds(times_s, "times_s")
    if not times or (np.diff(times) <= 0).any():
        raise RestabenchError(f"times_s must be non-empty and increasing, got {times!r:.80}.")
    if max(map(abs, times)) > MAX_TIME_S:
        raise RestabenchError(
            f"times_s goes from {times[0]:g} to {times[-1]:g}, and the limit is {MAX_TIME_S} s "
            "from the word's onset. If they are milliseconds, divide them by 1000."
        )
    return times
