import json
from dataclasses import replace
from functools import partial

import pytest
from praatio import textgrid
from support import lab

from restabench.datasets.formats.textgrid import read_tiers
from restabench.datasets.words import read_transcript
from restabench.errors import RestabenchError

WORDS = ['"NA', "null,", "007", "café", 'said."', "None"]
ONSETS_S = [0.5, 1.0, 1.5, 2.25, 3.0, 4.0]


def write_and_read(tmp_path, name, content, **options):
    path = tmp_path / name
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return read_transcript(path, **options)


@pytest.mark.parametrize(
    ("name", "write_file"),
    [
        ("a.csv", lab.write_words),
        ("a.tsv", lab.write_words),
        ("a.xlsx", lab.write_words),
        ("events.tsv", lab.write_events),
        ("a.TextGrid", lab.write_aligned_textgrid),
        ("a.textgrid", partial(lab.write_aligned_textgrid, form="short", encoding="utf-16")),
        (
            "a.TextGrid",
            partial(lab.write_aligned_textgrid, form="chronological", encoding="utf-8-sig"),
        ),
        ("a.json", lab.write_gentle),
        ("a.json", lab.write_whisper),
    ],
)
def test_words_round_trip_in_every_format(tmp_path, name, write_file):
    write_file(tmp_path / name, WORDS, ONSETS_S)
    transcript = read_transcript(tmp_path / name)
    assert (transcript.words, transcript.onsets_s) == (WORDS, ONSETS_S)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffWord;Onset (s)\r\nNA;0,5\r\nnull;1,25\r\n",
        "My study, 2024\n\nWORD,ONSET_S\n\nNA,0.5\n,\nnull,1.25\n\n",
        ",start,token\n0,0.5,NA\n1,1.25,null\n",
        "word\tonset_ms\nNA\t500\nnull\t1250",
        '"word", "onset"\n"NA", 0.5\n"null", 1.25\n',
    ],
)
def test_word_table_layouts(tmp_path, text):
    transcript = write_and_read(tmp_path, "a.csv", text)
    assert (transcript.words, transcript.onsets_s) == (["NA", "null"], [0.5, 1.25])
    assert not transcript.annotations


def test_only_flag_columns_become_annotations(tmp_path):
    rows = ["word,onset,pos,noun,who,surprisal", "a,1,D,no,,0", "b,2,N,YES,Ann,2.5", "c,3,V,,,0"]
    expected = [False, True, False]
    assert write_and_read(tmp_path, "a.csv", "\n".join(rows)).annotations == {
        "noun": expected,
        "who": expected,
    }


def test_events_use_words_in_and_give_offsets(tmp_path):
    text = "onset\tduration\ttrial_type\n1\t0.25\tHello\n2\t0.5\tthere\n"
    with pytest.raises(RestabenchError, match="found no column 'word'"):
        write_and_read(tmp_path, "events.tsv", text)
    transcript = write_and_read(tmp_path, "events.tsv", text, words_in="trial_type")
    assert (transcript.words, transcript.offsets_s) == (["Hello", "there"], [1.25, 2.5])


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_textgrid_matches_praatio(tmp_path, form):
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.PointTier("beats", [(0.5, "x")], 0, 9))
    entries = [(1e-05, 1, 'say "2"'), (1, 2.5, "! [3] 4"), (3, 4, "é")]
    grid.addTier(textgrid.IntervalTier("words", entries, 0, 9))
    grid.save(str(tmp_path / "a.TextGrid"), form, includeBlankSpaces=False)
    assert read_tiers(tmp_path / "a.TextGrid") == [("beats", [(0.5, 0.5, "x")]), ("words", entries)]


def test_printed_text_restores_case_and_punctuation(tmp_path):
    labels = ["OH", "SP", "SHE", "DID", "N'T", "{LG}", "UM", "SEE", "ZOË"]
    tier = [(i, i + 1, label) for i, label in enumerate(labels)]
    lab.write_textgrid(tmp_path / "a.TextGrid", {"Ann - phones": tier[:1], "Ann - words": tier})
    assert read_transcript(tmp_path / "a.TextGrid").words == [
        "oh",
        "she",
        "didn't",
        "um",
        "see",
        "zoë",
    ]
    story_path = tmp_path / "a.txt"
    story_path.write_text('"Oh!" She didn\u2019t see\nZoë.', "utf-8")
    printed = ['"Oh!"', "She", "didn\u2019t", "um", "see", "Zoë."]
    assert read_transcript(tmp_path / "a.TextGrid", text=story_path).words == printed
    story_path.write_text("Another story altogether.")
    with pytest.raises(RestabenchError, match="only 0% of the words"):
        read_transcript(tmp_path / "a.TextGrid", text=story_path)


