"""Removing drift and confounds from one subject's responses in one run."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from restabench.sampling.schemes import Sampling, ScanSampling

HIGH_PASS_HZ = 0.005

# A chunk of this many values stays in the CPU cache during the several passes over it.
_VALUES_PER_CHUNK = 100_000
# A residual below this fraction of the removed signal's norm is rounding error.
_MIN_RELATIVE_RESIDUAL = 1e-4
_RANK_TOLERANCE = 1e-8

# The indices of the present rows. A slice of all rows avoids copies.
type Rows = slice | np.ndarray


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. Cleaning's matrix products are too small to gain from more."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def get_filter_tr_s(sampling: Sampling) -> float | None:
    """Return the TR to filter `sampling` with, or None if its rows are not a time series."""
    return sampling.tr_s if isinstance(sampling, ScanSampling) else None


def clean_responses(
    values: np.ndarray,
    method: str,
    tr_s: float | None,
    confounds: np.ndarray | None = None,
    is_present: np.ndarray | None = None,
) -> np.ndarray:
    """Regress out the mean, drift and confounds of each column, fitted on the present rows.

    Parameters
    ----------
    values : (row_count, column_count), float32
    method : "cosine" and "butterworth" detrend, high-pass with that filter, and z-score.
        "mean" does none of these.
    tr_s : seconds from one row to the next. None for trials, which are not detrended or filtered.
    confounds : (row_count, confound_count)
    is_present : (row_count,), false for a missing row. By default, no row is missing.

    Returns
    -------
    (row_count, column_count), float32. A missing row is NaN. In the others, a column with no
    residual variance is zero.
    """
    rows: Rows = slice(None)
    if is_present is not None and not is_present.all():
        rows = np.flatnonzero(is_present)
    regressors = []
    if tr_s is not None and method != "mean":
        if method != "cosine":
            return _clean_with_nilearn(values, method, tr_s, confounds, rows)
        # This equals `nilearn.signal.clean(filter="cosine")` to 1e-5. On 300 x 40,000 values,
        # nilearn takes 7 times the CPU time and 5 times the memory, and its import takes seconds.
        regressors.append(_build_drift_regressors(len(values), tr_s)[rows])
    if confounds is not None:
        regressors.append(confounds[rows])
    basis = _build_orthonormal_basis(len(values[rows, 0]), regressors)
    return _regress_out(values, rows, basis, standardize=method != "mean")


def _build_drift_regressors(scan_count: int, tr_s: float) -> np.ndarray:
    """Return the cosines below `HIGH_PASS_HZ` and a linear trend, as (scan_count, count)."""
    scans = np.arange(scan_count)
    max_order = min(scan_count - 1, math.floor(2 * scan_count * HIGH_PASS_HZ * tr_s))
    orders = np.arange(1, max_order + 1)
    cosines = np.cos(math.pi / scan_count * np.outer(scans + 0.5, orders))
    return np.column_stack([cosines, scans])


def _build_orthonormal_basis(row_count: int, regressors: Sequence[np.ndarray]) -> np.ndarray:
    """Return a (row_count, rank) basis of a constant and `regressors`, which may be collinear."""
    design = np.column_stack([np.ones(row_count), *(block - block[0] for block in regressors)])
    norms = np.linalg.norm(design, axis=0)
    design = design[:, norms > 0] / norms[norms > 0]
    vectors, singular_values, _ = np.linalg.svd(design, full_matrices=False)
    return vectors[:, singular_values > _RANK_TOLERANCE * singular_values[0]].astype(np.float32)


def _regress_out(
    values: np.ndarray, rows: Rows, basis: np.ndarray, standardize: bool
) -> np.ndarray:
    row_count = len(basis)
    chunk_width = max(1, _VALUES_PER_CHUNK // row_count)
    result = np.empty_like(values) if isinstance(rows, slice) else np.full_like(values, np.nan)
    for start in range(0, values.shape[1], chunk_width):
        columns = slice(start, start + chunk_width)
        chunk = values[rows, columns]
        # Subtract the first row, since a large baseline would exhaust float32's precision.
        residuals = chunk - chunk[0]
        weights = basis.T @ residuals
        residuals -= basis @ weights
        residual_energy = np.einsum("ij,ij->j", residuals, residuals)
        removed_energy = np.einsum("ij,ij->j", weights, weights)
        has_residual = residual_energy > _MIN_RELATIVE_RESIDUAL**2 * removed_energy
        scales = np.where(has_residual, 1.0, 0.0)
        if standardize:
            norms = np.sqrt(np.where(has_residual, residual_energy, 1))
            scales = scales * math.sqrt(row_count - 1) / norms
        residuals *= scales.astype(np.float32)
        result[rows, columns] = residuals
    return result


def _clean_with_nilearn(
    values: np.ndarray, method: str, tr_s: float, confounds: np.ndarray | None, rows: Rows
) -> np.ndarray:
    from nilearn import signal

    indices = np.arange(len(values))[rows]
    # Nilearn interpolates the missing rows for the filter, which needs rows on both sides.
    span = slice(indices[0], indices[-1] + 1)
    has_gaps = len(indices) < span.stop - span.start
    is_varying = np.ptp(values[rows], axis=0) > 0
    result = np.full_like(values, np.nan)
    result[rows] = 0
    result[np.ix_(indices, is_varying)] = signal.clean(
        np.nan_to_num(values[span, is_varying].astype(np.float64), copy=False),
        confounds=None if confounds is None else confounds[span].copy(),
        sample_mask=indices - span.start if has_gaps else None,
        extrapolate=False,
        high_pass=HIGH_PASS_HZ,
        t_r=tr_s,
        filter=method,
        standardize="zscore_sample",
    )
    return result
