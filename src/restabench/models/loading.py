"""Identifying and loading a model through its family's registry entry."""

from restabench.errors import NotApplicableError, RestabenchError
from restabench.models.protocol import ModelIdentity, TextModel, UnitModel
from restabench.registries.families import FAMILIES
from restabench.registries.lazy import import_object
from restabench.specs.model_choice import ModelChoice


def identify_model(model: ModelChoice) -> ModelIdentity:
    """Fingerprint `model` without loading it."""
    card = model.card
    if key := card.unused_key:  # set by a spec's variant, which bypasses the card's validation
        raise NotApplicableError(f"a model of the family {card.family!r} has no {key!r}")
    return import_object(FAMILIES[card.family].identify)(model)


def load_model(model: ModelChoice, identity: ModelIdentity, device: str) -> TextModel | UnitModel:
    """Load `model` onto `device`. It must still match `identity`, from `identify_model`."""
    # A training job may have saved new weights, whose vectors must not get the old cache key.
    if identity.is_cacheable and identify_model(model) != identity:
        raise RestabenchError(f"{model.name} changed while it was being scored. Run again.")
    return import_object(FAMILIES[model.card.family].load)(model, identity, device)
