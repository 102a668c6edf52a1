import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from support import lab

from restabench.datasets.formats.arrays import read_array
from restabench.errors import RestabenchError, format_cause

VALUES = [[1.5, -2.0], [0.25, 4.0], [3.0, 1.0]]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1.5,-2\n0.25,4\n3,1\n", None),
        ("  1.5  -2\n 0.25\t4 \n3 1", None),
        ("\ufeffA;B\r\n1,5;\u22122\r\n0,25;4\r\n3;1\r\n", ["A", "B"]),
        ("Study 3, subject 1\n\nA\tB\n1.5\t-2\n0.25\t4\n3\t1\n", ["A", "B"]),
        ("Study 3,May,2024\n1.5,-2\n0.25,4\n3,1\n", None),
        ("A,B\n%,%\n1.5,-2\n0.25,4\n3,1\n", ["A", "B"]),
        ("# A B\n1.5 -2\n0.25 4\n3 1\n", ["A", "B"]),
        ("A,B,\n1.5,-2,\n0.25,4,\n3,1,\n", ["A", "B"]),
        (",A,B\n,1.5,-2\n,0.25,4\n,3,1\n", ["A", "B"]),
        ("0,1\n1.5,-2\n0.25,4\n3,1\n", None),
        (",0,1\n0,1.5,-2\n1,0.25,4\n2,3,1\n", None),
        ("1001,1007\n1.5,-2\n0.25,4\n3,1\n", ["1001", "1007"]),
        ("Time (s),A,B\n0,1.5,-2\n2,0.25,4\n4,3,1\n", ["A", "B"]),
        ('"A" "B"\n"1" 1.5 -2\n"2" 0.25 4\n"3" 3 1\n', ["A", "B"]),
    ],
)
def test_matrix_layouts(tmp_path, text, names):
    (tmp_path / "a.csv").write_text(text, "utf-8", newline="")
    scans = read_array(tmp_path / "a.csv")
    assert (scans.values.tolist(), scans.names) == (VALUES, names)


@pytest.mark.parametrize("missing", ["", "NA", "nan", "n/a"])
def test_matrix_missing_values_are_nan(tmp_path, missing):
    (tmp_path / "a.csv").write_text(f"A,B\n1.5,{missing}\n2.5,{missing}\n0.5,{missing}\n")
    assert np.isnan(read_array(tmp_path / "a.csv").values).tolist() == [[False, True]] * 3


def test_empty_tsv_cells_do_not_shift_columns(tmp_path):
    (tmp_path / "a.tsv").write_text("A\tB\tC\n\t1.5\t2\n3.5\t\t4\n")
    scans = read_array(tmp_path / "a.tsv")
    np.testing.assert_array_equal(scans.values, [[np.nan, 1.5, 2], [3.5, np.nan, 4]])
    assert scans.names == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5,2\n3,x\n4,5\n", "a.csv:2: found 'x'"),
        ("1.5,2\n3\n4,5\n", "a.csv:2: found 1 cells"),
        ("1.5\t2\n1,234\t4\n", "a.csv:2: found '1,234'"),
        ("1.5,x\n3,4\n4,5\n", "a.csv:1: found 'x'"),
        ("id,A\nfirst,1.5\nsecond,2\n", "'columns'"),
        ("", "no row that contains only numbers"),
    ],
)
def test_invalid_matrix_errors(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(RestabenchError, match=message):
        read_array(tmp_path / "a.csv")


def test_variable_is_required_for_several_arrays(tmp_path):
    savemat(tmp_path / "a.mat", {"bold": VALUES, "other": np.eye(3)})
    with pytest.raises(RestabenchError, match=r"'variable'. Choose from: bold, other"):
        read_array(tmp_path / "a.mat")
    with pytest.raises(RestabenchError, match="Did you mean 'bold'"):
        read_array(tmp_path / "a.mat", "bolt")
    assert read_array(tmp_path / "a.mat", "bold").values.tolist() == VALUES


@pytest.mark.parametrize(
    "file_format", ["npy", "npz", "mat", "mat73", "h5", "nii", "nii.gz", "gii"]
)
@pytest.mark.parametrize("kept_fraction", [0, 0.7])
def test_truncated_file_is_rejected(study, file_format, kept_fraction):
    suffix = lab.write_responses(study / "truncated", np.load("s1.npy"), file_format)
    for path in study.glob("truncated*"):
        path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(RestabenchError, match=r"truncated.*: not a"):
        lab.write_and_load_dataset(study, {"responses": f"truncated{suffix}"})


def test_header_names_regions_and_must_match_card(study):
    pd.DataFrame(np.load("s1.npy"), columns=list("aabbcc")).to_csv("s1.csv", index=False)
    run = {"responses": "{subject}.csv"}
    assert lab.write_and_load_dataset(study, run).regions == ["a", "b", "c"]
    with pytest.raises(RestabenchError, match="in another order"):
        lab.write_and_load_dataset(study, run, regions=list("bbaacc"))


@pytest.mark.parametrize(
    ("rows", "expected", "names"),
    [
        ([["Left IFG", "STG"], *VALUES], VALUES, ["Left IFG", "STG"]),
        ([["Title"], [], *([None, *row] for row in [["A", "B"], *VALUES])], VALUES, ["A", "B"]),
        ([["Left IFG"], [0.1], [2.5]], [[0.1], [2.5]], ["Left IFG"]),
        ([[1.5, 2], [2.5, None]], [[1.5, 2], [2.5, np.nan]], None),
    ],
)
def test_workbook_layouts(tmp_path, rows, expected, names):
    lab.write_workbook(tmp_path / "a.xlsx", data=rows)
    scans = read_array(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(scans.values, expected)
    assert scans.names == names


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "h5"])
def test_binary_read_error_keeps_its_cause(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_bytes(b"")
    with pytest.raises(RestabenchError) as raised:
        read_array(tmp_path / f"a.{suffix}")
    assert format_cause(raised.value.__cause__) in str(raised.value)


def test_missing_file_is_not_reported_as_corrupt(tmp_path):
    with pytest.raises(RestabenchError, match=r"a\.npy: No such file or directory\.$"):
        read_array(tmp_path / "a.npy")
