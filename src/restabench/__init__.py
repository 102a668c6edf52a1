"""How does a language model use context, and how brain-like are its representations?"""

from typing import TYPE_CHECKING, Any

from restabench.errors import RestabenchError, UndefinedScoreWarning

if TYPE_CHECKING:
    from restabench.api import fit_encoding, leaderboard, load_scores, represent, rsa, score
    from restabench.datasets.dataset import Dataset
    from restabench.ranking.contrasts import compare, summarize

__all__ = [
    "Dataset",
    "RestabenchError",
    "UndefinedScoreWarning",
    "compare",
    "fit_encoding",
    "leaderboard",
    "load_scores",
    "represent",
    "rsa",
    "score",
    "summarize",
]


def __getattr__(name: str) -> Any:
    # Every pytest run in the environment imports this package, so the API is loaded on first use.
    if name == "influence":
        import restabench.influence

        return restabench.influence
    if name == "plot":
        import restabench.plot

        return restabench.plot
    if name == "Dataset":
        import restabench.datasets.dataset

        return restabench.datasets.dataset.Dataset
    if name in ("compare", "summarize"):
        import restabench.ranking.contrasts

        return getattr(restabench.ranking.contrasts, name)
    if name in __all__:
        import restabench.api

        return getattr(restabench.api, name)
    raise AttributeError(f"module 'restabench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
