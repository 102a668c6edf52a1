"""Reuse of stored results and of their side files."""

import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from restabench.analyses import describe
from restabench.evaluate.evaluator import Evaluator
from restabench.evaluate.plan import Planner
from restabench.results.serialization import compress_result, list_result_paths, read_result
from restabench.results.side_files import find_side_files, get_side_file_directory


@dataclass
class AnalysisSpy:
    side_files: dict
    call_count: int = 0


@pytest.fixture
def analysis(monkeypatch, empty_cache):
    """Makes the `describe` analysis return `side_files`, and counts its calls."""
    spy, analyse = AnalysisSpy({"a.txt": b"a", "b.txt": b"b"}), describe.analyse

    def analyse_with_side_files(*arguments):
        spy.call_count += 1
        return analyse(*arguments)._replace(side_files=spy.side_files)

    monkeypatch.setattr(describe, "analyse", analyse_with_side_files)
    return spy


def evaluate_describe(output_directory, **options):
    """Evaluate `describe` on the demo, and return the path of the result."""
    (job,) = Planner.from_references([], ["demo"]).plan("describe")
    with closing(Evaluator([job], output_directory, "cpu", **options)) as evaluator:
        outcome = evaluator.evaluate(job)
    assert outcome.status == "passed", outcome.message
    return outcome.result_path


def read_side_files(result_path):
    paths = find_side_files(result_path, read_result(result_path))
    return {name: path.read_bytes() for name, path in paths.items()}


def test_result_is_reused_with_side_files(analysis, tmp_path, empty_cache):
    path = evaluate_describe(tmp_path)
    assert read_side_files(path) == analysis.side_files
    shutil.rmtree(empty_cache)
    assert read_side_files(evaluate_describe(tmp_path)) == analysis.side_files
    assert analysis.call_count == 1
    assert list_result_paths(tmp_path) == [path]


def test_git_ignores_side_files(analysis, tmp_path):
    evaluate_describe(tmp_path)
    assert (tmp_path / "demo/describe.files/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    "damage_file", [Path.unlink, lambda path: path.write_text("older")], ids=["missing", "modified"]
)
def test_damaged_side_file_is_ignored_and_restored(analysis, tmp_path, damage_file):
    path = evaluate_describe(tmp_path)
    damage_file(get_side_file_directory(path) / "a.txt")
    assert read_side_files(path) == {"b.txt": b"b"}
    assert read_side_files(evaluate_describe(tmp_path)) == analysis.side_files


def test_new_output_directory_is_filled_from_cache(analysis, tmp_path):
    first, second = (evaluate_describe(tmp_path / name) for name in ("first", "second"))
    assert analysis.call_count == 1
    assert first.read_bytes() == second.read_bytes()
    assert read_side_files(second) == analysis.side_files


@pytest.mark.parametrize(
    ("side_files", "expected"), [({"c.txt": b"c"}, [".gitignore", "c.txt"]), ({}, [])]
)
def test_new_result_removes_old_side_files(analysis, tmp_path, empty_cache, side_files, expected):
    path = evaluate_describe(tmp_path)
    path.write_text("{")
    shutil.rmtree(empty_cache)
    analysis.side_files = side_files
    evaluate_describe(tmp_path)
    assert sorted(file.name for file in get_side_file_directory(path).glob("*")) == expected


def test_committed_results_neither_have_nor_require_side_files(analysis, tmp_path, empty_cache):
    path = evaluate_describe(tmp_path, side_files=False)
    shutil.rmtree(empty_cache)
    evaluate_describe(tmp_path, side_files=False)
    compress_result(path)
    assert evaluate_describe(tmp_path).suffix == ".gz"
    assert analysis.call_count == 1
    assert not get_side_file_directory(path).exists()


def test_side_file_name_with_directory_is_rejected(analysis, tmp_path):
    analysis.side_files = {"../a.txt": b"a"}
    with pytest.raises(AssertionError, match=r"ValueError: .*plain file name"):
        evaluate_describe(tmp_path / "out")
    assert not (tmp_path / "out").exists()
