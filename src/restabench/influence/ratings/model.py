"""A trained rating model: its predictions, the influence of its terms, and its file format."""

from __future__ import annotations  # `inspect.signature` cannot evaluate TYPE_CHECKING names

import json
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from scipy.sparse import csr_array

from restabench.errors import RestabenchError, format_cause, format_suggestion
from restabench.influence.ratings.network import Network
from restabench.influence.ratings.vocabulary import Vocabulary
from restabench.paths import format_path
from restabench.versions import FORMAT_VERSION

if TYPE_CHECKING:
    import pandas as pd

# Not model.safetensors, which would clash with a language model in the same directory.
MODEL_FILE = "influence.safetensors"

_HEADER_KEY = "restabench"

# The layer that is differentiated.
NetworkLayer = Literal["output", "hidden"]


@dataclass(frozen=True, eq=False)
class RatingModel:
    """A model that predicts ratings from texts.

    Attributes
    ----------
    vocabulary : the words and phrases that are counted
    network : maps the counts to a rating, in the units of the training ratings
    facts : training metadata, with the held-out `r`, `r2`, `mae` and `mae_baseline`, and `notes`
    """

    vocabulary: Vocabulary
    network: Network
    facts: dict[str, Any]

    def __repr__(self) -> str:
        return f"RatingModel({len(self.vocabulary.terms):,} terms, {self.facts})"

    def predict(self, texts: str | Iterable[str]) -> np.ndarray:
        """Predict the rating of each of `texts`. Returns (text_count,)."""
        return self.network.predict(self.count_terms(texts))

    def influence(
        self,
        texts: str | Iterable[str] | None = None,
        *,
        of: NetworkLayer = "output",
        context: bool = False,
    ) -> pd.DataFrame:
        """Tabulate the influence of each term: the gradient with respect to its count.

        Parameters
        ----------
        texts : keep only the terms of these texts, and add the column `n_texts`, the number of
            texts that contain each. By default, the table has the whole vocabulary.
        of : `"output"` gives the column `influence`, in rating points per occurrence and highest
            first. `"hidden"` gives `unit_1`, `unit_2` and so on.
        context : if True, average the gradients at the `texts` that contain the term. If False,
            the influence is context-independent.
        """
        import pandas as pd

        if of not in get_args(NetworkLayer):
            hint = format_suggestion(of, get_args(NetworkLayer))
            raise RestabenchError(f"of must name a layer, got {of!r}. {hint}")
        if context and texts is None:
            raise RestabenchError("context=True requires texts, got None.")
        counts = None if texts is None else self.count_terms(texts)
        gradients = self.compute_gradients(of, counts if context else None)
        unit_columns = [f"unit_{unit + 1}" for unit in range(len(self.network.w2))]
        columns = unit_columns if of == "hidden" else ["influence"]
        table = pd.DataFrame(gradients, columns=columns, copy=True)
        table.insert(0, "term", self.vocabulary.terms)
        if counts is not None:
            table["n_texts"] = (counts > 0).sum(0)
            table = table[table["n_texts"] > 0]
        if of == "output":
            table = table.sort_values("influence", ascending=False, kind="stable")
        return table.reset_index(drop=True)

    def count_terms(self, texts: str | Iterable[str]) -> csr_array:
        """Count the vocabulary's terms in each of `texts`. Returns (text_count, term_count)."""
        texts = [texts] if isinstance(texts, str) else list(texts)
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                raise RestabenchError(f"texts must be strings, but text {index} is {text!r:.40}.")
        return self.vocabulary.count_terms(self.vocabulary.tokenize(texts))

    def compute_activations(self, texts: str | Iterable[str]) -> np.ndarray:
        """Return the hidden activations for `texts`: (text_count, unit_count), from 0 to 1."""
        return self.network.compute_activations(self.count_terms(texts))

    def compute_gradients(self, layer: NetworkLayer, counts: csr_array | None = None) -> np.ndarray:
        """Differentiate `layer` by the count of each term.

        The gradients are context-sensitive given `counts` of shape (text_count, term_count), and
        context-independent otherwise. The context-independent influence on a hidden unit is
        defined as the term's weight.

        Returns (term_count,) for the output, and (term_count, unit_count) for the hidden layer.
        """
        if counts is not None:
            hidden_gradients = self.network.compute_contextual_gradients(counts)
        elif layer == "hidden":
            hidden_gradients = self.network.w1
        else:
            hidden_gradients = self.network.compute_isolated_gradients()
        return hidden_gradients if layer == "hidden" else hidden_gradients @ self.network.w2

    def to_bytes(self) -> bytes:
        """Serialize the model as safetensors, with everything but the weights in a JSON header."""
        header = {
            "format_version": FORMAT_VERSION,
            "terms": self.vocabulary.terms,
            "phrases": self.vocabulary.phrases,
            "facts": self.facts,
        }
        return save(self.network._asdict(), {_HEADER_KEY: json.dumps(header, allow_nan=False)})


def load(folder: str | PathLike[str]) -> RatingModel:
    """Load a rating model. `folder` is the directory that `train` wrote, or the model's file."""
    path = Path(folder).expanduser()
    if not path.is_file():
        path /= MODEL_FILE
    if not path.is_file():
        raise RestabenchError(
            f"{format_path(path.parent)} has no {MODEL_FILE}. Give the output directory of "
            "`restabench influence train`."
        )
    try:
        return _read_model(path)
    except OSError as error:
        raise RestabenchError(f"cannot read {format_path(path)}: {format_cause(error)}.") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise RestabenchError(
            f"{format_path(path)}: not a valid rating model ({format_cause(error)}). "
            "Train it again."
        ) from error


def _read_model(path: Path) -> RatingModel:
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[_HEADER_KEY])
        if header["format_version"] > FORMAT_VERSION:
            raise RestabenchError(
                f"{format_path(path)}: its format version is {header['format_version']}, but this "
                f"release reads up to {FORMAT_VERSION}. Upgrade restabench."
            )
        network = Network(*map(file.get_tensor, Network._fields))
    term_count, unit_count = len(header["terms"]), len(network.w2)
    shapes = [weights.shape for weights in network]
    expected_shapes = [(term_count, unit_count), (unit_count,), (unit_count,), (1,)]
    if shapes != expected_shapes:
        raise ValueError(f"expected weights of shapes {expected_shapes}, got {shapes}")
    phrases = [[(left, right) for left, right in bigrams] for bigrams in header["phrases"]]
    return RatingModel(Vocabulary(header["terms"], phrases), network, header["facts"])
