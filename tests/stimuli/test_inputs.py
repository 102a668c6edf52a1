import pytest
from hypothesis import given
from hypothesis import strategies as st

from restabench.stimuli.inputs import build_text_inputs
from restabench.stimuli.run import build_trial_run

STORY = "One two. Three four five! Six seven. Eight nine"


def build_texts(run, context, perturbation=None):
    return [text_input.text for text_input in build_text_inputs(run, context, perturbation)]


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        (0, "five! Six"),
        (1, "Three four five! Six"),
        (2, "One two. Three four five! Six"),
        (7, "One two. Three four five! Six"),
        ("all", "One two. Three four five! Six"),
    ],
)
def test_context_counts_sentences_from_first_word_of_unit(make_run, context, expected):
    assert build_texts(make_run(STORY), context)[2] == expected


@given(
    words=st.lists(st.sampled_from(["a", "Bb", "c.", "D!", "—"]), min_size=2, max_size=40),
    context=st.sampled_from([0, 1, 2, 3, "all"]),
    data=st.data(),
)
def test_input_ends_with_unit_and_ignores_later_words(make_run, words, context, data):
    run = make_run(" ".join(words))
    inputs = build_text_inputs(run, context)
    for unit, text_input in zip(run.units, inputs, strict=True):
        assert text_input.text[text_input.unit_start :] == " ".join(words[unit.start : unit.stop])
    unit_count = data.draw(st.integers(1, len(run.units)))
    prefix = words[: run.units[unit_count - 1].stop]
    # After an incomplete scan, further words would join the last unit.
    suffix = ["Else.", "Else."] if len(prefix) % 2 == 0 else []
    modified_inputs = build_text_inputs(make_run(" ".join(prefix + suffix)), context)
    assert modified_inputs[:unit_count] == inputs[:unit_count]


def test_context_perturbations_keep_unit_and_length(make_run):
    run = make_run(STORY)
    original = build_texts(run, 3)[3].split()
    shuffled = build_texts(run, 3, "shuffle-context")[3].split()
    swapped = build_texts(run, 3, "swap-context")[3].split()
    assert sorted(shuffled) == sorted(original)
    for perturbed in (shuffled, swapped):
        assert perturbed != original
        assert len(perturbed) == len(original)
        assert perturbed[-2:] == original[-2:]


def test_drop_punctuation_never_empties_unit(make_run):
    assert build_texts(make_run(STORY), 3, "drop-punctuation")[2] == "One two Three four five Six"
    texts = build_texts(make_run("Don't, go — +"), 1, "drop-punctuation")
    assert texts == ["Don't go", "Don't go — +"]


@pytest.mark.parametrize("context", [3, "all"])
def test_trial_context_stays_within_passage(context):
    run = build_trial_run("rows", ["A b.", "C d.", "E f.", "G.", "H."], ["x", "x", "y", None, None])
    assert build_texts(run, context) == ["A b.", "A b. C d.", "E f.", "G.", "H."]


def test_unpunctuated_trials_have_sentences():
    word_run = build_trial_run("rows", ["THE", "CAT", "SAT", "A", "DOG"], [0, 0, 0, 1, 1])
    assert build_texts(word_run, 1) == ["THE", "THE CAT", "THE CAT SAT", "A", "A DOG"]
    sentence_run = build_trial_run("rows", ["a b", "c d", "e f"], [0, 0, 0])
    assert build_texts(sentence_run, 2)[2] == "c d e f"
