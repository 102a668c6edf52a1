"""The representational similarity of two arrays."""

from __future__ import annotations  # `inspect.signature` must not evaluate the typing-only names

import warnings
from typing import TYPE_CHECKING, Any

from restabench.api.arguments import check_choice
from restabench.errors import RestabenchError, UndefinedScoreWarning

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def rsa(
    x: ArrayLike,
    y: ArrayLike,
    *,
    metric: str = "rsa",
    distance: str = "cosine",
    comparison: str = "pearson",
    scans: ArrayLike | None = None,
) -> float:
    """Compute the representational similarity of two spaces over the same units.

    Parameters
    ----------
    x, y : (unit_count, feature_count), arrays or tensors. Their feature counts may differ.
    metric : `rsa`, `rsa_lag`, `rsa_rowwise` or `cka`
    distance : between two units: `cosine`, `correlation` or `euclidean`
    comparison : between the two RDMs: `pearson` or `spearman`
    scans : (unit_count,), the scan index of each unit, for `rsa_lag`. By default, consecutive.

    Returns
    -------
    The score. If it is undefined, NaN, with an `UndefinedScoreWarning` that gives the reason.
    """
    import numpy as np
    import torch

    from restabench.stats.pairs import compute_lags
    from restabench.stats.rdm import compute_rdms
    from restabench.stats.rsa import RdmNormalizer, compare_matched, get_rdm_config
    from restabench.stats.status import REASONS, Status

    def copy_to_host(values: Any, dtype: Any = None) -> np.ndarray:
        if isinstance(values, torch.Tensor):
            values = values.detach().cpu()
            values = (values.double() if values.is_floating_point() else values).numpy()
        return np.array(values, dtype, order="C")

    check_choice("metric", metric, "rsa", "rsa_lag", "rsa_rowwise", "cka")
    check_choice("distance", distance, "cosine", "correlation", "euclidean")
    check_choice("comparison", comparison, "pearson", "spearman")
    left, right = (torch.from_numpy(copy_to_host(space, np.float64)) for space in (x, y))
    if left.ndim != 2 or right.ndim != 2 or len(left) != len(right):
        raise RestabenchError(
            f"rsa takes two arrays of units x features with the same units, but got the shapes "
            f"{tuple(left.shape)} and {tuple(right.shape)}."
        )
    rows = np.arange(len(left)) if scans is None else copy_to_host(scans)
    if rows.shape != (len(left),) or rows.dtype.kind not in "iu":
        raise RestabenchError(
            f"scans must be {len(left)} integers, one for each unit, but got {rows.dtype} "
            f"of shape {rows.shape}."
        )
    lags = compute_lags(torch.from_numpy(rows.astype(np.int64)))
    normalizer, config = RdmNormalizer(metric, lags, comparison), get_rdm_config(metric, distance)
    value, status = compare_matched(
        normalizer.normalize_rdms(compute_rdms(left, config)),
        normalizer.normalize_rdms(compute_rdms(right, config)),
    )
    if reason := REASONS.get(Status(int(status))):
        warnings.warn(f"{metric} is undefined: {reason}.", UndefinedScoreWarning, stacklevel=2)
    return float(value)
