"""Representational dissimilarity matrices (RDMs), in condensed form and in batches."""

import math
from collections.abc import Iterable, Sequence
from itertools import batched, groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from restabench.stats.linalg import multiply_transposed
from restabench.stats.memory import get_batch_size
from restabench.stats.pairs import condense, count_pairs
from restabench.stats.signals import find_nonzero_columns, interpolate_rows, select_columns, zscore
from restabench.stats.status import MIN_UNITS, Status, create_status, mark_undefined

# From this width on, the CPU computes Gram matrices faster one at a time than as a batch.
_MIN_UNBATCHED_WIDTH = 128
# oneDNN is fastest on multiples of this many columns.
_BAND_ALIGNMENT = 64
_MAX_BAND_COUNT = 16
# Each band needs a kernel of its own, which takes as long to compile as this many multiplications.
_MIN_BAND_MULTIPLICATIONS = 200_000_000
_MAX_LAYER_BATCH = 1024
# With fewer features than this, the passes over a Gram matrix cost more than computing it.
_MIN_CHUNK_WIDTH = 1024


class RdmConfig(NamedTuple):
    """`distance` is `cosine`, `correlation` or `euclidean`. `zscored` standardizes each feature."""

    distance: str
    zscored: bool

    @property
    def is_pairwise(self) -> bool:
        """Whether the distance between two units is independent of the other units."""
        return not self.zscored and self.distance != "euclidean"


class Rdms(NamedTuple):
    """`values` is (..., pair_count), and `status` is (...). An undefined RDM is all zeros."""

    values: Tensor
    status: Tensor

    def select(self, index: Any) -> Rdms:
        """Apply `index` to the leading dimensions."""
        return Rdms(self.values[index], self.status[index])

    def reshape(self, *shape: int) -> Rdms:
        """Give the leading dimensions this `shape`."""
        status = self.status.reshape(shape)
        return Rdms(self.values.reshape(*status.shape, self.values.shape[-1]), status)


def stack_rdms(parts: Sequence[Rdms]) -> Rdms:
    """Join `parts` along a new first dimension."""
    return concatenate_rdms([part.select(None) for part in parts])


def concatenate_rdms(parts: Sequence[Rdms]) -> Rdms:
    """Join `parts` along their first dimension. A single part is not copied."""
    if len(parts) == 1:
        return parts[0]
    return Rdms(torch.cat([p.values for p in parts]), torch.cat([p.status for p in parts]))


def compute_rdms(spaces: Tensor, config: RdmConfig, skip_zero_features: bool = False) -> Rdms:
    """Compute the RDM of each space. Euclidean distances are scaled to order 1.

    Parameters
    ----------
    spaces : (..., unit_count, feature_count)
    config : the distance, and whether to standardize features
    skip_zero_features : whether a feature that is all zeros is absent, as a constant voxel is
    """
    batch_shape, unit_count = spaces.shape[:-2], spaces.shape[-2]
    if unit_count < MIN_UNITS:
        status = create_status(batch_shape, Status.TOO_FEW_UNITS, spaces.device)
        return Rdms(spaces.new_zeros(*batch_shape, count_pairs(unit_count)), status)
    return _convert_to_rdms(*_compute_unit_products(spaces, config, skip_zero_features), config)


def compute_layer_rdms(layers: Iterable[Tensor], config: RdmConfig) -> Rdms:
    """Compute RDMs of shape (layer_count, pair_count), batching neighbors of equal width.

    Each of `layers` is (unit_count, feature_count), with the same units. `config` is as in
    `compute_rdms`.
    """
    parts = []
    for (shape, device), group in groupby(layers, lambda layer: (layer.shape, layer.device)):
        batch_size = min(_MAX_LAYER_BATCH, get_batch_size(device, shape[0] * max(shape)))
        for batch in batched(group, batch_size, strict=False):
            parts.append(compute_rdms(torch.stack(batch), config))
    return concatenate_rdms(parts)


def compute_delayed_rdms(responses: Tensor, positions: np.ndarray, config: RdmConfig) -> Rdms:
    """Compute RDMs of shape (delay_count, ..., pair_count). Columns of zeros are ignored.

    Parameters
    ----------
    responses : (..., row_count, column_count)
    positions : (delay_count, unit_count), the fractional row of each unit at each delay, increasing
    config : if it is pairwise, one Gram matrix can serve all delays
    """
    delay_count, unit_count = positions.shape
    distinct_positions, indices = np.unique(positions.round(6), return_inverse=True)
    delays_overlap = delay_count > 1 and len(distinct_positions) < 1.5 * unit_count
    is_wide = responses.shape[-1] >= _MIN_UNBATCHED_WIDTH
    if not (config.is_pairwise and delays_overlap and is_wide and unit_count >= MIN_UNITS):
        spaces = (interpolate_rows(responses, rows) for rows in positions)
        return stack_rdms([compute_rdms(x, config, skip_zero_features=True) for x in spaces])
    gram, feature_counts = _compute_unit_products(
        interpolate_rows(responses, distinct_positions), config, skip_zero_features=True
    )
    by_delay = torch.as_tensor(indices.reshape(positions.shape), device=responses.device)
    grams = (select_columns(gram.index_select(-2, units), units) for units in by_delay)
    return stack_rdms([_convert_to_rdms(x, feature_counts, config) for x in grams])


