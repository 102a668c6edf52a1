"""The hidden states and the token surprisal of a Hugging Face network."""

import copy
import threading
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor

from restabench.errors import NotApplicableError, RestabenchError
from restabench.models.huggingface.checkpoints import Checkpoint, InMemoryModel
from restabench.models.huggingface.hooks import ModuleEvent, match_layer_events, observe_modules
from restabench.models.huggingface.kernels import is_packed, skip_unpooled_tokens
from restabench.models.layers import name_hidden_states
from restabench.models.networks import TokenNetwork, use_eval_mode
from restabench.models.probes import are_close, are_identical
from restabench.models.protocol import Pooler, PoolingTask
from restabench.models.token_batch import Span, TokenBatch, build_token_batch, copy_to_device
from restabench.models.tokenization import SubwordTokenizer
from restabench.specs.feature_request import SURPRISAL
from restabench.specs.model_card import ModelCard
from restabench.stimuli.inputs import TextInput

_MAX_TOKENS_KEYS = ("max_position_embeddings", "original_max_position_embeddings", "n_positions")
_MAX_PLAUSIBLE_TOKENS = 10_000_000  # a tokenizer without a limit reports 1e30
# In most architectures, no token attends to another after this many final linear layers.
_FINAL_LINEAR_COUNT = 3