def test_ambiguous_tier_must_be_named(tmp_path):
    path = tmp_path / "a.TextGrid"
    lab.write_textgrid(path, {"x": [(0, 1, "a")], "y": [(0, 1, "b")]})
    with pytest.raises(RestabenchError, match=r"'words_in'. Choose from: x, y"):
        read_transcript(path)
    assert read_transcript(path, "Y").words == ["b"]


def test_gentle_unaligned_word_is_interpolated(tmp_path):
    lab.write_gentle(tmp_path / "a.json", WORDS, ONSETS_S, unaligned_indices=[1])
    transcript = read_transcript(tmp_path / "a.json")
    assert (transcript.words, transcript.onsets_s) == (WORDS, ONSETS_S)
    assert "1 words had no time" in transcript.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        {
            "words": [
                {"word": "a", "start": 0},
                {"word": "b-c", "start": 1},
                {"word": "d", "start": 2},
            ]
        },
        {
            "segments": [
                {"words": [{"word": "a", "start": 0}, {"word": "b-c"}, {"text": "d", "start": 2}]}
            ]
        },
        {
            "chunks": [
                {"text": text, "timestamp": [start_s, None]}
                for text, start_s in [(" a", 0), (" b", 1), ("-c", 1.5), (" d", 2)]
            ]
        },
    ],
)
def test_whisper_dialects(tmp_path, content):
    transcript = write_and_read(tmp_path, "a.json", content)
    assert (transcript.words, transcript.onsets_s) == (["a", "b-c", "d"], [0, 1, 2])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.json",
            {"segments": [{"text": "a b", "start": 0}]},
            "KeyError: 'words'.*--word_timestamps True",
        ),
        ("a.json", {"words": [{"word": "a", "start": 9}, {"word": "b", "start": 1}]}, "Sort"),
        ("a.json", '{"words": [', "a.json:1: not valid JSON"),
        ("a.tsv", "start\tend\ttext\n0\t900\tone long phrase\n", "whole phrases"),
        ("a.csv", "word,onset\nwell,,1\n", "a.csv:2: 3 cells under 2 columns"),
        ("a.csv", "word,onset\n,1\n", "a.csv: it has no words"),
        (
            "a.TextGrid",
            'File type = "ooTextFile"\n"TextGrid" 0 1 1 "Int',
            "valid TextGrid.*end of the file",
        ),
        ("a.xls", "", "Save it as 'CSV UTF-8'"),
    ],
)
def test_invalid_word_file_errors(tmp_path, name, content, message):
    with pytest.raises(RestabenchError, match=message):
        write_and_read(tmp_path, name, content)


def test_sentences_come_from_a_column_or_pauses(study):
    text_only = {"responses": None}
    lab.write_words("words.tsv", list("abcd"), [0, 0.5, 2, 2.5], sentence=[1, "", "", 2])
    assert lab.write_and_load_dataset(study, text_only).runs[0].sentence_starts == [0, 3]
    lab.write_words("words.tsv", list("abcd"), [0, 0.5, 2, 2.5])
    dataset = lab.write_and_load_dataset(study, text_only)
    assert dataset.runs[0].sentence_starts == [0, 2]
    assert "end at pauses" in dataset.text_notes[0]


@pytest.mark.parametrize("label", ["Total", "Summe", ""])
def test_total_row_is_dropped(tmp_path, label):
    body = "word,onset,sentence\n" + "".join(f"w{i},{i},{i // 5}\n" for i in range(30))
    without_total = write_and_read(tmp_path, "a.csv", body)
    with_total = write_and_read(tmp_path, "a.csv", f"{body}{label},{sum(range(30))},75\n")
    assert with_total.notes == ["Left out line 32, which holds the total of the onsets."]
    assert replace(with_total, notes=without_total.notes) == without_total
    assert write_and_read(tmp_path, "a.csv", f"{body}Total,30,6\n").words[-1] == "Total"


def test_flags_in_exponent_notation_become_an_annotation(tmp_path):
    text = "word,onset,noun,weight\na,1,0.0e+00,1.00\nb,2,1.0e+00,1.00\n"
    assert write_and_read(tmp_path, "a.csv", text).annotations == {"noun": [False, True]}
