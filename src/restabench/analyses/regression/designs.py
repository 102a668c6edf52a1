"""Features with a digest, so that the specs of a run decompose each design once."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.device_cache import DEVICE_CACHE
from restabench.extraction.feature_set import FeatureSet
from restabench.specs.feature_request import FeatureRequest
from restabench.stats.memory import get_memory_budget
from restabench.stimuli.run import Run

# A larger decomposition would evict many entries that serve every model.
_MAX_ENTRY_BUDGET_FRACTION = 1 / 100


class LayerFeatures(NamedTuple):
    """One (unit_count, feature_count) for each run, in `by_run`, and a `digest` of them all."""

    by_run: list[Tensor]
    digest: bytes


def load_layer_features(
    features: FeatureSet, request: FeatureRequest, runs: Sequence[Run]
) -> dict[str, LayerFeatures]:
    """Load each layer of `request` in `features`, on `runs`."""
    arrays = [features.arrays[request, run] for run in runs]
    layers = {}
    for name in arrays[0]:
        digest = hashlib.sha256()
        for by_layer in arrays:
            digest.update(np.ascontiguousarray(by_layer[name]).data)
        by_run = [torch.as_tensor(by_layer[name], device=features.device) for by_layer in arrays]
        layers[name] = LayerFeatures(by_run, digest.digest())
    return layers


def join_layers(layers: Mapping[str, LayerFeatures]) -> LayerFeatures:
    """Place all `layers` side by side, as one feature space."""
    by_layer, digests = zip(*layers.values(), strict=True)
    by_run = [torch.hstack(parts) for parts in zip(*by_layer, strict=True)]
    return LayerFeatures(by_run, b"".join(digests))


class DeviceDesignCache(NamedTuple):
    """The `DesignCache` of the design that `design_key` identifies, within the device cache."""

    design_key: Hashable

    def get(self, key: Hashable) -> Sequence[Tensor] | None:
        """Return the tensors of `key`, or None."""
        return DEVICE_CACHE.get(("design", self.design_key, key))

    def put(self, key: Hashable, tensors: Sequence[Tensor]) -> None:
        """Store `tensors` under `key`, unless they are large."""
        size_bytes = sum(tensor.nbytes for tensor in tensors)
        budget_bytes = get_memory_budget(tensors[0].device)
        if size_bytes <= budget_bytes * _MAX_ENTRY_BUDGET_FRACTION:
            DEVICE_CACHE.put(("design", self.design_key, key), tensors, size_bytes, budget_bytes)
