"""The family `use`: the larger Universal Sentence Encoders, which only TensorFlow can run."""

import math
import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from restabench.errors import RestabenchError, format_cause
from restabench.models import weight_files
from restabench.models.protocol import BatchLimits, EncodedInputs, ModelIdentity
from restabench.paths import format_path
from restabench.specs.model_choice import ModelChoice
from restabench.stimuli.inputs import TextInput

_MAX_BATCH_CHARACTERS = 16_384
_MAX_BATCH_TEXTS = 64


class SavedModel:
    """A TensorFlow `network` from texts to vectors, as the `SentenceModel` called `name`."""

    def __init__(self, name: str, network: Any, parameter_count: int) -> None:
        import tensorflow

        self.name = name
        self.metadata: dict[str, Any] = {
            "architecture": "use",
            "n_parameters": parameter_count,
            "causal": False,
            "max_tokens": None,
            "pooling": "input",
            "tensorflow": tensorflow.__version__,
        }
        self.batch_limits = BatchLimits(_MAX_BATCH_CHARACTERS, _MAX_BATCH_TEXTS)
        self._network = network

    def encode_batch(self, inputs: Sequence[TextInput], pooling: str) -> EncodedInputs:
        """Compute `L0` for the whole text of each of `inputs`, whatever the `pooling`."""
        import tensorflow

        try:
            output = self._network(tensorflow.constant([text_input.text for text_input in inputs]))
        except tensorflow.errors.ResourceExhaustedError as error:
            raise MemoryError(str(error)) from error  # a type that the executor retries
        vectors = np.asarray(output["outputs"] if isinstance(output, dict) else output, np.float32)
        return EncodedInputs({"L0": vectors}, truncated=np.zeros(len(inputs), bool))


def identify(model: ModelChoice) -> ModelIdentity:
    """Fingerprint `model` by its files. TensorFlow is checked for first, before any download."""
    if not find_spec("tensorflow"):
        raise RestabenchError(
            f"{model.name} needs TensorFlow. Run: pip install tensorflow 'numpy<2.6'. "
            "The model use-lite does not need it."
        )
    return weight_files.identify(model)


def load(model: ModelChoice, identity: ModelIdentity, device: str) -> SavedModel:
    """Load the SavedModel of `model`. TensorFlow selects its device, whatever the `device`."""
    paths = weight_files.fetch_unpacked_files(model.card)
    directory = weight_files.find_unique_file(paths, "saved_model.pb", model.card).parent
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # PyTorch needs the GPU too
    import tensorflow

    tensorflow.config.experimental.enable_tensor_float_32_execution(False)
    try:
        variables = tensorflow.train.list_variables(str(directory / "variables" / "variables"))
        network = tensorflow.saved_model.load(str(directory))
    except Exception as error:  # TensorFlow's errors have no narrower base class
        raise RestabenchError(
            f"{format_path(directory)} did not load: {format_cause(error)}."
        ) from error
    if not callable(network):
        raise RestabenchError(
            f"{format_path(directory)} is a TensorFlow 1 module. Use a TensorFlow 2 SavedModel, "
            "such as version 5 of the large model."
        )
    parameter_count = sum(math.prod(shape) for _, shape in variables)
    weight_files.check_parameter_count(model.card, parameter_count)
    return SavedModel(model.name, network, parameter_count)
