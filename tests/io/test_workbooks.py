import zipfile

import pytest
from support.lab import write_workbook

from restabench.errors import RestabenchError
from restabench.io.tables import read_table


def test_workbook_cells_are_read_as_text(tmp_path):
    rows = [["Title"], [], [None, "X", "Y"], [None, '"Oh', 0.1], [], [None, "007", 2]]
    write_workbook(tmp_path / "a.xlsx", data=[*rows, [None, "a\nb", "#N/A"]], unused=[])
    table = read_table(tmp_path / "a.xlsx", ["x", "y"])
    assert table.columns == {"x": ['"Oh', "007", "a b"], "y": ["0.1", "2", "#N/A"]}
    assert table.line_numbers == [4, 6, 7]
    assert read_table(tmp_path / "a.xlsx", ["x"], multiline=True).columns["x"][-1] == "a\nb"


def test_workbook_with_several_sheets_is_rejected(tmp_path):
    write_workbook(tmp_path / "a.xlsx", run1=[["x"], [1]], run2=[["x"], [2]])
    with pytest.raises(RestabenchError, match="expected one sheet with data, found: run1, run2"):
        read_table(tmp_path / "a.xlsx", ["x"])


def test_workbook_over_the_limit_is_rejected(tmp_path):
    write_workbook(tmp_path / "a.xlsx", data=[["x"], *[[i] for i in range(2000)]])
    with pytest.raises(RestabenchError, match="over 50,000 characters"):
        read_table(tmp_path / "a.xlsx", ["x"], max_characters=50_000)


def test_invalid_workbook_error_keeps_its_cause(tmp_path):
    (tmp_path / "a.xlsx").write_text("x\n1\n")
    with pytest.raises(RestabenchError, match=r"a\.xlsx: .*File is not a zip file") as raised:
        read_table(tmp_path / "a.xlsx", ["x"])
    assert isinstance(raised.value.__cause__, zipfile.BadZipFile)
