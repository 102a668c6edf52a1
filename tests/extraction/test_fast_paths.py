"""Masked batches, hooks, shared passes and shifted positions, against plain forward passes."""

import threading
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from support.models import encode_layers, load_on_cpu
from support.reference_vectors import compute_relative_error, encode_reference, tokenize_reference
from support.simulated_device import simulate_cuda
from support.stories import build_story, build_story_inputs
from support.threads import use_threads
from support.tiny import build_network, build_tokenizer, save_model

from restabench.errors import NotApplicableError
from restabench.extraction import pooling
from restabench.extraction.feature_set import FeatureSet, StoredFeatures, plan_extractions
from restabench.extraction.feature_store import Extraction, FeatureStore
from restabench.specs.feature_request import FeatureRequest
from restabench.specs.model_choice import find_model, resolve_model
from restabench.stats.linalg import HAS_ONEDNN
from restabench.stimuli.inputs import TextInput
from restabench.stimuli.run import build_trial_run


def record_batch_shapes(network):
    shapes = []
    embedding = network.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, ids: shapes.append(tuple(ids[0].shape)))
    return shapes


def load_features(model, run, *requests):
    store = FeatureStore("cpu")
    store.extract([e for request in requests for e in plan_extractions(request, model, run)])
    keys = [(request, run) for request in requests]
    return FeatureSet("cpu", StoredFeatures(store, {"model": model}, keys))


@pytest.mark.parametrize("is_buffer_on_device", [True, False])
def test_gpu_batches_are_few_and_transferred_once(is_buffer_on_device, monkeypatch):
    if not is_buffer_on_device:
        monkeypatch.setattr(pooling, "_MAX_FREE_MEMORY_FRACTION", 0)
    network = build_network("bert", max_position_embeddings=512)
    inputs = build_story_inputs(120, 0, 2, 5)
    expected = encode_reference(network, build_tokenizer(), inputs[::9])
    with simulate_cuda() as device:
        model = load_on_cpu(network.to("cuda"), build_tokenizer())
        shapes = record_batch_shapes(network)
        device.synchronizations.clear()
        layers = encode_layers(model, inputs)
    lengths = {len(tokens.ids) for tokens in model.tokenizer.tokenize(inputs)}
    assert 1 < len(shapes) <= 4 < len(lengths) / 5
    own_counts = [count for line, count in device.synchronizations.items() if "pooling.py" in line]
    assert own_counts == [1 if is_buffer_on_device else len(shapes) * len(layers)]
    assert compute_relative_error({k: rows[::9] for k, rows in layers.items()}, expected) < 1e-4


@pytest.mark.parametrize("fault", ["ignores the mask", "depends on the length"])
def test_unreliable_mask_is_not_used(fault):
    def drop_mask(module, arguments, options):
        return arguments, options | {"attention_mask": None}

    network, inputs = build_network("bert", initializer_range=0.3), build_story_inputs(24, 0, 1)
    if fault == "ignores the mask":
        network.register_forward_pre_hook(drop_mask, with_kwargs=True)
    else:
        network.embeddings.register_forward_hook(lambda _, __, x: x + 1 / x.shape[1])
    expected = encode_reference(network, build_tokenizer(), inputs)
    model = load_on_cpu(network, build_tokenizer())
    assert compute_relative_error(encode_layers(model, inputs), expected) < 1e-4


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "bert"])
def test_earlier_layers_are_released_during_pass(architecture):
    depth = {"n_layer" if architecture == "gpt2" else "num_hidden_layers": 6}
    network = build_network(architecture, **depth)
    model, outputs, live_counts = load_on_cpu(network, build_tokenizer()), [], []

    def count_live_outputs(module, arguments, output):
        outputs.append(weakref.ref(output))
        live_counts.append(sum(reference() is not None for reference in outputs))

    for block in next(m for m in network.modules() if isinstance(m, torch.nn.ModuleList)):
        block.register_forward_hook(count_live_outputs)
    assert len(encode_layers(model, build_story_inputs(12, 1))) == 7
    assert max(live_counts) <= 2


def test_last_block_skips_context_tokens(tmp_path):
    network = build_network("bert", hidden_size=320, intermediate_size=320, initializer_range=0.1)
    model, inputs = load_on_cpu(save_model(network, tmp_path)), build_story_inputs(20, 2)
    outputs = []
    last_layer = model.module.encoder.layer[-1].output.dense
    last_layer.register_forward_hook(lambda _, __, output: outputs.append(output))
    layers = encode_layers(model, inputs)
    assert (
        compute_relative_error(layers, encode_reference(network, build_tokenizer(), inputs)) < 1e-4
    )
    pooled_count = sum(tokens.stop - tokens.start for tokens in model.tokenizer.tokenize(inputs))
    if HAS_ONEDNN:
        assert sum(int(output.any(2).sum()) for output in outputs) == pooled_count


