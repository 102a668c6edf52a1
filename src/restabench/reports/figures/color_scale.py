"""The color scale of heatmaps and brain maps."""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.colors import Colormap

MISSING_COLOR = "#d9d9d9"
# Lightness falls monotonically along the first, and in both directions from the second's center.
_SEQUENTIAL_COLORS = ("#f7fbe3", "#bfe5bd", "#62bfc2", "#2a86b9", "#264a9b", "#0d1b52")
_DIVERGING_COLORS = ("#8c3a00", "#e08a3c", "#fbe0c0", "#f8f8f8", "#c9dff0", "#4f97c8", "#08407a")
_COLOR_COUNT = 255  # odd, so that 0 is white


class ColorScale(NamedTuple):
    """A linear map from the values `low` to `high` onto colors."""

    low: float
    high: float
    diverging: bool

    @classmethod
    def from_values(cls, values: np.ndarray, diverging: bool) -> ColorScale:
        """Cover the finite `values`. A `diverging` scale is symmetric, with white at 0."""
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        if diverging:
            magnitude = max(-low, high, 1e-6)
            return cls(-magnitude, magnitude, diverging)
        return cls(min(low, high - 1e-3), high, diverging)

    @property
    def colormap(self) -> Colormap:
        return _build_colormap(_DIVERGING_COLORS if self.diverging else _SEQUENTIAL_COLORS)

    def is_dark(self, values: np.ndarray) -> np.ndarray:
        """Return whether each of `values` gets a color that needs white text."""
        fractions = (values - self.low) / (self.high - self.low)
        return np.abs(fractions - 0.5) > 0.33 if self.diverging else fractions > 0.58


@cache
def _build_colormap(colors: tuple[str, ...]) -> Colormap:
    from matplotlib.colors import LinearSegmentedColormap

    colormap = LinearSegmentedColormap.from_list("restabench", colors, _COLOR_COUNT)
    return colormap.with_extremes(bad=MISSING_COLOR)
