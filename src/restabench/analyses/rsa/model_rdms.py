"""The RDMs of extracted features."""

import hashlib
from collections.abc import Hashable, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from restabench.analyses.normalization import Controls, Subset
from restabench.extraction.feature_set import FeatureSet
from restabench.specs.feature_request import FeatureRequest
from restabench.stats.memory import get_memory_budget
from restabench.stats.pairs import count_pairs
from restabench.stats.rdm import RdmConfig, Rdms, compute_layer_rdms, compute_rdms, stack_rdms
from restabench.stimuli.run import Run

# A float32 RDM, with its normalized form and one temporary copy.
_BYTES_PER_PAIR = 12


class ModelSpaces:
    """The layers of several requests on one run, in chunks whose RDMs fit in the memory budget.

    Parameters
    ----------
    features, requests, run : the spaces, in the order of request and then layer. Each request must
        have the same layers.
    valid_units : (unit_count,), the units of `run` to keep. By default, all.

    Attributes
    ----------
    chunks : slices of the spaces
    """

    def __init__(
        self,
        features: FeatureSet,
        requests: Sequence[FeatureRequest],
        run: Run,
        valid_units: Tensor | None = None,
    ) -> None:
        self._features, self._run = features, run
        self._valid_units = slice(None) if valid_units is None else valid_units
        layers = features.arrays[requests[0], run]
        self._spaces = [(request, layer) for request in requests for layer in layers]
        self.count = len(self._spaces)
        feature_bytes = max(array.nbytes for array in layers.values())
        space_bytes = _BYTES_PER_PAIR * count_pairs(len(run.units)) + feature_bytes
        self._budget_bytes = get_memory_budget(torch.device(features.device))
        size = max(1, self._budget_bytes // max(1, space_bytes))
        self.chunks = [slice(start, start + size) for start in range(0, self.count, size)]
        self._vectors: dict[Hashable, list[Tensor]] = {}  # of the last chunk only
        self._rdms: dict[Hashable, Rdms] = {}

    def compute_rdms(self, chunk: slice, config: RdmConfig, units: Subset = None) -> Rdms:
        """Compute the RDMs of `chunk` over `units` with `config`: (space_count, pair_count)."""
        key = chunk.start, config, None if units is None else units.tobytes()
        if key not in self._rdms:
            if sum(rdms.values.nbytes for rdms in self._rdms.values()) > self._budget_bytes // 16:
                self._rdms.clear()
            vectors = self._load_vectors(chunk)
            indices = _convert_subset(units, vectors[0].device)
            self._rdms[key] = compute_layer_rdms((x[indices] for x in vectors), config)
        return self._rdms[key]

    def _load_vectors(self, chunk: slice) -> list[Tensor]:
        if chunk.start not in self._vectors:
            self._vectors = {chunk.start: []}
            for request, spaces in groupby(self._spaces[chunk], lambda space: space[0]):
                layers = self._features.load_layers(request, self._run)
                self._vectors[chunk.start] += [layers[x][self._valid_units] for _, x in spaces]
        return self._vectors[chunk.start]


def load_controls(
    features: FeatureSet,
    requests: Sequence[FeatureRequest],
    run: Run,
    distance: str,
    valid_units: Tensor,
) -> Controls:
    """Load what `rsa_partial` regresses out: each layer of each of `requests`.

    `distance` is the spec's. The other parameters are those of `ModelSpaces`.
    """
    arrays = [array for request in requests for array in features.arrays[request, run].values()]
    digest = hashlib.sha256(repr([array.shape for array in arrays]).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array))

    def compute_control_rdms(units: Subset) -> Rdms:
        indices = valid_units[_convert_subset(units, valid_units.device)]
        spaces = [torch.as_tensor(array, device=features.device)[indices] for array in arrays]
        # A single feature, such as surprisal, has no angles, so its distance is Euclidean.
        return stack_rdms(
            [
                compute_rdms(x, RdmConfig(distance if x.shape[1] > 1 else "euclidean", True))
                for x in spaces
            ]
        )

    return Controls(digest.hexdigest(), compute_control_rdms)


def _convert_subset(units: Subset, device: torch.device) -> Tensor | slice:
    return slice(None) if units is None else torch.as_tensor(units, device=device)
