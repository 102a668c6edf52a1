"""The rules that hold for timed words in every format."""

import json
import math
import unicodedata
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import lab
from support.transcripts import (
    VERBATIM_WRITERS,
    WRITERS,
    format_timestamp,
    get_full_text,
    read_run,
    time_words,
    write_gentle_csv,
    write_json,
    write_subtitles,
    write_table,
)

from restabench.datasets.words import read_transcript
from restabench.errors import RestabenchError
from restabench.sampling.schemes import ScanSampling
from restabench.stimuli.inputs import build_text_inputs
from restabench.stimuli.run import Run

STORY = "A fox crept past the barn. Two geese woke up. Nobody heard them at all."
WORDS = STORY.split()
ENTRIES = time_words(WORDS)

VOCABULARY = ["fox", "NA", "null", "007", "café", "didn't", "well-known", "DNA", "3.5", "mañana"]
SENTENCES = st.tuples(
    st.sampled_from([("", "."), ("", "?"), ("“", "!”"), ('"', '."'), ("(", ".)"), ("'", ".'")]),
    st.lists(st.tuples(st.sampled_from(VOCABULARY), st.sampled_from(["", ",", ";"])), max_size=4),
)


@given(st.lists(SENTENCES, min_size=1, max_size=4), st.randoms(), st.sampled_from(["NFC", "NFD"]))
def test_every_format_gives_the_same_inputs(tmp_path, sentences, rng, unicode_form):
    words, sentence_ends = [], []
    for (opening, closing), middle in sentences:
        words += [f"{opening}Zoë", *map("".join, middle), f"ran{closing}"]
        sentence_ends += [False] * (len(middle) + 1) + [True]
    onsets_s = list(accumulate(rng.choice([0.25, 0.5, 3]) for _ in words))
    expected = Run("story", words, sentence_ends, ScanSampling(onsets_s, 2.0))
    entries = [
        (unicodedata.normalize(unicode_form, word), onset_s, onset_s + 0.125)
        for word, onset_s in zip(words, onsets_s, strict=True)
    ]
    for name, write_file in WRITERS.items():
        write_file(tmp_path / name, entries)
        actual = read_run(tmp_path / name)
        assert actual.sampling.onsets_s == onsets_s, name
        for context in (0, 1, "all"):
            assert build_text_inputs(actual, context) == build_text_inputs(expected, context), name


@pytest.mark.parametrize("name", VERBATIM_WRITERS)
def test_every_format_obeys_the_same_rules(tmp_path, name):
    labels = "sentence_start The sp fox did n't {BR} stop , [noise] “ Go ! ” <sil> It ran ran ."
    entries = time_words(labels.split())
    entries[-2] = entries[-3]  # a repeated row
    entries[3] = ("fox", 1.25, 2)  # a small overlap
    VERBATIM_WRITERS[name](tmp_path / name, entries)
    transcript = read_transcript(tmp_path / name)
    assert transcript.words == ["The", "fox", "didn't", "stop,", "“Go!”", "It", "ran."]
    assert transcript.onsets_s == [1.5, 1.5, 3, 4.5, 6.5, 8.5, 9]
    assert transcript.raw_onsets_s[1] == 1.25


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ('He said , " Stop . " Then " go " .', 'He said, "Stop." Then "go".'),
        ("The dogs ' bowl ( red ) is Ann \u2019s .", "The dogs' bowl (red) is Ann\u2019s."),
        ("A well - known x- ray , pre- and post-war", "A well-known x-ray, pre- and post-war"),
        ("It wa- was 5 % -- R & D", "It wa- was 5% -- R & D"),
        ("L' eau est -elle jusqu\u2019 ici ?", "L'eau est-elle jusqu\u2019ici?"),
        ("Er rief „ Halt ! “ ¿ Qué ?", "Er rief „Halt!“ ¿Qué?"),
        ("He was play ##ing .", "He was playing."),
        ("ĠThe Ġher on Ġflew Ġoff .", "The heron flew off."),
        ("SENTENCE_START THE FOX BR RAN SENTENCE_END", "the fox ran"),
        ("An LG set (laughs) broke [cough].", "An LG set broke."),
        ("我们 研究 DNA 。 它 很 长", "我们研究DNA。它很长"),
        ("猫 が 「 来た 」 。", "猫が「来た」。"),
        ("แมว นั่ง อยู่", "แมวนั่งอยู่"),
        ("고양이가 창가에 있다 .", "고양이가 창가에 있다."),
        ("The word 猫 means cat .", "The word 猫 means cat."),
    ],
)
def test_entries_are_joined_as_printed(tmp_path, labels, expected):
    write_table(tmp_path / "a.csv", time_words(labels.split()))
    assert get_full_text(read_run(tmp_path / "a.csv")) == expected


