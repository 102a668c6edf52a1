"""The model that the timings of brain specs score."""

from pathlib import Path

from support.tiny import build_network, save_model, save_tiny_gpt2
from transformers import AutoModelForCausalLM

from perf.devices import SIMULATED_DEVICE

PRETRAINED_MODEL = "gpt2"
_GPT2_SIZES = {"n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024}


def prepare_model(device: str, directory: Path) -> str:
    """Return the name or path of the model for `device`, which may be saved in `directory`.

    A GPU gets GPT-2's sizes with random weights, since its machine may have no network.
    """
    if device == SIMULATED_DEVICE:
        return str(save_tiny_gpt2(directory / "model"))
    if device != "cuda":
        return PRETRAINED_MODEL
    network = build_network("gpt2", AutoModelForCausalLM, **_GPT2_SIZES, pad_token_id=None)
    return str(save_model(network, directory / "model"))
