import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import squareform
from support.reports import make_headline_result

import restabench
from restabench.errors import RestabenchError
from restabench.io.files import sanitize_filename
from restabench.results.blocks import encode_block
from restabench.results.result import Result
from restabench.results.scores import build_pair_scores, build_scores
from restabench.results.serialization import (
    compress_result,
    get_result_path,
    read_result,
    write_result,
)
from restabench.results.side_files import get_side_file_directory, write_side_files

FORMAT_1_DIRECTORY = Path(__file__).parent / "format-1"
SCOPE = ("spec", "dataset", "model", None)


def write_scores(output_directory, scores):
    provenance = make_headline_result("model", None).provenance | {"spec": {"kind": "stability"}}
    path = get_result_path(output_directory, *SCOPE)
    write_result(Result(*SCOPE, "key", provenance, [], {}, [encode_block(scores)]), path)
    return path


def test_undefined_score_is_stored_as_null_with_reason(tmp_path):
    scores = build_scores([0.5, np.nan], {"layer": ["L0", "L1"]}, "constant", metric="rsa")
    (block,) = json.loads(write_scores(tmp_path, scores).read_text())["scores"]
    assert block["values"] == [0.5, None]
    assert restabench.load_scores(tmp_path)["reason"].tolist() == [None, "constant"]


def test_undefined_score_requires_reason():
    with pytest.raises(ValueError, match="no reason"):
        encode_block(build_scores([np.nan], {}))


def test_pairs_are_listed_in_both_orders(tmp_path):
    axes = {"context": [0, 1], "layer": ["L0", "L1"]}
    write_scores(tmp_path, build_pair_scores(squareform(np.arange(6) / 10), axes, metric="rsa"))
    columns = ["context", "layer", "other_context", "other_layer"]
    values = restabench.load_scores(tmp_path).set_index(columns)["value"].to_dict()
    assert len(values) == 12
    assert values[0, "L1", 1, "L0"] == values[1, "L0", 0, "L1"] == 0.3


def test_compression_preserves_result(tmp_path):
    path = write_scores(tmp_path, build_scores([0.25], {}, metric="rsa"))
    expected = read_result(path)
    compress_result(path)
    assert not path.exists()
    assert read_result(get_result_path(tmp_path, *SCOPE)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format_version": 99}', "Upgrade restabench"),
        ('{"format', r"not a valid result \(JSONDecodeError: Unterminated string"),
    ],
)
def test_unreadable_result_error_names_file(tmp_path, content, message):
    (tmp_path / "a.resta.json").write_text(content)
    with pytest.raises(RestabenchError, match=rf"a\.resta\.json: .*{message}"):
        restabench.load_scores(tmp_path)


def test_side_file_write_error_keeps_cause(tmp_path):
    result_path = tmp_path / "a.resta.json"
    get_side_file_directory(result_path).touch()
    with pytest.raises(RestabenchError, match=f"a.files: {os.strerror(errno.EEXIST)}") as error:
        write_side_files(result_path, {"map.npy": b""})
    assert isinstance(error.value.__cause__, FileExistsError)


def test_format_1_result_is_readable():
    scores = restabench.load_scores(FORMAT_1_DIRECTORY)
    rows = scores.query("metric == 'rsa_lag' and subject == 'sim1' and run == 'part1'")
    labels = rows[["model", "layer", "context", "delay_s", "simulated"]]
    assert labels.values.tolist() == [["word-rate", "held-out", 3, 4.0, True]]
    assert scores["value"].notna().sum() > 20
    assert restabench.leaderboard(FORMAT_1_DIRECTORY)["model"][0] == "word-rate"


@given(st.text(), st.text())
def test_sanitized_filenames_are_portable_and_distinct(first_name, second_name):
    first_filename, second_filename = map(sanitize_filename, (first_name, second_name))
    assert first_filename.replace("-", "").replace("_", "").isalnum()
    assert (first_filename.lower() == second_filename.lower()) == (first_name == second_name)
