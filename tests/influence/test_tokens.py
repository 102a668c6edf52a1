import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.text_peers import (
    compute_token_agreement,
    strip_punctuation_tokens,
    tokenize_with_segtok,
)

from restabench.influence.ratings.reviews import read_reviews
from restabench.influence.ratings.tokens import decode_html, find_token_spans, tokenize


def tokenize_text(text):
    return tokenize([text]).get_tokens(0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Great. GREAT!!! great...", "great . great !!! great ..."),
        ("100 proof, 9/10 at 12:30", "000 proof , 0 / 00 at 00:00"),
        ("don\u2019t miss Ice-T's good.The end", "don't miss ice-t's good.the end"),
        ("bad<br /><br />good", "bad good"),
        ('<a href="x.html" class=y>so</a> <I>good</I>', "so good"),
        ("fish &amp; chips &notes", "fish & chips & notes"),
        ("I <3 it, a <b and c> d", "i < 0 it , a < b and c > d"),
        ("cafe\u0301 Café", "café café"),
        ("बहुत अच्छा", "बहुत अच्छा"),
        ("a\x1b\x00b\u200b", "a b"),
        ("  \n", ""),
    ],
)
def test_tokenize_splits_and_normalizes(text, expected):
    assert tokenize_text(text) == expected.split()


@settings(max_examples=300)
@given(st.text("aZ9é<>/b&;.,:'-! \n\x1c\u00a0\u0301İ") | st.text())
def test_spans_match_tokens(text):
    displayed_text = decode_html(text)
    substrings = [displayed_text[start:stop] for start, stop in find_token_spans(text)]
    assert [tokenize_text(substring)[0] for substring in substrings] == tokenize_text(text)


def test_corpus_keeps_text_boundaries():
    corpus = tokenize(["a b", "", "b"])
    assert [corpus.get_tokens(index) for index in range(len(corpus))] == [["a", "b"], [], ["b"]]


@given(st.lists(st.from_regex(r"[(\"]?[a-c0]{1,3}([-.,'][a-c0]{1,3})?[,;:!?.)]?", fullmatch=True)))
def test_words_match_segtok(chunks):
    pytest.importorskip("segtok")
    text = " ".join(chunks)
    expected = strip_punctuation_tokens(tokenize_with_segtok(text))
    assert strip_punctuation_tokens(tokenize_text(text)) == expected


def test_words_match_segtok_on_real_reviews(real_data):
    pytest.importorskip("segtok")
    path = real_data("scotch/scotch_review.csv")
    texts = read_reviews(path, "description", "review.point").texts[:600]
    actual = [strip_punctuation_tokens(tokenize_text(text)) for text in texts]
    expected = [strip_punctuation_tokens(tokenize_with_segtok(text)) for text in texts]
    assert compute_token_agreement(actual, expected) > 0.999
