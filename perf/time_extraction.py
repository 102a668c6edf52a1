"""Feature extraction on block 3 of the paper's story. All times exclude loading the model."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from support.peers import ensure_peer_environment
from transformers import AutoModel, AutoTokenizer, logging

from perf.extraction_baselines import (
    MAX_CONTEXT,
    PEER_BATCH_SIZE,
    ReferenceModel,
    build_inputs,
    check_agreement,
    compare_throughput,
    count_operations,
    encode_layers,
    encode_padded_batches,
    load_story,
)
from perf.timing import Row, build_speedup_row, time_function
from restabench.devices import select_device
from restabench.extraction.feature_store import FeatureStore
from restabench.models.huggingface.transformer import Transformer
from restabench.specs.model_choice import find_model
from restabench.stimuli.inputs import TextInput
from restabench.stimuli.run import Run

CAUSAL_MODEL = "distilgpt2"
CAUSAL_WORD_COUNT: int | None = None  # None is the whole run
BIDIRECTIONAL_MODEL = "bert-base-cased"
BIDIRECTIONAL_WORD_COUNT = 500
MATRIX_SIZE = 4096

BRAIN_SCORE_PYTHON = "3.11"
BRAIN_SCORE_REQUIREMENTS = ("brainscore-language==2.3.0", "six", "torch==2.13.0")
BRAIN_SCORE_BLOCK = 3

DEVICE = select_device("auto")


def run_timings() -> Iterator[Row]:
    """Yield the rows of a bidirectional model and of a causal one."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    run, run_label = load_story()
    yield _time_bidirectional_model(run, run_label)
    yield from _time_causal_model(run, run_label)


def _time_bidirectional_model(run: Run, run_label: str) -> Row:
    workload = f"Bidirectional extraction: BERT, {BIDIRECTIONAL_WORD_COUNT} words of {run_label}"
    model, reference = _load_models(BIDIRECTIONAL_MODEL)
    inputs = build_inputs(run, BIDIRECTIONAL_WORD_COUNT)
    repeat_count = 1 if DEVICE == "cpu" else 3  # the first pass on a GPU loads its kernels
    duration_s, actual = time_function(lambda: encode_layers(model, inputs), repeat_count)
    peer_duration_s, expected = time_function(
        lambda: encode_padded_batches(reference, inputs, PEER_BATCH_SIZE), repeat_count
    )
    check_agreement(actual, expected)
    return build_speedup_row(workload, duration_s, f"batches of {PEER_BATCH_SIZE}", peer_duration_s)


def _time_causal_model(run: Run, run_label: str) -> Iterator[Row]:
    workload = f"Causal extraction: {CAUSAL_MODEL}, {run_label}, contexts 0 to {MAX_CONTEXT}"
    model, reference = _load_models(CAUSAL_MODEL)
    inputs = build_inputs(run, CAUSAL_WORD_COUNT)
    actual, operation_count = encode_layers(model, inputs), count_operations(model, inputs)
    matrix = torch.randn(MATRIX_SIZE, MATRIX_SIZE, device=DEVICE)
    row, duration_s = compare_throughput(
        workload, lambda: encode_layers(model, inputs), operation_count, matrix, "80%"
    )
    yield row

    # Unlike restabench, the peers do not prepend the BOS token.
    bos = reference.tokenizer.bos_token
    peer_inputs = [TextInput(bos + item.text, len(bos) + item.unit_start) for item in inputs]
    peer_duration_s, expected = time_function(
        lambda: encode_padded_batches(reference, peer_inputs, batch_size=1)
    )
    check_agreement(actual, expected)
    yield build_speedup_row(workload, duration_s, "one pass for each input", peer_duration_s, 12)

    peer_output = _run_brain_score([item.text for item in peer_inputs])
    is_comparable = peer_output["is_unchanged"]
    assert is_comparable.mean() > 0.5, f"only {is_comparable.mean():.0%} of texts are comparable"
    last_tokens = encode_layers(model, inputs, "last")[1 + BRAIN_SCORE_BLOCK]
    check_agreement(last_tokens[is_comparable], peer_output["vectors"][is_comparable])
    peer_duration_s = float(peer_output["duration_s"])
    yield build_speedup_row(workload, duration_s, "Brain-Score (one layer)", peer_duration_s, 40)


def _load_models(name: str) -> tuple[Transformer, ReferenceModel]:
    choice = find_model(name)
    model = FeatureStore(DEVICE).load_model(choice)
    network = AutoModel.from_pretrained(choice.card.source).to(DEVICE)
    return model, ReferenceModel(network, AutoTokenizer.from_pretrained(choice.card.source))


def _run_brain_score(texts: list[str]) -> dict[str, np.ndarray]:
    """Return the arrays that `brain_score_peer.py` writes for `texts`."""
    python = ensure_peer_environment("brain-score", BRAIN_SCORE_PYTHON, *BRAIN_SCORE_REQUIREMENTS)
    source = find_model(CAUSAL_MODEL).card.source
    request = {"source": source, "layer": f"transformer.h.{BRAIN_SCORE_BLOCK}", "texts": texts}
    with TemporaryDirectory() as directory:
        output_path = Path(directory, "output.npz")
        command = [python, Path(__file__).with_name("brain_score_peer.py"), output_path]
        subprocess.run(command, input=json.dumps(request), text=True, check=True, stdout=sys.stderr)
        with np.load(output_path) as arrays:
            return dict(arrays)
