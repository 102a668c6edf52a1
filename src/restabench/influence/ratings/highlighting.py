"""Highlighting terms in a terminal, with ANSI colors or with their influence in brackets."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# A fraction of the largest influence in the text. Weaker terms are not highlighted.
MIN_RELATIVE_INFLUENCE = 0.2
MAX_LISTED_TERMS = 10

# Background colors of the 256-color palette, from pale to saturated.
_REDS, _BLUES = (224, 217, 210), (195, 153, 75)
_UNIT_SHADES = ((230, 229, 220), _BLUES, (225, 183, 177), (194, 157, 77), _REDS, (255, 252, 248))
_UNSAFE_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class TermInfluence(NamedTuple):
    """A term's influence on the hidden unit with the index `unit`, or on the output if None."""

    value: float
    unit: int | None = None


def highlight_terms(
    pieces: Iterable[tuple[str, int | None]], influences: Sequence[TermInfluence], use_color: bool
) -> str:
    """Concatenate `pieces`, and highlight the influential ones.

    Parameters
    ----------
    pieces : each a substring, with an index into `influences`, or None if it is not a term
    influences : one for each term
    use_color : color the background, instead of appending the influence in brackets
    """
    max_magnitude = max((abs(influence.value) for influence in influences), default=0)

    def format_piece(text: str, term_index: int | None) -> str:
        # The text is untrusted, and must not inject escape sequences.
        text = _UNSAFE_CHARACTERS.sub(" ", text)
        influence = TermInfluence(0) if term_index is None else influences[term_index]
        if abs(influence.value) <= MIN_RELATIVE_INFLUENCE * max_magnitude:
            return text
        if not use_color:
            return f"{text}[{_format_influence(influence)}]"
        shades = _get_shades(influence)
        level = min(int(abs(influence.value) / max_magnitude * len(shades)), len(shades) - 1)
        return _apply_background(text, shades[level])

    return "".join(format_piece(text, term_index) for text, term_index in pieces)


def format_activations(activations: Sequence[float], use_color: bool) -> str:
    """List the `activations` of the hidden units, each in its unit's color if `use_color`."""
    labels = []
    for unit, activation in enumerate(activations):
        label = f"unit {unit + 1}: {activation:.2f}"
        saturated_shade = _get_shades(TermInfluence(activation, unit))[-1]
        labels.append(_apply_background(label, saturated_shade) if use_color else label)
    return ", ".join(labels)


def format_top_terms(terms: Sequence[str], influences: Sequence[TermInfluence]) -> list[str]:
    """Return a line for each of the `terms` with the largest nonzero `influences`."""
    order = sorted(range(len(terms)), key=lambda index: -abs(influences[index].value))
    return [
        f"  {_format_influence(influences[index]):>9}  {terms[index]}"
        for index in order[:MAX_LISTED_TERMS]
        if influences[index].value != 0
    ]


def _get_shades(influence: TermInfluence) -> Sequence[int]:
    if influence.unit is None:
        return _BLUES if influence.value > 0 else _REDS
    return _UNIT_SHADES[influence.unit % len(_UNIT_SHADES)]


def _apply_background(text: str, color_index: int) -> str:
    """Set `text` in black on the color `color_index`."""
    return f"\x1b[38;5;16;48;5;{color_index}m{text}\x1b[0m"


def _format_influence(influence: TermInfluence) -> str:
    if influence.unit is None:
        return f"{influence.value:+#.2g}"
    return f"unit {influence.unit + 1}: {influence.value:#.2g}"