@pytest.mark.skipif(not HAS_ONEDNN, reason="only networks with packed weights are replicated")
@pytest.mark.parametrize("architecture", ["llama", "bert"])
def test_concurrent_batches_share_weights_and_match_reference(architecture, tmp_path):
    sizes = {"hidden_size": 320, "intermediate_size": 320, "max_position_embeddings": 512}
    network, inputs = build_network(architecture, **sizes), build_story_inputs(60, 0, 2)
    model, calls = load_on_cpu(save_model(network, tmp_path)), set()
    model.batch_limits.max_size = 64
    embedding = model.module.get_input_embeddings()
    embedding.register_forward_pre_hook(
        lambda module, _: calls.add((threading.get_ident(), module))
    )
    with use_threads(2):
        layers = encode_layers(model, inputs)
    expected = encode_reference(network, build_tokenizer(), inputs)
    assert compute_relative_error(layers, expected) < 1e-4
    thread_ids, modules = map(set, zip(*calls, strict=True))
    assert len(thread_ids) == len(modules) == 2
    assert all(module.weight is embedding.weight for module in modules)


def test_poolings_and_runs_share_one_pass():
    network = build_network("llama")
    model, store = resolve_model(network, build_tokenizer()), FeatureStore("cpu")
    runs = [build_trial_run("rows", ["The boat left.", "It was late."]), build_story(8)]
    extractions = [Extraction(model, run, 0, name) for run in runs for name in ("mean", "last")]
    store.load_model(model)
    shapes = record_batch_shapes(network)
    store.extract(extractions[:1], extractions[1:])
    assert [row_count for row_count, _ in shapes] == [4]
    for extraction in extractions:
        expected = encode_layers(
            store.load_model(model), extraction.build_inputs(), extraction.pooling
        )
        assert_allclose(store.load_entry(extraction).arrays["L1"], expected["L1"], atol=1e-5)


def test_prefetched_tokens_equal_direct_ones():
    model = load_on_cpu(build_network("gpt2"), build_tokenizer())
    inputs, too_long = build_story_inputs(20, 2), [TextInput("qz " * 99, 0)]
    expected = model.tokenizer.tokenize(inputs, "last")
    for prefetched in (inputs[:3], too_long):
        model.tokenizer.prefetch(prefetched)
        assert model.tokenizer.tokenize(inputs, "last") == expected


@pytest.mark.parametrize(
    ("architecture", "first_position"), [("gpt2", 0), ("llama", 0), ("bert", 0), ("roberta", 2)]
)
def test_shifted_positions_match_reference(architecture, first_position):
    network = build_network(architecture, initializer_range=0.2)
    tokenizer, run, expected = build_tokenizer(), build_story(32), []
    for short, long in zip(build_story_inputs(32, 1), build_story_inputs(32, 2), strict=True):
        ids, unit_indices = tokenize_reference(tokenizer, short)
        stop = len(tokenize_reference(tokenizer, long)[0])
        positions = torch.tensor([[0, *range(stop - len(ids) + 1, stop)]]) + first_position
        ids = torch.tensor([ids])
        output = network(ids, position_ids=positions, attention_mask=torch.ones_like(ids))
        expected.append(output.last_hidden_state[0, unit_indices].mean(0).detach())
    plain = FeatureRequest("model", 1, "mean", ("last",))
    shifted = plain._replace(positions_of=2)
    features = load_features(resolve_model(network, tokenizer), run, plain, shifted)
    assert features.get_unavailable_reason(shifted) is None
    assert_allclose(features.load_layers(shifted, run)["L1"], np.stack(expected), atol=1e-4)
    assert not np.allclose(features.load_layers(plain, run)["L1"], np.stack(expected), atol=1e-3)


@pytest.mark.parametrize("architecture", ["t5", "bart", None])
def test_unavailable_features_are_absent_with_reason(architecture):
    model = find_model("word-rate")
    if architecture:
        model = resolve_model(build_network(architecture), build_tokenizer())
    run, plain = build_story(12), FeatureRequest("model", 1, "mean", ("last",))
    shifted, surprisal = plain._replace(positions_of=2), plain._replace(layers=("surprisal",))
    optional = surprisal._replace(is_optional=True)
    features = load_features(model, run, plain, shifted, optional)
    assert list(features.arrays) == [(plain, run)]
    assert features.get_unavailable_reason(shifted) == f"{model.name} takes no position ids"
    assert "no surprisal" in features.get_unavailable_reason(optional)
    with pytest.raises(NotApplicableError, match="no surprisal"):
        load_features(model, run, optional, surprisal)
