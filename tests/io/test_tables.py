import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restabench.errors import RestabenchError
from restabench.io.tables import read_table

CELLS = st.text('ab,;|\t\n"é 0', min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_table_round_trips_through_csv_writer(tmp_path, rows, separator):
    with open(tmp_path / "a.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("X", "Y"), *rows])
    table = read_table(tmp_path / "a.csv", ["x", "y"], multiline=True)
    assert list(zip(*table.columns.values(), strict=True)) == rows


def test_unquoted_tsv_keeps_quotes_in_words(tmp_path):
    (tmp_path / "a.tsv").write_text('x\ty\n"Oh\t1\ndear"\t2\n')
    assert read_table(tmp_path / "a.tsv", ["x", "y"]).columns["x"] == ['"Oh', 'dear"']


def test_single_column_keeps_commas(tmp_path):
    (tmp_path / "a.csv").write_text('x\nOne, two.\n"Three; four"\n')
    assert read_table(tmp_path / "a.csv", ["x"]).columns["x"] == ["One, two.", "Three; four"]


def test_line_numbers_count_titles_empty_rows_and_line_breaks(tmp_path):
    (tmp_path / "a.csv").write_text('Title\n\nx,y\n"a\nb",1\n,\nc,2\n')
    assert read_table(tmp_path / "a.csv", ["x", "y"], multiline=True).line_numbers == [4, 7]


def test_unclosed_quote_does_not_merge_multiline_rows(tmp_path):
    (tmp_path / "a.csv").write_text('x,y\n"a,1\nb,2\n"c",3\n')
    with pytest.raises(RestabenchError, match=r"a\.csv:2: ',' expected after"):
        read_table(tmp_path / "a.csv", ["x", "y"], multiline=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,y\n"a,1\nb,2\n', "a.csv:2: a quote is never closed"),
        ("x,y,Y\n1,2,3\n", "two columns are called 'y'"),
        ("x,yy\n1,2\n", "no column 'y'.* It has: x, yy"),
        ("x,y\n", "no rows under the header"),
        ("x;y\n1;0.5\n2;1,234\n", "a.csv:3: y '1,234' has a comma"),
    ],
)
def test_invalid_table_errors(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(RestabenchError, match=message):
        read_table(tmp_path / "a.csv", ["x", "y"]).parse_numbers("y")
