"""Loading a Hugging Face network and its tokenizer.

`Checkpoint` and `InMemoryModel` both have a `backbone`, which is the module that reads the text,
a `tokenizer`, and a `language_model`, which is the backbone with its head.
"""

from collections.abc import Collection
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedModel,
)

from restabench.errors import NotApplicableError, RestabenchError
from restabench.models.huggingface import adapters
from restabench.models.huggingface.hub import METADATA_PATTERNS, TOKENIZER_CONFIG, Repository
from restabench.models.huggingface.kernels import install_fast_kernels
from restabench.models.huggingface.load_errors import wrap_load_errors
from restabench.models.memory import check_weights_fit
from restabench.models.tokenization import is_huggingface_tokenizer
from restabench.specs.model_card import ModelCard

_VOCABULARY_PATTERNS = ("tokenizer.json", "*vocab*", "*.model", "*.spm", "*.tiktoken")
_TOKENIZER_HINT = (
    "Add the tokenizer's files with `tokenizer.save_pretrained`, or set `tokenizer` in a card."
)


class InMemoryModel:
    """The caller's `network` and `tokenizer`, which are neither moved nor modified."""

    def __init__(self, model_name: str, network: Any, tokenizer: Any) -> None:
        if not is_huggingface_tokenizer(tokenizer):
            raise RestabenchError(
                f"{model_name} needs its Hugging Face tokenizer, from AutoTokenizer, got a "
                f"{type(tokenizer).__name__}."
            )
        self._network = adapters.unwrap_peft_model(network, model_name)
        self.tokenizer = tokenizer
        self.backbone = _find_backbone(self._network, model_name)

    @property
    def language_model(self) -> Any:
        if self._network.get_output_embeddings() is None:
            raise NotApplicableError("surprisal needs a model loaded with AutoModelForCausalLM")
        return self._network


