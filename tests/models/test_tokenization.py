"""Locating a unit's tokens with each kind of Hugging Face tokenizer."""

import pytest
from numpy.testing import assert_allclose
from support.models import encode_layers, load_on_cpu
from support.stories import build_story_inputs
from support.tiny import build_network, build_tokenizer
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import ByT5Tokenizer, PreTrainedTokenizerFast

from restabench.errors import RestabenchError
from restabench.extraction.conformance import join_text_input
from restabench.extraction.executor import encode_inputs
from restabench.models.tokenization import SubwordTokenizer


def list_pooled_tokens(backend, context, unit):
    (tokens,) = SubwordTokenizer(backend, None, "model").tokenize([join_text_input(context, unit)])
    return backend.convert_ids_to_tokens(tokens.ids[tokens.start : tokens.stop])


def build_wordpiece(**special_tokens):
    pieces = ["[UNK]", "[CLS]", "[SEP]", "a", "[", "]", "SEP"]
    backend = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(pieces)}))
    backend.normalizer = normalizers.BertNormalizer(lowercase=False)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return PreTrainedTokenizerFast(tokenizer_object=backend, sep_token="[SEP]", **special_tokens)


def build_sentencepiece():
    pieces = [("<unk>", 0), ("</s>", 0)]
    pieces += [(piece, -5) for piece in ["\u2581", "\u2581a", *"a</s>b"]]
    backend = Tokenizer(models.Unigram(pieces, unk_id=0))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    return PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>", eos_token="</s>")


@pytest.mark.parametrize("trim_offsets", [False, True])
def test_offsets_with_leading_space_or_zero_width(trim_offsets):
    backend = build_tokenizer()
    # With trimmed offsets, as in RoBERTa, a lone space has zero width.
    backend.backend_tokenizer.post_processor = processors.ByteLevel(trim_offsets=trim_offsets)
    assert list_pooled_tokens(backend, "in", "the") == ["Ġthe"]
    assert list_pooled_tokens(backend, "in #", "# #") == ["#", "Ġ", "#"]


@pytest.mark.parametrize("unit", ["café", "cafe\u0301", "\U0001f469\u200d\U0001f52c", "日本語"])
@pytest.mark.parametrize(
    "build_backend", [build_tokenizer, ByT5Tokenizer], ids=["offsets", "no-offsets"]
)
def test_multibyte_unit_is_pooled_completely(build_backend, unit):
    backend = build_backend()
    tokens = list_pooled_tokens(backend, "Naïve \U0001f408 中文", unit)
    assert backend.convert_tokens_to_string(tokens).strip() == unit


def test_special_token_in_text_stays_text():
    assert list_pooled_tokens(build_wordpiece(), "a", "[SEP]") == ["[", "SEP", "]"]
    assert list_pooled_tokens(build_tokenizer(), "", "<s>") == ["<", "s", ">"]
    assert list_pooled_tokens(build_sentencepiece(), "a </s>", "a</s>") == ["\u2581a", *"</s>"]


def test_unit_without_tokens_is_unknown_or_rejected():
    assert list_pooled_tokens(build_wordpiece(unk_token="[UNK]"), "a", "\u200b") == ["[UNK]"]
    assert list_pooled_tokens(build_wordpiece(), "a", "\u200b a") == ["a"]
    with pytest.raises(RestabenchError, match="has no token for"):
        list_pooled_tokens(build_wordpiece(), "a", "\u200b")


def test_truncation_keeps_special_tokens_outside_span():
    tokenizer = SubwordTokenizer(build_wordpiece(), 5, "model")
    (tokens,) = tokenizer.tokenize([join_text_input("[ [ [ [", "a a")])
    assert tokens == ((1, 4, 3, 3, 2), 2, 4, True, 0)


def test_backend_padding_and_truncation_are_ignored():
    network, inputs = build_network("gpt2"), build_story_inputs(30, 1)
    unpadded = build_tokenizer()
    assert unpadded.pad_token is None
    padded = build_tokenizer(pad_token="<s>", padding_side="left")
    padded.backend_tokenizer.enable_padding(direction="left", length=50)
    padded.backend_tokenizer.enable_truncation(4)
    expected = encode_layers(load_on_cpu(network, unpadded), inputs)["L1"]
    assert_allclose(encode_layers(load_on_cpu(network, padded), inputs)["L1"], expected)


@pytest.mark.parametrize(
    ("architecture", "max_tokens"), [("gpt2", 64), ("roberta", 62), ("mamba", None)]
)
def test_max_tokens_comes_from_model_if_tokenizer_has_no_limit(architecture, max_tokens):
    backend = build_tokenizer()
    assert backend.model_max_length > 1e29
    model = load_on_cpu(build_network(architecture), backend)
    assert model.metadata["max_tokens"] == max_tokens
    # RoBERTa's positions start after its pad id, so two more tokens would overrun its table.
    encoded = encode_inputs(model, build_story_inputs(80, 9)[-1:], "mean", label=None)
    assert encoded.truncated.tolist() == [max_tokens is not None]


def test_mismatched_tokenizer_is_rejected():
    with pytest.raises(RestabenchError, match=r"has 100 embeddings\. Save the model with its"):
        load_on_cpu(build_network("gpt2", vocab_size=100), build_tokenizer())
