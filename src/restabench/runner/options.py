"""The options of a run: `--NAME` on the command line, and `--resta-NAME` in pytest."""

from typing import Any

from restabench.paths import DEFAULT_OUTPUT_DIRECTORY

# The keyword arguments of `add_argument`, by option name.
OPTIONS: dict[str, dict[str, Any]] = {
    "model": {
        "action": "append",
        "metavar": "ID",
        "help": "A card's name or path, a hub id, or a directory. Repeatable. Default: distilgpt2.",
    },
    "dataset": {
        "action": "append",
        "metavar": "NAME",
        "help": "A dataset's name or card. Overrides the datasets of the specs. Repeatable.",
    },
    "out": {
        "default": DEFAULT_OUTPUT_DIRECTORY,
        "metavar": "DIR",
        "help": f"The directory for results and the report. Default: {DEFAULT_OUTPUT_DIRECTORY}.",
    },
    "device": {
        "default": "auto",
        "choices": ("auto", "cpu", "cuda", "mps"),
        "help": "The device. Default: auto, the first available of CUDA, MPS and the CPU.",
    },
    "precision": {
        "choices": ("float32", "bfloat16", "float16"),
        "help": "The type that the models' weights are cast to. Default: a card's, or float32.",
    },
    "strict": {
        "action": "store_true",
        "help": "Fail instead of skipping if a dataset is unavailable.",
    },
}
