import pandas as pd
import pytest
from support.lab import write_workbook

from restabench import RestabenchError
from restabench.influence.ratings.reviews import convert_dataframe, read_reviews


def read_csv_text(tmp_path, content, rating_column="rating"):
    (tmp_path / "r.csv").write_bytes(content.encode())
    return read_reviews(tmp_path / "r.csv", "text", rating_column)


@pytest.mark.parametrize(
    "content",
    [
        'text,rating\n"good, ""very""\nnice",4.5\nNA,2\n',
        'text,rating\n"good, ""very""\nnice","4,5"\nNA,2.0\n',
        '\ufeffMy reviews\r\n\r\nRating;TEXT\r\n4,5;"good, ""very""\r\nnice"\r\n;\r\n 2 ;NA\r\n',
        'id\ttext\trating\n1\t"good, ""very""\nnice"\t4.5\n2\tNA\t2',
    ],
)
def test_read_reviews_accepts_common_dialects(tmp_path, content):
    reviews = read_csv_text(tmp_path, content)
    assert reviews.texts == ['good, "very"\nnice', "NA"]
    assert reviews.ratings.tolist() == [4.5, 2]
    assert not reviews.notes


def test_workbook_and_windows_1252_match_utf_8(tmp_path):
    write_workbook(tmp_path / "a.xlsx", data=[["text", "rating"], ["très\nbon", 4.5], ["NA", 2]])
    (tmp_path / "a.csv").write_bytes('text,rating\n"très\nbon",4.5\nNA,2\n'.encode("cp1252"))
    for name in ("a.xlsx", "a.csv"):
        reviews = read_reviews(tmp_path / name, "text", "rating")
        assert (reviews.texts, reviews.ratings.tolist()) == (["très\nbon", "NA"], [4.5, 2])


def test_incomplete_rows_are_skipped_with_note(tmp_path):
    reviews = read_csv_text(tmp_path, "text,rating\na,1\nb,\n  ,3\nc,N/A\nd,0\n")
    assert (reviews.texts, reviews.ratings.tolist()) == (["a", "d"], [1, 0])
    assert reviews.notes == [
        "Left out 2 rows with no rating (lines 3, 5).",
        "Left out 1 row with no text (line 4).",
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,five", r"r.csv, line 3: the rating is 'five'. Give a number"),
        ("a,4/5", "the rating is '4/5'"),
        ("a,inf", "the rating is 'inf'"),
        ("a,-nan", "the rating is '-nan'"),
        ("a,4_5", "the rating is '4_5'"),
        ('a,"1,234"', "could be 1.234 or 1234"),
        ("a,4,5", r"r.csv:3: 3 cells under 2 columns. Put quotes"),
        ('"a,4\nb,3', r"r.csv:3: "),
    ],
)
def test_invalid_row_error_names_line(tmp_path, row, message):
    with pytest.raises(RestabenchError, match=message):
        read_csv_text(tmp_path, f"text,rating\nfine,1\n{row}\n")


def test_total_is_skipped_and_outlier_is_noted(tmp_path):
    body = "text,rating\n" + "a,1\nb,5\n" * 20
    reviews = read_csv_text(tmp_path, body + "Total,120")
    assert reviews.ratings.tolist() == [1, 5] * 20
    assert reviews.notes == ["Left out line 42, which holds the total of the ratings."]
    assert (
        "The rating 45 (line 42) is an outlier" in read_csv_text(tmp_path, body + "c,45").notes[0]
    )
    assert not read_csv_text(tmp_path, body + "c,10").notes


def test_invalid_columns_raise(tmp_path):
    with pytest.raises(RestabenchError, match=r"r.csv: .*'ratng'.*text, rating"):
        read_csv_text(tmp_path, "text,rating\na,1\n", rating_column="ratng")
    with pytest.raises(RestabenchError, match="two different columns"):
        read_csv_text(tmp_path, "text,rating\na,1\n", rating_column="Text")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ([("a", 1)], "must be a path or a DataFrame, got list"),
        (pd.DataFrame(columns=["text", "ratings"]), "no column 'rating'. Did you mean 'ratings'"),
        (pd.DataFrame(columns=["text", "text", "rating"]), "has 2 columns 'text'"),
    ],
)
def test_invalid_dataframe_raises(frame, message):
    with pytest.raises(RestabenchError, match=message):
        convert_dataframe(frame, "text", "rating")
