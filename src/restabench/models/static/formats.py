"""The file formats of word vectors. Words are indexed first, and rows are parsed on demand.

gensim reads these formats too, but has no build for this Python, and parses every row up front.
A table raises EOFError if its file is truncated.
"""

import mmap
import re
import struct
from codecs import BOM_UTF8

import numpy as np

from restabench.errors import RestabenchError, format_cause

FASTTEXT_MAGIC = struct.pack("<i", 793712314)

_DECIMAL_NUMBER = re.compile(rb"\s-?\d+\.\d+(?:e[-+]?\d+)?(?!\S)")
_FLOAT_BYTES = 4
# The magic number and version, 12 integer and 1 real training arguments, the dictionary's sizes.
_FASTTEXT_HEADER = struct.Struct("<14id3i2q")
_FASTTEXT_ENTRY = struct.Struct("<qb")  # a word's count and type
_FASTTEXT_MATRIX_HEADER = struct.Struct("<?2q")  # whether it is quantized, and its shape


class VectorTable:
    """The vectors in the mapped file `data`, which errors call `filename`.

    offsets : the byte offset of each word's row, in file order: most frequent first
    """

    def __init__(self, data: mmap.mmap, filename: str) -> None:
        self._data = data
        self._filename = filename
        self.offsets: dict[bytes, int] = {}
        self.feature_count = 0

    @property
    def parameter_count(self) -> int:
        return len(self.offsets) * self.feature_count

    def read_vector(self, word: bytes) -> np.ndarray | None:
        """Read the vector of the UTF-8 `word`, (feature_count,), or None if it is unknown."""
        return self._read_row(self.offsets[word]) if word in self.offsets else None

    def _read_row(self, offset: int) -> np.ndarray:
        return np.frombuffer(self._data, "<f4", self.feature_count, offset).copy()

    def _read_until(self, delimiter: bytes, start: int) -> tuple[bytes, int]:
        """Return the bytes from `start` to the next `delimiter`, and the offset after that."""
        if (stop := self._data.find(delimiter, start)) < 0:
            raise EOFError(f"no {delimiter!r} after byte {start}")
        return self._data[start:stop], stop + 1

    def _check_size(self, expected_bytes: int) -> None:
        if expected_bytes > len(self._data):
            raise EOFError(f"{len(self._data)} bytes, expected {expected_bytes}")


class TextTable(VectorTable):
    """GloVe, and the text formats of word2vec and fastText, which start with their shape."""

    def __init__(self, data: mmap.mmap, filename: str, max_words: int | None) -> None:
        super().__init__(data, filename)
        data.seek(len(BOM_UTF8) if data[: len(BOM_UTF8)] == BOM_UTF8 else 0)
        expected_row_count = row_count = 0
        for line_number, raw_line in enumerate(iter(data.readline, b""), 1):
            if not (line := raw_line.strip()):
                continue
            if not self.feature_count:
                if shape := _parse_shape(line):
                    expected_row_count, self.feature_count = shape
                    continue
                self.feature_count = self._count_features(line, line_number)
            word = self._parse_word(line, line_number)
            self.offsets.setdefault(word, data.tell() - len(raw_line))
            row_count += 1
            if row_count == max_words:
                return
        if row_count < max(1, expected_row_count):
            raise EOFError(f"{row_count} rows, expected {expected_row_count or 'at least 1'}")

    def _count_features(self, line: bytes, line_number: int) -> int:
        try:
            _, first_field, *other_fields = line.split()
            return len([float(field) for field in (first_field, *other_fields)])
        except ValueError as error:
            raise RestabenchError(
                f"{self._filename}:{line_number}: expected a word and its numbers, separated by "
                f"spaces and with decimal points, got {line[:40].decode(errors='replace')!r}. Save "
                "it as UTF-8 text in that form; a binary file's name must end in .bin."
            ) from error

    def _parse_word(self, line: bytes, line_number: int) -> bytes:
        if line.count(b" ") == self.feature_count:
            return line[: line.find(b" ")]
        # Some of GloVe's words contain a no-break space, at which bytes are not split.
        word, *numbers = line.rsplit(None, self.feature_count)
        number_count = len(numbers) + len(_DECIMAL_NUMBER.findall(word))
        if number_count != self.feature_count:
            raise RestabenchError(
                f"{self._filename}:{line_number}: {number_count} numbers, expected "
                f"{self.feature_count} as on the previous lines. Fix or remove the line."
            )
        return word

    def _read_row(self, offset: int) -> np.ndarray:
        self._data.seek(offset)
        word, *numbers = self._data.readline().rsplit(None, self.feature_count)
        try:
            return np.array(numbers, np.float32).reshape(self.feature_count)
        except ValueError as error:
            raise RestabenchError(
                f"{self._filename}: the line of {word.decode(errors='replace')!r} does not have "
                f"{self.feature_count} numbers ({format_cause(error)}). Fix or remove the line."
            ) from error


