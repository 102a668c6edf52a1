import numpy as np
import pytest
import torch
from support.models import encode_layers, load_on_cpu
from support.tiny import build_tokenizer
from transformers import AutoConfig, AutoModel

from restabench.errors import NotApplicableError, RestabenchError
from restabench.extraction.gradients import Readout, compute_word_gradients, require_gradients
from restabench.sampling.schemes import ScanSampling
from restabench.stats import linalg
from restabench.stimuli.inputs import build_text_inputs
from restabench.stimuli.run import Run

# Two sentences share a prefix, and "Xylophone" has tokens that no other word has.
TEXT = "Xylophone boat left. the water rose. the water fell, and Quizzz said no. the end."
WORDS = TEXT.split()
RUN = Run("r", WORDS, [word.endswith(".") for word in WORDS], ScanSampling(range(len(WORDS)), 2.0))


def load_network(architecture, max_tokens=64):
    tokenizer = build_tokenizer()
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer),
        max_position_embeddings=max_tokens,
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        bos_token_id=0,
        eos_token_id=0,
    )
    config.initializer_range, config.intermediate_size = 0.3, 16
    torch.manual_seed(0)
    return load_on_cpu(AutoModel.from_config(config), tokenizer)


def compute_gradients(network, readout):
    return compute_word_gradients(require_gradients(network, "model"), RUN, readout, label=None)


def compute_finite_difference(network, readout, word_index):
    """Run each input separately, and find the word's tokens by their character offsets."""
    tokenizer, embedding = network.tokenizer.backend, network.module.get_input_embeddings()
    mean_embedding = embedding.weight[tokenizer(f" {TEXT}")["input_ids"]].mean(0)
    total = 0
    for unit, text_input in zip(RUN.units, build_text_inputs(RUN, readout.context), strict=True):
        start = len(text_input.text) - len(" ".join(WORDS[word_index : unit.stop]))
        if word_index >= unit.stop or start < 0:
            continue
        offsets = tokenizer(text_input.text, return_offsets_mapping=True)["offset_mapping"]
        in_word = [start <= stop <= start + len(WORDS[word_index]) for _, stop in offsets]
        kept_count = len(network.tokenizer.tokenize([text_input])[0].ids) - 1
        mask = torch.tensor([False, *in_word[-kept_count:]])[:, None]
        for step in (0.01, -0.01):

            def perturb_embeddings(module, arguments, embedded, step=step, mask=mask):
                return embedded + step * mask * (embedded - mean_embedding)

            with embedding.register_forward_hook(perturb_embeddings):
                layers = encode_layers(network, [text_input], readout.pooling)
            total += readout.directions.numpy() @ layers[readout.layer][0] / (2 * step)
    return total


@pytest.mark.parametrize(
    ("architecture", "max_tokens", "context", "layer", "pooling"),
    [
        ("gpt2", 64, 1, "L1", "mean"),
        ("gpt2", 64, 2, "L0", "last"),
        ("gpt2", 64, 0, "emb", "mean"),
        ("gpt2", 16, "all", "L1", "mean"),
        ("bert", 64, 2, "L1", "mean"),
        ("bert", 16, 3, "L0", "input"),
    ],
)
def test_gradients_match_finite_differences(architecture, max_tokens, context, layer, pooling):
    network = load_network(architecture, max_tokens)
    readout = Readout(context, layer, pooling, torch.randn(2, 16))
    actual = compute_gradients(network, readout)
    expected = [compute_finite_difference(network, readout, index) for index in range(len(WORDS))]
    assert actual.abs().max() > 0.1
    np.testing.assert_allclose(actual.T, expected, atol=0.01 * float(actual.abs().max()))
    assert {parameter.grad for parameter in network.module.parameters()} == {None}


def test_onednn_products_give_same_gradients(monkeypatch):
    # Unlike GPT-2, BERT calls `linear`, which the gradients redirect to `stats.linalg`.
    network, readout = load_network("bert"), Readout(2, "L1", "mean", torch.eye(16))
    expected = compute_gradients(network, readout)
    monkeypatch.setattr(linalg, "_MIN_ONEDNN_MULTIPLICATIONS", 0)
    torch.testing.assert_close(compute_gradients(network, readout), expected, atol=1e-3, rtol=1e-3)


def test_out_of_memory_halves_batch_then_reports_cause(monkeypatch):
    network, readout = load_network("gpt2"), Readout(0, "L1", "mean", torch.ones(1, 16).cumsum(1))
    expected, compute_states = compute_gradients(network, readout), network.compute_states
    max_rows, failed_batches = 1, []

    def compute_with_little_memory(batch, with_gradients):
        if len(batch.ids) > max_rows:
            failed_batches.append(batch)
            raise torch.OutOfMemoryError("out of memory")
        return compute_states(batch, with_gradients)

    monkeypatch.setattr(network, "compute_states", compute_with_little_memory)
    torch.testing.assert_close(compute_gradients(network, readout), expected, atol=1e-3, rtol=1e-3)
    assert failed_batches
    max_rows = 0
    with pytest.raises(RestabenchError, match=r"OutOfMemoryError: out of memory.*use less context"):
        compute_gradients(network, readout)


def test_unspaced_text_attributes_each_token_to_its_word():
    words = ["猫", "睡觉", "了。", "狗", "跑步"]
    run = Run("r", words, [False] * 5, ScanSampling(range(5), 10.0))
    network, readout = load_network("llama"), Readout(1, "emb", "mean", torch.ones(1, 16))
    table, tokenizer = network.module.embed_tokens.weight.detach(), network.tokenizer.backend
    mean_embedding = table[[i for word in words for i in tokenizer(f" {word}").input_ids]].mean(0)
    word_ids = [tokenizer(word).input_ids for word in words]
    expected = [(table[ids] - mean_embedding).sum() / sum(map(len, word_ids)) for ids in word_ids]
    actual = compute_word_gradients(require_gradients(network, "model"), run, readout, label=None)
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)


@pytest.mark.gpu
def test_lstm_has_gradients_on_cuda():
    class Recurrent(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = torch.nn.Embedding(20, 4)
            self.lstm = torch.nn.LSTM(4, 4, batch_first=True)

        def forward(self, ids):
            return self.lstm(self.embedding(ids))[0]

    module, readout = Recurrent(), Readout(1, "L0", "mean", torch.ones(1, 4))
    expected = compute_gradients(load_on_cpu(module, len), readout)
    actual = compute_gradients(load_on_cpu(module.to("cuda"), len), readout)
    assert expected.any()
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


def test_control_has_no_gradients():
    with pytest.raises(NotApplicableError, match="position gives no gradients"):
        require_gradients(load_on_cpu("position"), "position")
