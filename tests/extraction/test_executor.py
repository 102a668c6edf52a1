"""Batched extraction, compared with one forward pass for each input."""

import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.models import encode_layers, load_on_cpu, write_card
from support.reference_vectors import (
    compute_relative_error,
    encode_reference,
    pool_reference,
    tokenize_reference,
)
from support.stories import build_story, build_story_inputs
from support.threads import use_threads
from support.tiny import (
    ARCHITECTURES,
    CAUSAL_ARCHITECTURES,
    build_network,
    build_tokenizer,
    save_model,
)
from transformers import AutoModelForCausalLM

from restabench.errors import NotApplicableError, RestabenchError
from restabench.extraction.conformance import check_model
from restabench.extraction.executor import BatchExecutor, encode_inputs
from restabench.models.protocol import BatchLimits
from restabench.models.token_batch import build_token_batch
from restabench.stimuli.inputs import build_text_inputs


@pytest.fixture(scope="module")
def networks():
    """A causal and a bidirectional network."""
    return {name: build_network(name, max_position_embeddings=512) for name in ("llama", "bert")}


@pytest.fixture(scope="module")
def models(networks, tmp_path_factory):
    return {
        name: load_on_cpu(save_model(network, tmp_path_factory.mktemp(name)))
        for name, network in networks.items()
    }


def tokenize_inputs(inputs):
    tokenizer = build_tokenizer()
    return [tokenize_reference(tokenizer, text_input) for text_input in inputs]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_architecture_conforms_and_matches_reference(architecture, tmp_path):
    network, inputs = build_network(architecture), build_story_inputs(26, 0, 1, "all")
    model = load_on_cpu(save_model(network, tmp_path))
    expected = encode_reference(network, build_tokenizer(), inputs)
    if architecture == "mamba":  # it omits the embeddings, and returns its last block twice
        table = network.embeddings.weight.detach()
        embedded = [table[ids][indices].mean(0) for ids, indices in tokenize_inputs(inputs)]
        expected = np.stack([np.stack(embedded), expected[:, 0], expected[:, 2]], axis=1)
    layers = encode_layers(model, inputs)
    assert list(layers) == ["emb", "L0", "L1"]
    assert compute_relative_error(layers, expected) < 1e-4
    assert model.metadata["causal"] == (architecture in CAUSAL_ARCHITECTURES)
    assert [check.passed for check in check_model(model)] == [True] * 5


def test_causality_is_probed(tmp_path):
    model = load_on_cpu(save_model(build_network("bert", is_decoder=True), tmp_path))
    assert model.metadata["causal"]


def test_packed_layers_match_reference_vectors_and_gradients(tmp_path):
    network = build_network("gpt2", n_embd=192, n_layer=1, initializer_range=0.2)
    model, inputs = load_on_cpu(save_model(network, tmp_path)), build_story_inputs(20, 2)
    expected = encode_reference(network, build_tokenizer(), inputs)
    assert compute_relative_error(encode_layers(model, inputs), expected) < 1e-4
    batch = build_token_batch([[0, 5, 9]])
    model.compute_states(batch, with_gradients=True)["L0"][0, -1, 0].backward()
    network(batch.ids).last_hidden_state[0, -1, 0].backward()
    assert_allclose(model.module.wte.weight.grad, network.wte.weight.grad, atol=1e-5)


@pytest.mark.parametrize("architecture", ["llama", "bert"])
def test_padding_does_not_change_states(models, architecture):
    model = models[architecture]
    padded = model.compute_states(build_token_batch([[0, 5, 9, 7], [0, 8]]))["L1"][1, :2]
    assert_allclose(padded, model.compute_states(build_token_batch([[0, 8]]))["L1"][0], atol=1e-5)


@pytest.mark.parametrize("architecture", ["llama", "bert"])
@pytest.mark.parametrize("pooling", ["last", "input"])
def test_pooling_matches_reference(networks, models, architecture, pooling):
    inputs, expected = build_story_inputs(20, 2), []
    for ids, unit_indices in tokenize_inputs(inputs):
        indices = unit_indices[-1:] if pooling == "last" else list(range(1, len(ids)))
        expected.append(pool_reference(networks[architecture], ids, indices))
    layers = encode_layers(models[architecture], inputs, pooling)
    assert compute_relative_error(layers, np.stack(expected)) < 1e-4


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
@pytest.mark.parametrize(("context", "min_length"), [(9, 64), ("all", 32)])
def test_long_input_is_truncated_at_its_start(architecture, context, min_length, tmp_path):
    network, inputs = build_network(architecture), build_story_inputs(120, context)
    model = load_on_cpu(save_model(network, tmp_path))
    encoded = encode_inputs(model, inputs, "mean", label=None)
    lengths = [len(tokens.ids) for tokens in model.tokenizer.tokenize(inputs)]
    expected, is_too_long = [], []
    for (ids, unit_indices), length in zip(tokenize_inputs(inputs), lengths, strict=True):
        is_too_long.append(len(ids) > 64)
        assert min_length <= length <= 64 if is_too_long[-1] else length == len(ids)
        kept_ids = [ids[0], *ids[len(ids) - length + 1 :]]
        indices = list(range(length - len(unit_indices), length))
        expected.append(pool_reference(network, kept_ids, indices))
    assert encoded.truncated.tolist() == is_too_long
    assert sum(is_too_long) > 10
    assert compute_relative_error(encoded.vectors, np.stack(expected)) < 1e-4


