"""Covariates: columns of a trial table that enter the nuisance."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from restabench.errors import RestabenchError
from restabench.io.tables import find_grouped_number, parse_number
from restabench.stimuli.run import Run

MAX_CATEGORIES = 200
MISSING_CELLS = frozenset({"", ".", "-", "na", "n/a", "#n/a", "nan", "null", "<na>"})

# A column with more distinct values than this, most of them numbers, is not categorical.
_MAX_MIXED_CATEGORIES = 10
_MALFORMED_NUMBER = re.compile(r"-?\d[\d.,'\s]*")

# For each covariate's name, one cell for each trial of a run.
type CovariateCells = Mapping[str, Sequence[str]]


def encode_covariates(
    names: Sequence[str], cells: Mapping[str, CovariateCells], runs: Sequence[Run], origin: str
) -> dict[str, np.ndarray]:
    """Convert covariates to numbers. A column of text gets an indicator for each category.

    Parameters
    ----------
    names : the covariates to encode
    cells : for each run's name, the cells of its covariates
    runs : runs of trials
    origin : the dataset's name in error messages

    Returns
    -------
    For each run's name, (trial_count, covariate_count). The columns are the same in all runs.
    """
    if not names:
        return {}
    blocks = []
    for name in names:
        column: list[str] = []
        for run in runs:
            run_cells = cells.get(run.name, {}).get(name)
            _check_cells(run_cells, name, run, origin)
            column += run_cells or []
        blocks.append(_encode_column(column, f"{origin}: covariate {name!r}"))
    boundaries = np.cumsum([len(run.units) for run in runs])[:-1]
    parts = np.split(np.column_stack(blocks), boundaries)
    return {run.name: part for run, part in zip(runs, parts, strict=True)}


def _check_cells(cells: Sequence[str] | None, name: str, run: Run, origin: str) -> None:
    prefix = f"{origin}: run {run.name!r}: covariate {name!r}"
    if cells is None:
        raise RestabenchError(f"{prefix} does not exist. Remove it from 'covariates'.")
    if len(cells) != len(run.units):
        raise RestabenchError(
            f"{prefix} has {len(cells)} values for {len(run.units)} trials. Give one for each."
        )
    for index, cell in enumerate(cells):
        if cell.lower() in MISSING_CELLS:
            raise RestabenchError(
                f"{prefix} is {cell!r} in trial {index + 1}. Give every trial a value."
            )


def _encode_column(cells: Sequence[str], label: str) -> np.ndarray:
    categories, indices = np.unique(cells, return_inverse=True)
    numbers = {cell: parse_number(cell) for cell in categories.tolist()}
    texts = [cell for cell, value in numbers.items() if value is None or not math.isfinite(value)]
    if not texts:
        if (index := find_grouped_number(cells)) is not None:
            raise RestabenchError(
                f"{label} has {cells[index]!r}, which may have a thousands separator. "
                "Save the column without one."
            )
        return np.array(list(numbers.values()))[indices, None]
    is_mostly_numeric = 2 * len(texts) < len(categories) and len(categories) > _MAX_MIXED_CATEGORIES
    if is_mostly_numeric or all(map(_MALFORMED_NUMBER.fullmatch, texts)):
        raise RestabenchError(
            f"{label} is numeric, except for {texts[0]!r:.60}. Give plain numbers, or make every "
            "category a word."
        )
    if len(categories) > MAX_CATEGORIES:
        raise RestabenchError(
            f"{label} has {len(categories):,} categories, and the limit is {MAX_CATEGORIES}. "
            "Merge some, or remove it from 'covariates'."
        )
    return np.eye(len(categories))[indices]
