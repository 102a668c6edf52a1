"""A run's `transcript`, from which an aligner's words take their printed form."""

import random
import unicodedata
from difflib import SequenceMatcher

import pytest
from support.transcripts import get_full_text, read_run, time_words, write_table

from restabench.datasets.word_matching import match_keys
from restabench.datasets.words import read_transcript


def read_with_story(tmp_path, spoken, story, **options):
    write_table(tmp_path / "a.csv", time_words(spoken.split()))
    (tmp_path / "a.txt").write_text(story, "utf-8")
    return read_run(tmp_path / "a.csv", text=tmp_path / "a.txt", **options)


@pytest.mark.parametrize(
    ("spoken", "story", "sentence_count"),
    [
        ("he sat who's that she said only me", "He sat. 'Who's that?' She said, 'Only me.'", 3),
        ("a hide and seek game no more", "A hide-and-seek game—no more.", 1),
        ("tis the dogs bowl i didnt know", "'Tis the dogs' bowl -- I didn\u2019t know.", 1),
        ("it cost 3 50 or 10 at r & d", "It cost $3.50, or 10% at R&D.", 1),
        ("il dit l eau est elle la oui", "Il dit : « L\u2019eau est-elle là ? » — Oui !", 2),
        ("er rief halt dann stille", "Er rief: „Halt!“ Dann »Stille«.", 2),
        ("y tu que dices nada", "Y tú, ¿qué dices? ¡Nada!", 2),
        ("кто там это еж", "«Кто там?» Это — ёж.", 2),
        ("वह घर गया फिर सो गया", "वह घर गया। फिर सो गया।", 2),
        ("هل ذهب نعم ذهب", "هل ذهبَ؟ نعم، ذهب.", 2),
        ("他 说 我们 研究 dna 很 好", "他说：“我们研究DNA。”很好！", 2),  # noqa: RUF001
        ("猫 が 来た コーヒー だ", "「猫が来た。」コーヒーだ。", 2),
        ("แมว นั่ง ฝน ตก", "แมวนั่ง ฝนตก", 1),
        ("the <unk> ran to <unk> town", "The Jabberwock ran to Tulgey town.", 1),
    ],
)
def test_model_reads_the_story_as_printed(tmp_path, spoken, story, sentence_count):
    run = read_with_story(tmp_path, spoken, unicodedata.normalize("NFD", story))
    assert get_full_text(run) == story
    assert len(run.sentence_starts) == sentence_count


def test_parts_of_a_compound_keep_their_onsets(tmp_path):
    spoken, story = "a daisy chain fell", "A daisy-chain fell."
    assert read_with_story(tmp_path, spoken, story).sampling.onsets_s == [1, 1.5, 2, 2.5]
    apart = read_with_story(tmp_path, spoken, story, keep_compounds=False)
    assert get_full_text(apart) == "A daisy chain fell."


def test_speaker_may_deviate_from_the_story(tmp_path):
    story = "CHAPTER 1\n\nThe _old_ fox crept past the barn door. 2 geese woke Mr. Hill up at once."
    spoken = "the old fox um crept past the barn two geese woke mister hill up at once"
    expected = "The old fox um crept past the barn. two geese woke Mister Hill up at once."
    assert get_full_text(read_with_story(tmp_path, spoken, story)) == expected


def test_unknown_word_is_left_out_without_a_story(tmp_path):
    write_table(tmp_path / "a.csv", time_words(["THE", "<unk>", "RAN"]))
    transcript = read_transcript(tmp_path / "a.csv")
    assert transcript.words == ["the", "ran"]
    assert "1 unknown words" in transcript.notes[0]


def test_anchored_matching_equals_difflib():
    rng = random.Random(0)
    left = [str(rng.randrange(200)) for _ in range(600)]
    right = [key if rng.random() > 0.05 else "other" for key in left if rng.random() > 0.05]
    blocks = SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
    assert match_keys(left, right) == {a + i: b + i for a, b, size in blocks for i in range(size)}
