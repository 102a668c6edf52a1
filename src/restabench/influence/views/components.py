"""The components that the pages of word influence share: word lists and highlighted texts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from restabench.reports.components import Column, Table
from restabench.reports.figures.style import format_number, interpolate_color

# Light enough to be the background of dark text.
NEGATIVE_COLOR, POSITIVE_COLOR = "#f08a68", "#62a9e0"
# The key of each word list in a side file, the verb of its title, and its color.
DIRECTIONS = (("down", "Lower", NEGATIVE_COLOR), ("up", "Raise", POSITIVE_COLOR))
# A fraction of the full color. Fainter words get no markup, which keeps pages small.
MIN_HIGHLIGHT_INTENSITY = 0.04

_BAR_INTENSITY = 0.6
# The odd-numbered units are initialized to lower the rating, so they get the warm colors.
_UNIT_COLORS = (
    *("#f2cf4a", POSITIVE_COLOR, "#c49be8", "#6fcbaa"),
    *(NEGATIVE_COLOR, "#b3bac4", "#f29bc6", "#b5d66b"),
)


class WordListContent(NamedTuple):
    """The input of one word list. `rows` are (term, value) pairs."""

    title: str
    caption: str
    rows: Sequence[tuple[str, float]]
    color: str


class WordList(NamedTuple):
    """A table of terms, with a bar of `bar_color` behind each row."""

    table: Table
    bar_color: str
    bar_widths_percent: list[int]


class TextSpan(NamedTuple):
    """A part of a highlighted text. Without a `color`, it is plain."""

    text: str
    color: str = ""
    tooltip: str = ""


class HighlightedText(NamedTuple):
    """A text made of colored `spans`. The spans of `legend` explain the colors."""

    title: str
    caption: str
    spans: list[TextSpan]
    legend: list[TextSpan]


def get_unit_color(unit: int) -> str:
    """Return the color of the hidden unit with the index `unit`."""
    return _UNIT_COLORS[unit % len(_UNIT_COLORS)]


def compute_scale(values: Iterable[float]) -> float:
    """Return the largest magnitude among `values`, or 1 if none is nonzero."""
    return max(map(abs, values), default=0) or 1


def format_items(mapping: Mapping[str, object]) -> str:
    """Format `mapping` as `key value, key value`."""
    return ", ".join(f"{key} {value}" for key, value in mapping.items())


def build_word_lists(
    contents: Sequence[WordListContent], value_title: str, simulated: bool
) -> list[WordList]:
    """Build word lists whose bars share one scale.

    Parameters
    ----------
    contents : one for each list
    value_title : the heading of the column of values
    simulated : whether to label the lists as simulated data
    """
    scale = compute_scale(value for content in contents for _, value in content.rows)
    # The largest value shows three significant digits.
    decimals = max(0, 2 - math.floor(math.log10(scale)))
    columns = [Column("Term"), Column(value_title, decimals)]
    return [
        WordList(
            Table(content.title, columns, content.rows, content.caption, simulated),
            bar_color=_tint_color(content.color, _BAR_INTENSITY),
            bar_widths_percent=[round(100 * abs(value) / scale) for _, value in content.rows],
        )
        for content in contents
    ]


def build_span(
    text: str, value: float, scale: float, color: str, tooltip_prefix: str = ""
) -> TextSpan:
    """Highlight `text` in `color`, with the intensity `abs(value) / scale`.

    The tooltip is `tooltip_prefix` followed by `value`.
    """
    if abs(value) < MIN_HIGHLIGHT_INTENSITY * scale:
        return TextSpan(text)
    tooltip = tooltip_prefix + format_number(value)
    return TextSpan(text, _tint_color(color, abs(value) / scale), tooltip)


def highlight_by_sign(
    title: str, caption: str, pieces: Iterable[tuple[str, float]], scale: float
) -> HighlightedText:
    """Color the (text, value) `pieces` red if negative and blue if positive.

    The color saturates at the magnitude `scale`. `title` and `caption` are shown above the text.
    """

    def build_signed_span(text: str, value: float) -> TextSpan:
        return build_span(text, value, scale, POSITIVE_COLOR if value > 0 else NEGATIVE_COLOR)

    legend = []
    for value in (-scale, -scale / 2, scale / 2, scale):
        plus_sign = "+" if value > 0 else ""
        legend.append(build_signed_span(plus_sign + format_number(value, 2), value))
    spans = [build_signed_span(text, value) for text, value in pieces]
    return HighlightedText(title, caption, spans, legend)


def _tint_color(color: str, intensity: float) -> str:
    return interpolate_color(["#ffffff", color], intensity)
