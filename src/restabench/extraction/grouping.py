"""Grouping a model's extractions, so that they share forward passes and fill large batches."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from restabench.specs.feature_request import SURPRISAL
from restabench.specs.model_choice import ModelChoice
from restabench.stimuli.inputs import Context, Perturbation, TextInput, build_text_inputs
from restabench.stimuli.run import Run

# A group's vectors are in memory together, and each of its runs holds a lock file open.
_MAX_GROUP_INPUTS = 4096
_MAX_GROUP_RUNS = 64


class Extraction(NamedTuple):
    """All layers of `model` on the units of `run`. With the pooling `surprisal`, that one layer.

    The other fields are those of a `FeatureRequest`.
    """

    model: ModelChoice
    run: Run
    context: Context
    pooling: str = "mean"
    perturbation: Perturbation | None = None
    positions_of: Context | None = None
    is_optional: bool = False

    @property
    def effective_pooling(self) -> str:
        """`pooling`, unless the model's card overrides it."""
        if self.pooling == SURPRISAL:
            return SURPRISAL
        return self.model.card.pooling or self.pooling

    def build_inputs(self) -> list[TextInput]:
        """Build the text that the model reads for each unit."""
        return build_text_inputs(self.run, self.context, self.perturbation)

    def build_longer_inputs(self) -> list[TextInput]:
        """Build the text that sets the positions of each unit. Empty without `positions_of`."""
        if self.positions_of is None:
            return []
        return build_text_inputs(self.run, self.positions_of, self.perturbation)


def group_extractions(extractions: Iterable[Extraction]) -> list[list[Extraction]]:
    """Partition the `extractions` of one model into groups that are each encoded in one call.

    The contexts and poolings of a run stay together, since they share tokens, and so do runs with
    the same words. Short runs are combined, since more inputs give batches with less padding.
    """
    groups: list[list[Extraction]] = []
    get_vocabulary = cache(lambda run: frozenset(run.words))
    for compatible in _partition(extractions, _get_call_type):
        input_count, run_count = _MAX_GROUP_INPUTS, 0
        for related in _partition(compatible, lambda extraction: get_vocabulary(extraction.run)):
            by_run = _partition(related, lambda extraction: extraction.run)
            counts = list(map(_count_inputs, by_run))
            for index, members in enumerate(by_run):
                # The first of the related runs reserves room for the others.
                required_count = counts[index] if index else sum(counts)
                if input_count + required_count > _MAX_GROUP_INPUTS or run_count == _MAX_GROUP_RUNS:
                    groups.append([])
                    input_count = run_count = 0
                groups[-1] += members
                input_count, run_count = input_count + counts[index], run_count + 1
    return groups


def split_group(group: Sequence[Extraction]) -> list[list[Extraction]]:
    """Partition `group` by run and pooling, which are what can make one part of it fail."""
    return _partition(group, lambda extraction: (extraction.run, extraction.effective_pooling))


def _count_inputs(extractions: Sequence[Extraction]) -> int:
    """Count the inputs of one run. Several jobs may request the same features."""
    distinct = {(e.context, e.pooling, e.perturbation, e.positions_of) for e in extractions}
    return len(distinct) * len(extractions[0].run.units)


def _get_call_type(extraction: Extraction) -> Hashable:
    return extraction.pooling == SURPRISAL, extraction.positions_of is None


def _partition(
    extractions: Iterable[Extraction], get_key: Callable[[Extraction], Hashable]
) -> list[list[Extraction]]:
    parts: dict[Hashable, list[Extraction]] = {}
    for extraction in extractions:
        parts.setdefault(get_key(extraction), []).append(extraction)
    return list(parts.values())
