import numpy as np
import pandas as pd
import pytest
from nilearn import signal
from scipy.stats import zscore
from support import lab
from support.published import get_demo_words

from restabench.datasets.cleaning import clean_responses
from restabench.datasets.dataset import Dataset
from restabench.errors import RestabenchError

TEXTS = [f"Sentence number {index}." for index in range(104)]
MISSING_ROWS = [0, 1, 30, 31, 32, 70, 103]
IS_PRESENT = ~np.isin(np.arange(104), MISSING_ROWS)


def generate_responses(missing_rows=MISSING_ROWS):
    values = np.random.default_rng(0).normal(100, 5, size=(104, 6)).astype(np.float32)
    values[missing_rows] = np.nan
    return values


def test_drift_and_confounds_are_fitted_on_present_rows():
    values, confounds = generate_responses(), np.random.default_rng(1).normal(size=(104, 2))
    scans = np.arange(104)
    cosines = np.cos(np.pi / 104 * np.outer(scans + 0.5, [0, 1, 2]))
    design = np.column_stack([cosines, scans, confounds])[IS_PRESENT]
    residuals = values[IS_PRESENT] - design @ np.linalg.lstsq(design, values[IS_PRESENT])[0]
    actual = clean_responses(values, "cosine", 2.0, confounds, IS_PRESENT)
    np.testing.assert_allclose(actual[IS_PRESENT], zscore(residuals, ddof=1), atol=1e-4)
    assert np.isnan(actual[MISSING_ROWS]).all()


def test_butterworth_matches_nilearn_censoring():
    complete = generate_responses([])[2:103].astype(np.float64)
    options = {"high_pass": 0.005, "t_r": 2.0, "standardize": "zscore_sample"}
    sample_mask = np.flatnonzero(IS_PRESENT) - 2
    expected = signal.clean(complete, sample_mask=sample_mask, extrapolate=False, **options)
    actual = clean_responses(generate_responses(), "butterworth", 2.0, None, IS_PRESENT)
    np.testing.assert_allclose(actual[IS_PRESENT], expected, atol=1e-4)
    assert np.isnan(actual[MISSING_ROWS]).all()


def test_trials_are_z_scored_over_present_rows():
    values = generate_responses()
    values[:, 2] = np.nan
    dataset = Dataset.from_trials(TEXTS, values)
    actual = dataset.load_responses(dataset.subjects[0], dataset.runs[0], "cosine")
    expected = np.nan_to_num(zscore(values[IS_PRESENT], ddof=1))
    np.testing.assert_allclose(actual[IS_PRESENT], expected, atol=1e-4)
    assert np.isnan(actual[MISSING_ROWS]).all()
    assert "has 1 columns that are NaN" in dataset.response_notes[0]
    assert "97 responses, and 7 are missing" in dataset.response_notes[1]


def test_card_and_arrays_agree_on_missing_scans(study):
    (study / "s2.npy").unlink()
    np.save("s1.npy", generate_responses())
    lab.write_and_load_dataset(study, {"name": "run"})
    cached = lab.write_and_load_dataset(study, {"name": "run"})
    words, responses = get_demo_words(400), {"s1": generate_responses()}
    arrays = Dataset.from_timecourse(words, np.arange(400) / 2, responses, 2.0)
    assert cached.content_hash == arrays.content_hash
    loaded = []
    for dataset in (cached, arrays):
        subject, run = dataset.subjects[0], dataset.runs[0]
        np.testing.assert_array_equal(dataset.get_present_rows(subject, run), IS_PRESENT)
        assert dataset.get_covariates(run).shape == (104, 0)
        loaded.append(dataset.load_responses(subject, run, "cosine"))
    np.testing.assert_array_equal(*loaded)


def test_hash_depends_on_missing_rows_and_covariates_only():
    def compute_hash(values, **options):
        return Dataset.from_trials(TEXTS, values, **options).content_hash

    values, zeros = generate_responses(), np.nan_to_num(generate_responses())
    hashes = [
        compute_hash(values),
        compute_hash(zeros),
        compute_hash(np.roll(values, 1, axis=0)),
        compute_hash(values, covariates={"a": range(104)}),
        compute_hash(values, covariates={"a": range(1, 105)}),
    ]
    assert len(set(hashes)) == len(hashes)
    assert compute_hash(np.where(np.isnan(values), -np.nan, values)) == hashes[0]


def test_subject_without_two_present_rows_is_excluded():
    responses = {"a": generate_responses(), "b": generate_responses(range(1, 104))}
    responses["c"] = generate_responses(range(104))
    assert [subject.name for subject in Dataset.from_trials(TEXTS, responses).subjects] == ["a"]


def test_partly_missing_row_is_rejected():
    values = generate_responses()
    values[50, 3] = np.nan
    with pytest.raises(RestabenchError, match=r"row 50, column 3 .* 1 values in total"):
        Dataset.from_trials(TEXTS, values)


def test_categories_have_same_columns_in_every_run(study):
    for name, conditions in {"a": ["x", "y"], "b": ["y", "z"]}.items():
        table = pd.DataFrame({"text": TEXTS, "Length (s)": 0.5, "condition": conditions * 52})
        table.to_csv(f"{name}.csv", index=False)
    runs = [
        {"name": name, "words": f"{name}.csv", "responses": f"s{index}.npy"}
        for index, name in enumerate("ab", 1)
    ]
    dataset = lab.write_and_load_dataset(
        study, kind="trials", tr_s=None, runs=runs, covariates=["condition", "Length (s)"]
    )
    actual = [dataset.get_covariates(run)[:2].tolist() for run in dataset.runs]
    assert actual == [[[1, 0, 0, 0.5], [0, 1, 0, 0.5]], [[0, 1, 0, 0.5], [0, 0, 1, 0.5]]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0] * 103 + [np.nan], "is 'nan' in trial 104"),
        ([*range(103), "1O3"], "numeric, except for '1O3'"),
        (["950", "1,200"] * 52, "thousands separator"),
        (["950.5", "1,200.5"] * 52, "numeric, except for '1,200.5'"),
        ([1, 2], "2 values for 104 trials"),
    ],
)
def test_invalid_covariate_errors(values, message):
    with pytest.raises(RestabenchError, match=message):
        Dataset.from_trials(TEXTS, generate_responses(), covariates={"rating": values})


def test_constructor_keywords_reach_settings():
    dataset = Dataset.from_trials(TEXTS, generate_responses(), language="de", simulated=True)
    assert (dataset.settings.language, dataset.settings.simulated) == ("de", True)