def test_unit_over_max_tokens_is_rejected(tiny_model, tmp_path):
    model = load_on_cpu(write_card(tmp_path, source=tiny_model, max_tokens=8))
    with pytest.raises(RestabenchError, match="takes 8 tokens, but the unit"):
        encode_layers(model, build_text_inputs(build_story(0, ["qzxqzxqzxqzx"]), 0))


def test_surprisal_is_summed_over_unit_tokens(tiny_model):
    network, inputs = AutoModelForCausalLM.from_pretrained(tiny_model), build_story_inputs(30, 0, 2)
    expected = []
    for ids, unit_indices in tokenize_inputs(inputs):
        log_probabilities = network(torch.tensor([ids])).logits[0].detach().log_softmax(1)
        expected.append([-sum(log_probabilities[i - 1, ids[i]] for i in unit_indices)])
    actual = encode_layers(load_on_cpu(tiny_model), inputs, "surprisal")["surprisal"]
    assert_allclose(actual, expected, rtol=1e-4)


def test_surprisal_requires_causal_model(models):
    with pytest.raises(NotApplicableError, match="not causal"):
        encode_layers(models["bert"], build_story_inputs(8, 0), "surprisal")


def test_twin_is_reproducible_after_surprisal(tmp_path):
    inputs = build_story_inputs(12, 1)
    directory = save_model(build_network("llama", seed=1), tmp_path)
    expected = encode_layers(load_on_cpu(f"{directory}-untrained"), inputs)["L1"]
    twin = load_on_cpu(f"{directory}-untrained")
    encode_layers(twin, inputs, "surprisal")
    assert_allclose(encode_layers(twin, inputs)["L1"], expected, atol=1e-6)
    assert not np.allclose(encode_layers(load_on_cpu(directory), inputs)["L1"], expected)


@given(
    architecture=st.sampled_from(["llama", "bert"]),
    unit_count=st.integers(1, 6),
    ending=st.lists(st.sampled_from(["no", "End.", "日本", "<s>", "'s", "."]), min_size=1),
    context=st.sampled_from([0, 1, 3, "all"]),
)
def test_later_words_do_not_change_vectors(models, architecture, unit_count, ending, context):
    model = models[architecture]
    expected = encode_layers(model, build_story_inputs(4 * unit_count, context))["L1"]
    longer_inputs = build_text_inputs(build_story(4 * unit_count, ending), context)
    assert_allclose(encode_layers(model, longer_inputs)["L1"][:unit_count], expected, atol=1e-5)


@given(
    architecture=st.sampled_from(["llama", "bert"]),
    max_size=st.integers(1, 300),
    random=st.randoms(),
)
def test_batch_size_and_order_do_not_change_vectors(models, architecture, max_size, random):
    model, inputs = models[architecture], build_story_inputs(24, 0, 1, 2)
    model.batch_limits.max_size = 1024
    expected = encode_layers(model, inputs)["L1"]
    model.batch_limits.max_size = max_size
    order = random.sample(range(len(inputs)), 9)
    actual = encode_layers(model, [inputs[index] for index in order])["L1"]
    assert_allclose(actual, expected[order], atol=1e-5)


def test_out_of_memory_halves_batch_then_reports_cause(tiny_model):
    model, inputs = load_on_cpu(tiny_model), build_story_inputs(200, 0)
    expected = encode_layers(model, inputs)["L1"]
    capacity, failed_sizes = 30, []

    def limit_memory(module, arguments):
        if arguments[0].numel() > capacity:
            failed_sizes.append(arguments[0].numel())
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    model.module.wte.register_forward_pre_hook(limit_memory)
    assert_allclose(encode_layers(model, inputs)["L1"], expected, atol=1e-5)
    assert model.batch_limits.max_size == failed_sizes[-1] // 2
    capacity = 2
    with pytest.raises(
        RestabenchError, match=r"one input of \d+ tokens .*allocate 2 GiB.*bfloat16"
    ):
        encode_layers(model, inputs)


def test_concurrent_batches_run_sequentially_after_out_of_memory():
    def process_batch(rows):
        if rows[0] >= 4 and threading.current_thread() is not threading.main_thread():
            raise MemoryError
        return sum(rows)

    executor = BatchExecutor("model", BatchLimits(max_size=2), label=None)
    with use_threads(2):
        batches = list(executor.run_batches(range(8), [1] * 8, process_batch, is_thread_safe=True))
    assert [total for _, total in batches] == [1, 5, 9, 13]


def test_other_runtime_errors_are_not_retried():
    def fail(batch):
        raise RuntimeError("device-side assert")

    executor = BatchExecutor("model", BatchLimits(max_size=8), label=None)
    with pytest.raises(RuntimeError, match="device-side assert"):
        list(executor.run_batches(["a", "b"], [1, 1], fail))
    assert executor.limits.max_size == 8
