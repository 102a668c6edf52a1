"""The unigram tokenizer of USE lite.

`tokenizers.models.Unigram` breaks ties in the opposite order to the model's JavaScript tokenizer:
it splits "111" into "1", "11" rather than "11", "1", which changes the vectors.
"""

import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

_UNKNOWN_ID = 0
_RESERVED_ID_COUNT = 6
_WORD_BOUNDARY = "\u2581"


class _Piece(NamedTuple):
    token_id: int
    score: float


class _Segmentation(NamedTuple):
    """A prefix's best segmentation: its total `score`, and the start and id of its last piece."""

    score: float
    start: int
    token_id: int


class UnigramTokenizer:
    """Viterbi segmentation over `vocabulary`, which has each id's piece and its score."""

    def __init__(self, vocabulary: Sequence[tuple[str, float | None]]) -> None:
        self._pieces = {
            text: _Piece(token_id, score or 0)
            for token_id, (text, score) in enumerate(vocabulary)
            if token_id >= _RESERVED_ID_COUNT
        }
        self._max_piece_length = max(map(len, self._pieces))

    def encode_word(self, word: str) -> list[int]:
        """Return the ids of the segmentation of `word` that has the highest total score."""
        text = _WORD_BOUNDARY + unicodedata.normalize("NFKC", word).replace(" ", _WORD_BOUNDARY)
        best = [_Segmentation(0.0, 0, 0)] + [_Segmentation(-math.inf, 0, 0)] * len(text)
        for start in range(len(text)):
            for stop, piece in self._match_pieces(text, start).items():
                score = best[start].score + piece.score
                if score >= best[stop].score:
                    best[stop] = _Segmentation(score, start, piece.token_id)
        reversed_ids: list[int] = []
        position = len(text)
        while position:
            _, position, token_id = best[position]
            # Consecutive unknown characters are one token.
            if token_id != _UNKNOWN_ID or reversed_ids[-1:] != [_UNKNOWN_ID]:
                reversed_ids.append(token_id)
        return reversed_ids[::-1]

    def _match_pieces(self, text: str, start: int) -> dict[int, _Piece]:
        """Find the pieces that begin at `start`, by their end. If none does, skip one character."""
        stops = range(start + 1, min(len(text), start + self._max_piece_length) + 1)
        matches = {stop: piece for stop in stops if (piece := self._pieces.get(text[start:stop]))}
        return matches or {start + 1: _Piece(_UNKNOWN_ID, 0)}