class Word2VecTable(VectorTable):
    """The binary format of word2vec."""

    def __init__(self, data: mmap.mmap, filename: str, max_words: int | None) -> None:
        super().__init__(data, filename)
        line, offset = self._read_until(b"\n", 0)
        if not (shape := _parse_shape(line)):
            raise RestabenchError(
                f"{filename}: not a binary word2vec or fastText file. If it is text, rename it "
                "to .txt."
            )
        word_count, self.feature_count = shape
        for _ in range(min(word_count, max_words or word_count)):
            word, offset = self._read_until(b" ", offset)
            self.offsets.setdefault(word.lstrip(b"\n"), offset)
            offset += _FLOAT_BYTES * self.feature_count
        self._check_size(offset)


class FastTextTable(VectorTable):
    """The binary format of fastText. A word's vector is the mean of its row and its n-grams'."""

    def __init__(self, data: mmap.mmap, filename: str, max_words: int | None) -> None:
        super().__init__(data, filename)
        header = self._unpack(_FASTTEXT_HEADER, 0)
        self.feature_count = header[2]
        self._bucket_count, self._min_ngram_length, self._max_ngram_length = header[10:13]
        entry_count, self._word_count, *_, pruned_count = header[15:]
        words, offset = [], _FASTTEXT_HEADER.size
        for _ in range(entry_count):
            word, offset = self._read_until(b"\0", offset)
            words.append(word)
            offset += _FASTTEXT_ENTRY.size
        is_quantized, row_count, _ = self._unpack(_FASTTEXT_MATRIX_HEADER, offset)
        if pruned_count > 0 or is_quantized:
            raise RestabenchError(f"{filename} is quantized. Use the model's .bin or .vec file.")
        self._matrix_offset = offset + _FASTTEXT_MATRIX_HEADER.size
        self._check_size(self._get_row_offset(row_count))
        words = words[: self._word_count][:max_words]
        self.offsets = {word: self._get_row_offset(row) for row, word in enumerate(words)}

    @property
    def parameter_count(self) -> int:
        return (len(self.offsets) + self._bucket_count) * self.feature_count

    def read_vector(self, word: bytes) -> np.ndarray | None:
        offsets = [
            self._get_row_offset(self._word_count + _hash_ngram(ngram) % self._bucket_count)
            for ngram in self._list_ngrams(word)
        ]
        if word in self.offsets:
            offsets.append(self.offsets[word])
        return np.mean(list(map(self._read_row, offsets)), axis=0) if offsets else None

    def _list_ngrams(self, word: bytes) -> list[str]:
        if not self._bucket_count:
            return []
        text = f"<{word.decode(errors='replace')}>"
        ngrams = []
        for length in range(max(1, self._min_ngram_length), self._max_ngram_length + 1):
            windows = [text[start : start + length] for start in range(len(text) - length + 1)]
            ngrams += windows[1:-1] if length == 1 else windows  # a lone bracket is not an n-gram
        return ngrams

    def _get_row_offset(self, row: int) -> int:
        return self._matrix_offset + _FLOAT_BYTES * self.feature_count * row

    def _unpack(self, layout: struct.Struct, offset: int) -> tuple[int, ...]:
        self._check_size(offset + layout.size)
        return layout.unpack_from(self._data, offset)


def _hash_ngram(ngram: str) -> int:
    """Compute fastText's variant of the 32-bit FNV-1a hash, in which bytes are signed."""
    value = 2166136261
    for signed_byte in memoryview(ngram.encode()).cast("b"):
        value = (value ^ signed_byte) * 16777619 % 2**32
    return value


def _parse_shape(line: bytes) -> tuple[int, int] | None:
    """Parse the header `word_count feature_count`. Return None if `line` is not a header."""
    fields = line.split()
    is_header = len(fields) == 2 and all(field.isdigit() for field in fields)
    return (int(fields[0]), int(fields[1])) if is_header else None
