"""Colors, series styles and label formatting, shared by the figures and the HTML pages."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

TEXT_COLOR = "#1b2430"
MUTED_COLOR = "#566173"
GRID_COLOR = "#e3e7ed"
BLUE = "#0072b2"
SKY_BLUE = "#56b4e9"
PALE_BLUE = "#b5d3e7"
VERMILION = "#d55e00"
GRAY = "#78818f"
# The Okabe-Ito palette, which stays distinct under the common color vision deficiencies.
CATEGORY_COLORS = [BLUE, VERMILION, "#009e73", "#cc79a7", "#e69f00", SKY_BLUE, "#000000"]
MARKERS = ["o", "s", "^", "D", "v", ">", "<"]

# Font sizes and all other lengths are in points, which are the SVG's pixels.
FONT_SIZE = 12
TICK_FONT_SIZE = 11
ANNOTATION_FONT_SIZE = 10.5

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class Style(NamedTuple):
    """The appearance of a series. `marker` is a matplotlib marker, or None for a bare line."""

    color: str = BLUE
    marker: str | None = "o"
    hollow: bool = False
    dashed: bool = False
    line_width: float = 1.8

    def to_line_properties(self, with_line: bool = True) -> dict[str, Any]:
        """Convert to the keywords of `Line2D`. Without `with_line`, only markers are drawn."""
        line_style = (0, (4, 2.5)) if self.dashed else "solid"
        return {
            "color": self.color,
            "linestyle": line_style if with_line else "none",
            "linewidth": self.line_width,
            "marker": self.marker or "none",
            "markersize": 7 if self.marker in ("o", "^", "v", ">", "<") else 6,
            "markerfacecolor": "white" if self.hollow else self.color,
        }


def get_category_style(index: int) -> Style:
    """Return the style of the series at `index`. Series differ in both color and marker."""
    cycle, color_index = divmod(index, len(CATEGORY_COLORS))
    return Style(CATEGORY_COLORS[color_index], MARKERS[(index + cycle) % len(MARKERS)])


def interpolate_color(colors: Sequence[str], fraction: float) -> str:
    """Interpolate linearly along `colors`, each `#rrggbb`. `fraction` is clipped to [0, 1]."""
    position = min(max(fraction, 0), 1) * (len(colors) - 1)
    index = min(int(position), len(colors) - 2)
    start_rgb, end_rgb = (bytes.fromhex(color[1:]) for color in colors[index : index + 2])
    channels = zip(start_rgb, end_rgb, strict=True)
    rgb = bytes(round(start + (end - start) * (position - index)) for start, end in channels)
    return f"#{rgb.hex()}"


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits, with a typographic minus sign."""
    return f"{value:z.{digits}g}".replace("-", "\N{MINUS SIGN}")


def format_count(count: float) -> str:
    """Abbreviate `count` to three significant digits: 124,439,808 becomes `124M`."""
    for magnitude, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= magnitude * 0.9995:
            return f"{count / magnitude:.3g}{suffix}"
    return f"{count:.0f}"


def format_label(label: object, max_length: int | None = None) -> str:
    """Convert `label` to one line of text that is valid in XML.

    A label above `max_length` is shortened in the middle, since related names differ at their ends.
    """
    text = _INVALID_XML_CHARACTERS.sub(" ", str(label))
    if max_length is None or len(text) <= max_length:
        return text
    half_length = (max_length - 1) // 2
    return f"{text[:half_length]}…{text[-half_length:]}"


def estimate_text_width(text: str, font_size: float = TICK_FONT_SIZE) -> float:
    """Estimate the width of `text` at `font_size`, in points.

    The viewer chooses the font, so this allows for a wide one.
    """
    return font_size * sum(map(_estimate_character_width, text))


def _estimate_character_width(character: str) -> float:
    if character in "mwMW…" or unicodedata.east_asian_width(character) in ("W", "F"):
        return 1.0
    if character in "fijlrt .,:/-()":
        return 0.38
    return 0.72 if character.isupper() else 0.64
