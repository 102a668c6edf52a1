"""Curves, and dot plots with intervals."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from restabench.reports.figures.chart import Chart
from restabench.reports.figures.layout import (
    FIGURE_WIDTH,
    MAX_TICK_INTERVALS,
    Layout,
    Legend,
    Limits,
    compute_limits,
    compute_y_axis_margin,
    estimate_tick_width,
    get_axes_size,
    select_ticks,
)
from restabench.reports.figures.markup import set_tooltips
from restabench.reports.figures.style import (
    GRID_COLOR,
    MUTED_COLOR,
    TEXT_COLOR,
    Style,
    estimate_text_width,
    format_label,
    format_number,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_CURVES_HEIGHT = 180
_MAX_TICK_LABEL_LENGTH = 12
_MAX_ROW_LABEL_LENGTH = 26


class Series(NamedTuple):
    """A curve.

    Attributes
    ----------
    label : its name in the legend and in exports
    values : (point_count,)
    style : the appearance of its line and markers
    visible : if False, the series is only exported
    in_legend : whether the legend lists it
    intervals : (2, point_count), the low and high ends of the 95% intervals, or NaN
    has_band : if False, the intervals are only exported
    """

    label: str
    values: Sequence[float] | np.ndarray
    style: Style = Style()
    visible: bool = True
    in_legend: bool = True
    intervals: np.ndarray | None = None
    has_band: bool = True

    @property
    def band(self) -> np.ndarray | None:
        """The intervals that the figure shows."""
        return self.intervals if self.visible and self.has_band else None


class Point(NamedTuple):
    """A value, with an interval from `low` to `high` unless they are None or NaN."""

    label: str
    value: float
    low: float | None = None
    high: float | None = None
    style: Style = Style()

    @property
    def extent(self) -> list[float]:
        """The values that an axis must include."""
        return [value for value in (self.low, self.value, self.high) if value is not None]

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.low is None or self.high is None or math.isnan(self.low + self.high):
            return None
        return self.low, self.high

    @property
    def tooltip(self) -> str:
        text = f"{self.label}: {format_number(self.value)}"
        if self.interval is None:
            return text
        return f"{text} ({' to '.join(map(format_number, self.interval))})"


type DotRows = Sequence[tuple[str, Sequence[Point]]]


def plot_curves(
    ax: Axes, x_values: Sequence[object], series: Sequence[Series], x_label: str, y_label: str
) -> None:
    """Plot each of `series` as a line with markers, and its intervals as a band. NaN leaves a gap.

    Parameters
    ----------
    ax : the axes to draw on
    x_values : (point_count,). Numbers are spaced by value, and any other labels evenly.
    series : the curves, each with values of shape (point_count,)
    x_label, y_label : the axis labels
    """
    numbers = [float(x) for x in x_values if isinstance(x, int | float)]
    if len(numbers) == len(x_values):
        order = np.argsort(numbers)
        positions = sorted(numbers)
        labels = [format_number(position) for position in positions]
    else:
        order = np.arange(len(x_values))
        positions = [float(index) for index in order]
        labels = [format_label(x, _MAX_TICK_LABEL_LENGTH) for x in x_values]

    left, right = compute_limits(positions)
    ax.set(xlim=(left, right), xlabel=format_label(x_label))
    format_value_axis(ax, "y", _compute_curve_limits(series), y_label)
    for curve in series:
        values = np.asarray(curve.values, float)[order]
        (line,) = ax.plot(positions, values, **curve.style.to_line_properties())
        if curve.band is not None:
            _plot_band(ax, np.array(positions), curve.band[:, order], curve.style.color)
        if curve.style.marker:
            intervals = (
                np.full((2, len(order)), np.nan) if curve.intervals is None else curve.intervals
            )
            rows = zip(labels, values, *intervals[:, order], strict=True)
            points = (Point(f"{curve.label}, {x}", *numbers) for x, *numbers in rows)
            set_tooltips(line, (point.tooltip for point in points if math.isfinite(point.value)))
    label_width = max(map(estimate_text_width, labels)) + 6
    ticks = select_ticks(positions, label_width * (right - left) / get_axes_size(ax)[0])
    ax.set_xticks([positions[index] for index in ticks], [labels[index] for index in ticks])


def build_curve_chart(
    title: str, x_values: Sequence[object], series: Sequence[Series], x_label: str, y_label: str
) -> Chart:
    """Lay out the visible `series` under `title`. See `plot_curves` for the parameters."""
    series = [curve for curve in series if curve.visible]
    solid_first = sorted(series, key=lambda curve: curve.style.dashed)
    last_label_width = estimate_text_width(format_label(x_values[-1], _MAX_TICK_LABEL_LENGTH))
    layout = Layout(
        axes_height=_CURVES_HEIGHT,
        left_margin=compute_y_axis_margin(_compute_curve_limits(series)),
        right_margin=max(8, last_label_width / 2 - 16),
        legend=[(curve.label, curve.style) for curve in solid_first if curve.in_legend],
        legend_has_lines=True,
    )
    return Chart(title, layout, plot_curves, (x_values, series, x_label, y_label))


def _compute_curve_limits(series: Sequence[Series]) -> Limits:
    bands = [curve.band.ravel() for curve in series if curve.band is not None]
    return compute_limits(
        np.concatenate([[], *(curve.values for curve in series), *bands]).tolist()
    )


def _plot_band(ax: Axes, positions: np.ndarray, intervals: np.ndarray, color: str) -> None:
    """Shade `intervals` of shape (2, point_count). One without a neighbor gets an error bar."""
    low, high = intervals
    ax.fill_between(positions, low, high, color=color, alpha=0.16, linewidth=0)
    is_defined = np.pad(np.isfinite(low), 1)
    if (is_isolated := is_defined[1:-1] & ~is_defined[:-2] & ~is_defined[2:]).any():
        ax.vlines(positions[is_isolated], low[is_isolated], high[is_isolated], color=color)


def plot_dots(ax: Axes, rows: DotRows, x_label: str) -> None:
    """Plot points and their intervals in labeled rows, from the top down.

    Parameters
    ----------
    ax : the axes to draw on
    rows : the label and the points of each row
    x_label : the label of the value axis, which always includes 0
    """
    ax.set_ylim(len(rows) - 0.5, -0.5)
    labels = [format_label(label, _MAX_ROW_LABEL_LENGTH) for label, _ in rows]
    ax.set_yticks(range(len(rows)), labels, color=TEXT_COLOR)
    format_value_axis(ax, "x", _compute_dot_limits(rows), x_label)
    points = [(index, point) for index, (_, row_points) in enumerate(rows) for point in row_points]
    plot_points(ax, points, "x")


def build_dot_chart(title: str, rows: DotRows, x_label: str, legend: Legend = ()) -> Chart:
    """Lay out `rows`, with `title` and `legend`. See `plot_dots` for the parameters."""
    labels = [format_label(label, _MAX_ROW_LABEL_LENGTH) for label, _ in rows]
    layout = Layout(
        axes_height=len(rows) * (17 if len(rows) > 8 else 23),
        left_margin=min(12 + max(map(estimate_text_width, labels)), 0.8 * FIGURE_WIDTH),
        right_margin=estimate_tick_width(_compute_dot_limits(rows)) / 2,
        legend=legend,
    )
    return Chart(title, layout, plot_dots, (rows, x_label))


def _compute_dot_limits(rows: DotRows) -> Limits:
    values = [value for _, points in rows for point in points for value in point.extent]
    return compute_limits([0.0, *values])


def plot_points(
    ax: Axes,
    points: Sequence[tuple[float, Point]],
    value_axis: Literal["x", "y"],
    interval_style: Style | None = None,
) -> None:
    """Plot points with their intervals, using two artists for each style.

    Parameters
    ----------
    ax : the axes to draw on
    points : each point, preceded by its position on the other axis
    value_axis : the axis of the values and intervals
    interval_style : the style of all intervals. By default, each has that of its point.
    """

    def plot_line(vertices: list[tuple[float, float]], **properties: Any) -> Line2D:
        positions, values = np.transpose(vertices)
        x, y = (values, positions) if value_axis == "x" else (positions, values)
        return ax.plot(x, y, **properties)[0]

    points = [(position, point) for position, point in points if math.isfinite(point.value)]
    for style in dict.fromkeys(point.style for _, point in points):
        group = [(position, point) for position, point in points if point.style == style]
        # NaN separates the segments of one line.
        intervals = [
            (position, value)
            for position, point in group
            if point.interval
            for value in (*point.interval, math.nan)
        ]
        if intervals:
            line_style = (interval_style or style)._replace(marker=None)
            plot_line(intervals, **line_style.to_line_properties(), solid_capstyle="butt")
        centers = [(position, point.value) for position, point in group]
        markers = plot_line(centers, **style.to_line_properties(with_line=False), zorder=3)
        set_tooltips(markers, (point.tooltip for _, point in group))


def format_value_axis(ax: Axes, name: Literal["x", "y"], limits: Limits, label: str) -> None:
    """Give the axis `name` of `ax` its `limits` and `label`, a grid, and a line at 0."""
    ax.set(**{f"{name}lim": limits, f"{name}label": format_label(label)})
    interval_count = MAX_TICK_INTERVALS
    if name == "x":
        fitting_count = int(get_axes_size(ax)[0] / (estimate_tick_width(limits) + 8))
        interval_count = max(1, min(interval_count, fitting_count))
    ax.locator_params(name, nbins=interval_count, steps=[1, 2, 5, 10])
    ax.grid(axis=name, color=GRID_COLOR, linewidth=1)
    ax.tick_params("y", left=False)
    ax.spines[["left", "top", "right"]].set_visible(False)
    if limits[0] < 0 < limits[1]:
        draw_line = ax.axvline if name == "x" else ax.axhline
        draw_line(0, color=MUTED_COLOR, linewidth=1, zorder=1)
