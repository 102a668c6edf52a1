"""Hugging Face models in directories and in memory."""

from importlib.util import find_spec

import pytest
import torch
import transformers
from safetensors import SafetensorError
from support.checkpoints import INPUTS, compute_model_error, drop_weights, update_json
from support.models import encode_layers, load_on_cpu, write_card
from support.tiny import build_network, build_tokenizer, save_model
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM

from restabench.errors import RestabenchError
from restabench.extraction.conformance import check_model


@pytest.fixture
def gpt2_directory(tmp_path):
    return save_model(build_network("gpt2"), tmp_path / "gpt2")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_run_in_float32(dtype, tmp_path):
    network = build_network("gpt2").to(dtype)
    model = load_on_cpu(save_model(network, tmp_path))
    assert model.metadata["precision"] == "float32"
    assert compute_model_error(model, network.float()) < 1e-4


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
@pytest.mark.parametrize("architecture", ["llama", "bert"])
def test_card_precision_is_applied_and_recorded(architecture, precision, tmp_path):
    network = build_network(architecture)
    directory = save_model(network, tmp_path / "model")
    model = load_on_cpu(write_card(tmp_path, source=directory, precision=precision))
    assert model.metadata["precision"] == precision
    assert model.metadata["causal"] == (architecture == "llama")
    assert 1e-5 < compute_model_error(model, network) < 0.05
    assert [check.passed for check in check_model(model)] == [True] * 5


def test_training_mode_is_disabled_and_restored():
    network = build_network("gpt2").train()
    network.h[0].eval()
    model = load_on_cpu(network, build_tokenizer())
    assert compute_model_error(model, build_network("gpt2")) < 1e-4
    assert [block.attn.training for block in network.h] == [False, True]


@pytest.mark.parametrize("wrap", [torch.nn.DataParallel, torch.compile])
def test_wrapped_network_is_unwrapped(wrap):
    model = load_on_cpu(wrap(build_network("gpt2")), build_tokenizer())
    assert compute_model_error(model, build_network("gpt2")) < 1e-4


@pytest.mark.parametrize("offloaded", ["h.1", "wte"])
def test_offloaded_network_matches_reference(offloaded, gpt2_directory, tmp_path):
    pytest.importorskip("accelerate")
    device_map = dict.fromkeys(["wte", "wpe", "drop", "h.0", "h.1", "ln_f"], "cpu")
    device_map[offloaded] = "disk"
    network = AutoModel.from_pretrained(
        gpt2_directory, device_map=device_map, offload_folder=tmp_path / "offloaded"
    )
    assert any(parameter.is_meta for parameter in network.parameters())
    model = load_on_cpu(network, build_tokenizer())
    assert compute_model_error(model, build_network("gpt2")) < 1e-4


def test_missing_weights_are_rejected(gpt2_directory):
    drop_weights(gpt2_directory / "model.safetensors", "h.1.mlp.c_fc")
    with pytest.raises(RestabenchError, match=r"lacks 2 weights, such as h\.1\.mlp\.c_fc\.bias"):
        load_on_cpu(gpt2_directory)


def test_unused_weights_may_be_missing(tmp_path):
    bert = build_network("bert", AutoModelForMaskedLM)  # it has no pooler
    assert compute_model_error(load_on_cpu(save_model(bert, tmp_path / "bert")), bert) < 1e-4
    t5 = build_network("t5")
    drop_weights(save_model(t5, tmp_path / "t5") / "model.safetensors", "decoder.")
    assert compute_model_error(load_on_cpu(tmp_path / "t5"), t5) < 1e-4
    encoder = transformers.T5EncoderModel(t5.config).eval()  # as sentence-transformers saves it
    model = load_on_cpu(save_model(encoder, tmp_path / "encoder"))
    assert compute_model_error(model, encoder) < 1e-4


def test_surprisal_requires_trained_head(tmp_path):
    model = load_on_cpu(save_model(build_network("llama"), tmp_path))
    with pytest.raises(RestabenchError, match=r"lm_head\.weight, which would be left random"):
        encode_layers(model, INPUTS, "surprisal")


