from itertools import compress

import pytest

from restabench.stimuli.sentences import find_ends_by_pause, find_ends_by_punctuation, is_punctuated


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It fell. She ran! Why? So", ["fell.", "ran!", "Why?"]),
        ('He said "Go." Then (left.) On', ['"Go."', "(left.)"]),
        ('"Mr. Potter met Dr. Who.', ["Who."]),
        ('"Oh dear!" said Alice. 3 more', ["Alice."]),
        ("it fell. mr. fox ran, e.g. home. why? so", ["fell.", "home.", "why?"]),
        ("IT FELL. MR. FOX RAN. SO", ["FELL.", "RAN."]),
        ("so I fell. then Ann ran. we left. it rained", ["fell.", "ran.", "left."]),
        ("The U.S. army took 20 ms. It left", ["ms."]),
        ("猫 来了。 app 「好。」 嗯", ["来了。", "「好。」"]),
        ("वह गया। هل ذهب؟ Πού είσαι; Εδώ", ["गया।", "ذهب؟", "είσαι;"]),
    ],
)
def test_sentences_end_at_punctuation(text, expected):
    words = text.split()
    sentence_ends = find_ends_by_punctuation(words)
    assert len(sentence_ends) == len(words)
    assert list(compress(words, sentence_ends)) == expected


def test_is_punctuated_ignores_stray_period():
    assert not is_punctuated(["word"] * 300 + ["end."])
    assert is_punctuated(["One", "two.", "Three", "four", "five!", "Six"])


def test_sentences_end_at_pauses():
    assert find_ends_by_pause([0, 0.9, 1.9, 2.2], None) == [False, True, False, True]
    assert find_ends_by_pause([0, 0.7, 2, 2.5], [0.2, 1.6, 2.4, 3]) == [True, False, False, True]


def test_sentences_without_pauses_end_after_40_words():
    sentence_ends = find_ends_by_pause([index / 4 for index in range(90)], None)
    assert [index for index, is_end in enumerate(sentence_ends) if is_end] == [39, 79, 89]
