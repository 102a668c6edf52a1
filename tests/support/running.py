"""A fast spec for end-to-end tests, and comparisons of stored scores."""

import pandas as pd

import restabench

QUICK_SPEC = "kind: alignment\ndatasets: [demo]\ndelays_s: [0, 4, 8]\nmetrics: [rsa_lag]\n"


def load_sorted_scores(output_directory):
    scores = restabench.load_scores(output_directory)
    labels = [column for column in scores if column != "value"]
    return scores.sort_values(labels, key=lambda column: column.astype(str), ignore_index=True)


def assert_same_scores(actual_directory, expected_directory, atol=2e-6):
    actual, expected = load_sorted_scores(actual_directory), load_sorted_scores(expected_directory)
    pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=atol)
