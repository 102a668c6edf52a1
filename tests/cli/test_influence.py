import csv
import io
from html.parser import HTMLParser

import pandas as pd
import pytest
from support.reviews import make_review_rows, write_rows

from restabench import RestabenchError, influence
from restabench.cli import main

# HTML and spreadsheet formulas, which every output must show as plain text.
MARKUP = '<script>alert(1)</script><img src=x onerror="alert(2)"> =1+1 @home'


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def make_rows():
    incomplete_rows = [["", 3], ["a", ""]]
    return [[f"{text} {MARKUP}", rating] for text, rating in make_review_rows()] + incomplete_rows


def set_stdin(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("influence")
    path = write_rows(directory / "<b>cafes.csv", make_rows(), ["Review text", "Stars"])
    options = ["--text", "Review text", "--rating", "stars", "--phrase-passes", "0"]
    assert main(["influence", "train", str(path), *options, "--out", str(directory / "out")]) == 0
    return directory / "out"


def test_words_file_is_sorted_and_escapes_formulas(model_directory):
    with (model_directory / "words.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["term", "influence"]
    assert (rows[0][0], rows[-1][0]) == ("superb", "dreadful")
    assert float(rows[-1][1]) < 0 < float(rows[0][1])
    assert {"'=", "'+", "'@"} <= {term for term, _ in rows}


def test_report_has_every_view_and_escapes_reviews(model_directory):
    html = (model_directory / "report.html").read_text("utf-8")
    page = ParsedPage(html)
    for expected in [
        "Error of predicting the mean",
        "Lower the rating",
        "Raise the rating, in context",
        "Unit 5",
        "Context-independent",
        "Context-sensitive",
        "Truncated",
        "Text 2: rated",
        "Strongest unit, context-independent",
        "Strongest unit, context-sensitive",
        "Hidden activations",
        "Left out 1 row with no rating (line 303)",
        "<b>cafes.csv",
        MARKUP,
    ]:
        assert expected in page.text
    assert page.tags.count("script") == 1  # that of the base template
    assert "img" not in page.tags
    assert page.tags.count("mark") > 50
    assert str(model_directory.parent) not in html


def test_train_from_dataframe_matches_command(model_directory):
    frame = pd.DataFrame(make_rows(), columns=["text", "rating"])
    frame["rating"] = pd.to_numeric(frame["rating"])
    model = influence.train(frame, phrase_passes=0)
    assert model.influence().equals(influence.load(model_directory).influence())
    assert "Left out 1 row with no rating (row 301)." in model.facts["notes"]
    with pytest.raises(RestabenchError, match=r"no column 'ratings'. Did you mean 'rating'"):
        influence.train(frame, rating="ratings")
    with pytest.raises(RestabenchError, match=r"Did you mean 'hidden_units'\?$"):
        influence.train(frame, hidden=3)


def test_explain_prints_highlighted_text(model_directory, capsys, monkeypatch):
    text = "Superb tea, dreadful cake."
    assert main(["influence", "explain", str(model_directory), text]) == 0
    output = capsys.readouterr().out
    assert output == f"{influence.explain(model_directory, text)}\n"
    assert "Superb[+" in output
    assert "dreadful[-" in output
    set_stdin(monkeypatch, text.encode())
    assert main(["influence", "explain", str(model_directory), "-", "--of", "hidden"]) == 0
    assert "Superb[unit " in capsys.readouterr().out


def test_explain_reports_cause_for_undecodable_stdin(model_directory, capsys, monkeypatch):
    set_stdin(monkeypatch, "café au lait".encode("latin-1"))
    assert main(["influence", "explain", str(model_directory), "-"]) == 1
    assert "can't decode byte 0xe9 in position 3" in capsys.readouterr().err


def test_explain_writes_html(model_directory, tmp_path, capsys):
    command = ["influence", "explain", str(model_directory), f"Superb {MARKUP}", "stale", "--html"]
    assert main(command) == 0
    html = capsys.readouterr().out
    assert main([*command, str(tmp_path / "page.html")]) == 0
    assert (tmp_path / "page.html").read_text("utf-8") == html
    page = ParsedPage(html)
    assert MARKUP in page.text
    assert "Text 2: predicted" in page.text
    assert "img" not in page.tags


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train r.csv --out o --text body", "r.csv: found no column 'body'"),
        ("train r.csv --out o --hidden-units 0", "hidden_units is 0"),
        ("train none.csv --out o", "none.csv: No such file"),
        ("train r.csv --out r.csv", "cannot write to r.csv: Not a directory"),
        ("train r.csv --out .", "words.csv: training would overwrite"),
        ("explain . text", "has no influence.safetensors"),
        ("explain MODEL text --html r.csv", "ends in .html, got 'r.csv'"),
        ("explain MODEL text --html r.csv/page.html", "page.html: File exists"),
    ],
)
def test_invalid_command_fails_without_changing_files(
    command, message, model_directory, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "r.csv", make_review_rows(50))
    (tmp_path / "words.csv").write_text("user data")
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    arguments = [str(model_directory) if word == "MODEL" else word for word in command.split()]
    assert main(["influence", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


def test_retraining_replaces_outputs_but_not_input(tmp_path):
    path = write_rows(tmp_path / "r.csv", make_review_rows(50))
    influence.train(path, out=tmp_path, hidden_units=2)
    influence.train(path, out=tmp_path, hidden_units=1)
    assert len(influence.load(tmp_path).network.w2) == 1
    with pytest.raises(RestabenchError, match="would overwrite"):
        influence.train(path.replace(tmp_path / "words.csv"), out=tmp_path)


def test_explain_rejects_empty_text(model_directory):
    with pytest.raises(RestabenchError, match="text must be a non-empty string, got ' '"):
        influence.explain(model_directory, " ")


def test_validate_summarizes_review_card(capsys):
    assert main(["validate", "demo-reviews"]) == 0
    assert "2,000 simulated reviews, rated from 1 to 10" in capsys.readouterr().out
