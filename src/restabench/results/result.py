"""A result: the scores of one spec in one scope, with their provenance."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

from restabench.results.blocks import decode_blocks, get_block_metrics


@dataclass(frozen=True)
class Result:
    """The content of a result file.

    `key` hashes everything that determines the scores. `scores` holds them as JSON blocks, which
    `load_scores` decodes.
    """

    spec: str
    dataset: str
    model: str | None
    other_model: str | None
    key: str
    provenance: dict[str, Any]
    notes: list[str]
    details: dict[str, Any]
    scores: list[dict[str, Any]]

    @property
    def scope(self) -> tuple[str, str, str | None, str | None]:
        """The names of the spec, the dataset, the model and the other model."""
        return self.spec, self.dataset, self.model, self.other_model

    @property
    def kind(self) -> str:
        return self.provenance["spec"]["kind"]

    @property
    def simulated(self) -> bool:
        return self.provenance["dataset"]["simulated"]

    @property
    def series(self) -> str | None:
        """The name of the training run, if the model was scored as one of its checkpoints."""
        return self.provenance.get("models", {}).get("model", {}).get("series")

    @property
    def step(self) -> int | None:
        """The training step of the model, if it has a `series`."""
        return self.provenance.get("models", {}).get("model", {}).get("step")

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(m for block in self.scores for m in get_block_metrics(block)))

    @property
    def undefined_reason(self) -> str | None:
        """Why no score is defined, or None if one is. Noise ceilings do not count as scores."""
        blocks = [b for b in self.scores if not b["fixed"].get("metric", "").endswith("_ceiling")]
        if any(value is not None for block in blocks for value in block["values"]):
            return None
        return next((reason for block in blocks for reason in block["reasons"]), "there are none")

    def load_scores(self, metric: str, paired_column: str | None = None) -> xr.DataArray | None:
        """Decode the scores of `metric`, or return None if there are none.

        With `paired_column`, only the pair arrays over that column are used: `brain-brain` pairs
        both subjects and regions under one metric.
        """
        blocks = [
            block
            for block in self.scores
            if metric in get_block_metrics(block) and paired_column in (None, *dict(block["pairs"]))
        ]
        return decode_blocks(blocks, metric) if blocks else None
