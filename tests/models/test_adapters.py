"""PEFT adapters in directories and in memory."""

import pytest
from support.checkpoints import compute_model_error, drop_weights, update_json
from support.models import load_on_cpu
from support.tiny import build_network, build_tokenizer, save_model
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForSequenceClassification

from restabench.errors import RestabenchError
from restabench.models.loading import identify_model
from restabench.specs.model_choice import find_model

peft = pytest.importorskip("peft")


def save_lora(directory, model_class=AutoModelForCausalLM, task="CAUSAL_LM"):
    """Write `base` and `adapter` in `directory`, and return the PEFT model."""
    base_directory = save_model(build_network("llama", model_class), directory / "base")
    config = peft.LoraConfig(task_type=task, target_modules=["v_proj"], init_lora_weights=False)
    network = peft.get_peft_model(model_class.from_pretrained(base_directory), config).eval()
    network.save_pretrained(directory / "adapter")
    return network


@pytest.mark.parametrize(
    ("model_class", "task"),
    [
        (AutoModelForCausalLM, "CAUSAL_LM"),
        (AutoModelForCausalLM, None),
        (AutoModel, "FEATURE_EXTRACTION"),
        (AutoModelForSequenceClassification, "SEQ_CLS"),
    ],
)
def test_adapter_is_applied_from_directory_and_in_memory(model_class, task, tmp_path):
    network = save_lora(tmp_path, model_class, task)
    assert compute_model_error(load_on_cpu(tmp_path / "adapter"), network) < 1e-4
    assert compute_model_error(load_on_cpu(network, build_tokenizer()), network) < 1e-4
    assert compute_model_error(load_on_cpu(tmp_path / "base"), network) > 1e-2


def test_adapter_fingerprint_depends_on_base(tmp_path):
    save_lora(tmp_path)
    model = find_model(tmp_path / "adapter")
    fingerprint = identify_model(model).fingerprint
    save_model(build_network("llama", AutoModelForCausalLM, seed=1), tmp_path / "base")
    assert identify_model(model).fingerprint != fingerprint


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: update_json(path / "adapter_config.json", task_type="FEATURE_EXTRACTION"),
        lambda path: drop_weights(path / "adapter_model.safetensors", "layers.1"),
    ],
)
def test_unmatched_adapter_weights_are_rejected(damage, tmp_path):
    save_lora(tmp_path)
    damage(tmp_path / "adapter")
    with pytest.raises(RestabenchError, match="are missing or do not match its base model"):
        load_on_cpu(tmp_path / "adapter")


def test_prompt_tuning_is_rejected():
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    network = peft.get_peft_model(build_network("llama", AutoModelForCausalLM), config)
    with pytest.raises(RestabenchError, match="learns a prompt"):
        load_on_cpu(network, build_tokenizer())
