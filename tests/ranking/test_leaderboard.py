from dataclasses import replace

import numpy as np
import pytest
from support.reports import make_headline_result, make_stored_table

from restabench.ranking import differences
from restabench.ranking.leaderboard import METRICS, build_leaderboard_table, build_leaderboards
from restabench.results.blocks import encode_block
from restabench.results.intervals import BlockScores
from restabench.results.scores import build_scores


def make_result(model, score=0.1, seed=0, noise=1e-5, **overrides):
    return make_headline_result(model, make_stored_table(score, noise, seed), **overrides)


def build_single_board(table, **overrides):
    (board,) = build_leaderboards([make_headline_result("m", table, **overrides)])
    return board


def test_ranks_follow_scores_of_trained_models():
    (board,) = build_leaderboards(
        [
            make_result("word-rate", 0.2, 6, role="control"),
            make_result("low", 0.05, 1),
            make_result("best", 0.1001, 2),
            make_result("close", 0.1, 3),
            make_result("noisy", 0.04, 4, noise=0.01),
            make_result("best-untrained", 0.0, 5, role="twin"),
        ]
    )
    assert [(row.model, row.rank, row.rank_low, row.rank_high) for row in board.rows] == [
        ("word-rate", None, None, None),
        ("best", 1, 1, 3),
        ("close", 2, 1, 3),
        ("low", 3, 3, 4),
        ("noisy", 4, 1, 4),
        ("best-untrained", None, None, None),
    ]
    assert board.get_row("best").tied_models == ["close", "noisy"]
    differences = board.get_row("best").differences.items()
    assert [name for name, d in differences if d.is_above_zero] == ["low", "best-untrained"]


