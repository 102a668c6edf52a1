"""The site's pages for stored results of the two influence kinds."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from restabench.influence.specs import VIEWS_FILE
from restabench.influence.views.brain_page import BRAIN_TEMPLATE, build_brain_context
from restabench.influence.views.components import format_items
from restabench.influence.views.ratings_page import RATINGS_TEMPLATE, build_ratings_context
from restabench.io.files import sanitize_filename
from restabench.reports.components import StandalonePage
from restabench.reports.provenance import Provenance
from restabench.results.result import Result
from restabench.results.side_files import find_side_files

_RESTRICTED_TEXT_REASON = (
    "This dataset's card marks its text as restricted, so none of its words are shown."
)
_MISSING_SIDE_FILE_REASON = (
    "Word lists and highlighted texts quote the dataset, so they lie in side files, which are not "
    "committed. Run the spec with a local output directory to see them."
)


def build_influence_pages(stored: Sequence[tuple[Path, Result]]) -> list[StandalonePage]:
    """Build a page for each influence result in `stored`, a sequence of (path, result)."""
    return [
        _build_page(path, result)
        for path, result in stored
        if result.kind in ("influence", "brain-influence")
    ]


def _build_page(path: Path, result: Result) -> StandalonePage:
    views_path = find_side_files(path, result).get(VIEWS_FILE)
    views = json.loads(views_path.read_bytes()) if views_path else None
    if result.model:
        template, context = BRAIN_TEMPLATE, build_brain_context(result, views)
    else:
        template = RATINGS_TEMPLATE
        context = build_ratings_context(result.details, views, result.simulated)

    missing_views_reason = None
    if result.provenance["dataset"]["text_restricted"]:
        missing_views_reason = _RESTRICTED_TEXT_REASON
    elif result.provenance["side_files"] and not views:
        missing_views_reason = _MISSING_SIDE_FILE_REASON
    title = _format_title(result)
    context |= {
        "title": title,
        "simulated": result.simulated,
        "notes": result.notes,
        "provenance": _build_footer(result),
        "missing_views_reason": missing_views_reason,
    }
    return StandalonePage(title, _format_file_name(result), template, context)


def _format_title(result: Result) -> str:
    scope = f"{result.model} on {result.dataset}" if result.model else result.dataset
    spec_suffix = "" if result.spec == result.kind else f" ({result.spec})"
    return f"Word influence: {scope}{spec_suffix}"


def _format_file_name(result: Result) -> str:
    names = [result.dataset, result.model] if result.model else [result.dataset]
    if result.spec != result.kind:
        names.append(result.spec)
    # Names can contain hyphens, so only the underscores keep different scopes distinct.
    scope = "__".join(map(sanitize_filename, names))
    return f"influence-{'brain' if result.model else 'reviews'}-{scope}.html"


def _build_footer(result: Result) -> Provenance:
    provenance = result.provenance
    dataset, model = provenance["dataset"], provenance["models"].get("model", {})
    text_by_label = {
        "Dataset": dataset["description"] or result.dataset,
        "Citation": dataset["citation"],
        "Terms": dataset["license"],
        "Data hash": dataset["hash"][:12],
        "Revision": model.get("revision"),
        "Spec": format_items(provenance["spec"]),
        "Software": format_items(provenance["packages"]),
        "Computed": f"{provenance['created']}, on {provenance['device']}",
    }
    command = ["restabench", "run", provenance["spec_argument"], "--dataset", dataset["argument"]]
    if result.model:
        command += ["--model", model.get("argument") or result.model]
    entries = [(label, text) for label, text in text_by_label.items() if text]
    return Provenance(entries, [shlex.join(command)])
