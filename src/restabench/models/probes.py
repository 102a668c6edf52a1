"""Measuring how a network treats its input, since names and configurations can be wrong.

Each probe takes `compute_states`, which maps a batch to each layer's (row_count, token_count,
feature_count), and the token `ids` of a short text.
"""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from restabench.errors import RestabenchError
from restabench.models.token_batch import TokenBatch, build_token_batch

type StateFunction = Callable[[TokenBatch], Mapping[str, Tensor]]

_IDENTITY_TOLERANCE = 1e-5
_MIN_ROUNDING_TOLERANCE = 1e-3


def probe_causality(compute_states: StateFunction, ids: Sequence[int], model_name: str) -> bool:
    """Test whether earlier states are independent of later tokens. `model_name` is for errors.

    The second half of row 1 is changed. Rows 0 and 2 are not, so their states must repeat.
    """
    half = len(ids) // 2
    batch = build_token_batch([ids, ids, ids])
    layers = compute_states(batch).values()
    changed_layers = compute_states(build_token_batch([ids, _change_ids(ids, half), ids])).values()
    is_causal = half > 0
    for states, changed in zip(layers, changed_layers, strict=True):
        if states.ndim != 3 or states.shape[:2] != batch.ids.shape:
            raise RestabenchError(
                f"{model_name} returned shape {tuple(states.shape)} for ids of shape "
                f"{tuple(batch.ids.shape)}. Each layer must be (batch, tokens, features)."
            )
        # NaN passes here, and is reported with its layer once features are extracted.
        if _compute_relative_change(states[::2], changed[::2]) > _get_rounding_tolerance(states):
            raise RestabenchError(
                f"{model_name}: an input's vectors change from one batch to the next. Check "
                "for `batch_first=True`, and for dropout that ignores `self.training`."
            )
        is_causal = is_causal and are_identical(states[1, :half], changed[1, :half])
    return is_causal


def probe_padding_mask(compute_states: StateFunction, ids: Sequence[int]) -> bool:
    """Test whether states are independent of both the content and the presence of padding."""
    if not (half := len(ids) // 2):
        return False
    batch = build_token_batch([ids, _change_ids(ids, half), ids])
    batch.mask[:2, half:] = False
    padded_layers = compute_states(batch).values()
    unpadded_layers = compute_states(build_token_batch([ids[:half]])).values()
    return all(
        are_identical(padded[0, :half], padded[1, :half]) and are_close(states[0], padded[0, :half])
        for padded, states in zip(padded_layers, unpadded_layers, strict=True)
    )


def are_identical(expected: Tensor, actual: Tensor) -> bool:
    """Compare `expected` and `actual` from batches of one shape, which round alike."""
    return _compute_relative_change(expected, actual) <= _IDENTITY_TOLERANCE


def are_close(expected: Tensor, actual: Tensor) -> bool:
    """Compare `expected` and `actual` up to the rounding errors of their type."""
    return _compute_relative_change(expected, actual) <= _get_rounding_tolerance(expected)


def _change_ids(ids: Sequence[int], start: int) -> list[int]:
    # Neighboring ids, since the tokenizer may map every word of the probe to one unknown id.
    return [*ids[:start], *(abs(token_id - 1) for token_id in ids[start:])]


def _get_rounding_tolerance(states: Tensor) -> float:
    return max(_MIN_ROUNDING_TOLERANCE, 10 * torch.finfo(states.dtype).eps)


def _compute_relative_change(before: Tensor, after: Tensor) -> float:
    scale = before.float().abs().max().clamp(min=1e-30)
    return float((before.float() - after.float()).abs().max() / scale)
