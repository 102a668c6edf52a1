"""Scores against counts, on a logarithmic axis."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from restabench.reports.figures.annotations import annotate_points
from restabench.reports.figures.chart import Chart
from restabench.reports.figures.charts import Point, format_value_axis, plot_points
from restabench.reports.figures.layout import (
    Layout,
    Legend,
    Limits,
    compute_limits,
    compute_y_axis_margin,
)
from restabench.reports.figures.style import PALE_BLUE, Style, format_count, format_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AXES_HEIGHT = 270
_MAX_LABEL_LENGTH = 24


def plot_scatter(
    ax: Axes,
    points: Sequence[tuple[float, Point]],
    baselines: Sequence[Point],
    x_label: str,
    y_label: str,
) -> None:
    """Plot points against counts. Filled points are labeled where there is space.

    Parameters
    ----------
    ax : the axes to draw on
    points : each point, preceded by its count, which must be positive
    baselines : values to mark with horizontal lines
    x_label, y_label : the axis labels
    """
    exponents = np.log10([float(count) for count, _ in points])
    low, high = compute_limits([exponents.min() - 0.15, exponents.max() + 0.25])
    multiples = (1, 2, 5) if high - low < 2.5 else (1,)
    counts = [multiple * 10**exponent for exponent in range(14) for multiple in multiples]
    ticks = [count for count in counts if 10**low <= count <= 10**high]
    ax.set(xscale="log", xlim=(10**low, 10**high), xlabel=format_label(x_label))
    ax.set_xticks(ticks, [format_count(count) for count in ticks])
    ax.minorticks_off()
    format_value_axis(ax, "y", _compute_value_limits(points, baselines), y_label)

    for baseline in baselines:
        ax.axhline(baseline.value, **baseline.style.to_line_properties())
    plot_points(ax, points, "y", interval_style=Style(PALE_BLUE, line_width=1.2))
    positions = np.array([(count, point.value) for count, point in points], float)
    labels = [
        "" if point.style.hollow else format_label(point.label, _MAX_LABEL_LENGTH)
        for _, point in points
    ]
    annotate_points(ax, positions, labels, radius=4)


def build_scatter_chart(
    title: str,
    points: Sequence[tuple[float, Point]],
    baselines: Sequence[Point],
    x_label: str,
    y_label: str,
    legend: Legend,
) -> Chart:
    """Lay out `points`, with `title` and `legend`. See `plot_scatter` for the parameters."""
    layout = Layout(
        axes_height=_AXES_HEIGHT,
        left_margin=compute_y_axis_margin(_compute_value_limits(points, baselines)),
        legend=[*legend, *((baseline.label, baseline.style) for baseline in baselines)],
    )
    return Chart(title, layout, plot_scatter, (points, baselines, x_label, y_label))


def _compute_value_limits(
    points: Sequence[tuple[float, Point]], baselines: Sequence[Point]
) -> Limits:
    values = [value for _, point in points for value in point.extent]
    return compute_limits([0.0, *values, *(baseline.value for baseline in baselines)])
