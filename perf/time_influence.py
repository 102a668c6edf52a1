"""Word influence on IMDB's 50,000 reviews, against segtok, gensim and scikit-learn."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.neural_network import MLPRegressor
from support.peers import run_gensim
from support.reviews import write_rows
from support.text_peers import (
    compute_token_agreement,
    strip_punctuation_tokens,
    tokenize_with_segtok,
)

from perf.timing import (
    RESTABENCH_COMMAND,
    Row,
    build_speedup_row,
    build_usage_row,
    time_command,
    time_function,
)
from restabench.influence.ratings.model import load
from restabench.influence.ratings.optimization import BATCH_SIZE, Examples, fit_network
from restabench.influence.ratings.phrases import find_phrases, join_phrases
from restabench.influence.ratings.sources import load_reviews
from restabench.influence.ratings.tokens import Corpus, tokenize
from restabench.influence.ratings.vocabulary import fit_vocabulary
from restabench.specs.catalog import find_any_dataset

# The reviews of each timing. They are sorted by polarity, so a sample needs a stride.
COMMAND_SAMPLE = slice(None)
TOKENIZATION_SAMPLE = slice(None, None, 5)
TRAINING_SAMPLE = slice(None, None, 2)

MIN_TERM_COUNT = 10
PHRASE_PASS_COUNT = 2
HIDDEN_UNIT_COUNT = 5

MIN_HELD_OUT_R = 0.82
MIN_TOKEN_AGREEMENT = 0.998
MAX_R_BELOW_PEER = 0.005


def run_timings() -> Iterator[Row]:
    """Yield the row of the whole command, and then those of its steps."""
    reviews = load_reviews(find_any_dataset("imdb"))
    texts, ratings = reviews.texts, reviews.ratings
    yield _time_train_command(texts[COMMAND_SAMPLE], ratings[COMMAND_SAMPLE])
    yield _time_tokenization(texts[TOKENIZATION_SAMPLE])
    yield _time_phrases(tokenize(texts[TOKENIZATION_SAMPLE]))
    yield _time_training(texts[TRAINING_SAMPLE], ratings[TRAINING_SAMPLE])


def _time_train_command(texts: Sequence[str], ratings: np.ndarray) -> Row:
    with TemporaryDirectory() as directory:
        path = write_rows(Path(directory, "reviews.csv"), zip(texts, ratings.tolist(), strict=True))
        usage = time_command([*RESTABENCH_COMMAND, "influence", "train", path, "--out", directory])
        r = load(directory).facts["r"]
    assert r >= MIN_HELD_OUT_R, f"the held-out r is {r:.3f}, expected at least {MIN_HELD_OUT_R}"
    workload = f"A CSV of {len(texts):,} reviews to the report (held-out r {r:.3f})"
    return build_usage_row(workload, usage, "120 s")


def _list_tokens(corpus: Corpus) -> list[list[str]]:
    return [corpus.get_tokens(index) for index in range(len(corpus))]


def _time_tokenization(texts: Sequence[str]) -> Row:
    duration_s, corpus = time_function(lambda: tokenize(texts), repeat_count=2)
    peer_duration_s, expected = time_function(lambda: list(map(tokenize_with_segtok, texts)))
    agreement = compute_token_agreement(
        map(strip_punctuation_tokens, _list_tokens(corpus)), map(strip_punctuation_tokens, expected)
    )
    assert agreement > MIN_TOKEN_AGREEMENT, f"only {agreement:.2%} of words match segtok's"
    workload = f"Tokens of {len(texts):,} reviews ({agreement:.2%} of words match)"
    return build_speedup_row(workload, duration_s, "segtok", peer_duration_s)


def _time_phrases(corpus: Corpus) -> Row:
    def join_all_phrases() -> Corpus:
        joined = corpus
        for _ in range(PHRASE_PASS_COUNT):
            joined = join_phrases(joined, find_phrases(joined, MIN_TERM_COUNT))
        return joined

    duration_s, actual = time_function(join_all_phrases, repeat_count=2)
    peer_output = run_gensim(
        "phrases", texts=_list_tokens(corpus), min_count=MIN_TERM_COUNT, passes=PHRASE_PASS_COUNT
    )
    agreement = compute_token_agreement(_list_tokens(actual), peer_output["texts"])
    assert agreement > MIN_TOKEN_AGREEMENT, f"only {agreement:.2%} of terms match gensim's"
    workload = f"Their phrases, in {PHRASE_PASS_COUNT} passes ({agreement:.2%} of terms match)"
    return build_speedup_row(workload, duration_s, "gensim", peer_output["seconds"])


def _time_training(texts: Sequence[str], ratings: np.ndarray) -> Row:
    _, counts = fit_vocabulary(texts, MIN_TERM_COUNT, phrase_passes=0)
    ratings = ratings.astype(np.float32)
    targets = (ratings - ratings.mean()) / ratings.std()
    splits = np.arange(len(targets)) % 10
    training, validation, held_out = (
        Examples(counts[mask], targets[mask]) for mask in (splits > 1, splits == 1, splits == 0)
    )
    duration_s, (network, _) = time_function(
        lambda: fit_network(training, validation, HIDDEN_UNIT_COUNT, seed=0), repeat_count=2
    )
    peer = MLPRegressor(
        hidden_layer_sizes=(HIDDEN_UNIT_COUNT,),
        activation="logistic",
        alpha=0,
        batch_size=BATCH_SIZE,
        early_stopping=True,
        n_iter_no_change=1,
        random_state=0,
    )
    peer_mask = splits > 0  # scikit-learn splits off a validation set by itself
    with warnings.catch_warnings(action="ignore"):
        peer_duration_s, _ = time_function(
            lambda: peer.fit(counts[peer_mask], targets[peer_mask]), repeat_count=2
        )
    r, peer_r = (
        np.corrcoef(model.predict(held_out.counts), held_out.targets)[0, 1]
        for model in (network, peer)
    )
    assert r > peer_r - MAX_R_BELOW_PEER, f"r is {r:.3f}, but scikit-learn reaches {peer_r:.3f}"
    workload = f"Training on {len(training.targets):,} reviews (r {r:.3f}, against {peer_r:.3f})"
    return build_speedup_row(workload, duration_s, "scikit-learn", peer_duration_s)
