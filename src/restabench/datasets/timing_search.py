"""Searching for the lag and the TR at which the word rate best predicts a run's responses.

The responses are reduced to a few principal components over time. Each candidate resamples the
smoothed word rate at its scan times, and scores the variance that the components explain in it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restabench.sampling.schemes import ScanSampling

# The lags at which a response can peak, from an instant one to a slow haemodynamic one.
PLAUSIBLE_LAGS_S = (-1.0, 9.0)
MAX_DURATION_S = 900.0
MIN_SCAN_COUNT = 60

_LAGS_S = np.arange(-30.0, 41.0)
_MAX_TR_RATIO = 1.55
# Between two candidate TRs, the last scan moves by this much.
_TR_STEP_DRIFT_S = 1.5
_GRID_STEP_S = 0.1
# The standard deviation of a Gaussian as wide as the haemodynamic response.
_KERNEL_WIDTH_S = 1.8
_DRIFT_PERIOD_S = 100.0
_COMPONENT_COUNTS = (1, 4, 12)
_MIN_SCANS_PER_COMPONENT = 15
# Motion spikes and the scanner's start must not decide the fit.
_MAX_STANDARD_SCORE = 3.0


class TimingFit(NamedTuple):
    """The best candidate, and the evidence for it. Each `*z` is a z score against no relation.

    lag_s : seconds from a word to the peak of its response, given the first scan's time
    tr_s : seconds from one scan to the next
    z : the evidence for `lag_s` and `tr_s`
    min_half_z : the same in the half of the run in which it is weaker
    card_z : the best evidence at the stated TR and a lag in `PLAUSIBLE_LAGS_S`
    """

    lag_s: float
    tr_s: float
    z: float
    min_half_z: float
    card_z: float


def fit_timing(responses: np.ndarray, sampling: ScanSampling) -> TimingFit | None:
    """Find the lag and the TR at which the word rate best predicts `responses`.

    Parameters
    ----------
    responses : (scan_count, column_count), centered and on one scale. A missing value is NaN.
    sampling : the onsets of the words, and the stated times of the scans

    Returns None if there are too few scans, or the responses or the word rate are constant.
    """
    is_present = ~np.isnan(responses).all(axis=1)
    scans = np.flatnonzero(is_present[1:] & is_present[:-1]) + 1
    if len(scans) < MIN_SCAN_COUNT:
        return None
    design = _Design(np.nan_to_num(responses), scans, sampling)
    if not design.counts:
        return None
    tr_values_s = _list_trs_s(sampling.tr_s, len(responses))
    fractions = np.stack([design.compute_explained_fractions(tr_s) for tr_s in tr_values_s])
    if not fractions.any():
        return None
    # Nearly all candidates are wrong, so their mean gives the effective number of scans.
    null_means = np.maximum(fractions.mean(axis=(0, 1)), np.array(design.counts) / len(scans))
    z_scores = _convert_to_z(fractions.max(axis=1), design.counts, null_means)
    stated_index = len(tr_values_s) // 2
    z_by_tr = z_scores.max(axis=1)
    # Another TR has many more chances to fit by accident, so it must fit clearly better.
    is_stated_best = z_by_tr[stated_index] >= z_by_tr.max() - 1
    tr_index = stated_index if is_stated_best else int(z_by_tr.argmax())
    count_index = int(z_scores[tr_index].argmax())
    lag_s = _LAGS_S[fractions[tr_index, :, count_index].argmax()]
    is_plausible = (PLAUSIBLE_LAGS_S[0] <= _LAGS_S) & (PLAUSIBLE_LAGS_S[1] >= _LAGS_S)
    card_fractions = fractions[stated_index, is_plausible].max(axis=0)
    tr_s = float(tr_values_s[tr_index])
    return TimingFit(
        lag_s=float(lag_s),
        tr_s=tr_s,
        z=float(z_by_tr[tr_index]),
        min_half_z=design.compute_min_half_z(tr_s, lag_s, count_index, null_means[count_index]),
        card_z=float(_convert_to_z(card_fractions, design.counts, null_means).max()),
    )


class _Design:
    """The prewhitened components of `responses` at `scans`, and the word rate of `sampling`."""

    def __init__(self, responses: np.ndarray, scans: np.ndarray, sampling: ScanSampling) -> None:
        self._scans, self._sampling, self._scan_count = scans, sampling, len(responses)
        max_count = min(_COMPONENT_COUNTS[-1], len(scans) // _MIN_SCANS_PER_COMPONENT)
        components = _compute_components(responses, max_count)
        self.counts = sorted({min(n, components.shape[1]) for n in _COMPONENT_COUNTS} - {0})
        if not self.counts:
            return
        previous, current = components[scans - 1], components[scans]
        self._autocorrelation = np.float32(max(0, np.sum(previous * current) / np.sum(previous**2)))
        components = current - self._autocorrelation * previous
        limits = _MAX_STANDARD_SCORE * components.std(axis=0)
        drift_orders = np.arange(1 + int(2 * len(responses) * sampling.tr_s / _DRIFT_PERIOD_S))
        drifts = np.cos(np.pi / len(responses) * np.outer(scans + 0.5, drift_orders))
        basis = np.linalg.qr(np.column_stack([drifts, components.clip(-limits, limits)]))[0]
        self._drifts, self._components = np.hsplit(basis.astype(np.float32), [len(drift_orders)])
        self._grid_start_s, self._word_rate = _compute_word_rate(sampling, len(responses))

    def compute_explained_fractions(self, tr_s: float) -> np.ndarray:
        """Return the R² of the word rate at `tr_s`, as (lag_count, len(counts))."""
        regressors = self._build_regressors(tr_s, _LAGS_S)
        explained = np.cumsum((regressors @ self._components) ** 2, axis=1)
        return explained[:, np.array(self.counts) - 1]

    def compute_min_half_z(
        self, tr_s: float, lag_s: float, count_index: int, null_mean: float
    ) -> float:
        """Fit the components to the word rate in each half, and test the fit in the other."""
        count = self.counts[count_index]
        (regressor,) = self._build_regressors(tr_s, np.array([lag_s]))
        regressors = np.array_split(regressor, 2)
        components = np.array_split(self._components[:, :count], 2)
        z_scores = []
        for train, test in ((0, 1), (1, 0)):
            prediction = components[test] @ (regressors[train] @ components[train])
            norm = np.linalg.norm(prediction) * np.linalg.norm(regressors[test])
            correlation = prediction @ regressors[test] / norm if norm else 0
            z_scores.append(correlation * np.sqrt(count / null_mean / 2))
        return float(min(z_scores))

    def _build_regressors(self, tr_s: float, lags_s: np.ndarray) -> np.ndarray:
        """Return the prewhitened word rate with unit norm, as (lag_count, len(scans))."""
        # A scan's words are those from its start to its end, so its time is its middle.
        times_s = self._sampling.first_scan_s + (np.arange(self._scan_count) + 0.5) * tr_s
        scan_indices = np.round((times_s - self._grid_start_s) / _GRID_STEP_S).astype(np.intp)
        lag_steps = np.round(lags_s / _GRID_STEP_S).astype(np.intp)
        rates = self._word_rate.take(scan_indices - lag_steps[:, None], mode="clip")
        regressors = rates[:, self._scans] - self._autocorrelation * rates[:, self._scans - 1]
        regressors -= (regressors @ self._drifts) @ self._drifts.T
        return regressors / np.maximum(np.linalg.norm(regressors, axis=1, keepdims=True), 1e-3)


def _compute_components(responses: np.ndarray, max_count: int) -> np.ndarray:
    """Return the leading left singular vectors of `responses`, by a randomized SVD."""
    basis = np.random.default_rng(0).standard_normal((len(responses), 2 * max_count), np.float32)
    for _ in range(4):
        basis = np.linalg.qr(responses @ (responses.T @ basis))[0]
    vectors, singular_values, _ = np.linalg.svd(basis.T @ responses, full_matrices=False)
    return (basis @ vectors)[:, singular_values > 1e-3 * singular_values[0]][:, :max_count]


def _compute_word_rate(sampling: ScanSampling, scan_count: int) -> tuple[float, np.ndarray]:
    """Return the start of a fine grid of times, and the smoothed word rate on it."""
    margin_s = np.abs(_LAGS_S).max() + 4 * _KERNEL_WIDTH_S
    start_s = sampling.first_scan_s - margin_s
    step_count = int((scan_count * sampling.tr_s * _MAX_TR_RATIO + 2 * margin_s) / _GRID_STEP_S)
    grid_range_s = (start_s, start_s + step_count * _GRID_STEP_S)
    counts, _ = np.histogram(sampling.onsets_s, step_count, grid_range_s)
    radius = round(4 * _KERNEL_WIDTH_S / _GRID_STEP_S)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) * _GRID_STEP_S / _KERNEL_WIDTH_S) ** 2)
    return start_s, np.convolve(counts, kernel, "same").astype(np.float32)


def _list_trs_s(stated_tr_s: float, scan_count: int) -> np.ndarray:
    """List the candidate TRs. The stated one is in the middle."""
    log_step = _TR_STEP_DRIFT_S / (scan_count * stated_tr_s)
    step_count = int(np.log(_MAX_TR_RATIO) / log_step)
    return stated_tr_s * np.exp(np.arange(-step_count, step_count + 1) * log_step)


def _convert_to_z(fractions: np.ndarray, counts: Sequence[int], means: np.ndarray) -> np.ndarray:
    """Convert R² `fractions`, (..., len(counts)), whose null `means` are known, to z scores."""
    # The likelihood ratio is chi-squared, so its square root is near normal, with a lighter tail.
    degrees = np.array(counts)
    ratios = -np.maximum(degrees / means - degrees / 2 - 1, 0) * np.log1p(-fractions.clip(0, 0.999))
    return np.sqrt(ratios) - np.sqrt(degrees - 0.5)
