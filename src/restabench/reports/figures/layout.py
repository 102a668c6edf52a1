"""Figure geometry, in points.

Margins come from estimated text widths. matplotlib's layout engines would draw each figure twice,
and would measure a font that the viewer may not use.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from restabench.reports.figures.style import Style, estimate_text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Fits a phone's screen without scaling, so that text keeps its size. Wider pages enlarge it.
FIGURE_WIDTH = 380
AXIS_LABEL_SIZE = 20
MAX_TICK_INTERVALS = 6

type Limits = tuple[float, float]
type Legend = Sequence[tuple[str, Style]]


class Layout(NamedTuple):
    """The geometry of a figure. The title goes above the axes, and the keys below `bottom_margin`.

    Attributes
    ----------
    axes_height : the height of the plotting area
    left_margin, right_margin, bottom_margin : the space for tick labels and axis labels
    width : the width of the whole figure
    legend : the label and style of each legend entry
    legend_has_lines : whether an entry that has a marker also shows its line
    colorbar_label : if given, a colorbar is drawn for the artist that the plot function returns
    """

    axes_height: float
    left_margin: float
    right_margin: float = 16
    bottom_margin: float = 24 + AXIS_LABEL_SIZE
    width: float = FIGURE_WIDTH
    legend: Legend = ()
    legend_has_lines: bool = False
    colorbar_label: str | None = None


def compute_limits(values: Iterable[float]) -> Limits:
    """Compute axis limits that include the finite `values`, with a margin on both sides."""
    finite_values = [value for value in values if math.isfinite(value)] or [0.0]
    low, high = min(finite_values), max(finite_values)
    margin = 0.06 * (high - low) if high - low > 1e-9 else max(abs(high) * 0.1, 1e-3)
    return low - margin, high + margin


def estimate_tick_width(limits: Limits) -> float:
    """Estimate the width of the longest tick label on a linear axis with `limits`."""
    low, high = limits
    decimals = max(0, -math.floor(math.log10((high - low) / MAX_TICK_INTERVALS)))
    return estimate_text_width(f"+{max(-low, high):.{decimals}f}")


def compute_y_axis_margin(limits: Limits) -> float:
    """Compute the left margin for a labeled, linear y axis with `limits`."""
    return AXIS_LABEL_SIZE + estimate_tick_width(limits) + 10


def get_axes_size(ax: Axes) -> tuple[float, float]:
    """Return the width and height of `ax`, in points."""
    points_per_pixel = 72 / ax.figure.dpi
    return ax.bbox.width * points_per_pixel, ax.bbox.height * points_per_pixel


def select_ticks(positions: Sequence[float], min_spacing: float) -> list[int]:
    """Return the indices of a subset of the sorted `positions` that are `min_spacing` apart."""
    indices = [0]
    for index, position in enumerate(positions):
        if position - positions[indices[-1]] >= min_spacing:
            indices.append(index)
    return indices
