"""The conformance checks, on models with a known fault."""

import numpy as np
import pytest
from support.models import load_on_cpu
from support.text_encoders import FunctionEncoder, embed_words
from support.tiny import build_network, build_tokenizer

from restabench.extraction.conformance import check_model
from restabench.models import tokenization


def encode_correctly(text, start, texts):
    return embed_words(text[start:]) + 0.3 * embed_words(text)


def encode_with_nan(text, start, texts):
    return embed_words(text) * (1 if text.isascii() else np.nan)


def encode_with_noise(text, start, texts):
    return embed_words(text[start:]) + np.random.rand() / 9


def encode_later_words(text, start, texts):
    longest = max((other for other in texts if other.startswith(text)), key=len)
    return embed_words(longest[start:])


def encode_scaled_by_batch(text, start, texts):
    return embed_words(text[start:]) / len(texts[0])


def encode_whole_text(text, start, texts):
    return embed_words(text)


def encode_previous_word_too(text, start, texts):
    return embed_words(text[text[: start - 1].rfind(" ") + 1 :])


def encode_constant(text, start, texts):
    return np.ones(3)


def test_correct_model_passes():
    checks = check_model(load_on_cpu(FunctionEncoder(encode_correctly)))
    assert [check.passed for check in checks] == [True] * 5


@pytest.mark.parametrize(
    ("encode", "check_name"),
    [
        (encode_with_nan, "finite"),
        (encode_with_noise, "deterministic"),
        (encode_later_words, "sees no later words"),
        (encode_scaled_by_batch, "independent of its batch"),
        (encode_whole_text, "pools the unit's tokens"),
        (encode_previous_word_too, "pools the unit's tokens"),
        (encode_constant, "pools the unit's tokens"),
    ],
)
def test_fault_fails_its_check(encode, check_name):
    checks = check_model(load_on_cpu(FunctionEncoder(encode)))
    assert check_name in [check.name for check in checks if not check.passed]


def test_shifted_offsets_fail_pooling_check(monkeypatch):
    find_unit_start = tokenization._find_unit_start
    monkeypatch.setattr(
        tokenization, "_find_unit_start", lambda *arguments: max(find_unit_start(*arguments) - 1, 0)
    )
    *_, check = check_model(load_on_cpu(build_network("gpt2"), build_tokenizer()))
    assert not check.passed
    assert "Check the tokenizer's offsets" in check.message
