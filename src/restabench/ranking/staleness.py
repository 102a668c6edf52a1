"""Separating the stored results that are comparable with each other from the stale ones.

The most recently used result defines what is current: for its dataset, its spec and its models.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from restabench.results.result import Result
from restabench.versions import METHOD_VERSION

# The kinds whose `details` have the keys `metric`, `region` and `tables`.
RANKED_KINDS = ("headline", "surprisal")


class StaleResult(NamedTuple):
    """A result that is not comparable with the current ones, and the reason."""

    result: Result
    reason: str


class RankingCriterion(NamedTuple):
    """The metric and the region that a dataset's card ranks models by."""

    metric: str
    region: str


def get_ranking_criterion(result: Result) -> RankingCriterion | None:
    """Return what `result` is ranked by, or None if its kind is not ranked."""
    if result.kind not in RANKED_KINDS:
        return None
    return RankingCriterion(result.details.get("metric", ""), result.details.get("region", ""))


def get_use_time(result: Result) -> datetime:
    """Return when a run created `result`, or last made it current again."""
    return datetime.fromisoformat(result.provenance.get("reused", result.provenance["created"]))


def split_stale(results: Iterable[Result]) -> tuple[list[Result], list[StaleResult]]:
    """Split `results` into the current ones, oldest first, and the stale ones.

    Copies of a result count once.
    """
    distinct_results = {
        (*result.scope, result.key): result for result in sorted(results, key=get_use_time)
    }
    stale, candidates = [], []
    for result in sorted(distinct_results.values(), key=get_use_time):
        if reason := describe_other_method(result):
            stale.append(StaleResult(result, reason))
        else:
            candidates.append(result)
    newest_versions = {
        (result.dataset, key): value
        for result in candidates
        for key, value in get_data_versions(result).items()
    }
    newest_fingerprints = dict(
        item for result in candidates for item in _iterate_fingerprints(result)
    )
    newest_by_spec = {(result.dataset, result.spec): result for result in candidates}
    current: dict[tuple[str | None, ...], Result] = {}
    for result in candidates:
        versions = {key: newest_versions[result.dataset, key] for key in get_data_versions(result)}
        newest = newest_by_spec[result.dataset, result.spec]
        if reason := (
            describe_other_data(result, versions)
            or describe_other_settings(result.provenance["spec"], newest.provenance["spec"])
            or _describe_other_criterion(result, newest)
            or _describe_other_model(result, newest_fingerprints)
        ):
            stale.append(StaleResult(result, reason))
            continue
        if result.scope in current:
            stale.append(StaleResult(current[result.scope], "a newer result replaces it"))
        current[result.scope] = result
    return sorted(current.values(), key=get_use_time), stale


def format_rescore_command(result: Result) -> str:
    """Format the command that computes `result` again, without its `--out`."""
    provenance = result.provenance
    if provenance.get("from_python"):  # a command cannot name an object in memory
        return "restabench.score(...), in Python"
    words = ["restabench", "run", provenance["spec_argument"]]
    for role in ("model", "other"):
        if model := provenance["models"].get(role):
            words += ["--model", model["argument"]]
    return shlex.join([*words, "--dataset", provenance["dataset"]["argument"]])


def get_data_versions(result: Result) -> dict[str, Any]:
    """Return what `result` records of its dataset's content, by the name of each part."""
    return list_data_versions(result.provenance["dataset"])


def list_data_versions(dataset: Mapping[str, Any]) -> dict[str, Any]:
    """Like `get_data_versions`, for the provenance of a `dataset`."""
    # The `hash` of a spec that reads no responses covers the text only.
    versions = {"simulated": dataset["simulated"], **dataset.get("settings", {})}
    if text_hash := dataset.get("text_hash"):
        versions["text"] = text_hash
    return versions | {"responses" if dataset["subjects"] else "stimuli": dataset["hash"]}


def describe_other_method(result: Result) -> str | None:
    """Say so if `result` has another method version than this release."""
    if (version := result.provenance["method_version"]) == METHOD_VERSION:
        return None
    return f"scored by method version {version}; this release has {METHOD_VERSION}"


def describe_other_data(result: Result, expected: Mapping[str, Any]) -> str | None:
    """Say so if the data of `result` differ from `expected`, from `get_data_versions`."""
    actual = get_data_versions(result)
    if actual["simulated"] != expected["simulated"]:
        return "scored on simulated data" if result.simulated else "scored on real data"
    if any(actual[key] != expected[key] for key in actual.keys() & expected.keys()):
        return "scored on another version of the dataset"
    return None


def describe_other_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """List the differences between the `old` and the `new` settings of a spec, if there are any."""
    changes = [
        f"{key} was {old.get(key)}, and is now {new.get(key)}"
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    ]
    return f"the spec has changed: {'; '.join(changes)}" if changes else None


def _describe_other_criterion(result: Result, newest: Result) -> str | None:
    criterion = get_ranking_criterion(result)
    if criterion is None or criterion == get_ranking_criterion(newest):
        return None
    return f"the dataset's card then ranked {criterion.metric} in region {criterion.region}"


def _iterate_fingerprints(result: Result) -> Iterator[tuple[str, str]]:
    """Yield the name and the fingerprint of each model of `result` that has a revision.

    A model without a revision gets a new fingerprint in every run, so a change means nothing.
    """
    for role in ("model", "other"):
        if (model := result.provenance["models"].get(role)) and model["revision"]:
            yield model["name"], model["fingerprint"]


def _describe_other_model(result: Result, newest_fingerprints: Mapping[str, str]) -> str | None:
    for name, fingerprint in _iterate_fingerprints(result):
        if fingerprint != newest_fingerprints[name]:
            return f"the weights or settings of {name} have changed"
    return None
