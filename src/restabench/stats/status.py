"""Why a score is undefined, as integer codes, so that no check synchronizes with the device."""

from enum import IntEnum

import numpy as np
import torch
from torch import Tensor

MIN_UNITS = 4


class Status(IntEnum):
    """The values of a status tensor, whose dtype is uint8."""

    DEFINED = 0
    TOO_FEW_UNITS = 1
    NOT_FINITE = 2
    NO_VARYING_FEATURE = 3
    SINGLE_FEATURE = 4
    ZERO_VECTOR = 5
    CONSTANT_RDM = 6
    CONSTANT_AT_EACH_LAG = 7
    EXPLAINED_BY_CONTROL = 8
    NO_OTHER_SUBJECT = 9


REASONS = {
    Status.TOO_FEW_UNITS: f"fewer than {MIN_UNITS} units",
    Status.NOT_FINITE: "a value is not finite",
    Status.NO_VARYING_FEATURE: "no feature varies",
    Status.SINGLE_FEATURE: "a single feature has no RSA",
    Status.ZERO_VECTOR: "a unit's vector is zero",
    Status.CONSTANT_RDM: "the RDM is constant",
    Status.CONSTANT_AT_EACH_LAG: "the RDM is constant at each lag",
    Status.EXPLAINED_BY_CONTROL: "the control explains all of the RDM",
    Status.NO_OTHER_SUBJECT: "there is no other subject",
}


def create_status(shape: tuple[int, ...], code: Status, device: torch.device) -> Tensor:
    """Create a status tensor of `shape` on `device`, filled with `code`."""
    return torch.full(shape, int(code), dtype=torch.uint8, device=device)


def mark_undefined(status: Tensor, condition: Tensor, code: Status) -> Tensor:
    """Set `code` where `condition` holds, unless `status` already has a reason there."""
    return status.masked_fill(condition & (status == 0), int(code))


def merge_status(first: Tensor, second: Tensor) -> Tensor:
    """Return the reason of `first` where it has one, and otherwise that of `second`."""
    return torch.where(first != 0, first, second)


def describe_status(status: np.ndarray) -> np.ndarray:
    """Convert `status` to an object array of reasons, with None where a score is defined."""
    return np.array([REASONS.get(code) for code in Status], object)[status]
