"""Published models from the hub. All but two small ones run only with `-m slow`."""

import pytest
import torch
from support.models import encode_layers, load_on_cpu
from support.reference_vectors import compute_relative_error, encode_reference
from support.stories import build_story_inputs
from transformers import AutoModel, AutoTokenizer

from restabench.extraction.conformance import check_model
from restabench.models.huggingface import hub
from restabench.specs.model_choice import find_model

CAUSAL_MODELS = ["distilgpt2", "gpt2", "openai-gpt", "pythia-70m", "smollm2-135m"]
BIDIRECTIONAL_MODELS = [
    "all-minilm-l6-v2",
    "bert-base-cased",
    "distilbert-base-uncased",
    "roberta-base",
    "xlm-roberta-base",
    "t5-small",
    "bart-base",
]
SMALL_MODELS = ["distilgpt2", "all-minilm-l6-v2"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in SMALL_MODELS else pytest.mark.slow)
        for name in CAUSAL_MODELS + BIDIRECTIONAL_MODELS
    ],
)
def test_published_model_conforms_and_matches_reference(name):
    try:
        model = load_on_cpu(name)
    except hub.HubUnavailableError as error:
        pytest.skip(str(error))
    assert model.metadata["causal"] == (name in CAUSAL_MODELS)
    assert [check.passed for check in check_model(model)] == [True] * 5

    inputs = build_story_inputs(24, 0, 2)
    directory = hub.find_repository(find_model(name).card.source, "main", (hub.CONFIG,)).directory
    network = AutoModel.from_pretrained(directory, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(directory)
    expected = encode_reference(network, tokenizer, inputs)
    error = compute_relative_error(encode_layers(model, inputs), expected)
    if error > 1e-4:
        # Pythia's attention logits are so large that float32 rounding alone exceeds 1e-4.
        exact = encode_reference(network.double(), tokenizer, inputs)
        rounding_error = compute_relative_error(dict(enumerate(expected.swapaxes(0, 1))), exact)
        assert error < 3 * rounding_error
