import gzip
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.peers import run_gensim
from support.released_models import save_word_vectors

from restabench.errors import RestabenchError
from restabench.models.static.vector_files import read_vectors

SIMPLE_WORDS = [
    "the",
    '"',
    "null",
    ",",
    ".",
    "do",
    "n't",
    "first",
    "year",
    "Harry",
    "harry",
    "café",
]
WORDS = [*SIMPLE_WORDS, ".\u00a0.\u00a0.", "to name@domain.com", "to", "u.s."]


def read_all_vectors(path, **options):
    table = read_vectors(path, **options)
    return {word.decode(): table.read_vector(word) for word in table.offsets}


def assert_same_vectors(actual, expected):
    assert list(actual) == list(expected)
    assert_array_equal(list(actual.values()), list(expected.values()))


@pytest.mark.parametrize(
    ("name", "shape", "last_word", "first_values", "total"),
    [
        ("300d.sample", (100, 300), "u.s.", [0.04656, 0.21318], 15.163544),
        ("50d.top40k", (40000, 50), "midwife", [0.418, 0.24968], 15518.677862),
    ],
)
def test_real_glove_file(real_data, name, shape, last_word, first_values, total):
    vectors = read_all_vectors(real_data(f"glove/glove.6B.{name}.txt.gz"))
    words, matrix = list(vectors), np.array(list(vectors.values()))
    assert (matrix.shape, words[0], words[-1]) == (shape, "the", last_word)
    assert matrix[0, :2] == pytest.approx(first_values)
    assert matrix.sum(dtype=float) == pytest.approx(total, abs=1e-5)


@pytest.mark.parametrize(
    "reformat",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"%d 8\n" % len(WORDS) + data.replace(b"\n", b" \n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n").rstrip(),
        lambda data: data.replace(b" ", b"\t").replace(b"to\tname", b"to name"),
        lambda data: data.replace(b" ", b"  ").replace(b"to  name", b"to name"),
    ],
    ids=["plain", "bom-crlf", "header", "blank-lines", "tabs", "double-spaces"],
)
def test_text_format_variants(tmp_path, reformat):
    path = tmp_path / "vectors.txt"
    expected = save_word_vectors(path, WORDS)
    path.write_bytes(reformat(path.read_bytes()))
    assert_same_vectors(read_all_vectors(path), expected)


@pytest.mark.parametrize("filename", ["vectors.bin", "vectors.bin.gz", "vectors.vec"])
def test_word2vec_file_from_gensim(tmp_path, filename):
    path, expected = tmp_path / filename, save_word_vectors(tmp_path / "plain.txt", SIMPLE_WORDS)
    vectors = {word: vector.tolist() for word, vector in expected.items()}
    run_gensim("write_word2vec", path=str(path), vectors=vectors, binary=".bin" in filename)
    assert_same_vectors(read_all_vectors(path), expected)
    assert list(read_all_vectors(path, max_words=3)) == WORDS[:3]


def test_fasttext_ngram_vectors_match_gensim(tmp_path):
    path, words = tmp_path / "model.bin", ["the", "café", "unseen", "日本語", "x"]
    expected = run_gensim(
        "write_fasttext", path=str(path), texts=[SIMPLE_WORDS] * 3, query_words=words
    )
    table = read_vectors(path)
    for word in words:
        assert_allclose(table.read_vector(word.encode()), expected[word], atol=1e-6)
    for byte_count in (1000, 20):
        path.write_bytes(path.read_bytes()[:byte_count])
        with pytest.raises(RestabenchError, match=rf"truncated \({byte_count} bytes, expected"):
            read_vectors(path)


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("a.txt", b"", "the file is empty"),
        ("a.txt", b"a 1 2\nb 3", "a.txt:2: 1 numbers, expected 2"),
        ("a.txt", b"a,1.0,2.0\n", "a.txt:1: expected a word and its numbers"),
        ("a.txt", b"3 2\na 1 2\n", r"truncated \(1 rows, expected 3\)"),
        ("a.txt", b"a 1 2\nb 1 x\n", "line of 'b' does not have 2 numbers .*could not convert"),
        ("a.txt", b"a 1 2\nb 1.5 2 3\n", "a.txt:2: 3 numbers"),
        ("a.bin", b"2 2\na \0\0\0\0\0\0\0\0b \0", r"truncated \(17 bytes, expected 24\)"),
        ("a.bin", b"a 1 2\n", "not a binary word2vec or fastText file"),
        ("a.txt.gz", gzip.compress(b"a 1 2\n", mtime=0)[:-9], r"a\.txt\.gz: .*archive"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, filename, content, message):
    (tmp_path / filename).write_bytes(content)
    with pytest.raises(RestabenchError, match=message):
        read_all_vectors(tmp_path / filename)


def test_archive_of_several_files_requires_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("50d.txt", "a 1 2\n")
        archive.writestr("300d.txt", "a 1 2 3\n")
    assert read_vectors(tmp_path / "a.zip", "300d.txt").feature_count == 3
    with pytest.raises(RestabenchError, match=r"set `member` to one.*50d.txt, 300d.txt"):
        read_vectors(tmp_path / "a.zip")
