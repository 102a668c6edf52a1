import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restabench.errors import RestabenchError
from restabench.io.text import read_limited_text

WORDS = ["café", "\u201cOh,\u201d", "didn\u2019t", "Zoë", "Straße", "à", "€5", "…", "ÉTÉ", "plain"]
TEMPLATES = ["{}\n", "word,onset\n{},1.5\n", "{};B\n1,5;2\n", "a,1\n" * 2000 + "{},2\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_short_table_with_few_accents_is_decoded(tmp_path, encoding):
    path = tmp_path / "a.csv"
    for template in TEMPLATES:
        for word in WORDS:
            path.write_text(template.format(word), encoding, newline="\r\n")
            assert read_limited_text(path) == template.format(word)


@pytest.mark.parametrize("word", WORDS)
def test_windows_1252_table_is_decoded(tmp_path, word):
    for template in TEMPLATES[1:]:
        (tmp_path / "a.csv").write_text(template.format(word), "cp1252")
        assert read_limited_text(tmp_path / "a.csv") == template.format(word)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")))
def test_valid_utf8_is_always_read_as_utf8(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert read_limited_text(tmp_path / "a.txt") == text


@pytest.mark.parametrize(
    "content",
    [
        b"word\n" + "привет".encode("cp1251"),
        "word\n你好世界\n".encode("gbk"),
        "word\nZażółć\ngęślą\njaźń\nbył\n".encode("cp1250"),
        "word\nΚαλημέρα\nκόσμε\n".encode("cp1253"),  # noqa: RUF001
        b"word\n\x81\n",
    ],
)
def test_other_encodings_are_rejected(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(RestabenchError, match=r"a\.csv: not text in .* Save it as UTF-8"):
        read_limited_text(tmp_path / "a.csv")


def test_limit_applies_to_decompressed_characters(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress("é".encode() * 101))
    assert len(read_limited_text(tmp_path / "a.gz", 101)) == 101
    with pytest.raises(RestabenchError, match="over 100 characters"):
        read_limited_text(tmp_path / "a.gz", 100)


def test_decompression_error_keeps_its_cause(tmp_path):
    (tmp_path / "a.gz").write_text("plain text")
    with pytest.raises(RestabenchError, match=r"a\.gz: BadGzipFile: Not a gzipped") as raised:
        read_limited_text(tmp_path / "a.gz")
    assert isinstance(raised.value.__cause__, gzip.BadGzipFile)
