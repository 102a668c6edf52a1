"""What a spec requires of a model."""

from typing import NamedTuple

from restabench.stimuli.inputs import Context, Perturbation

# The role of the scored model, and of the second model of a pair.
MODEL_ROLE = "model"
OTHER_ROLE = "other"
# Both a layer's name and the pooling that produces it.
SURPRISAL = "surprisal"


class FeatureRequest(NamedTuple):
    """Some layers of one of a job's models, for every unit of every run.

    role : the key of the model in `Spec.get_models`
    context : in sentences, or `all`
    pooling : `mean`, `last` or `input`
    layers : as written in a spec, such as `L3`, `middle`, `all` or `surprisal`
    perturbation : a change to the text
    positions_of : a longer context. Each token after the leading special ones gets the position id
        that it has there. A model that takes no position ids has no such features: see
        `FeatureSet.get_unavailable_reason`.
    is_optional : whether the job goes on without these features if the model cannot give them
    """

    role: str
    context: Context
    pooling: str
    layers: tuple[str, ...]
    perturbation: Perturbation | None = None
    positions_of: Context | None = None
    is_optional: bool = False
