"""Runs in gensim's environment, for `support.peers`. Arguments and results are JSON."""

import json
import sys
import time

from gensim.models import KeyedVectors, fasttext
from gensim.models.phrases import Phrases


def join_phrases(texts, min_count, passes=1):
    start_s = time.perf_counter()
    for _ in range(passes):
        phrases = Phrases(texts, min_count=min_count, delimiter=" ")
        texts = [phrases[text] for text in texts]
    return {"texts": texts, "seconds": time.perf_counter() - start_s}


def write_word2vec(path, vectors, binary):
    keyed_vectors = KeyedVectors(len(next(iter(vectors.values()))))
    keyed_vectors.add_vectors(list(vectors), list(vectors.values()))
    keyed_vectors.save_word2vec_format(path, binary=binary)


def write_fasttext(path, texts, query_words):
    """Train on `texts`, save the model at `path`, and return the vectors of `query_words`."""
    sizes = {"vector_size": 6, "bucket": 97, "min_n": 2, "max_n": 4}
    model = fasttext.FastText(texts, min_count=1, workers=1, **sizes)
    fasttext.save_facebook_model(model, path)
    return {word: model.wv[word].tolist() for word in query_words}


FUNCTIONS = {
    "phrases": join_phrases,
    "write_word2vec": write_word2vec,
    "write_fasttext": write_fasttext,
}

json.dump(FUNCTIONS[sys.argv[1]](**json.load(sys.stdin)), sys.stdout)
