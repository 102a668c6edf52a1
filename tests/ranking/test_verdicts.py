"""The overall index, reference results and verdicts, on simulated tables."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support.reports import make_headline_result, make_stored_table, write_results

import restabench
from restabench.cli import main
from restabench.ranking import references
from restabench.ranking.indices import INDEX_SUITES, load_index_suite
from restabench.ranking.verdicts import build_ranking
from restabench.reports.terminal import format_run_tables
from restabench.results.failures import Failure
from restabench.results.intervals import BlockScores
from restabench.results.serialization import compress_result, list_result_paths
from restabench.versions import METHOD_VERSION

SCALES = load_index_suite("overall").index.scales
DATASETS = list(SCALES)


def make_results(model, index, seed, role="model", datasets=DATASETS, **overrides):
    """Make a result on each of `datasets`, with the score that gives `index`."""
    options = {"spec": "headline-residual", "metric": "rsa_residual", **overrides}
    results = []
    for dataset in datasets:
        scale, table_seed = SCALES[dataset], [seed, DATASETS.index(dataset)]
        table = make_stored_table(scale * index / 100, scale / 200, table_seed, subject_count=1)
        results.append(make_headline_result(model, table, role, dataset=dataset, **options))
    return results


def make_run(model="mine", index=96, **overrides):
    return [
        *make_results(model, index, 1, **overrides),
        *make_results("word-rate", 1, 2, "control", **overrides | {"fingerprint": None}),
    ]


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    directory = write_results(
        tmp_path_factory.mktemp("references"),
        *make_results("best", 140, 3),
        *make_results("gpt2", 100, 4),
        *make_results("gpt2-untrained", 23, 5, "twin"),
        *make_results("glove", 63, 6),
        *make_results("word-rate", 1, 2, "control"),
    )
    for path in list_result_paths(directory):
        compress_result(path)
    return directory


@pytest.fixture(autouse=True)
def use_simulated_references(reference_directory, monkeypatch):
    monkeypatch.setattr(references, "get_reference_directory", lambda: reference_directory)


@pytest.mark.parametrize("name", INDEX_SUITES)
def test_scales_cover_suite_and_match_method_version(name):
    suite = load_index_suite(name)
    assert suite.index.method_version == METHOD_VERSION
    assert list(suite.index.scales) == [run.dataset for run in suite.runs]


def test_index_and_difference_sum_scaled_variances():
    first, second = make_results("a", 110, 1), make_results("b", 90, 2)
    (board,) = build_ranking([*first, *second]).indices
    row = board.get_row("a")

    def load_values(result):
        return np.array(result.details["tables"]["rsa_residual"]["values"])

    def compute_expected(arrays):
        table = BlockScores.from_stored(first[0].details["tables"]["rsa_residual"])
        estimates = np.array(
            [
                replace(table, values=100 * values / scale).estimate()
                for values, scale in zip(arrays, SCALES.values(), strict=True)
            ]
        )
        variances = ((estimates[:, 2] - estimates[:, 0]) / stats.t.ppf(0.975, 9)) ** 2
        degrees_of_freedom = 9 * variances.sum() ** 2 / (variances**2).sum()
        mean, error = estimates[:, 0].mean(), (variances.sum() / 25) ** 0.5
        return pytest.approx((mean, *stats.t.interval(0.95, degrees_of_freedom, mean, error)))

    assert row.score == compute_expected(map(load_values, first))
    differences = [load_values(a) - load_values(b) for a, b in zip(first, second, strict=True)]
    assert row.differences["b"] == compute_expected(differences)
    assert [part.value for part in row.parts.values()] == pytest.approx([110] * 5)


def test_verdict_places_model_among_references():
    ranking = build_ranking(make_run(index=99), reference=True)
    ((model, (line,), has_failed),) = ranking.verdicts
    _, low, high = ranking.indices[0].get_row("mine").score
    assert (model, has_failed) == ("mine", False)
    assert line == (
        f"mine: 99 ({low:.0f} to {high:.0f}), rank 3 of 4 (range 2 to 3). "
        "Not distinguishable from gpt2. Beats every baseline."
    )


def test_leaderboard_has_references_only_on_request(tmp_path):
    write_results(tmp_path, *make_run())
    assert set(restabench.leaderboard(tmp_path)["model"]) == {"mine", "word-rate"}
    table = restabench.leaderboard(tmp_path, reference=True)
    assert table["dataset"].unique().tolist() == ["overall", *sorted(DATASETS)]
    overall = table.query("dataset == 'overall'").set_index("model")
    assert overall["rank"].dropna().to_dict() == {"best": 1, "gpt2": 2, "mine": 3, "glove": 4}
    assert overall.index[~overall["is_reference"]].tolist() == ["mine", "word-rate"]
    assert overall.loc["glove", ["rank_low", "rank_high", "metric"]].tolist() == [4, 4, "index"]


def test_model_without_a_dataset_has_no_index():
    results = [*make_run(), *make_results("partial", 100, 7, datasets=DATASETS[:-1])]
    ranking = build_ranking(results)
    assert ranking.indices[0].get_row("partial") is None
    *dataset_lines, last_line = ranking.get_verdict("partial").lines
    assert last_line == f"partial: no overall index: it lacks {DATASETS[-1]}."
    assert len(dataset_lines) == 4


def test_simulated_data_give_no_index():
    assert not build_ranking(make_run(simulated=True)).indices


def test_constant_control_counts_as_zero():
    position = make_results("position", 50, 7, "control")
    position[0].details["tables"].clear()
    (board,) = build_ranking([*make_run(), *position]).indices
    assert board.get_row("position").score.value == pytest.approx(40)
    assert board.get_row("mine").baselines == ["position", "word-rate"]


def test_model_is_not_its_own_reference():
    (board,) = build_ranking(make_run("org/gpt2", 100, fingerprint="gpt2"), reference=True).indices
    assert [row.model for row in board.ranked_rows] == ["best", "org/gpt2", "glove"]


def test_other_model_with_name_of_reference_is_kept_apart():
    twin = make_results("gpt2-untrained", 5, 8, "twin", fingerprint="other twin")
    results = [*make_run("gpt2", 80, fingerprint="other"), *twin]
    (board,) = build_ranking(results, reference=True).indices
    user_row, reference_row = board.get_row("gpt2"), board.get_row("gpt2 (reference)")
    assert (user_row.is_reference, user_row.twin) == (False, "gpt2-untrained")
    assert (reference_row.is_reference, reference_row.twin) == (True, "gpt2-untrained (reference)")
    assert user_row.differences["gpt2 (reference)"].value == pytest.approx(-20)


def test_twin_is_found_by_fingerprint():
    results = make_run()
    for result in results[:5]:
        result.provenance["models"]["model"]["twin_fingerprint"] = "random"
    assert "its twin has no score" in build_ranking(results).verdicts[0].lines[0]
    results += make_results("sibling-untrained", 96, 8, "twin", fingerprint="random")
    assert "Does not beat sibling-untrained." in build_ranking(results).verdicts[0].lines[0]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"hash": "b" * 64}, "scored on another version of the dataset"),
        ({"layers": ["L7"]}, "scored with layers ['all'], not ['L7']"),
    ],
)
def test_mismatched_references_are_left_out_with_reason(overrides, reason):
    results = make_run(**overrides)
    ranking = build_ranking(results, reference=True)
    assert not any(row.is_reference for board in ranking.boards for row in board.rows)
    assert reason in format_run_tables(results, ranking, is_verbose=False)[0]


def test_failed_job_does_not_report_earlier_result():
    failure = Failure("headline-residual", DATASETS[0], "mine", "out of memory\nat line 3")
    (verdict,) = build_ranking(make_run(), failures=[failure]).verdicts
    assert verdict.lines == [f"mine: FAILED in headline-residual on {DATASETS[0]}: out of memory"]


def test_summary_is_one_board_unless_verbose():
    results = make_run()
    ranking = build_ranking(results, reference=True)
    board, hint = format_run_tables(results, ranking, is_verbose=False)
    roles = {line.split()[4]: line.split()[-1] for line in board.splitlines()[2:6]}
    assert roles == {**dict.fromkeys(["best", "gpt2", "glove"], "reference"), "mine": "model"}
    assert "-v" in hint
    assert len(format_run_tables(results, ranking, is_verbose=True)) == 1 + len(DATASETS)


def test_results_of_older_method_say_how_to_score_again(tmp_path, capsys):
    write_results(tmp_path, *make_run(datasets=DATASETS[:1], method_version=1, spec="headline"))
    assert main(["scores", str(tmp_path)]) == 0
    command = f"restabench run headline --model mine --dataset {DATASETS[0]}"
    assert (
        f"this release has {METHOD_VERSION}. Score it again: {command}" in capsys.readouterr().out
    )


def test_report_merges_directories_with_optional_references(tmp_path):
    directories = [
        str(write_results(tmp_path / name, *make_run(name, datasets=DATASETS[:1])))
        for name in ("first", "second")
    ]
    for options in ([], ["--no-reference"]):
        assert main(["report", *directories, *options]) == 0
        page = (tmp_path / "first/site/index.html").read_text()
        assert "model-second.html" in page
        assert ("glove" in page) == (not options)
