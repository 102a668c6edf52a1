"""The views of explained texts: highlighted copies of each, and a chart of their activations."""

from collections.abc import Sequence
from typing import NamedTuple

from restabench.influence.ratings.explanation import Explanation
from restabench.influence.views.components import (
    HighlightedText,
    TextSpan,
    build_span,
    compute_scale,
    get_unit_color,
    highlight_by_sign,
)
from restabench.reports.components import Column, Figure, Table
from restabench.reports.figures.charts import Point, build_dot_chart
from restabench.reports.figures.style import format_number, get_category_style


class TextSection(NamedTuple):
    """The `views` of one text. The template sets them side by side, in pairs."""

    title: str
    views: list[HighlightedText]


class ExplanationViews(NamedTuple):
    """A section for each text, and a chart that compares their hidden activations."""

    sections: list[TextSection]
    activation_chart: Figure


def build_explanation_views(
    explanations: Sequence[Explanation], simulated: bool = False
) -> ExplanationViews:
    """Build every view of `explanations`. With `simulated`, label them as simulated data."""
    names = [f"Text {index + 1}" for index in range(len(explanations))]
    simulated_label = " (simulated)" if simulated else ""
    sections = []
    for name, explanation in zip(names, explanations, strict=True):
        rating = "" if explanation.rating is None else f"rated {explanation.rating:g}, "
        title = (
            f"{name}{simulated_label}: {rating}predicted {format_number(explanation.prediction)}"
        )
        views = [
            *_build_output_views(explanation),
            *_build_truncation_views(explanation),
            *_build_unit_views(explanation),
        ]
        sections.append(TextSection(title, views))
    return ExplanationViews(sections, _build_activation_chart(names, explanations, simulated))


def _build_output_views(explanation: Explanation) -> list[HighlightedText]:
    return [
        highlight_by_sign(
            "Context-independent",
            "Each term's influence on the rating, in isolation.",
            _attach_values(explanation, explanation.output_alone),
            compute_scale(explanation.output_alone),
        ),
        highlight_by_sign(
            "Context-sensitive",
            "Each term's influence on the rating of this text. Note the scale.",
            _attach_values(explanation, explanation.output),
            compute_scale(explanation.output),
        ),
    ]


def _build_truncation_views(explanation: Explanation) -> list[HighlightedText]:
    if (truncated := explanation.truncated) is None:
        return []
    shared_scale = compute_scale([*explanation.output, *truncated.output])
    return [
        highlight_by_sign(
            "The whole text",
            f"Predicted {format_number(explanation.prediction)}. "
            "On the same scale as the truncated text.",
            _attach_values(explanation, explanation.output),
            shared_scale,
        ),
        highlight_by_sign(
            "Truncated",
            f"Predicted {format_number(truncated.prediction)}. "
            "In a shorter text, a word can have more influence.",
            _attach_values(truncated, truncated.output),
            shared_scale,
        ),
    ]


def _build_unit_views(explanation: Explanation) -> list[HighlightedText]:
    legend = [
        TextSpan(f"Unit {unit + 1}", get_unit_color(unit))
        for unit in range(len(explanation.activations))
    ]
    return [
        HighlightedText(
            "Strongest unit, context-independent",
            "Each term has the colour of the unit that it has the highest weight to.",
            _build_unit_spans(explanation, context=False),
            legend,
        ),
        HighlightedText(
            "Strongest unit, context-sensitive",
            "Each term has the colour of the unit that it raises most in this text.",
            _build_unit_spans(explanation, context=True),
            legend,
        ),
    ]


def _attach_values(explanation: Explanation, values: Sequence[float]) -> list[tuple[str, float]]:
    """Pair each piece of the text with its term's entry of `values`, or with 0."""
    return [(text, 0 if index is None else values[index]) for text, index in explanation.pieces]


def _build_unit_spans(explanation: Explanation, context: bool) -> list[TextSpan]:
    influences = explanation.get_influences("hidden", context)
    scale = compute_scale(influence.value for influence in influences)
    spans = []
    for text, term_index in explanation.pieces:
        if term_index is None:
            spans.append(TextSpan(text))
            continue
        value, unit = influences[term_index]
        assert unit is not None
        spans.append(build_span(text, value, scale, get_unit_color(unit), f"unit {unit + 1}: "))
    return spans


def _build_activation_chart(
    names: Sequence[str], explanations: Sequence[Explanation], simulated: bool
) -> Figure:
    by_unit = zip(*(explanation.activations for explanation in explanations), strict=True)
    activations = {f"Unit {unit + 1}": values for unit, values in enumerate(by_unit)}
    legend = [(name, get_category_style(index)) for index, name in enumerate(names)]
    plot_rows = []
    for unit_name, values in activations.items():
        points = [
            Point(name, value, style=style)
            for (name, style), value in zip(legend, values, strict=True)
        ]
        plot_rows.append((unit_name, points))
    title = "Hidden activations (simulated data)" if simulated else "Hidden activations"
    columns = [Column("Unit"), *(Column(name, 3) for name in names)]
    table_rows = [[unit_name, *values] for unit_name, values in activations.items()]
    return Figure(
        "How strongly each text activates each unit",
        "Near 0 or 1 a unit is saturated, and one more word barely changes its activation.",
        build_dot_chart(title, plot_rows, "Activation, from 0 to 1", legend),
        Table(title, columns, table_rows, simulated=simulated),
    )
