"""The family `static`: word vectors such as GloVe, word2vec and fastText."""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from restabench.errors import RestabenchError
from restabench.io.files import compute_digest
from restabench.models.protocol import BatchLimits, EncodedInputs, ModelIdentity
from restabench.models.static.formats import VectorTable
from restabench.models.static.vector_files import read_vectors
from restabench.models.weight_files import check_parameter_count, fetch_files
from restabench.models.word_splitting import TREEBANK_CLITICS, split_clitic, split_punctuation
from restabench.paths import format_path
from restabench.specs.model_card import ModelCard
from restabench.specs.model_choice import ModelChoice
from restabench.stimuli.inputs import TextInput

_FALLBACK_WORD_COUNT = 5000
_MAX_BATCH_TEXTS = 1024  # sets only how often the progress bar advances


class StaticModel:
    """A `SentenceModel` that averages the vectors in `table`, with the settings of `card`.

    Unknown tokens are skipped. An input with no known token gets the mean of the most frequent
    words.
    """

    def __init__(self, card: ModelCard, table: VectorTable) -> None:
        check_parameter_count(card, table.parameter_count)
        self.name = card.name
        self.metadata: dict[str, Any] = {
            "architecture": "static",
            "n_parameters": table.parameter_count,
            "n_words": len(table.offsets),
            "causal": True,
            "max_tokens": None,
        }
        self.batch_limits = BatchLimits(max_rows=_MAX_BATCH_TEXTS)
        self._table = table
        self._seed = card.random_seed
        self._encode_word_cached = cache(self._encode_word)

    def encode_batch(self, inputs: Sequence[TextInput], pooling: str) -> EncodedInputs:
        """Compute `L0` for `inputs`: the mean of the known tokens that `pooling` selects."""
        rows = np.empty((len(inputs), self._table.feature_count), np.float32)
        unknown = np.zeros(len(inputs), bool)
        for index, text_input in enumerate(inputs):
            context_words, unit_words = text_input.split_words()
            words = context_words + unit_words if pooling == "input" else unit_words
            vectors = [vector for word in words for vector in self._encode_word_cached(word)]
            if vectors:
                pooled = vectors[-1:] if pooling == "last" else vectors
                rows[index] = np.mean(pooled, axis=0, dtype=np.float64)
            else:
                rows[index], unknown[index] = self._fallback_vector, True
        return EncodedInputs({"L0": rows}, np.zeros(len(inputs), bool), unknown)

    @cached_property
    def _fallback_vector(self) -> np.ndarray:
        vectors = map(self._get_vector, islice(self._table.offsets, _FALLBACK_WORD_COUNT))
        return np.mean([vector for vector in vectors if vector is not None], axis=0)

    def _encode_word(self, word: str) -> list[np.ndarray]:
        return [vector for token in split_punctuation(word) for vector in self._encode_token(token)]

    def _encode_token(self, token: str) -> list[np.ndarray]:
        """Look `token` up as written, then in lower case, then in parts."""
        for spelling in (token, token.lower()):
            if (vector := self._get_vector(spelling.encode())) is not None:
                return [vector]
        for parts in (split_clitic(token, TREEBANK_CLITICS), token.split("-"), token.split(".")):
            if parts != [token]:
                return [vector for part in parts if part for vector in self._encode_token(part)]
        return []

    def _get_vector(self, token: bytes) -> np.ndarray | None:
        vector = self._table.read_vector(token)
        if vector is None or self._seed is None:
            return vector
        # A twin has the same vocabulary, with random vectors.
        random_state = np.random.RandomState(int(compute_digest(self._seed, token.hex())[:8], 16))
        return random_state.standard_normal(len(vector)).astype(np.float32)


def load(model: ModelChoice, identity: ModelIdentity, device: str) -> StaticModel:
    """Index the vector file of `model`. It runs on the CPU, whatever the `device`."""
    card = model.card
    paths = fetch_files(card)
    if len(paths) != 1:
        raise RestabenchError(
            f"{format_path(Path(card.source))} has {len(paths)} files, expected 1. Set `source` "
            "to the vector file itself."
        )
    return StaticModel(card, read_vectors(paths[0], card.member, card.max_words))
