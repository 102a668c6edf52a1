"""Extraction on a GPU, with random weights at real sizes. Nothing is downloaded but datasets.

Without a GPU, small models run on the simulated device. That tests this file, and times nothing.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from typing import Any, NamedTuple

import torch
from support.simulated_device import simulate_cuda
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from perf import extraction_baselines as baselines
from perf.extraction_baselines import ReferenceModel
from perf.timing import Row, build_speedup_row, time_function
from restabench.datasets.loading import load_dataset
from restabench.errors import DatasetUnavailableError
from restabench.evaluate.evaluator import Evaluator
from restabench.evaluate.job import Job
from restabench.evaluate.plan import Planner
from restabench.extraction.conformance import TOLERANCES
from restabench.extraction.feature_store import FeatureStore
from restabench.models.huggingface.transformer import Transformer
from restabench.specs.catalog import find_dataset
from restabench.specs.model_choice import resolve_model
from restabench.stimuli.inputs import TextInput
from restabench.stimuli.run import Run

VOCABULARY_SIZE = 28_996  # BERT's, which is the smaller
MAX_FORWARD_CALLS = 15
MAX_OVERALL_S = 60
LLAMA_8B = {
    "vocab_size": 128_256,
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}
SMALL_SIZES = {
    "vocab_size": VOCABULARY_SIZE,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
}


class _Scale(NamedTuple):
    """The real sizes or the small ones. `overrides` apply to each model's configuration."""

    build_device: str
    overrides: dict[str, int]
    word_count: int | None  # of the timed inputs. None is the whole run.
    matrix_size: int
    repeat_count: int  # the first pass on a GPU loads its kernels
    overall_datasets: Sequence[str]  # they replace those of the suite


_REAL_SCALE = _Scale("cuda", {}, None, 8192, 3, ())
_SMALL_SCALE = _Scale("cpu", SMALL_SIZES, 100, 64, 1, ("demo",))


def run_timings() -> Iterator[Row]:
    """Yield the rows of BERT, and those of a Llama with 8 billion parameters."""
    has_gpu = torch.cuda.is_available()
    scale = _REAL_SCALE if has_gpu else _SMALL_SCALE
    with nullcontext() if has_gpu else simulate_cuda():
        suffix = f" on {torch.cuda.get_device_name()}"
        if not has_gpu:
            suffix += " (a small model; its times say nothing of a GPU)"
        for row in _time_models(scale):
            yield row._replace(workload=row.workload + suffix)


def _time_models(scale: _Scale) -> Iterator[Row]:
    run, run_label = baselines.load_story()
    bert = _build_network("bert", {"vocab_size": VOCABULARY_SIZE}, torch.float32, scale)
    yield from _time_bert(
        ReferenceModel(bert, _train_tokenizer([run], "$A </s>")), run, run_label, scale
    )
    llama = _build_network("llama", LLAMA_8B, torch.bfloat16, scale)
    yield from _time_llama(
        ReferenceModel(llama, _train_tokenizer([run], "$A")), run, run_label, scale
    )
    yield _time_overall_suite(llama, scale)


def _time_bert(reference: ReferenceModel, run: Run, label: str, scale: _Scale) -> Iterator[Row]:
    workload = f"BERT, {label}, contexts 0 to {baselines.MAX_CONTEXT}"
    model, inputs = _load_model(reference), baselines.build_inputs(run, None)
    calls: list[None] = []
    with reference.network.register_forward_pre_hook(lambda *_: calls.append(None)):
        baselines.encode_layers(model, inputs)
    token_count = sum(map(len, {tokens.ids for tokens in model.tokenizer.tokenize(inputs)}))
    result = f"{len(calls)} forward calls"
    yield Row(workload, f"{token_count:,} tokens", "", result, str(MAX_FORWARD_CALLS))
    inputs = baselines.build_inputs(run, scale.word_count)
    yield _compare_with_padded_batches(workload, reference, model, inputs, scale, 2)


def _time_llama(reference: ReferenceModel, run: Run, label: str, scale: _Scale) -> Iterator[Row]:
    workload = f"Llama 8B in bfloat16, {label}, contexts 0 to {baselines.MAX_CONTEXT}"
    model, inputs = _load_model(reference), baselines.build_inputs(run, scale.word_count)
    yield _compare_with_padded_batches(workload, reference, model, inputs, scale, 8)
    operation_count = baselines.count_operations(model, inputs)
    matrix = torch.randn(scale.matrix_size, scale.matrix_size, dtype=torch.bfloat16, device="cuda")
    yield baselines.compare_throughput(
        workload, lambda: baselines.encode_layers(model, inputs), operation_count, matrix, "50%"
    )[0]


def _compare_with_padded_batches(
    workload: str,
    reference: ReferenceModel,
    model: Transformer,
    inputs: Sequence[TextInput],
    scale: _Scale,
    target_speedup: float,
) -> Row:
    duration_s, actual = time_function(
        lambda: baselines.encode_layers(model, inputs), scale.repeat_count
    )
    peer_duration_s, expected = time_function(
        lambda: baselines.encode_padded_batches(reference, inputs), scale.repeat_count
    )
    baselines.check_agreement(actual, expected, 2 * TOLERANCES[model.metadata["precision"]])
    peer = f"padded batches of {baselines.PEER_BATCH_SIZE}"
    return build_speedup_row(workload, duration_s, peer, peer_duration_s, target_speedup)


def _time_overall_suite(network: Any, scale: _Scale) -> Row:
    """A model in memory has no twin, and neither its features nor its results are cached."""
    workload, target = "The `overall` suite for Llama 8B, once loaded", f"{MAX_OVERALL_S} s"
    datasets = [find_dataset(name) for name in scale.overall_datasets]

    def plan_jobs(runs: Sequence[Run]) -> list[Any]:
        model = resolve_model(network, _train_tokenizer(runs, "$A"))
        return Planner([model], datasets, controls=False).plan("overall")

    try:
        runs = [run for job in plan_jobs([]) for run in load_dataset(job.dataset).runs]
    except DatasetUnavailableError as error:
        return Row(workload, "not run", "", " ".join(str(error).split()), target)
    jobs: list[Job] = plan_jobs(runs)
    with closing(Evaluator(jobs, device="cuda")) as evaluator:
        duration_s, results = time_function(lambda: [evaluator.get_result(job) for job in jobs])
    assert not any(result.undefined_reason for result in results)
    return Row(workload, f"{duration_s:.3g} s", "", f"{duration_s:.3g} s", target)


def _build_network(
    model_type: str, sizes: dict[str, int], dtype: torch.dtype, scale: _Scale
) -> Any:
    config = AutoConfig.for_model(model_type, **sizes | scale.overrides)
    torch.manual_seed(0)
    with torch.device(scale.build_device):
        network = AutoModel.from_config(config, dtype=dtype)
    return network.to("cuda").eval()


def _train_tokenizer(runs: Sequence[Run], template: str) -> PreTrainedTokenizerFast:
    """Train BPE on `runs`, for about one token per word or mark. `template` follows the BOS."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE,
        special_tokens=["</s>", "<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([" ".join(run.words) for run in runs], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        f"<s> {template}", special_tokens=[("</s>", 0), ("<s>", 1)]
    )
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", pad_token="</s>")


def _load_model(reference: ReferenceModel) -> Transformer:
    return FeatureStore("cuda").load_model(resolve_model(*reference))
