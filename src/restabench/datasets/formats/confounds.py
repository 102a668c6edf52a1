"""Tables of confounds, such as those of fMRIPrep or SPM."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from restabench.datasets.formats.matrices import read_matrix
from restabench.errors import RestabenchError, format_suggestion
from restabench.io.tables import normalize_column_name
from restabench.paths import format_path

# nilearn's basic `motion` and `wm_csf` strategies. fMRIPrep writes hundreds of columns, and
# regressing out all of them would leave no signal.
_MOTION_COLUMNS = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
_TISSUE_COLUMNS = ("csf", "white_matter")
_COMPCOR_COLUMN = re.compile(r"[atcw]_comp_cor_\d+|edge_comp_\d+")
_COSINE_COLUMN = re.compile(r"cosine_?\d+")
_NON_STEADY_COLUMN = re.compile(r"non_?steady_?state_?outlier_?\d+")


class Confounds(NamedTuple):
    """The confounds of one run.

    values : (scan_count, confound_count)
    is_censored : (scan_count,), whether fMRIPrep marks the scan as not in steady state
    """

    values: np.ndarray
    is_censored: np.ndarray


def read_confounds(
    path: Path, column_patterns: Sequence[str] | None, scan_count: int, responses_path: Path
) -> Confounds:
    """Read the confounds of one run.

    Parameters
    ----------
    path : a table with one row per scan
    column_patterns : glob patterns of the columns to use. None selects the motion and tissue
        columns of an fMRIPrep table, and every column of any other table.
    scan_count : the expected row count
    responses_path : the file of the run's responses, for error messages
    """
    values, header = read_matrix(path)
    if len(values) != scan_count:
        raise RestabenchError(
            f"{format_path(path)}: it has {len(values)} rows, but {responses_path.name} has "
            f"{scan_count} scans. Check that they belong to the same run."
        )
    names = [normalize_column_name(name) for name in header or ()]
    flag_columns = [i for i, name in enumerate(names) if _NON_STEADY_COLUMN.fullmatch(name)]
    is_censored = (values[:, flag_columns] > 0).any(axis=1)
    if column_patterns is None and set(_MOTION_COLUMNS).issubset(names):
        column_patterns = [*_MOTION_COLUMNS, *(name for name in _TISSUE_COLUMNS if name in names)]
    if column_patterns:
        values = values[:, _match_columns(names, column_patterns, path)]
    if 2 * values.shape[1] > scan_count:
        raise RestabenchError(
            f"{format_path(path)}: {values.shape[1]} confounds are too many for {scan_count} "
            f"scans. Select at most {scan_count // 2} in 'confound_columns'."
        )
    # Derivatives are undefined at the first scan. Like nilearn, use the second scan's value.
    values[0] = np.where(np.isnan(values[0]), values[1], values[0])
    values[is_censored] = np.nan_to_num(values[is_censored], posinf=0, neginf=0)
    invalid_scans = np.flatnonzero(~np.isfinite(values).all(axis=1))
    if len(invalid_scans):
        raise RestabenchError(
            f"{format_path(path)}: a confound has no value at scan {invalid_scans[0]} (from 0). "
            "Fill it in, or select other 'confound_columns'."
        )
    return Confounds(values, is_censored)


def _match_columns(names: Sequence[str], patterns: Sequence[str], path: Path) -> list[int]:
    """Return indices sorted by name, so that the order in the file does not affect the hash."""
    selected: set[int] = set()
    for pattern in patterns:
        matches = [i for i, name in enumerate(names) if fnmatchcase(name, pattern.lower())]
        if not matches:
            hint = format_suggestion(pattern, names)
            raise RestabenchError(f"{format_path(path)}: it has no column {pattern!r}. {hint}")
        selected.update(matches)
    # fMRIPrep computes CompCor after a high-pass, so its components need the same filter.
    if any(_COMPCOR_COLUMN.fullmatch(names[index]) for index in selected):
        selected.update(i for i, name in enumerate(names) if _COSINE_COLUMN.fullmatch(name))
    return sorted(selected, key=lambda index: names[index])
