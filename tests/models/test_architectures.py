"""Architectures and settings that need special handling, and the twins that checkpoints share."""

import json
import shutil
from contextlib import ExitStack

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.checkpoints import INPUTS, update_json
from support.models import encode_layers, load_on_cpu
from support.reference_vectors import compute_relative_error, encode_reference, tokenize_reference
from support.tiny import ARCHITECTURES, build_network, build_tokenizer, save_model, save_tiny_gpt2
from transformers import AutoConfig, AutoModel, AutoModelForImageTextToText

from restabench.extraction.feature_store import FeatureStore
from restabench.models.twins import create_distinct_twins
from restabench.specs.model_choice import find_model
from restabench.stats.linalg import enforce_full_precision

FLOAT32_SETTINGS = [
    *(torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn),
    *(torch.backends.mkldnn.matmul, torch.backends.mkldnn.conv, torch.backends.mkldnn.rnn),
]


@pytest.mark.parametrize(
    ("architecture", "config_ids", "eos_token", "prefix_ids"),
    [
        ("llama", {"bos_token_id": 7}, "<s>", (7,)),
        ("llama", {"bos_token_id": None, "eos_token_id": 9}, "<s>", (0,)),
        ("llama", {"bos_token_id": None, "eos_token_id": [9, 8]}, None, (9,)),
        ("gpt2", {"bos_token_id": 50256}, "<s>", (0,)),
        ("bert", {"bos_token_id": 7}, "<s>", ()),
    ],
)
def test_causal_model_without_bos_token_gets_prefix(
    architecture, config_ids, eos_token, prefix_ids
):
    tokenizer = build_tokenizer(eos_token=eos_token)
    tokenizer.bos_token = None
    model = load_on_cpu(build_network(architecture, **config_ids), tokenizer)
    (tokens,) = model.tokenizer.tokenize(INPUTS[:1])
    assert tokens.ids[: tokens.start] == prefix_ids


def test_gemma_3n_gives_its_active_stream():
    network = AutoModel.from_config(
        AutoConfig.for_model(
            "gemma3n_text",
            **ARCHITECTURES["llama"],
            **dict.fromkeys(("vocab_size", "vocab_size_per_layer_input"), 1200),
            **dict.fromkeys(("head_dim", "hidden_size_per_layer_input", "laurel_rank"), 8),
            num_kv_shared_layers=0,
            activation_sparsity_pattern=[0.0, 0.0],
            layer_types=["sliding_attention", "full_attention"],
        )
    ).eval()
    layers = encode_layers(load_on_cpu(network, build_tokenizer()), INPUTS)
    ids, unit_indices = tokenize_reference(build_tokenizer(), INPUTS[1])
    states = network(torch.tensor([ids]), output_hidden_states=True).hidden_states
    assert states[1].ndim == 4
    assert list(layers) == ["emb", "L0", "L1"]
    assert_allclose(layers["L0"][1], states[1][0, 0, unit_indices].mean(0).detach(), atol=1e-4)


def test_mistral_3_has_surprisal(tmp_path):
    text_config = {"model_type": "mistral", "vocab_size": 1200, **ARCHITECTURES["llama"]}
    vision_config = {"model_type": "pixtral", "num_attention_heads": 2, **ARCHITECTURES["bert"]}
    config = AutoConfig.for_model("mistral3", text_config=text_config, vision_config=vision_config)
    network = AutoModelForImageTextToText.from_config(config).eval()
    model = load_on_cpu(save_model(network, tmp_path))
    ids, unit_indices = tokenize_reference(build_tokenizer(), INPUTS[1])
    log_probabilities = network(torch.tensor([ids])).logits[0].detach().log_softmax(1)
    expected = -sum(log_probabilities[i - 1, ids[i]] for i in unit_indices)
    assert_allclose(encode_layers(model, INPUTS, "surprisal")["surprisal"][1], expected, rtol=1e-4)
    reference = encode_reference(network, build_tokenizer(), INPUTS)
    assert compute_relative_error(encode_layers(model, INPUTS), reference) < 1e-4


@pytest.mark.parametrize("setting", [torch.backends, torch.backends.cuda.matmul, None])
def test_tf32_is_disabled_and_restored(setting):
    def get_precisions():
        return [item.fp32_precision for item in FLOAT32_SETTINGS]

    initial = get_precisions()
    with ExitStack() as stack:
        if setting:
            stack.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
            setting.fp32_precision = "tf32"
        expected = get_precisions()
        with enforce_full_precision():
            assert set(get_precisions()) == {"ieee"}
        assert get_precisions() == expected
    assert get_precisions() == initial


def test_checkpoints_of_one_architecture_share_twin(tiny_model, tmp_path):
    later = save_tiny_gpt2(tmp_path / "later", seed=1)
    (later / "trainer_state.json").write_text('{"global_step": 9}')
    update_json(later / "config.json", transformers_version="5.0.0")
    deeper = save_tiny_gpt2(tmp_path / "deeper", layer_count=3)
    retokenized = shutil.copytree(tiny_model, tmp_path / "retokenized")
    content = json.loads((retokenized / "tokenizer.json").read_text("utf-8"))
    update_json(retokenized / "tokenizer.json", model=content["model"] | {"merges": []})
    models = [find_model(path) for path in (tiny_model, later, deeper, retokenized)]
    models.append(models[0].override_precision("bfloat16"))

    twins = create_distinct_twins([*models, find_model("word-rate")])
    assert [twin.card for twin in twins] == [models[i].create_twin().card for i in (0, 2, 3, 4)]
    store = FeatureStore("cpu")
    assert store.identify_twin(models[1]) == store.identify_model(twins[0]).fingerprint
    first, second = (load_on_cpu(f"{path}-untrained") for path in (tiny_model, later))
    assert_array_equal(encode_layers(first, INPUTS)["L1"], encode_layers(second, INPUTS)["L1"])


def test_precision_override_applies_only_where_weights_are_cast(tiny_model):
    model = find_model(tiny_model).override_precision("bfloat16")
    assert FeatureStore("cpu").load_model(model).metadata["precision"] == "bfloat16"
    assert model.override_precision(None).card.precision == "bfloat16"
    for name in ("word-rate", "glove"):
        assert find_model(name).override_precision("bfloat16").card == find_model(name).card