class Transformer(TokenNetwork):
    """The network and tokenizer in `checkpoint`, run with the settings of `card`."""

    tokenizer: SubwordTokenizer

    def __init__(self, card: ModelCard, checkpoint: Checkpoint | InMemoryModel) -> None:
        self._checkpoint = checkpoint
        max_tokens = _find_max_tokens(self.module, checkpoint.tokenizer, card.max_tokens)
        tokenizer = SubwordTokenizer(checkpoint.tokenizer, max_tokens, card.name)
        device = self.module.get_input_embeddings().weight.device
        if device.type == "meta":  # offloaded: accelerate's hooks move the weights and the ids
            device = torch.device("cpu")
        super().__init__(card.name, self.module.config.model_type, tokenizer, device)
        self._layer_events: dict[str, ModuleEvent] | None = None
        self._final_linear_names: list[str] = []
        self._probe_hooks()
        # Packed networks are small and on the CPU. Remote code may not survive being copied.
        self._can_replicate = not card.trust_remote_code and any(
            map(is_packed, self.module.modules())
        )

    @property
    def module(self) -> Any:
        return self._checkpoint.backbone

    @cached_property
    def takes_position_ids(self) -> bool:
        """Whether the default position ids give the default states, and shifted ones do not."""
        batch = build_token_batch([self._probe_ids[:-1]])
        expected = self.compute_states(batch).values()
        try:
            unshifted, shifted = (
                self.compute_states(batch._replace(position_offsets=torch.tensor([offset])))
                for offset in (0, 1)
            )
        except TypeError:  # `forward` has no such parameter
            return False
        is_default = all(map(are_close, expected, unshifted.values(), strict=True))
        return is_default and not all(map(are_identical, expected, shifted.values(), strict=True))

    def build_tasks(
        self, inputs: Sequence[TextInput], poolings: Sequence[str]
    ) -> list[PoolingTask]:
        """Tokenize `inputs`. If `poolings` are `surprisal`, sum it over each unit's tokens."""
        if SURPRISAL not in poolings:
            (task,) = super().build_tasks(inputs, poolings)
            return [self._make_thread_safe(task) if self._can_replicate else task]
        if not self.is_causal:
            raise NotApplicableError(f"{self.name} is not causal, so it has no surprisal")
        return [PoolingTask(self.tokenizer.tokenize(inputs), self._compute_surprisal, "sum")]

    def compute_states(self, batch: TokenBatch, with_gradients: bool = False) -> dict[str, Tensor]:
        with use_eval_mode(self.module, with_gradients):
            states = self._run_network(self.module, batch, output_hidden_states=True).hidden_states
            if self._omits_embeddings:
                embedded = self.module.get_input_embeddings()(batch.ids.to(self.device))
                states = [embedded, *states[:-2], states[-1]]
        return name_hidden_states(list(map(self._select_stream, states)))

    def compute_vectors(self, batch: TokenBatch, pool: Pooler) -> dict[str, Tensor]:
        """Apply `pool` to each layer of `batch` during the pass, so that no layer is kept."""
        return self._compute_with_hooks(batch, pool) or super().compute_vectors(batch, pool)

    def _make_thread_safe(self, task: PoolingTask) -> PoolingTask:
        """Give each thread a replica, since hooks and some architectures keep state in modules."""
        get_replica = cache(lambda thread_id: self._create_replica())

        def compute_vectors(batch: TokenBatch, pool: Pooler) -> dict[str, Tensor]:
            return get_replica(threading.get_ident()).compute_vectors(batch, pool)

        return task._replace(compute_vectors=compute_vectors, is_thread_safe=True)

    def _create_replica(self) -> Self:
        """Copy the modules, and share their weights."""
        weights = {id(x): x for x in chain(self.module.parameters(), self.module.buffers())}
        replica = copy.copy(self)
        replica._checkpoint = copy.copy(self._checkpoint)
        replica._checkpoint.backbone = copy.deepcopy(self.module, weights)
        return replica

    def _compute_with_hooks(self, batch: TokenBatch, pool: Pooler) -> dict[str, Tensor] | None:
        """Return None if the network has no hook for some layer, or if one is not called."""
        if not self._layer_events:
            return None
        events = set(self._layer_events.values())
        vectors: dict[ModuleEvent, Tensor] = {}

        def pool_layer(event: ModuleEvent, states: Tensor) -> None:
            if event in events and (states := self._select_stream(states)).shape[:2] == shape:
                vectors[event] = pool(states)

        shape = batch.ids.shape
        with (
            use_eval_mode(self.module),
            observe_modules(self.module, {event.module_name for event in events}, pool_layer),
            skip_unpooled_tokens(map(self.module.get_submodule, self._final_linear_names), batch),
        ):
            self._run_network(self.module, batch, output_hidden_states=False)
        if vectors.keys() != events:
            return None
        return {layer: vectors[event] for layer, event in self._layer_events.items()}

    def _probe_hooks(self) -> None:
        """Enable the hooks and the skipping of tokens, if they reproduce `compute_states`."""
        index = len(self._probe_ids) // 2
        batch = build_token_batch([self._probe_ids], [Span(0, index, index + 1)])
        trace: dict[ModuleEvent, Tensor] = {}

        def record_event(event: ModuleEvent, states: Tensor) -> None:
            trace[event] = self._select_stream(states)

        modules = {
            name: module
            for name, module in self.module.named_modules()
            if name and not isinstance(module, torch.jit.ScriptModule)  # those take no hooks
        }
        with observe_modules(self.module, modules, record_event):
            layers = self.compute_states(batch)
        self._layer_events = match_layer_events(layers, trace)
        linear_names = [
            name
            for (name, is_output, _), states in trace.items()
            if is_output and states.ndim == 3 and is_packed(modules[name])
        ]
        for names in (linear_names[-_FINAL_LINEAR_COUNT:], []):
            self._final_linear_names = names
            actual = self._compute_with_hooks(batch, lambda states: states[0, index].clone())
            if actual and all(are_close(x[0, index], actual[name]) for name, x in layers.items()):
                return
        self._layer_events = None

    def _list_start_ids(self) -> list[int | list[int] | None]:
        config = self.module.config
        bos_id, eos_id = (getattr(config, key, None) for key in ("bos_token_id", "eos_token_id"))
        return [bos_id, *super()._list_start_ids(), eos_id]

    def _select_stream(self, states: Tensor) -> Tensor:
        """Gemma 3n stacks several residual streams. Its blocks compute the active one."""
        index = getattr(self.module.config, "altup_active_idx", None) if states.ndim == 4 else None
        return states if index is None else states[index]

    @cached_property
    def _omits_embeddings(self) -> bool:
        """Mamba and RWKV return their last block twice instead: before and after its norm."""
        norm = getattr(self.module, "norm_f", None) or getattr(self.module, "ln_out", None)
        if norm is None:
            return False
        batch = build_token_batch([range(4)])
        states = self._run_network(self.module, batch, output_hidden_states=True).hidden_states
        return torch.equal(norm(states[-2]), states[-1])

    def _compute_surprisal(self, batch: TokenBatch, pool: Pooler) -> dict[str, Tensor]:
        """Pool each token's surprisal in nats. The first token is not predicted, and gets 0."""
        language_model = self._checkpoint.language_model
        with use_eval_mode(language_model):
            logits = self._run_network(language_model, batch).logits[:, :-1].float()
        target_logits = logits.gather(2, copy_to_device(batch.ids[:, 1:, None], logits.device))
        surprisal = logits.logsumexp(2, keepdim=True) - target_logits
        return {SURPRISAL: pool(torch.nn.functional.pad(surprisal, (0, 0, 1, 0)))}

    def _run_network(self, network: Any, batch: TokenBatch, **options: Any) -> Any:
        vocabulary_size = len(self.module.get_input_embeddings().weight)
        if batch.ids.max() >= vocabulary_size:
            raise RestabenchError(
                f"{self.name}: the tokenizer gives id {int(batch.ids.max())}, but the model has "
                f"{vocabulary_size} embeddings. Save the model with its matching tokenizer."
            )
        if getattr(network.config.get_text_config(), "use_cache", False):
            options["use_cache"] = False
        if batch.position_offsets is not None:
            positions = self._build_position_ids(batch.mask, batch.position_offsets)
            options["position_ids"] = copy_to_device(positions, self.device)
        # A causal model never attends to padding on the right, and is faster with a mask of ones.
        # Without any mask, Transformers would take a gap in the positions for a new sequence.
        mask = torch.ones_like(batch.ids) if self.is_causal else batch.mask.long()
        return network(
            input_ids=copy_to_device(batch.ids, self.device),
            attention_mask=copy_to_device(mask, self.device),
            return_dict=True,
            **options,
        )

    def _build_position_ids(self, mask: Tensor, offsets: Tensor) -> Tensor:
        """Padding repeats the last position, which keeps it within the model's limit."""
        positions = mask.cumsum(1) - 1
        is_shifted = positions >= len(self.tokenizer.prefix_ids)
        return _get_first_position(self.module) + positions + is_shifted * offsets[:, None]


def _get_position_embeddings(backbone: Any) -> Any:
    return getattr(getattr(backbone, "embeddings", None), "position_embeddings", None)


def _get_first_position(backbone: Any) -> int:
    """RoBERTa's positions start after its padding index."""
    padding_index = getattr(_get_position_embeddings(backbone), "padding_idx", None)
    return 0 if padding_index is None else padding_index + 1


def _find_max_tokens(backbone: Any, tokenizer: Any, requested: int | None) -> int | None:
    limits = [getattr(backbone.config, key, None) for key in _MAX_TOKENS_KEYS]
    if first_position := _get_first_position(backbone):
        limits.append(len(_get_position_embeddings(backbone).weight) - first_position)
    limits += [tokenizer.model_max_length, requested]
    valid_limits = [int(limit) for limit in limits if limit and 0 < limit < _MAX_PLAUSIBLE_TOKENS]
    return min(valid_limits, default=None)
