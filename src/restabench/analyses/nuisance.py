"""The trivial predictors that `rsa_residual` and `r_partial` remove from both sides."""

import functools

import numpy as np

from restabench.analyses.specs import ENCODING_DELAYS_S
from restabench.stimuli.frequencies import compute_zipf_frequencies
from restabench.stimuli.run import Run

# The time constants of the transient at the start of a run.
ONSET_TIME_CONSTANTS_S = (4.0, 16.0, 64.0)
# In steps of 1 s, so that every scan in this range has a regressor unless the TR is shorter.
_WORD_RATE_LAGS_S = range(2, 11)


def get_design_delays(run: Run) -> list[int]:
    """Return the delays of the design for `run`, in rows. For trials, that is only 0."""
    delays_s = run.sampling.resolve_delays(ENCODING_DELAYS_S)
    return sorted({round(run.sampling.get_row_offset(delay_s)) for delay_s in delays_s})


def has_word_rows(run: Run) -> bool:
    """Return whether `run` consists of trials of one word each."""
    return not run.sampling.has_delays and len(run.units) == len(run.words)


def build_nuisance(run: Run, row_count: int, language: str, earlier_word_count: int) -> np.ndarray:
    """Build the regressors that follow from the text and timing of `run`, with an intercept.

    Parameters
    ----------
    run : the words and their rows
    row_count : the number of recorded rows
    language : of the word frequencies. If it is unknown, their regressors are zero.
    earlier_word_count : how many preceding rows also give their length and frequency

    Returns
    -------
    (row_count, regressor_count)
    """
    if run.sampling.has_delays:
        regressors = _build_scan_regressors(run, row_count, language)
    else:
        regressors = _build_trial_regressors(run, language, earlier_word_count)[:row_count]
    return np.column_stack([np.ones(row_count), regressors])


def describe_unknown_language(language: str) -> list[str]:
    """Return a note if there are no word frequencies for `language`, and otherwise nothing."""
    if compute_zipf_frequencies(["a"], language) is not None:
        return []
    return [
        f"wordfreq has no word list or no tokenizer for the language {language!r}, so word "
        "frequency is not regressed out. Chinese, Japanese and Korean need `wordfreq[cjk]`."
    ]


@functools.lru_cache(maxsize=256)
def _describe_units(run: Run, language: str) -> np.ndarray:
    """Return the words, letters and summed Zipf frequency of each unit: (unit_count, 3)."""
    frequencies = compute_zipf_frequencies(run.words, language)
    if frequencies is None:
        frequencies = np.zeros(len(run.words))
    sums = np.add.reduceat(frequencies, [unit.start for unit in run.units])
    return np.column_stack([[run.word_rates[unit.row] for unit in run.units], sums])


def _build_scan_regressors(run: Run, row_count: int, language: str) -> np.ndarray:
    times_s = np.arange(row_count) * run.sampling.row_duration_s
    regressors = [np.exp(-times_s[:, None] / ONSET_TIME_CONSTANTS_S)]
    by_unit = np.column_stack([np.ones(len(run.units)), _describe_units(run, language)])
    unit_rows = np.array([unit.row for unit in run.units])
    lags = {round(run.sampling.get_row_offset(lag_s)) for lag_s in _WORD_RATE_LAGS_S}
    # The `word-rate` control also counts the scan before its unit.
    lags |= {delay + 1 for delay in get_design_delays(run)}
    for lag in sorted(lags):
        lagged = np.zeros((row_count, by_unit.shape[1]))
        is_recorded = (unit_rows + lag >= 0) & (unit_rows + lag < row_count)
        lagged[unit_rows[is_recorded] + lag] = by_unit[is_recorded]
        regressors.append(lagged)
    return np.hstack(regressors)


def _build_trial_regressors(run: Run, language: str, earlier_word_count: int) -> np.ndarray:
    by_unit = _describe_units(run, language)
    indices = np.arange(len(by_unit)) - run.passage_starts
    is_first = indices == 0
    regressors = [by_unit, indices, is_first, np.roll(is_first, -1)]
    for distance in range(1, earlier_word_count + 1):
        regressors.append(np.roll(by_unit, distance, 0) * (indices >= distance)[:, None])
    return np.column_stack(regressors)
