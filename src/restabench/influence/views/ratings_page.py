"""The pages of word influence on ratings: a trained model's report, and explained texts."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from restabench.influence.ratings.explanation import Explanation
from restabench.influence.ratings.view_data import build_views
from restabench.influence.views.components import (
    DIRECTIONS,
    WordListContent,
    build_word_lists,
    format_items,
    get_unit_color,
)
from restabench.influence.views.explanations import build_explanation_views
from restabench.reports.figures.style import format_number
from restabench.reports.provenance import Provenance
from restabench.reports.render import render_page
from restabench.versions import get_package_versions

if TYPE_CHECKING:
    from restabench.influence.ratings.training import TrainingOutput

RATINGS_TEMPLATE = "influence/reviews.html"

# The key of each pair of word lists in the side file, the suffix of its titles, and its caption.
_GRADIENT_FORMS = (
    ("alone", "", "Context-independent: the term in isolation."),
    ("in_context", ", in context", "The mean over the held-out reviews that contain it."),
)


class _Tile(NamedTuple):
    label: str
    value: str
    detail: str


def render_training_report(output: TrainingOutput, input_name: str, options: Sequence[str]) -> str:
    """Render the self-contained HTML report of `output`.

    The footer quotes `restabench influence train` with `input_name`, `options` and the settings.
    """
    metadata = output.model.facts
    settings = [f"--{key.replace('_', '-')}={value}" for key, value in metadata["settings"].items()]
    footer = Provenance(
        [("Software", format_items(get_package_versions("restabench", "numpy")))],
        [shlex.join(["restabench", "influence", "train", input_name, *options, *settings])],
    )
    return render_page(
        RATINGS_TEMPLATE,
        title=f"Word influence: {input_name}",
        simulated=False,
        missing_views_reason=None,
        notes=metadata["notes"],
        provenance=footer,
        **build_ratings_context(metadata, build_views(output), simulated=False),
    )


def render_explanation_page(explanations: Sequence[Explanation]) -> str:
    """Render every view of `explanations` as one self-contained HTML page."""
    return render_page(
        "influence/explanation.html",
        title="Word influence",
        simulated=False,
        explanation_views=build_explanation_views(explanations),
    )


def build_ratings_context(
    metadata: Mapping[str, Any], views: Mapping[str, Any] | None, simulated: bool
) -> dict[str, Any]:
    """Build the variables that are specific to `RATINGS_TEMPLATE`.

    Parameters
    ----------
    metadata : the `facts` of a rating model
    views : the output of `build_views`, or None if the side file is missing
    simulated : whether to label the views as simulated data
    """
    tiles = _build_tiles(metadata)
    if not views:
        return {"tiles": tiles}
    rating_lists = [
        WordListContent(f"{verb} the rating{title_suffix}", caption, views[form][direction], color)
        for form, title_suffix, caption in _GRADIENT_FORMS
        for direction, verb, color in DIRECTIONS
    ]
    unit_lists = [
        WordListContent(
            f"Unit {unit + 1}",
            f"At full activation, it adds {format_number(weight, 2)} points.",
            views["units"][unit],
            get_unit_color(unit),
        )
        for unit, weight in enumerate(views["unit_weights"])
    ]
    examples = [Explanation.from_json(example) for example in views["examples"]]
    return {
        "tiles": tiles,
        "rating_lists": build_word_lists(rating_lists, "Influence", simulated),
        "unit_lists": build_word_lists(unit_lists, "Weight", simulated),
        "explanation_views": build_explanation_views(examples, simulated),
    }


def _build_tiles(metadata: Mapping[str, Any]) -> list[_Tile]:
    return [
        _Tile(
            "Held-out r",
            "undefined" if metadata["r"] is None else format_number(metadata["r"]),
            f"on {metadata['n_held_out']:,} reviews",
        ),
        _Tile(
            "Mean absolute error",
            format_number(metadata["mae"]),
            f"on ratings from {metadata['lowest_rating']:g} to {metadata['highest_rating']:g}",
        ),
        _Tile(
            "Error of predicting the mean",
            format_number(metadata["mae_baseline"]),
            f"of {format_number(metadata['mean_rating'])} for every review",
        ),
        _Tile(
            "Training reviews",
            f"{metadata['n_training']:,}",
            f"for {metadata['epochs']:g} epochs, validated on {metadata['n_validation']:,} more",
        ),
        _Tile(
            "Terms", f"{metadata['n_terms']:,}", f"of which {metadata['n_phrases']:,} are phrases"
        ),
    ]
