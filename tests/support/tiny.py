"""Small Hugging Face models with random weights, which need no download."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

from restabench.paths import get_bundled_directory

_COMMON = {"hidden_size": 32, "num_hidden_layers": 2, "intermediate_size": 48}
_ATTENTION = {**_COMMON, "num_attention_heads": 2, "max_position_embeddings": 64}
_BART = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 1, "max_position_embeddings": 64}
ARCHITECTURES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 64},
    "llama": {**_ATTENTION, "num_key_value_heads": 1},
    "mistral": {**_ATTENTION, "num_key_value_heads": 1, "sliding_window": 8},
    "mamba": {**_COMMON, "state_size": 4},
    "bert": _ATTENTION,
    "roberta": _ATTENTION,
    "modernbert": {**_ATTENTION, "local_attention": 8, "cls_token_id": 0, "sep_token_id": 0},
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 2},
    "bart": {**_BART, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48},
}
CAUSAL_ARCHITECTURES = {"gpt2", "llama", "mistral", "mamba"}


@cache
def _train_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1200,
        special_tokens=["<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train(sorted(map(str, get_bundled_directory("brain").glob("demo/*.txt"))), trainer)
    return tokenizer


def build_tokenizer(**options):
    """Build a byte-level tokenizer with `<s>` and no pad token. Its backend is a copy."""
    return PreTrainedTokenizerFast(tokenizer_object=_train_tokenizer(), bos_token="<s>", **options)


def build_network(architecture, model_class=AutoModel, seed=0, **overrides):
    special_ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}
    settings = {"vocab_size": _train_tokenizer().get_vocab_size(), **special_ids}
    settings |= ARCHITECTURES[architecture] | overrides
    torch.manual_seed(seed)
    return model_class.from_config(AutoConfig.for_model(architecture, **settings)).eval()


def save_model(network, directory):
    """Save `network` and the tokenizer in `directory`, and return it."""
    network.save_pretrained(directory)
    build_tokenizer().save_pretrained(directory)
    return directory


def save_tiny_gpt2(directory, seed=0, layer_count=2):
    overrides = {"n_layer": layer_count, "n_positions": 256, "pad_token_id": None}
    return save_model(build_network("gpt2", AutoModelForCausalLM, seed, **overrides), directory)
