"""Word influence: the gradient of a prediction with respect to each word of a text.

Imports point downwards: `api`, `output_files`, `views`, then `brain` and `ratings`, then `specs`.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from restabench.influence.api import Explanation, RatingModel, explain, load, to_html, train

__all__ = ["Explanation", "RatingModel", "explain", "load", "to_html", "train"]


def __getattr__(name: str) -> Any:
    # Deferred, because pytest's collection imports `specs`, and must not load NumPy with it.
    if name in __all__:
        from restabench.influence import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
