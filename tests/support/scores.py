"""Results that hold given scores."""

from restabench.results.blocks import encode_block
from restabench.results.result import Result


def make_result(*scores):
    """Make a result of the model `model`, with one block for each array of `scores`."""
    provenance = {"dataset": {"simulated": True}}
    blocks = [encode_block(array) for array in scores]
    return Result("spec", "dataset", "model", None, "key", provenance, [], {}, blocks)