def check_unit_vectors(squared_norms: Tensor, feature_counts: Tensor, distance: str) -> Tensor:
    """Return the status (...) of RDMs with this `distance`.

    `squared_norms` is (..., unit_count), and `feature_counts` (...) counts the usable features.
    """
    status = create_status(feature_counts.shape, Status.DEFINED, feature_counts.device)
    status = mark_undefined(status, ~squared_norms.isfinite().all(-1), Status.NOT_FINITE)
    status = mark_undefined(status, feature_counts == 0, Status.NO_VARYING_FEATURE)
    if distance == "euclidean":
        return mark_undefined(status, squared_norms.amax(-1) == 0, Status.CONSTANT_RDM)
    status = mark_undefined(status, feature_counts == 1, Status.SINGLE_FEATURE)
    return mark_undefined(status, (squared_norms == 0).any(-1), Status.ZERO_VECTOR)


def _convert_to_rdms(gram: Tensor, feature_counts: Tensor, config: RdmConfig) -> Rdms:
    """Overwrite `gram`, of which only the upper triangle is read."""
    squared_norms = gram.diagonal(dim1=-2, dim2=-1).clone()
    status = check_unit_vectors(squared_norms, feature_counts, config.distance)
    if config.distance == "euclidean":
        gram.mul_(-2).add_(squared_norms[..., None]).add_(squared_norms[..., None, :])
        scales = torch.where(status == 0, 1 / squared_norms.mean(-1), 0)
        distances = condense(gram).clamp_(min=0).mul_(scales[..., None]).sqrt_()
    else:
        is_defined = (status == 0)[..., None]
        scales = torch.where(is_defined, squared_norms.rsqrt(), 0)
        gram.mul_(scales[..., None, :]).mul_(-scales[..., None])
        distances = condense(gram).add_(is_defined.to(gram.dtype))
    return Rdms(distances.nan_to_num_(0), status)


def _compute_unit_products(
    spaces: Tensor, config: RdmConfig, skip_zero_features: bool
) -> tuple[Tensor, Tensor]:
    """Return the Gram matrix of the preprocessed units, and the number of usable features."""
    feature_counts = torch.zeros(spaces.shape[:-2], dtype=torch.long, device=spaces.device)
    skip_zero_features = skip_zero_features or config.zscored
    if config.distance == "correlation" and spaces.shape[-1]:
        spaces = zscore(spaces) if config.zscored else spaces
        spaces, feature_counts = _center_units(spaces, skip_zero_features)
    gram = None
    chunk_width = max(_MIN_CHUNK_WIDTH, get_batch_size(spaces.device, spaces.shape[-2]))
    for chunk in spaces.split(chunk_width, -1):
        if config.distance != "correlation":
            chunk = zscore(chunk) if config.zscored else chunk
            feature_counts += (
                find_nonzero_columns(chunk).sum(-1) if skip_zero_features else chunk.shape[-1]
            )
            if config.distance == "euclidean" and not config.zscored:
                chunk = chunk - chunk.mean(-2, keepdim=True)
        gram = _add_upper_products(gram, chunk.contiguous())
    assert gram is not None
    return gram, feature_counts


def _center_units(spaces: Tensor, skip_zero_features: bool) -> tuple[Tensor, Tensor]:
    """Center each unit over the usable features, so that cosine distance equals correlation's."""
    # Subtracting one feature first leaves a constant unit at exactly zero.
    if not skip_zero_features:
        centered = spaces - spaces[..., :1]
        feature_counts = torch.full(spaces.shape[:-2], spaces.shape[-1], device=spaces.device)
        return centered.sub_(centered.mean(-1, keepdim=True)), feature_counts
    is_usable = find_nonzero_columns(spaces)[..., None, :].to(spaces.dtype)
    feature_counts = is_usable.sum(-1, keepdim=True)
    first_usable = spaces.take_along_dim(is_usable.argmax(-1, keepdim=True), -1)
    centered = torch.addcmul(spaces, first_usable, is_usable, value=-1)
    means = centered.sum(-1, keepdim=True) / feature_counts.clamp(min=1)
    return centered.addcmul_(means, is_usable, value=-1), feature_counts[..., 0, 0].long()


def _add_upper_products(gram: Tensor | None, spaces: Tensor) -> Tensor:
    """Add `spaces @ spaces.mT` to `gram`, which None creates. The CPU skips the lower triangle."""
    unit_count, width = spaces.shape[-2:]
    if not spaces.is_cpu or width < _MIN_UNBATCHED_WIDTH:
        products = spaces @ spaces.mT
        return products if gram is None else gram.add_(products)
    if gram is None:
        gram = spaces.new_zeros(*spaces.shape[:-1], unit_count)
    squares = gram.view(-1, unit_count, unit_count)
    band_count = min(_MAX_BAND_COUNT, 1 + gram.numel() * width // _MIN_BAND_MULTIPLICATIONS)
    band_size = _BAND_ALIGNMENT * math.ceil(unit_count / band_count / _BAND_ALIGNMENT)
    for square, space in zip(squares, spaces.view(-1, unit_count, width), strict=True):
        for start in range(0, unit_count, band_size):
            band = slice(start, start + band_size)
            products = multiply_transposed(space[: band.stop], space[band], None, len(squares))
            square[: band.stop, band].add_(products)
    return gram
