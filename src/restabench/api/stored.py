"""Reading an output directory."""

from __future__ import annotations  # `inspect.signature` must not evaluate the typing-only names

from pathlib import Path
from typing import TYPE_CHECKING

from restabench.api.arguments import Reference

if TYPE_CHECKING:
    import pandas as pd


def load_scores(folder: Reference) -> pd.DataFrame:
    """Load every score that is stored below the directory `folder`, as the long table.

    The column `stale` marks scores that a later run has outdated, and `stale_reason` says how.
    """
    from restabench.ranking.stored import load_stored_results
    from restabench.results.table import build_score_table

    _, results, stale_reasons = zip(*load_stored_results(Path(folder).expanduser()), strict=True)
    return build_score_table(results, stale_reasons)


def leaderboard(folder: Reference, reference: bool = False) -> pd.DataFrame:
    """Rank the results below the directory `folder`.

    Parameters
    ----------
    folder : an output directory
    reference : whether to add the results that come with the package, marked by `is_reference`

    Returns
    -------
    One row for each dataset and model. The index is first, with the dataset `overall`.
    """
    from restabench.ranking.leaderboard import build_leaderboard_table
    from restabench.ranking.verdicts import build_ranking
    from restabench.results.serialization import read_results

    ranking = build_ranking(read_results(Path(folder).expanduser()), reference)
    return build_leaderboard_table([*ranking.indices, *ranking.boards])
