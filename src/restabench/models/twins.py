"""Selecting the untrained twins of a run's models."""

from collections.abc import Sequence
from contextlib import suppress

from restabench.errors import RestabenchError
from restabench.specs.model_choice import ModelChoice


def create_distinct_twins(models: Sequence[ModelChoice]) -> list[ModelChoice]:
    """Create one twin for each architecture among `models`, named after its first model."""
    twins = [model.create_twin() for model in models if model.has_twin]
    has_several = sum(twin.card.family == "huggingface" for twin in twins) > 1
    distinct: dict[object, ModelChoice] = {}
    for twin in twins:
        key: object = twin.card
        if has_several and twin.card.family == "huggingface":
            # Planning one model imports no NumPy, and sends no request to the hub.
            from restabench.models.loading import identify_model

            with suppress(RestabenchError):  # the twin's job will report it
                key = identify_model(twin).fingerprint
        distinct.setdefault(key, twin)
    return list(distinct.values())
