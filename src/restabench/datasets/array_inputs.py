"""Validating the arguments of the constructors of `Dataset`."""

import math
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from restabench.datasets.channels import EpochAxes
from restabench.datasets.covariates import encode_covariates
from restabench.datasets.formats.trial_tables import is_running_text
from restabench.datasets.normalization import normalize_words
from restabench.datasets.source import ArrayResponses, Recording, SubjectSource
from restabench.datasets.timed_words import ParsedWords, TimedWord
from restabench.datasets.validation import check_response_size
from restabench.errors import RestabenchError, format_cause
from restabench.sampling.schemes import ScanSampling
from restabench.specs.dataset_settings import DatasetSettings
from restabench.stimuli import sentences
from restabench.stimuli.run import Run, build_trial_run

DEFAULT_DATASET_NAME = "arrays"
DEFAULT_SUBJECT_NAME = "subject"
RUN_NAME = "run"

type ResponseArrays = ArrayLike | Mapping[str, ArrayLike]


def build_settings(**values: Any) -> DatasetSettings:
    """Build settings from the keyword arguments `values`, with the checks of a card."""
    try:
        return DatasetSettings(**values)
    except ValidationError as error:
        detail = error.errors()[0]
        raise RestabenchError(
            f"{detail['loc'][0]}: {detail['msg']}, got {detail['input']!r}."
        ) from error


def convert_seconds(value: object, parameter: str) -> float:
    """Convert `value` to a finite float. `parameter` names it in the error message."""
    if not isinstance(value, Real) or not math.isfinite(value):
        raise RestabenchError(f"{parameter} must be a finite number of seconds, got {value!r}.")
    return float(value)


def convert_all_seconds(values: Iterable[float], parameter: str) -> list[float]:
    """Convert `values` to finite floats. `parameter` names them in the error message."""
    items = _convert_list(values, parameter, "numbers")
    return [convert_seconds(value, f"{parameter}[{index}]") for index, value in enumerate(items)]


def build_run_from_trials(
    texts: Iterable[str], passages: Iterable[Hashable | None] | None, parameter: str = "texts"
) -> Run:
    """Build a run from the `texts` of the trials and their labels, `passages`.

    `parameter` names `texts` in error messages.
    """
    texts = convert_strings(texts, parameter)
    if passages is None:
        if parameter == "texts" and is_running_text(texts):
            raise RestabenchError(
                "texts seem to be the words of a running text, which a model would read without "
                "context. Pass their passages, or passages=range(len(texts)) if they are unrelated."
            )
        return build_trial_run(RUN_NAME, texts)
    labels = _convert_list(passages, "passages", "labels")
    if len(labels) != len(texts):
        raise RestabenchError(
            f"passages must have one label for each of the {len(texts)} {parameter}, got "
            f"{len(labels)}."
        )
    return build_trial_run(RUN_NAME, texts, labels)


def convert_covariates(
    covariates: Mapping[str, Iterable[object]], run: Run
) -> dict[str, np.ndarray]:
    """Encode `covariates`, each with a value for every trial of `run`, as a table's columns."""
    cells = {
        name: [
            "" if value is None else str(value)
            for value in _convert_list(values, f"covariates[{name!r}]", "values")
        ]
        for name, values in covariates.items()
    }
    return encode_covariates(list(cells), {run.name: cells}, [run], "covariates")


def build_run_from_words(
    words: Iterable[str], onsets_s: Iterable[float], tr_s: float, first_scan_s: float
) -> tuple[Run, list[str]]:
    """Build the run that a table of `words` and `onsets_s` would give, and notes on it.

    Scan k starts at `first_scan_s + k * tr_s` seconds.
    """
    words = convert_strings(words, "words")
    onsets_s = convert_all_seconds(onsets_s, "onsets_s")
    if len(onsets_s) != len(words):
        raise RestabenchError(
            f"onsets_s must have one onset for each of the {len(words)} words, got {len(onsets_s)}."
        )
    entries = [TimedWord(words[i], onset_s, math.nan, (i,)) for i, onset_s in enumerate(onsets_s)]
    transcript = normalize_words(ParsedWords(entries), Path("words"))
    words, onsets_s = transcript.words, transcript.onsets_s
    sentence_ends, notes = sentences.infer_sentence_ends(RUN_NAME, words, onsets_s)
    run = Run(RUN_NAME, words, sentence_ends, ScanSampling(onsets_s, tr_s, first_scan_s))
    return run, [*transcript.notes, *notes]


def label_responses(responses: Any) -> dict[str, tuple[Any, str]]:
    """Return each subject's part of `responses`, and its name in error messages."""
    if not isinstance(responses, Mapping):
        return {DEFAULT_SUBJECT_NAME: (responses, "responses")}
    if not responses or not all(isinstance(name, str) and name for name in responses):
        raise RestabenchError(
            "responses must have at least one key, and each must be a non-empty string, got "
            f"{list(responses)!r:.80}."
        )
    return {str(name): (responses[name], f"responses[{str(name)!r}]") for name in sorted(responses)}


def build_subject_sources(responses: ResponseArrays) -> dict[str, SubjectSource]:
    """Copy `responses`, which is one array or one for each subject's name, into sources."""
    return {
        subject: build_source(convert_array(array, label), label)
        for subject, (array, label) in label_responses(responses).items()
    }


def _convert_list[Item](values: Iterable[Item], parameter: str, noun: str) -> list[Item]:
    # A set has no order, and a data frame or a mapping would give its keys.
    is_unordered = isinstance(values, set | frozenset | Mapping) or hasattr(values, "columns")
    if isinstance(values, str) or not isinstance(values, Iterable) or is_unordered:
        raise RestabenchError(f"{parameter} must be a sequence of {noun}, got {values!r:.80}.")
    return list(values)


def convert_strings(values: Iterable[str], parameter: str) -> list[str]:
    """Convert `values` to stripped, non-empty strings. `parameter` names them in errors."""
    strings = []
    for index, value in enumerate(_convert_list(values, parameter, "strings")):
        if not isinstance(value, str) or not value.strip():
            raise RestabenchError(
                f"{parameter}[{index}] must be a non-empty string, got {value!r:.80}."
            )
        strings.append(value.strip())
    if not strings:
        raise RestabenchError(f"{parameter} must not be empty.")
    return strings


def convert_array(array: ArrayLike, label: str) -> np.ndarray:
    """Copy `array`, which errors call `label`, as float32 with NaN for masked values."""
    try:
        values = np.asarray(array)
    except (TypeError, ValueError, RuntimeError) as error:
        raise RestabenchError(f"{label} is not an array ({format_cause(error)}).") from error
    check_response_size(values.shape, label)
    if values.ndim == 1:
        values = values[:, None]
    # Copy, since a later change to the caller's array would not match the hash. Other dtypes,
    # and values that overflow, are rejected by `validate_responses`.
    if values.dtype.kind in "fiu":
        with np.errstate(over="ignore"):
            values = np.array(values, np.float32, order="C")
        if np.ma.is_masked(array):
            values[np.ma.getmaskarray(array).reshape(values.shape)] = np.nan
    return values


def build_source(values: np.ndarray, label: str, axes: EpochAxes | None = None) -> SubjectSource:
    """Wrap one subject's `values`, which errors call `label`. Epochs have `axes`."""
    recording = Recording({RUN_NAME: partial(ArrayResponses, values, label)}, epoch_axes=axes)
    return SubjectSource([], lambda: recording, in_memory=True)
