from hypothesis import given
from hypothesis import strategies as st
from support.text_peers import compute_token_agreement, join_phrases_with_gensim

from restabench.influence.ratings.phrases import find_phrases, join_phrases
from restabench.influence.ratings.reviews import read_reviews
from restabench.influence.ratings.tokens import tokenize
from restabench.influence.ratings.vocabulary import fit_vocabulary

LETTERS = st.sampled_from("abc")


def get_tokenized_texts(corpus):
    return [corpus.get_tokens(index) for index in range(len(corpus))]


def join_phrases_recursively(words, bigrams):
    if len(words) < 2:
        return words
    if tuple(words[:2]) in bigrams:
        return [" ".join(words[:2]), *join_phrases_recursively(words[2:], bigrams)]
    return [words[0], *join_phrases_recursively(words[1:], bigrams)]


def make_texts_with_brand_name():
    filler = [a + b + c for a in "bcdfghjk" for b in "aeiou" for c in "lmnprstv"]
    return [f"{word} Johnnie Walker Red Label" for word in filler[:20]] + [" ".join(filler)] * 2


@given(st.lists(st.lists(LETTERS, max_size=12), max_size=5), st.sets(st.tuples(LETTERS, LETTERS)))
def test_join_phrases_is_greedy_within_each_text(texts, bigrams):
    corpus = join_phrases(tokenize(map(" ".join, texts)), sorted(bigrams))
    expected = [join_phrases_recursively(words, bigrams) for words in texts]
    assert get_tokenized_texts(corpus) == expected


def test_two_passes_find_four_word_phrase():
    vocabulary, counts = fit_vocabulary(make_texts_with_brand_name(), min_count=5, phrase_passes=2)
    assert vocabulary.terms == ["johnnie walker red label"]
    assert counts.sum() == 20
    unseen = vocabulary.tokenize(["a JOHNNIE walker red label, or red label"])
    assert unseen.get_tokens(0) == ["a", "johnnie walker red label", ",", "or", "red label"]


def test_single_pass_matches_gensim():
    corpus = tokenize(make_texts_with_brand_name())
    actual = get_tokenized_texts(join_phrases(corpus, find_phrases(corpus, 5)))
    assert actual[0][1:] == ["johnnie walker", "red label"]
    assert actual == join_phrases_with_gensim(get_tokenized_texts(corpus), 5)


def test_phrases_match_gensim_on_real_reviews(real_data):
    path = real_data("scotch/scotch_review.csv")
    corpus = tokenize(read_reviews(path, "description", "review.point").texts)
    first_pass = join_phrases(corpus, find_phrases(corpus, 10))
    assert len(first_pass.term_ids) < 0.96 * len(corpus.term_ids)
    expected = join_phrases_with_gensim(get_tokenized_texts(corpus), 10)
    assert get_tokenized_texts(first_pass) == expected

    # gensim counts "a b" + "c" together with "a" + "b c", so later passes may differ slightly.
    second_pass = join_phrases(first_pass, find_phrases(first_pass, 10))
    expected = join_phrases_with_gensim(get_tokenized_texts(first_pass), 10)
    assert compute_token_agreement(get_tokenized_texts(second_pass), expected) > 0.999
