import numpy as np
import pytest
from nilearn import signal

from restabench.datasets.cleaning import clean_responses


@pytest.mark.parametrize(("scan_count", "tr_s"), [(362, 2.0), (60, 1.0), (2000, 1.5)])
def test_cosine_cleaning_matches_nilearn(scan_count, tr_s):
    random_walks = np.random.default_rng(0).normal(size=(scan_count, 600)).cumsum(axis=0)
    values = (900 + random_walks).astype(np.float32)
    expected = signal.clean(
        values.astype(np.float64),
        detrend=True,
        t_r=tr_s,
        high_pass=0.005,
        filter="cosine",
        standardize="zscore_sample",
    )
    np.testing.assert_allclose(clean_responses(values, "cosine", tr_s), expected, atol=1e-4)


def test_constant_and_linear_columns_become_zeros():
    values = np.column_stack([np.full(100, 0.1), np.linspace(5, 9, 100)]).astype(np.float32)
    assert not clean_responses(values, "cosine", 2.0).any()
    assert clean_responses(values, "mean", 2.0).any(axis=0).tolist() == [False, True]


def test_cleaning_is_scale_invariant():
    values = np.random.default_rng(0).standard_normal((100, 3), np.float32)
    actual = clean_responses(values * np.float32(1e-13), "cosine", 2.0)
    np.testing.assert_allclose(actual, clean_responses(values, "cosine", 2.0), atol=1e-5)
