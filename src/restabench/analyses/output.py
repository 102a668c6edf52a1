"""What an analysis returns."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import xarray as xr

    from restabench.results.cell_tables import CellTable


class AnalysisOutput(NamedTuple):
    """The part of a result that an analysis computes.

    scores : arrays from `build_scores` or `build_pair_scores`
    details : anything else that reports need, as JSON
    side_files : the content of files that are too large or too private for the result, by name
    notes : messages for the user
    tables : the decompositions of `scores` that give them intervals
    """

    scores: Sequence[xr.DataArray]
    details: Mapping[str, Any] = {}
    side_files: Mapping[str, bytes] = {}
    notes: Sequence[str] = ()
    tables: Sequence[CellTable] = ()
