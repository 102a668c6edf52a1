import pytest

from restabench.sampling.schemes import ScanSampling
from restabench.stimuli.inputs import build_text_inputs
from restabench.stimuli.run import Run, build_trial_run
from restabench.stimuli.spacing import join_words, split_words

WORDS = ["我们", "研究", "DNA。", "它", "很", "长。"]
RUN = Run("story", WORDS, [word.endswith("。") for word in WORDS], ScanSampling(range(6), 2.0))


def test_chinese_input_has_no_spaces_but_keeps_its_words():
    text_input = build_text_inputs(RUN, "all")[1]
    assert text_input == ("我们研究DNA。它", 4, True)
    assert text_input.split_words() == (["我们", "研究"], ["DNA。", "它"])
    assert build_text_inputs(RUN, 1, "drop-punctuation")[1] == ("我们研究DNA它", 4, False)


@pytest.mark.parametrize(
    "text",
    ["A long- short day— or so.", "他来了。「好」、DNA 很长。", "แมวนั่ง ฝนตก", "a well-known fox"],
)
def test_trial_text_is_read_as_typed(text):
    assert join_words(split_words(text)) == text
    assert build_text_inputs(build_trial_run("trials", [text]), 0) == [(text, 0, False)]


def test_trials_of_a_passage_are_joined_as_printed():
    run = build_trial_run("trials", ["猫 来 了。它 饿 了。", "门开了。"], passages=[1, 1])
    assert build_text_inputs(run, "all")[1] == ("猫来了。它饿了。门开了。", 8, True)
    assert len(run.sentence_starts) == 3


def test_punctuation_and_clitic_trials_are_attached():
    run = build_trial_run("trials", ["It", "did", "n't", "rain", "."], passages=[1] * 5)
    assert build_text_inputs(run, "all")[2::2] == [
        ("It didn't", 6, True),
        ("It didn't rain.", 14, True),
    ]


def test_trial_text_is_composed():
    assert build_trial_run("trials", ["cafe\u0301"]).words == ["café"]
