"""PEFT adapters, such as LoRA."""

import warnings
from importlib.util import find_spec
from typing import Any

import transformers

from restabench.errors import RestabenchError
from restabench.models.huggingface.hub import Repository

_CLASS_NAMES_BY_TASK = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
}


def find_base_class(adapter: Repository) -> Any:
    """Find the model class that `adapter` was trained on. Its weights' names depend on it."""
    config = adapter.read_config()
    saved_name = (config.get("auto_mapping") or {}).get("base_model_class")
    class_name = _CLASS_NAMES_BY_TASK.get(config.get("task_type") or "", saved_name)
    return getattr(transformers, class_name or "AutoModel", transformers.AutoModel)


def merge_adapter(network: Any, adapter: Repository, model_name: str) -> Any:
    """Add `adapter` to the weights of `network`, and return it. `model_name` is for errors."""
    if not find_spec("peft"):
        raise RestabenchError(f"{model_name} is a PEFT adapter. Run: pip install peft")
    import peft

    config = peft.PeftConfig.from_pretrained(str(adapter.directory))
    _reject_prompt_learning(config, model_name)
    with warnings.catch_warnings(action="ignore"):  # it warns of the keys that are checked below
        peft_model = peft.PeftModel(network, config)
        report = peft_model.load_adapter(str(adapter.directory), "default", torch_device="cpu")
    if unmatched_keys := [*report.missing_keys, *report.unexpected_keys]:
        raise RestabenchError(
            f"{model_name}: {len(unmatched_keys)} of the adapter's weights, such as "
            f"{unmatched_keys[0]}, are missing or do not match its base model. Check `task_type` "
            "and `base_model_name_or_path` in its adapter_config.json."
        )
    return peft_model.merge_and_unload()


def unwrap_peft_model(network: Any, model_name: str) -> Any:
    """Return the model inside `network` if that is a PEFT model. `model_name` is for errors.

    The adapter's layers are part of the inner model, and stay active.
    """
    if not hasattr(network, "active_peft_config"):
        return network
    _reject_prompt_learning(network.active_peft_config, model_name)
    return network.get_base_model()


def _reject_prompt_learning(config: Any, model_name: str) -> None:
    if config.is_prompt_learning:
        raise RestabenchError(
            f"{model_name} learns a prompt, which would shift the position of every token. Use an "
            "adapter that changes weights, such as LoRA."
        )
