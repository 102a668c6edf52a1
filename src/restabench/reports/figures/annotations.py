"""Naming the points of a plot without overlaps."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from restabench.reports.figures.style import ANNOTATION_FONT_SIZE, estimate_text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Fades the lines that pass behind a label.
_LABEL_BACKGROUND = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0}


class _Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def overlaps(self, other: _Box) -> bool:
        overlaps_horizontally = self.left < other.right and other.left < self.right
        return overlaps_horizontally and self.bottom < other.top and other.bottom < self.top


def annotate_points(ax: Axes, positions: np.ndarray, labels: Sequence[str], radius: float) -> None:
    """Write each label beside its marker, unless it would overlap a marker or an earlier label.

    Parameters
    ----------
    ax : axes whose limits are final
    positions : (point_count, 2), in data coordinates
    labels : (point_count,). An empty label is skipped.
    radius : the markers' radius, in points
    """
    points_per_pixel = 72 / ax.figure.dpi
    centers = ax.transData.transform(positions) * points_per_pixel
    bounds = _Box(*(extent * points_per_pixel for extent in ax.bbox.extents))
    occupied = [_Box(x - radius, y - radius, x + radius, y + radius) for x, y in centers]
    for position, (x, y), label in zip(positions, centers, labels, strict=True):
        if not label:
            continue
        width = estimate_text_width(label, ANNOTATION_FONT_SIZE)
        for box, alignment, anchor_x in _list_candidates(x, y, width, radius):
            is_inside = bounds.left <= box.left and box.right <= bounds.right
            if is_inside and not any(map(box.overlaps, occupied)):
                occupied.append(box)
                ax.annotate(
                    label,
                    position,
                    (anchor_x - x, box.bottom + 1.5 - y),
                    textcoords="offset points",
                    ha=alignment,
                    fontsize=ANNOTATION_FONT_SIZE,
                    bbox=_LABEL_BACKGROUND,
                )
                break


def _list_candidates(
    x: float, y: float, width: float, radius: float
) -> list[tuple[_Box, str, float]]:
    """List a label's possible boxes, each with its alignment and anchor, in order of preference."""
    height, gap = ANNOTATION_FONT_SIZE, radius + 2
    candidates = []
    for bottom in (y - height / 2, y + 3, y - 3 - height):
        candidates += [
            (_Box(x + gap, bottom, x + gap + width, bottom + height), "left", x + gap),
            (_Box(x - gap - width, bottom, x - gap, bottom + height), "right", x - gap),
        ]
    for bottom in (y - gap - height, y + gap):
        box = _Box(x - width / 2, bottom, x + width / 2, bottom + height)
        candidates.append((box, "center", x))
    return candidates
