"""Heatmaps."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from restabench.reports.figures.chart import Chart
from restabench.reports.figures.color_scale import ColorScale
from restabench.reports.figures.layout import (
    AXIS_LABEL_SIZE,
    FIGURE_WIDTH,
    Layout,
    get_axes_size,
    select_ticks,
)
from restabench.reports.figures.style import (
    ANNOTATION_FONT_SIZE,
    TEXT_COLOR,
    TICK_FONT_SIZE,
    estimate_text_width,
    format_label,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

_MAX_LABEL_LENGTH = 26
_MAX_ANNOTATED_CELLS = 700
_MIN_ANNOTATED_CELL_WIDTH = 40
_MAX_CELL_WIDTH = 150
_MAX_CELL_HEIGHT = 26
_MIN_LABEL_SPACING = 13


class _LabelGroup(NamedTuple):
    """Consecutive rows or columns that share a label."""

    label: str
    start: int
    length: int

    @property
    def center(self) -> float:
        return self.start + (self.length - 1) / 2


def plot_heatmap(
    ax: Axes,
    values: np.ndarray,
    row_labels: Sequence[object],
    column_labels: Sequence[object],
    diverging: bool = False,
    x_label: str = "",
    y_label: str = "",
    signs: np.ndarray | None = None,
) -> AxesImage:
    """Plot `values` as one image, and return it for a colorbar. Wide cells show their value.

    Parameters
    ----------
    ax : the axes to draw on
    values : (row_count, column_count). NaN is gray.
    row_labels, column_labels : consecutive equal labels are written once, between white lines
    diverging : whether the colors diverge from white at 0
    x_label, y_label : the axis labels
    signs : (row_count, column_count). Replaces the written values: ▲ for 1, and ▼ for -1.
    """
    scale = ColorScale.from_values(values, diverging)
    image = ax.imshow(
        values, scale.colormap, vmin=scale.low, vmax=scale.high, aspect="auto", interpolation="none"
    )
    ax.set(xlabel=format_label(x_label), ylabel=format_label(y_label), autoscale_on=False)
    ax.spines[:].set_visible(False)
    ax.tick_params(left=False, bottom=False, labelcolor=TEXT_COLOR, length=0, pad=5)

    cell_width = get_axes_size(ax)[0] / len(column_labels)
    row_groups, column_groups = _group_labels(row_labels), _group_labels(column_labels)
    ax.set_yticks([group.center for group in row_groups], [group.label for group in row_groups])
    _label_columns(ax, column_groups, cell_width)
    for groups, draw_line in ((row_groups, ax.axhline), (column_groups, ax.axvline)):
        for group in groups[1:]:
            if group.length > 1:
                draw_line(group.start - 0.5, color="white", linewidth=1)

    if signs is not None:
        _plot_signs(ax, signs, scale.is_dark(values))
    elif cell_width >= _MIN_ANNOTATED_CELL_WIDTH and values.size <= _MAX_ANNOTATED_CELLS:
        _write_values(ax, values, scale)
    return image


def build_heatmap_chart(
    title: str,
    values: np.ndarray,
    row_labels: Sequence[object],
    column_labels: Sequence[object],
    colorbar_label: str,
    *,
    diverging: bool = False,
    x_label: str = "",
    y_label: str = "",
    signs: np.ndarray | None = None,
) -> Chart:
    """Lay out `values`, with `title` and `colorbar_label`. See `plot_heatmap` for the rest.

    With many columns, the figure grows to three times the standard width.
    """
    row_groups, column_groups = _group_labels(row_labels), _group_labels(column_labels)
    left_margin = 12 + _estimate_label_width(row_groups) + (AXIS_LABEL_SIZE if y_label else 0)
    preferred_width = left_margin + _MIN_LABEL_SPACING * len(column_groups) + 8
    width = min(max(preferred_width, FIGURE_WIDTH), 3 * FIGURE_WIDTH)

    cell_width = min((width - left_margin - 8) / len(column_labels), _MAX_CELL_WIDTH)
    min_cell_height = _MIN_LABEL_SPACING * len(row_groups) / len(row_labels)
    has_many_rows = len(row_groups) == len(row_labels) > 16
    cell_height = min(max(cell_width, min_cell_height), 16 if has_many_rows else _MAX_CELL_HEIGHT)

    is_rotated = _needs_rotation(column_groups, cell_width)
    label_height = _estimate_label_width(column_groups) if is_rotated else TICK_FONT_SIZE
    layout = Layout(
        axes_height=cell_height * len(row_labels),
        left_margin=left_margin,
        right_margin=width - left_margin - cell_width * len(column_labels),
        bottom_margin=10 + label_height + (AXIS_LABEL_SIZE if x_label else 0),
        width=width,
        colorbar_label=colorbar_label,
    )
    arguments = values, list(row_labels), list(column_labels), diverging, x_label, y_label, signs
    return Chart(title, layout, plot_heatmap, arguments)


def _group_labels(labels: Sequence[object]) -> list[_LabelGroup]:
    groups, start = [], 0
    for label, members in groupby(labels):
        length = len(list(members))
        groups.append(_LabelGroup(format_label(label, _MAX_LABEL_LENGTH), start, length))
        start += length
    return groups


def _estimate_label_width(groups: Sequence[_LabelGroup]) -> float:
    return max(estimate_text_width(group.label) for group in groups)


def _needs_rotation(groups: Sequence[_LabelGroup], cell_width: float) -> bool:
    return _estimate_label_width(groups) + 4 > cell_width * groups[0].length


def _label_columns(ax: Axes, groups: Sequence[_LabelGroup], cell_width: float) -> None:
    properties = {}
    if _needs_rotation(groups, cell_width):
        ticks = select_ticks([group.center * cell_width for group in groups], TICK_FONT_SIZE)
        groups = [groups[index] for index in ticks]
        # Anchoring keeps the labels flush with the axes in any font.
        properties = {"rotation": 90, "rotation_mode": "anchor", "ha": "right", "va": "center"}
    centers, labels = [group.center for group in groups], [group.label for group in groups]
    ax.set_xticks(centers, labels, minor=False, **properties)


def _plot_signs(ax: Axes, signs: np.ndarray, is_dark: np.ndarray) -> None:
    for sign, marker in ((1, "^"), (-1, "v")):
        for color, has_color in (("white", is_dark), (TEXT_COLOR, ~is_dark)):
            rows, columns = np.nonzero((signs == sign) & has_color)
            ax.plot(columns, rows, marker, color=color, markersize=7, markeredgewidth=0)


def _write_values(ax: Axes, values: np.ndarray, scale: ColorScale) -> None:
    decimals = 3 if scale.diverging else 2
    is_dark = scale.is_dark(values)
    for row, column in np.argwhere(np.isfinite(values)).tolist():
        ax.text(
            column,
            row,
            f"{values[row, column]:z.{decimals}f}".replace("-", "\N{MINUS SIGN}"),
            color="white" if is_dark[row, column] else TEXT_COLOR,
            fontsize=ANNOTATION_FONT_SIZE,
            ha="center",
            va="center",
        )
