"""The features that one analysis receives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from restabench.errors import RestabenchError, format_suggestion
from restabench.extraction.feature_store import FeatureStore
from restabench.extraction.grouping import Extraction
from restabench.specs.feature_request import SURPRISAL, FeatureRequest
from restabench.specs.layers import find_middle_layer, list_block_layers
from restabench.specs.model_card import ModelCard
from restabench.specs.model_choice import ModelChoice
from restabench.stimuli.inputs import Context
from restabench.stimuli.run import Run

if TYPE_CHECKING:
    from torch import Tensor

type FeatureKey = tuple[FeatureRequest, Run]
# Each layer as (unit_count, feature_count), in the model's order.
type Layers = Mapping[str, np.ndarray]


class LiveModel(NamedTuple):
    """A loaded model, for an analysis that needs its gradients."""

    card: ModelCard
    model: Any


@dataclass(frozen=True)
class FeatureSet:
    """The features that a spec requested.

    device : where the analysis computes: `cpu` or `cuda`
    arrays : the layers of each request and run
    live_model : the scored model, if the spec sets `uses_live_model`
    """

    device: str
    arrays: Mapping[FeatureKey, Layers] = field(default_factory=dict)
    live_model: LiveModel | None = None

    def load_layers(self, request: FeatureRequest, run: Run) -> dict[str, Tensor]:
        """Return each layer of `request` on `run`, as (unit_count, feature_count) on the device."""
        import torch

        layers = self.arrays[request, run]
        return {name: torch.as_tensor(x, device=self.device) for name, x in layers.items()}

    def get_layer_names(self, request: FeatureRequest) -> list[str]:
        """Return the layers that `request` selects, in the model's order."""
        key = next(key for key in self.arrays if key[0] == request)
        if isinstance(self.arrays, StoredFeatures):
            return self.arrays.get_layer_names(key)
        return list(self.arrays[key])

    def get_unavailable_reason(self, request: FeatureRequest) -> str | None:
        """Return why the features of `request` are absent, or None if they are present.

        Only a request with `positions_of` or `is_optional` can be absent.
        """
        if isinstance(self.arrays, StoredFeatures):
            return self.arrays.unavailable_reasons.get(request)
        return None


def plan_extractions(request: FeatureRequest, model: ModelChoice, run: Run) -> list[Extraction]:
    """List the extractions of `model` on `run` that hold the layers of `request`."""
    layers = _get_requested_layers(request, model)
    poolings = [request.pooling] if set(layers) - {SURPRISAL} else []
    if SURPRISAL in layers:
        poolings.append(SURPRISAL)
    is_optional = request.is_optional or request.positions_of is not None
    options = request.perturbation, request.positions_of, is_optional
    return [Extraction(model, run, request.context, pooling, *options) for pooling in poolings]


class StoredFeatures(Mapping[FeatureKey, Layers]):
    """The features of `keys`, read from `store` on each access, since all may not fit in memory.

    `models` has the model of each role. The features must have been extracted.

    Attributes
    ----------
    model_metadata : what the model of each role reports about itself
    notes : on truncated inputs and unknown words
    unavailable_reasons : why a model cannot give the features of a request, which are then absent
    """

    def __init__(
        self, store: FeatureStore, models: Mapping[str, ModelChoice], keys: Sequence[FeatureKey]
    ) -> None:
        self._store, self._models = store, models
        planned = {
            (request, run): plan_extractions(request, models[request.role], run)
            for request, run in keys
        }
        self.unavailable_reasons = {
            request: reason
            for (request, _), extractions in planned.items()
            for extraction in extractions
            if (reason := store.get_unavailable_reason(extraction))
        }
        self._extractions = {
            key: value for key, value in planned.items() if key[0] not in self.unavailable_reasons
        }
        self.model_metadata: dict[str, Mapping[str, Any]] = {}
        self._layer_names: dict[Extraction, Sequence[str]] = {}
        truncated_counts: dict[tuple[str, Context], dict[Run, int]] = {}
        unknown_counts: dict[str, dict[Run, int]] = {}
        for (request, run), extractions in self._extractions.items():
            for extraction in extractions:
                header = store.load_header(extraction)
                self._layer_names[extraction] = header.names
                metadata, name = dict(header.metadata), extraction.model.name
                if count := metadata.pop("n_truncated", 0):
                    truncated_counts.setdefault((name, request.context), {})[run] = count
                if count := metadata.pop("n_unknown", 0):
                    unknown_counts.setdefault(name, {})[run] = count
                self.model_metadata[request.role] = metadata
        self.notes = [
            f"At context {context}, {sum(counts.values())} units' inputs were too long for "
            f"{name}, and were cut from the left."
            for (name, context), counts in truncated_counts.items()
        ] + [
            f"{name} knows no word of {sum(counts.values())} units, which got its mean vector."
            for name, counts in unknown_counts.items()
        ]

    def get_layer_names(self, key: FeatureKey) -> list[str]:
        """Return the names of the layers of `key`, without reading their arrays."""
        return [name for _, names in self._select_layers(key) for name in names]

    def __getitem__(self, key: FeatureKey) -> Layers:
        layers: dict[str, np.ndarray] = {}
        for extraction, names in self._select_layers(key):
            layers |= self._store.load_entry(extraction, names).arrays
        return layers

    def __contains__(self, key: object) -> bool:
        return key in self._extractions

    def __iter__(self) -> Iterator[FeatureKey]:
        return iter(self._extractions)

    def __len__(self) -> int:
        return len(self._extractions)

    def _select_layers(self, key: FeatureKey) -> Iterator[tuple[Extraction, Sequence[str]]]:
        request, _ = key
        model = self._models[request.role]
        requested = [name for name in _get_requested_layers(request, model) if name != SURPRISAL]
        for extraction in self._extractions[key]:
            names = self._layer_names[extraction]
            if extraction.pooling != SURPRISAL:
                names = resolve_layers(requested, names, model.name)
            yield extraction, names


def resolve_layers(requested: Sequence[str], available: Sequence[str], model: str) -> list[str]:
    """Select the `requested` names and aliases among the `available` layers of `model`."""
    blocks = list_block_layers(available)
    aliases = {"first": blocks[0], "middle": find_middle_layer(available), "last": blocks[-1]}
    selected = {aliases.get(name, name) for name in requested}
    if unknown := sorted(selected - {*available, "all"}):
        raise RestabenchError(
            f"{model} has no layer {unknown[0]!r}: its last is {available[-1]!r}. "
            f"{format_suggestion('', ['all', *aliases, *available])}"
        )
    return [layer for layer in available if layer in selected or "all" in selected]


def _get_requested_layers(request: FeatureRequest, model: ModelChoice) -> Sequence[str]:
    # A control has one layer, which is the baseline for whichever layers were requested.
    if model.card.role == "control" and request.layers != (SURPRISAL,):
        return ["all"]
    return request.layers
