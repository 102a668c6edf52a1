"""RSA of narrow spaces, without their RDMs.

A cosine RDM is `1 - factors @ factors.T`, where `factors` has the unit vectors at norm 1. With few
features, its sums and inner products are far cheaper to compute from those factors.
"""

import math

import numpy as np
import torch
from torch import Tensor

from restabench.stats.linalg import multiply_transposed
from restabench.stats.memory import get_batch_size
from restabench.stats.pairs import count_pairs, expand_to_square
from restabench.stats.rdm import check_unit_vectors
from restabench.stats.signals import find_nonzero_columns, zscore
from restabench.stats.status import Status

_BAND_ROWS = 32


def factor_rdms(spaces: Tensor, zscored: bool) -> tuple[Tensor, Tensor]:
    """Return the factors of the cosine RDMs of `spaces`, zeros if undefined, and their status.

    `spaces` is (..., unit_count, feature_count), and a feature of zeros is ignored. `zscored`
    standardizes each feature.
    """
    spaces = zscore(spaces) if zscored else spaces
    squared_norms = spaces.square().sum(-1)
    status = check_unit_vectors(squared_norms, find_nonzero_columns(spaces).sum(-1), "cosine")
    scales = torch.where(status[..., None] == Status.DEFINED, squared_norms.rsqrt(), 0)
    return (spaces * scales[..., None]).nan_to_num_(0), status


def multiply_centered(factors: Tensor, rows: np.ndarray | None) -> Tensor:
    """Return the inner products of centered RDMs: (..., rdm_count, rdm_count), in float64.

    Parameters
    ----------
    factors : (..., rdm_count, unit_count, feature_count)
    rows : (unit_count,), increasing, to center each lag. None centers all pairs together.
    """
    *_, rdm_count, unit_count, feature_count = factors.shape
    columns = factors.mT.to(torch.float64, memory_format=torch.contiguous_format)
    stacked, diagonals = columns.flatten(-3, -2), columns.square().sum(-2)
    squares = (stacked @ stacked.mT).square_().unflatten(-2, (rdm_count, feature_count)).sum(-2)
    totals = squares.unflatten(-1, (rdm_count, feature_count)).sum(-1)
    pair_products = (totals - diagonals @ diagonals.mT) / 2
    if rows is None:
        sums = (columns.sum(-1).square().sum(-1) - diagonals.sum(-1))[..., None] / 2
        return pair_products - sums @ sums.mT / count_pairs(unit_count)
    # The sum at each lag is an autocorrelation over the rows, with zeros where there is no unit.
    span, offsets = int(rows[-1] - rows[0]) + 1, rows - rows[0]
    # At most 8 times a power of 2, which is fast. SciPy's `next_fast_len` is slow to import.
    step = 2 ** max(0, span.bit_length() - 2)
    length = step * math.ceil(2 * span / step)
    padded = columns.new_zeros(*columns.shape[:-1], length)
    padded.index_copy_(-1, torch.as_tensor(offsets, device=factors.device), columns)
    spectra = torch.view_as_real(torch.fft.rfft(padded)).square_().sum(-3)
    sums = torch.fft.irfft(spectra[..., 0] + spectra[..., 1], length)[..., 1:span]
    has_unit = np.bincount(offsets).astype(float)
    counts = np.correlate(has_unit, has_unit, "full")[span:].clip(1)
    return pair_products - (sums / torch.as_tensor(counts, device=factors.device)) @ sums.mT


def multiply_factored(factors: Tensor, centered_rdms: Tensor) -> Tensor:
    """Return the inner products of the RDMs of `factors` with `centered_rdms`.

    `factors` is (rdm_count, unit_count, feature_count), and `centered_rdms` is
    (other_count, pair_count). The result is (rdm_count, other_count).
    """
    unit_count = factors.shape[1]
    upper = expand_to_square(centered_rdms).triu_()
    batches = factors.split(get_batch_size(factors.device, _BAND_ROWS * unit_count))
    products = factors.new_zeros(len(factors), len(centered_rdms))
    for start in range(0, unit_count, _BAND_ROWS):
        band = slice(start, start + _BAND_ROWS)
        weights = upper[:, band, start:].flatten(1)
        cosines = ((batch[:, band] @ batch[:, start:].mT).flatten(1) for batch in batches)
        products -= torch.cat(
            [multiply_transposed(x, weights, None, len(batches)) for x in cosines]
        )
    return products