def test_joined_rows_keep_annotations_and_sentence_labels(tmp_path):
    rows = [("(", 0, 0, 1), ("did", 1, 0, 2), ("n't", 2, 1, 2), ("go", 3, 0, 3), (".", 4, 0, 4)]
    write_table(tmp_path / "a.csv", rows, header=("word", "onset", "negation", "sentence"))
    transcript = read_transcript(tmp_path / "a.csv")
    assert transcript.annotations == {"negation": [True, False]}
    assert (transcript.onsets_s, transcript.sentence_labels) == ([1, 3], ["2", "3"])


def test_word_that_is_spoken_twice_is_kept(tmp_path):
    write_table(tmp_path / "a.csv", time_words(["He", "had", "had", "it."]))
    assert len(read_transcript(tmp_path / "a.csv").words) == 4
    by_scan = [(word, i // 4 * 2) for i, word in enumerate(["He", "had", "had", "it."] * 2)]
    write_table(tmp_path / "a.csv", by_scan, header=("word", "onset"))
    assert len(read_transcript(tmp_path / "a.csv").words) == 8


def test_podcast_tokens_give_its_words_in_order(real_data):
    path = real_data("podcast/stimuli/gpt2-xl/transcript.tsv")
    rows = [line.split("\t") for line in path.read_text("utf-8").splitlines()[1:]]
    transcript = read_transcript(path)
    assert transcript.words == list({row[1]: row[2] for row in rows}.values())
    assert len(transcript.words) == 5136
    assert transcript.onsets_s == list(accumulate(transcript.raw_onsets_s, max))


@pytest.mark.parametrize(
    ("name", "write_file"),
    [("a.csv", write_table), ("a.json", write_json), ("align.csv", write_gentle_csv)],
)
def test_untimed_word_is_interpolated_and_empty_entry_is_skipped(tmp_path, name, write_file):
    entries = [*ENTRIES[:3], ("past", None, None), ("", 2.6, 2.7), *ENTRIES[4:]]
    write_file(tmp_path / name, entries)
    transcript = read_transcript(tmp_path / name)
    assert (transcript.words, transcript.onsets_s) == (WORDS, [start for _, start, _ in ENTRIES])
    assert math.isnan(transcript.raw_onsets_s[3])
    assert "no word" in transcript.notes[0]
    assert "1 words had no time" in transcript.notes[1]


@pytest.mark.parametrize(("index", "expected_s"), [(5, 3.5), (6, 24), (0, 1), (14, 28)])
def test_untimed_word_stays_with_its_sentence(tmp_path, index, expected_s):
    entries = ENTRIES[:6] + [(word, start + 20, end + 20) for word, start, end in ENTRIES[6:]]
    entries[index] = (WORDS[index], None, None)
    write_table(tmp_path / "a.csv", entries)
    assert read_transcript(tmp_path / "a.csv").onsets_s[index] == expected_s


def test_untimed_word_starts_with_its_segment(tmp_path):
    segments = [
        {"start": 1, "words": [{"word": "wait", "start": 1}, {"word": "for", "start": 1.5}]},
        {"start": 20, "words": [{"word": "12"}, {"word": "boats", "start": 21}]},
    ]
    (tmp_path / "a.json").write_text(json.dumps({"segments": segments}))
    assert read_transcript(tmp_path / "a.json").onsets_s == [1, 1.5, 20, 21]


@pytest.mark.parametrize("name", VERBATIM_WRITERS)
def test_failed_alignment_is_rejected(tmp_path, name):
    VERBATIM_WRITERS[name](tmp_path / name, ENTRIES + [(word, 9, 9) for word in WORDS])
    with pytest.raises(RestabenchError, match="15 words share one timestamp, 9 s"):
        read_transcript(tmp_path / name)


def test_all_invalid_rows_are_reported_at_once(tmp_path):
    entries = list(ENTRIES)
    entries[2], entries[5], entries[12] = ("crept", "?", 2), ("barn.", 3, "x"), ("them", 1, 2)
    write_table(tmp_path / "a.csv", entries)
    expected = r"a.csv:4: start is '\?'.*\n.*a.csv:7: end is 'x'.*\n.*a.csv:14: 1 s follows 6.5 s"
    with pytest.raises(RestabenchError, match=expected):
        read_transcript(tmp_path / "a.csv")


def test_titles_and_footers_are_not_words(tmp_path):
    path = tmp_path / "align.csv"
    write_gentle_csv(path, time_words(["7", *WORDS]))
    path.write_text(f"```csv\nMy study,,,\n{path.read_text()}```\n")
    assert read_transcript(path).words == ["7", *WORDS]
    write_table(path, [*ENTRIES, ("Exported on Monday",)])
    with pytest.raises(RestabenchError, match="csv:17: 'Exported on Monday' has no time"):
        read_transcript(path)


def test_thousands_separator_in_milliseconds_is_rejected(tmp_path):
    rows = [("a", "500"), ("b", "1,712")]
    write_table(tmp_path / "a.csv", rows, header=("word", "onset_ms"))
    with pytest.raises(RestabenchError, match="csv:3: onset_ms '1,712' may have a thousands"):
        read_transcript(tmp_path / "a.csv")


def test_speakers_are_merged_by_onset(tmp_path):
    path, intervals = tmp_path / "a.TextGrid", [(start, end, word) for word, start, end in ENTRIES]
    tiers = {"Ann - words": intervals[:6] + intervals[10:], "Bo - words": intervals[6:10]}
    lab.write_textgrid(path, {**tiers, "Ann - phones": [(1, 2, "AH0")]})
    assert read_transcript(path).words == read_transcript(path, list(tiers)).words == WORDS
    one_speaker = read_transcript(path, "Bo - words")
    assert one_speaker.words == WORDS[6:10]
    assert "Left out the tier 'Ann - words'" in one_speaker.notes[0]
    lab.write_textgrid(path, {"words": intervals, "corrected words": intervals})
    with pytest.raises(RestabenchError, match=r"2 tiers could contain the words.*'words_in'"):
        read_transcript(path)


@pytest.mark.parametrize("key", ["transcript", "text"])
def test_json_with_its_whole_text(tmp_path, key):
    for words in (WORDS, [word.strip(".") for word in WORDS]):
        write_json(tmp_path / "a.json", time_words(words), **{key: STORY})
        assert read_transcript(tmp_path / "a.json").words == WORDS


def test_subtitles_with_word_times_inside_phrases(tmp_path):
    first, second, third = (format_timestamp(time_s) for time_s in (1.5, 4, 4.5))
    (tmp_path / "a.vtt").write_text(
        f"WEBVTT\n\n00:01.000 --> 00:03.990 align:start\n \nA<{first}><c> fox</c>\n\n"
        f"00:03.990 --> {second}\nA fox\n \n\n"
        f"{second} --> 00:06.000\nA fox\nran<{third}><c> off</c>\n"
    )
    highlighted = [("<u>A</u> fox", 1, 1.2), ("A fox", 1.2, 1.5), ("A <u>fox</u>", 1.5, 2)]
    highlighted += [("<u>ran</u> off", 4, 4.5), ("ran <u>off</u>", 4.5, 5)]
    write_subtitles(tmp_path / "a.srt", highlighted)
    for name in ("a.vtt", "a.srt"):
        transcript = read_transcript(tmp_path / name)
        assert transcript.words == ["A", "fox", "ran", "off"]
        assert transcript.onsets_s == [1, 1.5, 4, 4.5]


@pytest.mark.parametrize("phrase", ["A fox crept past", "小狐狸悄悄走过了谷仓"])
def test_subtitles_of_phrases_are_rejected(tmp_path, phrase):
    write_subtitles(tmp_path / "a.srt", time_words([phrase] * 3))
    with pytest.raises(RestabenchError, match="whole phrases"):
        read_transcript(tmp_path / "a.srt")


def test_windows_1252_table_matches_utf8(tmp_path):
    words = ["“Où", "êtes-vous?”", "l\u2019élève", "rêve…"]
    write_table(tmp_path / "a.csv", time_words(words), encoding="cp1252", delimiter=";")
    assert read_transcript(tmp_path / "a.csv").words == words
