"""Recovery from corrupt files, write failures and cache eviction."""

import errno
import os
import resource
import shutil
from contextlib import contextmanager

import pytest
from support.running import QUICK_SPEC, assert_same_scores

from restabench.cli import main
from restabench.io import cache
from restabench.results.serialization import list_result_paths


@pytest.fixture
def run_spec(working_directory, tiny_model, empty_cache):
    """A function that runs a spec into a directory. It has been run into `expected` already."""
    (working_directory / "quick.resta.yaml").write_text(QUICK_SPEC)

    def run(output_directory):
        return main(["run", "quick.resta.yaml", f"--model={tiny_model}", "--out", output_directory])

    assert run("expected") == 0
    return run


@contextmanager
def limit_file_size(max_bytes):
    """Make longer writes fail partway, as they do on a full disk."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


def test_corrupt_cache_entries_are_recomputed(run_spec, empty_cache):
    paths = sorted(empty_cache.glob("arrays/*.npz"))
    assert len(paths) >= 3
    for index, path in enumerate(paths):
        flipped = bytearray(path.read_bytes())
        flipped[len(flipped) // 2] ^= 0xFF
        truncated = flipped[: len(flipped) // 3]
        path.write_bytes([flipped, truncated, b""][index % 3])
    assert run_spec("actual") == 0
    assert_same_scores("actual", "expected")


def test_corrupt_result_is_recomputed(run_spec, working_directory):
    shutil.copytree("expected", "actual")
    path = list_result_paths(working_directory / "actual")[0]
    path.write_bytes(path.read_bytes()[:500])
    assert run_spec("actual") == 0
    assert_same_scores("actual", "expected")


def test_failed_write_keeps_previous_result(run_spec, working_directory, empty_cache, capsys):
    shutil.copytree("expected", "actual")
    shutil.rmtree(empty_cache)
    (working_directory / "quick.resta.yaml").write_text(QUICK_SPEC + "context: 1\n")
    with pytest.warns(UserWarning, match="not cached"), limit_file_size(1000):
        assert run_spec("actual") == 1
    assert f"quick.files: {os.strerror(errno.EFBIG)}" in capsys.readouterr().err
    assert_same_scores("actual", "expected")
    assert not list(working_directory.rglob("*.partial"))
    assert run_spec("actual") == 0
    assert run_spec("expected") == 0
    assert_same_scores("actual", "expected")


def test_cache_respects_limit_and_can_be_cleared(run_spec, monkeypatch, capsys):
    limit_bytes = cache.get_size_bytes() // 2
    monkeypatch.setenv("RESTABENCH_CACHE_GB", str(limit_bytes / 1e9))
    assert run_spec("actual") == 0
    assert 0 < cache.get_size_bytes() <= limit_bytes
    assert_same_scores("actual", "expected")
    assert main(["cache", "clear"]) == 0
    assert cache.get_size_bytes() == 0
    assert "Arrays:    0.00 GB" in capsys.readouterr().out
