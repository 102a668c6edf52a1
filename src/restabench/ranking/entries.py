"""Deciding which results get a row on the boards, and under which name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from restabench.results.result import Result
from restabench.specs.model_card import TWIN_SUFFIX

REFERENCE_SUFFIX = " (reference)"


class Entry(NamedTuple):
    """A result that may get a row. `result.model` and `twin` are the names of rows."""

    result: Result
    is_reference: bool
    twin: str | None


def build_entries(
    results: Sequence[Result], references: Sequence[Result], reserved_names: set[str]
) -> list[Entry]:
    """Name the rows of `results`, and then of `references`.

    A reference with the weights and settings of a trained model in `results` is left out, so that
    no model is compared with itself. Twins with equal weights share one name.

    Parameters
    ----------
    results : the user's current results of ranked kinds
    references : the shipped results
    reserved_names : the names of all the user's models. A reference with one gets a suffix.
    """
    user_fingerprints = {_get_model(result)["fingerprint"] for result in results}
    twin_names: dict[str, str] = {}
    entries = []
    for is_reference, group in ((False, results), (True, references)):
        models = {str(result.model): _get_model(result) for result in group}
        row_names = {}
        for name, model in sorted(models.items()):
            is_taken = is_reference and name in reserved_names and model["role"] != "control"
            row_name = name + REFERENCE_SUFFIX if is_taken else name
            if model["role"] == "twin":
                row_name = twin_names.setdefault(model["fingerprint"], row_name)
            row_names[name] = row_name
        for result in group:
            name, model = str(result.model), _get_model(result)
            is_duplicate = model["role"] == "model" and model["fingerprint"] in user_fingerprints
            if is_reference and is_duplicate:
                continue
            twin = _find_twin(name, model, row_names, twin_names)
            renamed = result if row_names[name] == name else replace(result, model=row_names[name])
            entries.append(Entry(renamed, is_reference, twin))
    return entries


def _get_model(result: Result) -> Mapping[str, Any]:
    return result.provenance["models"]["model"]


def _find_twin(
    name: str, model: Mapping[str, Any], row_names: Mapping[str, str], twin_names: Mapping[str, str]
) -> str | None:
    """Return the row name of the twin of `model`, which is called `name`.

    `row_names` is indexed by model name, and `twin_names` by fingerprint.
    """
    if model["role"] != "model":
        return None
    if fingerprint := model.get("twin_fingerprint"):
        return twin_names.get(fingerprint, name + TWIN_SUFFIX)
    return row_names.get(name + TWIN_SUFFIX)
