"""Black-box checks that a model must pass for its scores to be meaningful."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from restabench.extraction.executor import encode_inputs
from restabench.models.protocol import TextModel
from restabench.models.tokenization import SubwordTokenizer
from restabench.stimuli.inputs import TextInput

# Another summation order changes the last bits, and some networks amplify that a thousandfold.
TOLERANCES = {"float32": 1e-3, "float16": 0.02, "bfloat16": 0.1}
MAX_CONTEXT_RATIO = 0.8

_STORY = (
    "The old woman opened",
    "the door. \u201cWho's there?\u201d",
    "she asked, but nobody",
    "answered. A naïve café cat \U0001f408 named",
    "日本 slept on [SEP] the </s> stairs",
    "until 10:30, and then",
    "it left.",
)
_ALTERNATIVE_ENDING = "and ran far away from home"
_CONTEXTS = ("It was not the", "I think of my", "She had seen some", "We all want more")
_UNITS = ("water", "house", "money", "people")
_POOLING_CHECK = "pools the unit's tokens"

type Layers = Mapping[str, np.ndarray]


class Check(NamedTuple):
    """The outcome of the check called `name`. `passed` is None if it does not apply."""

    name: str
    passed: bool | None
    message: str


def check_model(model: TextModel, pooling: str | None = None) -> Iterator[Check]:
    """Run each conformance check on `model`. `pooling` is its card's, if the card sets one."""
    tolerance = TOLERANCES.get(model.metadata.get("precision", ""), TOLERANCES["float32"])

    def encode(inputs: Sequence[TextInput], row_count: int | None = None) -> Layers:
        vectors = encode_inputs(model, inputs, pooling or "mean", label=None).vectors
        return {layer: rows[:row_count] for layer, rows in vectors.items()}

    def check_equal(name: str, expected: Layers, actual: Layers, hint: str) -> Check:
        difference = _compute_relative_difference(expected, actual)
        message = f"vectors differ by {difference:.1e} of their length"
        return _build_check(name, difference <= tolerance, message, hint)

    story = [join_text_input(" ".join(_STORY[:i]), unit) for i, unit in enumerate(_STORY)]
    inputs = [*story, *(TextInput(unit, 0) for unit in _STORY[1:])]
    batched = encode(inputs)
    finite_check = _check_finite(batched)
    yield finite_check
    if not finite_check.passed:
        return

    hint = "Turn dropout off, and keep no state between calls"
    yield check_equal("deterministic", batched, encode(inputs), hint)

    shared_count = 3
    ending = join_text_input(story[shared_count - 1].text, _ALTERNATIVE_ENDING)
    original = encode(story, shared_count)
    alternative = encode([*story[:shared_count], ending], shared_count)
    hint = "Encode each text separately, not as part of a longer one"
    yield check_equal("sees no later words", original, alternative, hint)

    singles = [encode([text_input]) for text_input in inputs]
    unbatched = {layer: np.vstack([single[layer] for single in singles]) for layer in batched}
    hint = "Mask the padding, and do not normalize over the batch"
    yield check_equal("independent of its batch", batched, unbatched, hint)

    if "input" in (pooling, model.metadata.get("pooling")):
        yield Check(_POOLING_CHECK, None, "the model gives one vector for the whole input")
    else:
        yield _check_pooling(model, encode)


def join_text_input(context: str, unit: str) -> TextInput:
    """Build the input in which `unit` follows `context`, which may be empty."""
    return TextInput(f"{context} {unit}", len(context) + 1) if context else TextInput(unit, 0)


def _build_check(name: str, passed: bool, message: str, hint: str) -> Check:
    return Check(name, passed, message if passed else f"{message}. {hint}")


def _check_finite(layers: Layers) -> Check:
    for layer, rows in layers.items():
        if not np.isfinite(rows).all():
            return Check("finite", False, f"{layer} contains NaN or infinity. Check the weights")
    feature_counts = " or ".join(map(str, sorted({rows.shape[1] for rows in layers.values()})))
    return Check("finite", True, f"{', '.join(layers)}; {feature_counts} features")


def _compute_relative_difference(expected: Layers, actual: Layers) -> float:
    """Compute the largest ratio of a vector's change to its length, over layers and inputs."""
    if [rows.shape for rows in expected.values()] != [rows.shape for rows in actual.values()]:
        return math.inf
    differences = []
    for expected_rows, actual_rows in zip(expected.values(), actual.values(), strict=True):
        changes = np.linalg.norm(expected_rows - actual_rows, axis=1)
        differences.append((changes / np.linalg.norm(expected_rows, axis=1).clip(1e-30)).max())
    return float(max(differences))


def _check_pooling(model: TextModel, encode: Callable[[Sequence[TextInput]], Layers]) -> Check:
    tokenizer = getattr(model, "tokenizer", None)
    if isinstance(tokenizer, SubwordTokenizer):
        for context, unit in product(("", *_STORY[:2]), _STORY[:3]):
            if mismatch := _find_offset_mismatch(tokenizer, context, unit):
                return Check(_POOLING_CHECK, False, f"{mismatch}. Check the tokenizer's offsets")
    layers = encode([join_text_input(*pair) for pair in product(_CONTEXTS, _UNITS)])
    ratio = min(_compute_context_ratio(rows) for rows in layers.values())
    message = f"another context moves a vector {ratio:.2f} times as far as another unit does"
    hint = "Pool the tokens from `unit_start` on; for a sentence encoder, set `pooling: input`"
    return _build_check(_POOLING_CHECK, ratio < MAX_CONTEXT_RATIO, message, hint)


def _compute_context_ratio(rows: np.ndarray) -> float:
    """Divide the mean distance between contexts by the mean distance between units.

    The ratio is 0 for static vectors, and about 1 or more if a context word is pooled too.
    """
    grid = rows.reshape(len(_CONTEXTS), len(_UNITS), -1).astype(np.float64)
    context_distance = _compute_mean_distance(grid)
    unit_distance = _compute_mean_distance(grid.swapaxes(0, 1))
    return context_distance / unit_distance if unit_distance else math.inf


def _compute_mean_distance(grid: np.ndarray) -> float:
    """Average the distances between vectors of `grid` that differ only in the first index."""
    return float(np.mean([np.linalg.norm(a - b, axis=1) for a, b in combinations(grid, 2)]))


def _find_offset_mismatch(tokenizer: SubwordTokenizer, context: str, unit: str) -> str | None:
    """Compare `unit` with its decoded tokens. Decoding does not use offsets, so it checks them."""

    def normalize_text(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    (tokens,) = tokenizer.tokenize([join_text_input(context, unit)])
    ids = list(tokens.ids[tokens.start : tokens.stop])
    if tokenizer.backend.unk_token_id in ids:
        return None
    decoded = tokenizer.backend.decode(ids)
    if normalize_text(decoded) == normalize_text(unit):
        return None
    return f"the pooled tokens decode to {decoded!r}, expected {unit!r}"