@pytest.mark.parametrize("subject_count", [1, 8])
def test_batched_differences_match_single_ones(subject_count, monkeypatch):
    monkeypatch.setattr(differences, "_MAX_BATCH_VALUES", 1000)
    scores = {
        f"m{seed}": BlockScores.from_stored(
            make_stored_table(seed, 0.1, seed, subject_count, block_count=9 + seed % 3 // 2)
        )
        for seed in range(7)
    }
    for name in ("m0", "m1", "m3"):
        scores[name].values[0, :4] = np.nan
    actual = differences.compute_differences(scores)
    assert len(actual) == 7 * 6
    for (first, second), statistic in actual.items():
        assert statistic == pytest.approx(scores[first].compute_difference(scores[second]))


def test_baselines_are_controls_and_own_twin():
    (board,) = build_leaderboards(
        [
            make_result("a", 0.3, 1),
            make_result("a-untrained", 0.3, 2, role="twin"),
            make_result("b", 0.2, 3),
            make_result("b-untrained", 0.1, 4, role="twin"),
            make_result("c", 0.04, 5),
            make_result("word-rate", 0.05, 6, role="control"),
        ]
    )
    actual = {row.model: (row.beats_baselines, row.unbeaten_baselines) for row in board.ranked_rows}
    assert actual == {"a": (False, ["a-untrained"]), "b": (True, []), "c": (False, ["word-rate"])}


def test_checkpoints_share_one_twin():
    results = [
        make_result("step1"),
        make_result("step2"),
        make_result("step1-untrained", 0, role="twin", fingerprint="random"),
        make_result("step2-untrained", 0, role="twin", fingerprint="random"),
    ]
    (board,) = build_leaderboards(results)
    assert [row.model for row in board.baseline_rows] == ["step1-untrained"]
    assert [row.baselines for row in board.ranked_rows] == [["step1-untrained"]] * 2


@pytest.mark.parametrize(
    ("score", "p_value", "expected"),
    [(0.1, 0.5, True), (0.1, None, True), (0, 0.005, False), (-1, 0.005, False)],
)
def test_significance_follows_interval(score, p_value, expected):
    board = build_single_board(make_stored_table(score, p_value=p_value))
    assert board.rows[0].significant is expected


def test_specs_that_differ_in_metrics_share_a_board():
    residual = make_result("b", 0.2, spec="headline-residual")
    residual.provenance["spec"]["metrics"] = ["rsa_residual"]
    results = [
        make_result("a"),
        replace(make_result("a"), spec="headline-residual", provenance=residual.provenance),
        residual,
        make_result("c", spec="middle", layers=["L7"]),
    ]
    boards = build_leaderboards(results)
    assert [(board.title, [row.model for row in board.rows]) for board in boards] == [
        ("study", ["b", "a"]),
        ("study, middle", ["c"]),
    ]


@pytest.mark.parametrize(
    ("overrides", "expected_reason"),
    [
        ({"hash": "b" * 64}, "another version of the dataset"),
        ({"layers": ["L7"]}, "layers was ['L7'], and is now ['all']"),
        ({"simulated": True}, "simulated data"),
        ({"metric": "gain"}, "then ranked gain"),
        ({"method_version": 0, "day": 9}, "method version 0"),
    ],
)
def test_stale_result_is_unranked_with_reason(overrides, expected_reason):
    (board,) = build_leaderboards([make_result("old", 0.9, **overrides), make_result("new", day=2)])
    assert [row.model for row in board.rows] == ["new"]
    (unranked,) = board.unranked
    assert (unranked.model, unranked.stale) == ("old", True)
    assert expected_reason in unranked.reason


def test_newest_result_overrides_majority():
    results = [make_result("a"), make_result("b"), make_result("c", day=2, hash="b" * 64)]
    (board,) = build_leaderboards(results)
    assert [row.model for row in board.rows] == ["c"]


def test_new_fingerprint_makes_other_datasets_stale():
    old_board, new_board = build_leaderboards(
        [make_result("m"), make_result("m", day=2, dataset="tale", fingerprint="new")]
    )
    assert not old_board.rows
    assert "weights or settings of m" in old_board.unranked[0].reason
    assert new_board.rows[0].rank == 1


def test_gain_doubles_block_variance():
    table = make_stored_table(0.1, subject_count=1)
    widths = {}
    for metric in METRICS:
        score = build_single_board(table, metric=metric).rows[0].score
        widths[metric] = score.high - score.low
    assert widths["rsa_partial"] == pytest.approx(widths["rsa_lag"])
    assert widths["gain"] == pytest.approx(2**0.5 * widths["rsa_lag"])


@pytest.mark.parametrize(("metric", "ceiling_metric"), [("rsa_lag", "rsa_lag"), ("gain", "r")])
def test_ceiling_and_share_average_defined_subjects(metric, ceiling_metric):
    axes = {"subject": ["s1", "s2", "s3"]}
    scores = [
        build_scores([0.2, 0.4, np.nan], axes, "no data", metric=f"{ceiling_metric}_ceiling"),
        build_scores([1.0, 1.5, np.nan], axes, "no data", metric=f"{ceiling_metric}_share"),
    ]
    result = replace(make_result("m", metric=metric), scores=list(map(encode_block, scores)))
    (board,) = build_leaderboards([result])
    assert board.ceiling == pytest.approx(0.3)
    assert board.compute_ceiling_share(board.rows[0]) == pytest.approx(1.25)
    noise = replace(make_result("m", 0.001, noise=0.01, metric=metric), scores=result.scores)
    (board,) = build_leaderboards([noise])
    assert board.compute_ceiling_share(board.rows[0]) is None


def test_duplicate_result_counts_once():
    (board,) = build_leaderboards([make_result("m"), make_result("m")])
    assert (len(board.rows), board.unranked) == (1, [])


def test_simulated_boards_follow_real_boards():
    boards = build_leaderboards(
        [make_result("m", dataset="a", simulated=True), make_result("m", dataset="b")]
    )
    assert [(board.dataset, board.simulated) for board in boards] == [("b", False), ("a", True)]


def test_small_samples_get_caveat():
    few_subjects_board = build_single_board(make_stored_table(0.1, subject_count=4))
    few_blocks_board = build_single_board(make_stored_table(0.1, block_count=7))
    assert "hold for these subjects" in few_subjects_board.caveat
    assert "no intervals" in few_blocks_board.caveat
    assert few_blocks_board.rows[0].score.low is None
    assert build_single_board(make_stored_table(0.1)).caveat is None


def test_table_has_ranked_stale_and_undefined_rows():
    results = [
        make_result("m", day=2),
        make_result("old", hash="b"),
        make_headline_result("flat", None, day=2),
    ]
    table = build_leaderboard_table(build_leaderboards(results)).set_index("model")
    ranked_row = table.loc["m", ["rank", "value", "significant"]]
    assert ranked_row.tolist() == [1, pytest.approx(0.1), True]
    assert table["stale"].to_dict() == {"m": False, "old": True, "flat": False}
    assert table.loc["flat", "reason"] == "rsa_lag is undefined"
    assert build_leaderboard_table([]).empty