@pytest.mark.parametrize("architecture", ["gpt2", "bert", "llama", "t5"])
def test_training_checkpoint_takes_tokenizer_from_card(architecture, tmp_path):
    network, directory = build_network(architecture), tmp_path / "run/checkpoint-500"
    network.save_pretrained(directory, max_shard_size="100KB")
    (directory / "training_args.bin").write_bytes(b"a pickle, which is never opened")
    with pytest.raises(RestabenchError, match="set `tokenizer` in a card"):
        load_on_cpu(directory)
    with pytest.raises(RestabenchError, match="is a series of checkpoints"):
        load_on_cpu(directory.parent)
    build_tokenizer().save_pretrained(tmp_path / "tokenizer")
    model = load_on_cpu(write_card(tmp_path, source=directory, tokenizer="tokenizer"))
    assert compute_model_error(model, network) < 1e-4


def test_pickle_requires_allow_pickle(gpt2_directory, tmp_path):
    network = build_network("gpt2")
    (gpt2_directory / "model.safetensors").unlink()
    torch.save(network.state_dict(), gpt2_directory / "pytorch_model.bin")
    with pytest.raises(RestabenchError, match="allow_pickle: true"):
        load_on_cpu(gpt2_directory)
    model = load_on_cpu(write_card(tmp_path, source=gpt2_directory.name, allow_pickle=True))
    assert compute_model_error(model, network) < 1e-4


def test_damaged_weights_report_cause(gpt2_directory):
    (gpt2_directory / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(RestabenchError, match=r"header too small.*file is damaged") as raised:
        load_on_cpu(gpt2_directory)
    assert isinstance(raised.value.__cause__, SafetensorError)


def test_invalid_config_reports_cause(gpt2_directory):
    (gpt2_directory / "config.json").write_text("{")
    with pytest.raises(RestabenchError, match=r"config\.json: not valid JSON .*line 1 column 2"):
        load_on_cpu(gpt2_directory)


def test_damaged_tokenizer_reports_cause(gpt2_directory):
    (gpt2_directory / "tokenizer.json").write_text("{")
    with pytest.raises(RestabenchError, match=r"tokenizer of gpt2 .*line 1 column") as raised:
        load_on_cpu(gpt2_directory)
    assert "save_pretrained" not in str(raised.value)


def test_mismatched_shapes_are_rejected(gpt2_directory):
    update_json(gpt2_directory / "config.json", n_embd=64)
    with pytest.raises(RestabenchError, match="shapes of its weights do not match its config"):
        load_on_cpu(gpt2_directory)


@pytest.mark.skipif(find_spec("bitsandbytes") is not None, reason="bitsandbytes is installed")
def test_missing_library_is_reported_without_other_advice(gpt2_directory):
    quantization = {"quant_method": "bitsandbytes", "load_in_8bit": True}
    update_json(gpt2_directory / "config.json", quantization_config=quantization)
    with pytest.raises(RestabenchError, match=r"ImportError: .*bitsandbytes") as raised:
        load_on_cpu(gpt2_directory)
    library_message = " ".join(str(raised.value.__cause__).split()).rstrip(".")
    assert str(raised.value) == f"gpt2 did not load: ImportError: {library_message}."


@pytest.mark.parametrize("architecture", ["vit", "whisper", "wav2vec2", "resnet"])
def test_non_text_model_is_rejected_from_its_config(architecture, tmp_path):
    AutoConfig.for_model(architecture).save_pretrained(tmp_path)
    with pytest.raises(RestabenchError, match=f"is a {architecture} model, which takes no text"):
        load_on_cpu(tmp_path)


def test_oversized_model_is_rejected_from_its_config(tmp_path):
    AutoConfig.for_model("gpt2", n_embd=2**19, n_head=2, n_layer=2).save_pretrained(tmp_path)
    with pytest.raises(RestabenchError, match=r"needs \d+\.\d GB .* `precision: bfloat16`"):
        load_on_cpu(tmp_path)