class Checkpoint:
    """A model loaded from its repositories.

    Parameters
    ----------
    card : the settings to load it with
    base : has the config and the weights
    adapter : a PEFT adapter to merge into the weights, or None
    tokenizer : has the tokenizer. If None, the adapter's or the base's is used.
    device : where to put the weights
    """

    def __init__(
        self,
        card: ModelCard,
        base: Repository,
        adapter: Repository | None,
        tokenizer: Repository | None,
        device: str,
    ) -> None:
        self._card, self._base, self._adapter, self._device = card, base, adapter, device
        self._dtype = getattr(torch, card.precision)
        self._options = {"trust_remote_code": card.trust_remote_code}
        self._device_map = card.device_map if device == "cuda" and card.role == "model" else None
        code_patterns = ["*.py"] if card.trust_remote_code else []
        for repository in filter(None, (base, adapter, tokenizer)):
            repository.fetch_files(*METADATA_PATTERNS, *code_patterns)
        if "pretrained_cfg" in base.read_config():
            raise _build_modality_error(card.name, "timm")
        with wrap_load_errors(card.name):
            self._config = AutoConfig.from_pretrained(base.directory, **self._options)
            self._check_config()
        if not tokenizer and adapter and adapter.list_files(TOKENIZER_CONFIG):
            tokenizer = adapter
        self.tokenizer = self._load_tokenizer(tokenizer or base)
        model_class = adapters.find_base_class(adapter) if adapter else AutoModel
        network = self._load_network(model_class)
        self.backbone = _find_backbone(network, card.name)
        self._move_to_device(network)

    @cached_property
    def language_model(self) -> Any:
        network = self._load_network(_select_language_model_class(type(self._config)))
        backbone = _find_backbone(network, self._card.name)
        if self._card.random_seed is not None:  # with a head, the same seed draws other weights
            backbone.load_state_dict(self.backbone.state_dict())
        self.backbone = backbone  # frees the old backbone before the new one is moved
        self._move_to_device(network)
        return network

    def _check_config(self) -> None:
        """Reject a model that takes no text or does not fit, before its weights are downloaded."""
        with torch.device("meta"):
            network = AutoModel.from_config(self._config, **self._options)
        _find_backbone(network, self._card.name)
        if not self._card.device_map:
            weight_bytes = network.num_parameters() * self._dtype.itemsize
            check_weights_fit(self._card.name, weight_bytes, self._device)
        elif not find_spec("accelerate"):
            raise RestabenchError("`device_map` needs accelerate: pip install accelerate")

    def _load_tokenizer(self, repository: Repository) -> Any:
        hint = "" if repository.list_files(*_VOCABULARY_PATTERNS) else _TOKENIZER_HINT
        with wrap_load_errors(f"the tokenizer of {self._card.name}", hint):
            tokenizer = AutoTokenizer.from_pretrained(repository.directory, **self._options)
        # Without files, Transformers creates a tokenizer with little but its special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise RestabenchError(f"{self._card.name} has no tokenizer files. {_TOKENIZER_HINT}")
        return tokenizer

    def _load_network(self, model_class: Any) -> Any:
        with wrap_load_errors(self._card.name):
            if self._card.random_seed is not None:
                with torch.random.fork_rng(devices=[]):
                    torch.default_generator.manual_seed(self._card.random_seed)
                    return model_class.from_config(self._config, dtype=self._dtype, **self._options)
            network, report = model_class.from_pretrained(
                self._base.directory,
                dtype=self._dtype,
                device_map=self._device_map,
                use_safetensors=self._fetch_weights(self._base, "model", "pytorch_model"),
                output_loading_info=True,
                **self._options,
            )
            self._check_missing_weights(network, model_class, report["missing_keys"])
            if self._adapter:
                self._fetch_weights(self._adapter, "adapter_model", "adapter_model")
                network = adapters.merge_adapter(network, self._adapter, self._card.name)
            return network

    def _fetch_weights(self, repository: Repository, safe_stem: str, pickle_stem: str) -> bool:
        """Download the weights of `repository`. Return True for safetensors, False for a pickle."""
        if repository.fetch_files(f"{safe_stem}*.safetensors"):
            return True
        if self._card.allow_pickle and repository.fetch_files(f"{pickle_stem}*.bin"):
            return False
        raise RestabenchError(
            f"{self._card.name} has no {safe_stem}.safetensors. If it has a {pickle_stem}.bin, "
            "which is a pickle, and you trust it, write a card with `allow_pickle: true`."
        )

    def _check_missing_weights(
        self, network: Any, model_class: Any, missing_keys: Collection[str]
    ) -> None:
        # No vector passes through a pooler, a classifier or an encoder-decoder's decoder.
        uses_head = model_class in (AutoModelForCausalLM, AutoModelForImageTextToText)
        used_module = network if uses_head else _find_backbone(network, self._card.name)
        used_ids = {id(tensor) for tensor in used_module.state_dict(keep_vars=True).values()}
        required_keys = sorted(
            key
            for key, tensor in network.state_dict(keep_vars=True).items()
            if key in missing_keys and id(tensor) in used_ids and "pooler." not in key
        )
        if required_keys:
            raise RestabenchError(
                f"{self._card.name}: the checkpoint lacks {len(required_keys)} weights, such as "
                f"{required_keys[0]}, which would be left random. Save the full model again."
            )

    def _move_to_device(self, network: Any) -> None:
        with wrap_load_errors(self._card.name):
            if not self._device_map:
                network.to(self._device)
            install_fast_kernels(self.backbone)


def _select_language_model_class(config_class: Any) -> Any:
    """Some multimodal models, such as Mistral 3, have a head only in their class for images."""
    is_multimodal = config_class in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if is_multimodal and config_class not in MODEL_FOR_CAUSAL_LM_MAPPING:
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def _find_backbone(network: Any, model_name: str) -> Any:
    """Find the layers of `network` that read the text: no head, decoder or vision tower."""
    # A saved T5 encoder has `is_encoder_decoder: false`, but is loaded with a decoder.
    has_decoder = {"encoder", "decoder"} <= dict(network.named_children()).keys()
    if has_decoder or getattr(network.config, "is_encoder_decoder", False):
        backbone = network.get_encoder()
    else:
        backbone = network.base_model
    for attribute in ("language_model", "text_model"):
        if isinstance(text_model := getattr(backbone, attribute, None), PreTrainedModel):
            return text_model.base_model
    if {network.main_input_name, getattr(backbone, "main_input_name", None)} != {"input_ids"}:
        raise _build_modality_error(model_name, network.config.model_type)
    return backbone


def _build_modality_error(model_name: str, model_type: str) -> RestabenchError:
    return RestabenchError(
        f"{model_name} is a {model_type} model, which takes no text. Give a language model, or see "
        "`restabench list`."
    )
