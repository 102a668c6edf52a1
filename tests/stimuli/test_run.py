import pytest

from restabench.errors import RestabenchError
from restabench.stimuli.run import build_trial_run


def test_units_group_words_by_onset_scan(make_run):
    run = make_run("a b c d e", [9.9, 10, 11.99, 12, 17], first_scan_s=10)
    assert run.units == [(-1, 0, 1), (0, 1, 3), (1, 3, 4), (3, 4, 5)]


def test_onset_at_scan_boundary_is_not_rounded_down(make_run):
    run = make_run("a b c", [0.7, 2.1, 4.9], tr_s=0.7)
    assert [unit.row for unit in run.units] == [1, 3, 7]


def test_word_rates_ignore_punctuation(make_run):
    assert make_run("“Don't,” she said. +").word_rates == {0: (2, 7), 1: (2, 4)}


def test_trial_run_has_passages_and_one_unit_per_trial():
    run = build_trial_run("rows", ["A b.", "C d.", "E f.", "G.", "H."], ["x", "x", "y", None, None])
    assert run.sampling.passages == [0, 0, 1, 2, 3]
    assert [unit.row for unit in run.units] == [0, 1, 2, 3, 4]


def test_trial_annotations_become_segments():
    run = build_trial_run("rows", ["a b", "c d", "e f"], [0, 0, 0], {"odd": [False, True, False]})
    assert run.segments["odd"] == [False, True, False]


def test_invalid_trial_error_names_row():
    with pytest.raises(RestabenchError, match="row 2 has no text"):
        build_trial_run("rows", ["a", " "])
    with pytest.raises(RestabenchError, match="row 3 goes back to passage 'x'"):
        build_trial_run("rows", ["a", "b", "c"], ["x", "y", "x"])
