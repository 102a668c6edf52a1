import pytest
from support import lab
from support.transcripts import write_table

from restabench.datasets.formats.trial_tables import read_trials
from restabench.errors import RestabenchError

STORY = "A fox crept past the barn. Two geese woke up. Nobody heard them at all."
WORD_ROWS = [(word, i, 1 + (i > 9)) for i, word in enumerate(STORY.split())]
SENTENCE_ROWS = [(f"Où est le café {i}?", 10 + i) for i in range(24)]
TEXTS = [text for text, _ in SENTENCE_ROWS]


def write_and_read(tmp_path, header, rows, **options):
    write_table(tmp_path / "a.csv", rows, header=header.split())
    return read_trials(tmp_path / "a.csv", None, **options)


def test_running_text_requires_its_passages(tmp_path):
    for header, candidate in [("word zone item", "item"), ("text zone part", "part")]:
        with pytest.raises(RestabenchError, match=rf"'passages_in'.*\({candidate}\?\)"):
            write_and_read(tmp_path, header, WORD_ROWS)
    passages = {
        name: write_and_read(tmp_path, "word zone item", WORD_ROWS, passages_in=name).passages
        for name in ("Item", "all", "none")
    }
    assert passages == {"Item": ["1"] * 10 + ["2"] * 5, "all": ["all"] * 15, "none": None}


def test_sentences_of_stories_require_their_passages(tmp_path):
    with pytest.raises(RestabenchError, match=r"'passages_in'.*\(story\?\)"):
        write_and_read(tmp_path, "text story", [(text, i // 4) for i, text in enumerate(TEXTS)])


def test_word_list_has_no_passages(tmp_path):
    rows = [
        (word, item, "noun") for item, word in enumerate(["fox", "barn", "goose"]) for _ in "ab"
    ]
    assert write_and_read(tmp_path, "word item class", rows).passages is None


@pytest.mark.parametrize("label", ["Total", "Yhteensä", ""])
def test_row_of_totals_is_not_a_trial(tmp_path, label):
    total = sum(rating for _, rating in SENTENCE_ROWS)
    trials = write_and_read(tmp_path, "text rating", [*SENTENCE_ROWS, (label, total)])
    assert trials.texts == TEXTS
    assert "Left out line 26" in trials.notes[0]


def test_total_may_be_a_stimulus(tmp_path):
    rows = [("fox", 3), ("barn", 4), ("goose", 5), ("total", 5)]
    assert write_and_read(tmp_path, "word length", rows).texts[-1] == "total"


@pytest.mark.parametrize("rule", ["", "|---|--:|\n"])
def test_markdown_is_not_a_trial(tmp_path, rule):
    rows = "".join(f"| {text} | {rating} |\n" for text, rating in SENTENCE_ROWS)
    (tmp_path / "a.txt").write_text(f"```\n| text | rating |\n{rule}{rows}```\n", "utf-8")
    assert read_trials(tmp_path / "a.txt", None).texts == TEXTS


def test_encodings_and_workbooks_give_the_same_trials(tmp_path):
    lab.write_workbook(tmp_path / "a.xlsx", trials=[("text", "Item ID"), *SENTENCE_ROWS])
    for encoding in ("utf-16", "cp1252"):
        write_table(tmp_path / encoding, SENTENCE_ROWS, encoding, header=("text", "Item ID"))
    for name in ("a.xlsx", "utf-16", "cp1252"):
        trials = read_trials(tmp_path / name, None, extra_columns=["item_id"])
        assert trials.texts == TEXTS
        assert trials.columns == {"item_id": [str(item) for _, item in SENTENCE_ROWS]}


def test_invalid_table_errors(tmp_path):
    with pytest.raises(RestabenchError, match=r"a.csv:2: the text is empty.*\n.*a.csv:4: the text"):
        write_and_read(tmp_path, "text id", [("", 1), ("A b.", 2), ("", 7), ("C d.", 4)])
    with pytest.raises(RestabenchError, match=r"no column 'ratng'\. Did you mean 'rating'"):
        write_and_read(tmp_path, "text rating", SENTENCE_ROWS, extra_columns=["ratng"])
