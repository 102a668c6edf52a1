import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.reports import make_stored_table

from restabench.results.intervals import BlockScores


def make_block_scores(score, **options):
    return BlockScores.from_stored(make_stored_table(score, **options))


def compute_reference_interval(values, blocks, weights):
    """Evaluate the formula of the manual with explicit loops."""
    subject_count, block_count = len(values), len({block for cell in blocks for block in cell})
    score = np.nansum(values)
    residuals = np.zeros_like(values)
    for subject, row in enumerate(values):
        is_defined = ~np.isnan(row)
        shares = weights[is_defined] / weights[is_defined].sum() / subject_count
        residuals[subject, is_defined] = row[is_defined] - score * shares

    def compute_block_variance(cell_residuals):
        cells = list(zip(cell_residuals, blocks, strict=True))
        block_squares = sum(
            sum(residual for residual, cell in cells if block in cell) ** 2
            for block in range(block_count)
        )
        double_counted = sum(residual**2 for residual, cell in cells if cell[0] != cell[1])
        variance = max(block_squares - double_counted, (cell_residuals**2).sum())
        return variance * block_count / (block_count - 4)

    block_variance = compute_block_variance(residuals.sum(0))
    if subject_count < 5:
        return stats.t.interval(0.95, block_count - 1, score, block_variance**0.5)
    subject_variance = (residuals.sum(1) ** 2).sum() * subject_count / (subject_count - 1)
    interaction_variance = sum(map(compute_block_variance, residuals))
    variance = max(
        subject_variance + block_variance - interaction_variance, subject_variance, block_variance
    )
    return stats.t.interval(0.95, min(subject_count, block_count) - 1, score, variance**0.5)


@given(st.integers(1, 12), st.integers(8, 14), st.integers(0, 99), st.booleans(), st.booleans())
def test_interval_matches_reference(subject_count, block_count, seed, has_gaps, has_shared_errors):
    rng = np.random.default_rng(seed)
    blocks = make_block_scores(0, block_count=block_count).blocks
    values = rng.normal(0.1, 1, (subject_count, len(blocks)))
    if has_shared_errors:
        values += rng.standard_normal(block_count)[blocks].sum(1)
        values += rng.normal(size=(subject_count, 1))
    if has_gaps:
        values[1:2, : len(blocks) // 2] = np.nan
    weights = rng.uniform(1, 2, len(blocks))
    value, *interval = BlockScores(values, blocks, weights).estimate()
    assert value == pytest.approx(np.nansum(values))
    assert interval == pytest.approx(compute_reference_interval(values, blocks.tolist(), weights))


def test_interval_requires_eight_blocks():
    estimate = make_block_scores(0.1, block_count=7).estimate()
    assert estimate == (pytest.approx(0.1), None, None)
    assert not estimate.is_above_zero
    assert make_block_scores(0.1, block_count=8).estimate().is_above_zero


def test_paired_difference_cancels_shared_errors():
    higher, lower = make_block_scores(0.11, noise=0.01), make_block_scores(0.1, noise=0.01)
    assert higher.estimate().low < lower.estimate().value
    difference = higher.compute_difference(lower).estimate()
    assert difference.is_above_zero
    assert lower.compute_difference(higher).estimate() == pytest.approx(difference.negate())


def test_difference_has_no_interval_when_subjects_differ():
    higher, lower = make_block_scores(9, subject_count=9), make_block_scores(8, subject_count=8)
    assert higher.compute_difference(lower).estimate() == (pytest.approx(1), None, None)
