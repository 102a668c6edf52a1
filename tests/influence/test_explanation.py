from hypothesis import given
from hypothesis import strategies as st
from support.reviews import train_synthetic_model

from restabench.influence.ratings.explanation import explain_text
from restabench.influence.ratings.tokens import decode_html


def join_pieces(explanation):
    return "".join(text for text, _ in explanation.pieces)


def test_pieces_mark_words_and_phrases(toy_rating_model):
    explanation = explain_text(toy_rating_model, "Top\n<i>shelf</i>. Not FLAT, top shelf and so on")
    marked = [
        (text, explanation.terms[index]) for text, index in explanation.pieces if index is not None
    ]
    assert marked == [
        ("Top\n<i>shelf", "top shelf"),
        (".", "."),
        ("FLAT", "flat"),
        ("top shelf", "top shelf"),
    ]
    assert explanation.get_influences("hidden", context=False) == [(1, 0), (0, 0), (0.5, 1)]
    assert explanation.truncated.prediction == toy_rating_model.predict("top shelf.")[0]
    assert join_pieces(explanation.truncated) == "Top\n<i>shelf</i>."


@given(st.lists(st.sampled_from(["top", "shelf", "flat", ".", " ", "<b>", "&lt;", "é", "\n"])))
def test_pieces_concatenate_to_text(toy_rating_model, substrings):
    text = "".join(substrings)
    assert join_pieces(explain_text(toy_rating_model, text)) == decode_html(text)


def test_truncation_increases_influence():
    model = train_synthetic_model().model
    explanation = explain_text(model, "Delicious tea. " + "Superb soup. " * 9)
    truncated = explanation.truncated
    assert truncated.terms[0] == explanation.terms[0] == "delicious"
    assert truncated.output[0] > 2 * explanation.output[0] > 0


def test_format_text_highlights_terms_and_strips_escapes(toy_rating_model):
    explanation = explain_text(toy_rating_model, "top shelf\x1b[2J or flat")
    expected_start = "top shelf[+1.3] [2J or flat[-1.8]\n\nPredicted rating: 5.32"
    assert str(explanation).startswith(expected_start)
    assert "flat[unit 2: 0.50]" in explanation.format_text("hidden", context=False)
    assert "\x1b[38;5;16;48;5;210mflat\x1b[0m" in explanation.format_text(use_color=True)


def test_format_text_reports_unknown_words(toy_rating_model):
    assert "None of these words is in" in str(explain_text(toy_rating_model, "other"))
