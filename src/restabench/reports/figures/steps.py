"""Curves against the training step. Each has its own steps, and error bars."""

from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING

from restabench.reports.figures.chart import Chart
from restabench.reports.figures.charts import Point, format_value_axis, plot_points
from restabench.reports.figures.layout import Layout, Limits, compute_limits, compute_y_axis_margin
from restabench.reports.figures.style import format_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AXES_HEIGHT = 180
_MAX_TICK_COUNT = 6
# The axis is logarithmic if half of the steps lie within this fraction of the last one.
_CROWDED_FRACTION = 0.1

# The name of each series, and its points, each preceded by its step.
type StepCurves = Sequence[tuple[str, Sequence[tuple[int, Point]]]]


def plot_step_curves(
    ax: Axes, curves: StepCurves, baselines: Sequence[Point], y_label: str
) -> None:
    """Plot `curves` with their intervals, and each of `baselines` as a line across `ax`.

    `y_label` is the label of the value axis.
    """
    steps = sorted({step for _, points in curves for step, _ in points})
    format_value_axis(ax, "y", _compute_limits(curves, baselines), y_label)
    if median(steps) < _CROWDED_FRACTION * steps[-1]:
        # It is linear up to the first positive step, so that it can show step 0.
        ax.set_xscale("symlog", linthresh=next(step for step in steps if step))
        ax.locator_params("x", numticks=_MAX_TICK_COUNT)
    else:
        ax.locator_params("x", nbins=_MAX_TICK_COUNT - 1, steps=[1, 2, 5, 10], integer=True)
    ax.xaxis.set_major_formatter(lambda step, _: format_count(step))
    ax.set_xlabel("training step")
    for baseline in baselines:
        ax.axhline(baseline.value, **baseline.style.to_line_properties())
    for _, points in curves:
        style = points[0][1].style
        x, y = [step for step, _ in points], [point.value for _, point in points]
        ax.plot(x, y, **style._replace(marker=None).to_line_properties())
        plot_points(ax, points, "y", style._replace(line_width=1.1))


def render_step_curves(
    title: str, curves: StepCurves, baselines: Sequence[Point], y_label: str
) -> Chart:
    """Lay out `curves` under `title`. See `plot_step_curves` for the parameters."""
    legend = [(name, points[0][1].style) for name, points in curves]
    layout = Layout(
        axes_height=_AXES_HEIGHT,
        left_margin=compute_y_axis_margin(_compute_limits(curves, baselines)),
        legend=[*legend, *((point.label, point.style) for point in baselines)],
        legend_has_lines=True,
    )
    return Chart(title, layout, plot_step_curves, (curves, baselines, y_label))


def _compute_limits(curves: StepCurves, baselines: Sequence[Point]) -> Limits:
    points = [*baselines, *(point for _, curve in curves for _, point in curve)]
    return compute_limits(value for point in points for value in point.extent)
