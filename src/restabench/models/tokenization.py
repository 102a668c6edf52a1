"""Converting text inputs to token ids, and locating the tokens to pool."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import batched
from typing import Any, NamedTuple

from restabench.errors import RestabenchError
from restabench.stimuli.inputs import TextInput

_TEXTS_PER_BATCH = 256


class TokenizedInput(NamedTuple):
    """The token `ids` of one input, with special tokens. `ids[start:stop]` are pooled.

    `position_offset` is added to the position of each token after the leading special ones.
    """

    ids: tuple[int, ...]
    start: int
    stop: int
    truncated: bool
    position_offset: int = 0


class Tokenizer(ABC):
    """Adds the special tokens itself, so that it can truncate the text between them.

    Parameters
    ----------
    max_tokens : the limit on an input's length, with special tokens, or None
    model_name : for error messages
    """

    def __init__(self, max_tokens: int | None, model_name: str) -> None:
        self.max_tokens = max_tokens
        self.prefix_ids: tuple[int, ...] = ()
        self.suffix_ids: tuple[int, ...] = ()
        self._model_name = model_name
        self._unknown_id: int | None = None
        self._prefetched: Future[dict[TextInput, TokenizedInput]] | None = None

    def tokenize(
        self, inputs: Sequence[TextInput], pooling: str | Sequence[str] = "mean"
    ) -> list[TokenizedInput]:
        """Tokenize `inputs`. An input that is too long loses its start.

        `pooling`, for all inputs or for each, selects the span: the unit's last token for `last`,
        the whole text for `input`, and otherwise the unit's tokens.
        """
        prefetched, self._prefetched = self._prefetched, None
        # An input that failed there fails again here, if it is requested.
        tokenized = prefetched.result() if prefetched and not prefetched.exception() else {}
        tokenized |= self._tokenize_distinct(item for item in inputs if item not in tokenized)
        poolings = [pooling] * len(inputs) if isinstance(pooling, str) else pooling
        pairs = zip(inputs, poolings, strict=True)
        return [self._select_span(tokenized[text_input], name) for text_input, name in pairs]

    def prefetch(self, inputs: Sequence[TextInput]) -> None:
        """Start a thread that tokenizes `inputs` for the next call of `tokenize`."""
        executor = ThreadPoolExecutor(1)
        self._prefetched = executor.submit(self._tokenize_distinct, inputs)
        executor.shutdown(wait=False)

    def align_positions(self, tokens: TokenizedInput, longer: TokenizedInput) -> TokenizedInput:
        """Shift `tokens` to the positions that they have in `longer`, the same unit's input."""
        if longer.truncated and longer.stop <= tokens.stop:  # no more context fits
            return longer
        # Without its leading space, a first word can have more tokens than the added context.
        return tokens._replace(position_offset=max(0, longer.stop - tokens.stop))

    def find_token_stops(self, text: str) -> list[int] | None:
        """Return the index after each token's last character in `text`, or None if unknown."""
        return None

    def _tokenize_distinct(self, inputs: Iterable[TextInput]) -> dict[TextInput, TokenizedInput]:
        return {
            text_input: self._build_tokens(text_input, ids, unit_start)
            for batch in batched(dict.fromkeys(inputs), _TEXTS_PER_BATCH, strict=False)
            for text_input, (ids, unit_start) in zip(batch, self._encode(batch), strict=True)
        }

    @abstractmethod
    def _encode(self, inputs: Sequence[TextInput]) -> Iterable[tuple[list[int], int]]:
        """Yield each input's ids, without special tokens, and the index of its unit's first."""

    def _build_tokens(self, text_input: TextInput, ids: list[int], start: int) -> TokenizedInput:
        if start == len(ids):
            if self._unknown_id is None:
                unit = text_input.text[text_input.unit_start :]
                raise RestabenchError(
                    f"{self._model_name} has no token for {unit!r}. Remove the word."
                )
            ids = [*ids, self._unknown_id]
        dropped_count = self._count_dropped_tokens(text_input, len(ids), start)
        shift = len(self.prefix_ids) - dropped_count
        kept_ids = (*self.prefix_ids, *ids[dropped_count:], *self.suffix_ids)
        return TokenizedInput(kept_ids, start + shift, len(ids) + shift, dropped_count > 0)

    def _count_dropped_tokens(self, text_input: TextInput, token_count: int, start: int) -> int:
        if not self.max_tokens:
            return 0
        capacity = self.max_tokens - len(self.prefix_ids) - len(self.suffix_ids)
        if token_count - start > capacity:
            unit = text_input.text[text_input.unit_start :]
            raise RestabenchError(
                f"{self._model_name} takes {self.max_tokens} tokens, but the unit {unit[:40]!r}... "
                f"alone has {token_count - start}. Check the words' onsets and tr_s."
            )
        # Rolling inputs are truncated in strides, so that neighbors still share a prefix.
        stride = max(1, capacity - self.max_tokens // 2) if text_input.is_rolling else 1
        excess = max(0, token_count - capacity)
        return min(start, math.ceil(excess / stride) * stride)

    def _select_span(self, tokens: TokenizedInput, pooling: str) -> TokenizedInput:
        if pooling == "input":
            return tokens._replace(start=len(self.prefix_ids))
        if pooling == "last":
            return tokens._replace(start=tokens.stop - 1)
        return tokens


class WordTokenizer(Tokenizer):
    """Maps each word to ids with `encode_word`, and prepends `prefix_ids`."""

    def __init__(
        self,
        encode_word: Callable[[str], Sequence[int]],
        max_tokens: int | None,
        model_name: str,
        prefix_ids: tuple[int, ...] = (),
    ) -> None:
        super().__init__(max_tokens, model_name)
        self.prefix_ids = prefix_ids
        self._encode_word = cache(encode_word)

    def _encode(self, inputs: Sequence[TextInput]) -> Iterator[tuple[list[int], int]]:
        for text_input in inputs:
            context_ids, unit_ids = map(self._encode_words, text_input.split_words())
            yield context_ids + unit_ids, len(context_ids)

    def _encode_words(self, words: Sequence[str]) -> list[int]:
        return [token_id for word in words for token_id in self._encode_word(word)]


class SubwordTokenizer(Tokenizer):
    """Wraps `backend`, a Hugging Face tokenizer."""

    def __init__(self, backend: Any, max_tokens: int | None, model_name: str) -> None:
        super().__init__(max_tokens, model_name)
        self.backend = backend
        self._unknown_id = backend.unk_token_id
        self._special_ids = set(backend.all_special_ids) - {backend.unk_token_id}
        sample = backend("a", return_special_tokens_mask=True)
        ids, is_special = sample["input_ids"], sample["special_tokens_mask"]
        self.prefix_ids = tuple(ids[: is_special.index(0)])
        self.suffix_ids = tuple(ids[len(ids) - is_special[::-1].index(0) :])
        self.ensure_prefix([backend.bos_token_id])

    def ensure_prefix(self, candidates: Iterable[int | list[int] | None]) -> None:
        """Start each input with the first valid id among `candidates`, unless it has a prefix.

        The first position of a causal model has huge activations, which would dominate a mean.
        """
        for candidate in candidates:
            for token_id in candidate if isinstance(candidate, list) else [candidate]:
                if (
                    not self.prefix_ids
                    and token_id is not None
                    and 0 <= token_id < len(self.backend)
                ):
                    self.prefix_ids = (token_id,)

    def _encode(self, inputs: Sequence[TextInput]) -> Iterator[tuple[list[int], int]]:
        encoded = self._call_backend([text_input.text for text_input in inputs])
        if encoded.encodings:
            starts = map(_find_unit_start, inputs, encoded.encodings, strict=True)
        else:
            # Without offsets, the unit starts where the text's ids diverge from its context's.
            contexts = self._call_backend([text[:start].rstrip() for text, start, _ in inputs])
            starts = map(
                _count_common_prefix, encoded["input_ids"], contexts["input_ids"], strict=True
            )
        for ids, start in zip(encoded["input_ids"], starts, strict=True):
            if self._special_ids.isdisjoint(ids):
                yield ids, start
            else:
                yield self._expand_special_ids(ids), len(self._expand_special_ids(ids[:start]))

    def find_token_stops(self, text: str) -> list[int] | None:
        encodings = self._call_backend([text]).encodings
        return [stop for _, stop in encodings[0].offsets] if encodings else None

    def _call_backend(self, texts: list[str]) -> Any:
        return self.backend(
            texts,
            add_special_tokens=False,
            split_special_tokens=True,  # text that spells a special token, as "[SEP]", stays text
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )

    def _expand_special_ids(self, ids: list[int]) -> list[int]:
        """Replace each special id by the ids of its characters.

        SentencePiece vocabularies hold their special tokens as ordinary pieces, so they match
        them despite `split_special_tokens`.
        """
        expanded = []
        for token_id in ids:
            if token_id in self._special_ids:
                characters = list(self.backend.convert_ids_to_tokens(token_id))
                expanded += self.backend.convert_tokens_to_ids(characters)
            else:
                expanded.append(token_id)
        return expanded


def is_huggingface_tokenizer(tokenizer: object) -> bool:
    """Check whether `tokenizer` can be the backend of a `SubwordTokenizer`."""
    return hasattr(tokenizer, "all_special_ids")


def _count_common_prefix(ids: list[int], context_ids: list[int]) -> int:
    for index, (token_id, context_id) in enumerate(zip(ids, context_ids, strict=False)):
        if token_id != context_id:
            return index
    return min(len(ids), len(context_ids))


def _find_unit_start(text_input: TextInput, encoding: Any) -> int:
    """Find the first token that ends after the unit starts, searching backwards from the end."""
    first_index = len(encoding)
    for index in reversed(range(len(encoding))):
        start, stop = encoding.token_to_chars(index) or (0, 0)
        if stop > text_input.unit_start:
            first_index = index
        elif stop > start:  # a zero-width token says nothing about the tokens before it
            break
    return first_index
