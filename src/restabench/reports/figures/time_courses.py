"""Curves and heatmaps over the times of an epoch, with marks at the significant times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from restabench.reports.figures.chart import Chart
from restabench.reports.figures.charts import Series, build_curve_chart, plot_curves
from restabench.reports.figures.color_scale import ColorScale
from restabench.reports.figures.layout import MAX_TICK_INTERVALS, Layout, select_ticks
from restabench.reports.figures.style import (
    MUTED_COLOR,
    TEXT_COLOR,
    Style,
    estimate_text_width,
    format_label,
    format_number,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

_TIME_LABEL = "time from the word's onset (s)"
_MARK_STYLE = Style(TEXT_COLOR, None, line_width=3)
_MARK_LABEL = "significant"
_ROW_HEIGHT = 15
_MAX_HEATMAP_HEIGHT = 300


def plot_time_curves(
    ax: Axes,
    times_s: Sequence[float],
    series: Sequence[Series],
    y_label: str,
    is_significant: np.ndarray,
) -> None:
    """Plot `series` over `times_s` on `ax`, above a bar where `is_significant`, (time_count,).

    `y_label` labels the value axis.
    """
    plot_curves(ax, times_s, series, _TIME_LABEL, y_label)
    ticks_s = _select_time_ticks(times_s)
    ax.set_xticks(ticks_s, list(map(format_number, ticks_s)))
    if times_s[0] <= 0 <= times_s[-1]:
        ax.axvline(0, color=MUTED_COLOR, linewidth=0.8, zorder=1)
    if is_significant.any():
        starts, stops = _find_spans(is_significant)
        starts_s, stops_s = (
            np.interp(x, np.arange(len(times_s)), times_s) for x in (starts, stops)
        )
        low, high = ax.get_ylim()
        heights = np.full(len(starts), low + 0.02 * (high - low))
        ax.hlines(heights, starts_s, stops_s, _MARK_STYLE.color, linewidth=_MARK_STYLE.line_width)


def render_time_curves(
    title: str,
    times_s: Sequence[float],
    series: Sequence[Series],
    y_label: str,
    is_significant: np.ndarray,
) -> Chart:
    """Lay out the visible `series` under `title`. See `plot_time_curves` for the parameters."""
    # Markers would hide the curve, and a single time needs one.
    series = [
        curve._replace(style=curve.style._replace(marker=None)) if len(times_s) > 1 else curve
        for curve in series
        if curve.visible
    ]
    chart = build_curve_chart(title, times_s, series, _TIME_LABEL, y_label)
    legend = [*chart.layout.legend, *_list_mark_legend(is_significant)]
    return replace(
        chart,
        layout=chart.layout._replace(legend=legend),
        plot=plot_time_curves,
        arguments=(times_s, series, y_label, is_significant),
    )


def plot_time_heatmap(
    ax: Axes,
    times_s: Sequence[float],
    layers: Sequence[str],
    values: np.ndarray,
    is_significant: np.ndarray,
) -> AxesImage:
    """Plot `layers` by `times_s` on `ax`, the first layer at the bottom, and return the image.

    `values` and `is_significant` are (layer_count, time_count). A line marks significant cells.
    """
    from matplotlib.patheffects import withStroke

    scale = ColorScale.from_values(values, diverging=True)
    image = ax.imshow(
        values,
        scale.colormap,
        aspect="auto",
        interpolation="none",
        origin="lower",
        vmin=scale.low,
        vmax=scale.high,
    )
    ax.set(xlabel=_TIME_LABEL, autoscale_on=False)
    ax.spines[:].set_visible(False)
    columns, ticks_s = np.arange(len(times_s)), _select_time_ticks(times_s)
    ax.set_xticks(np.interp(ticks_s, times_s, columns), list(map(format_number, ticks_s)))
    rows = select_ticks(range(len(layers)), len(layers) * _ROW_HEIGHT / _MAX_HEATMAP_HEIGHT)
    ax.set_yticks(rows, [format_label(layers[row]) for row in rows], color=TEXT_COLOR)
    ax.tick_params("y", length=0)
    if times_s[0] <= 0 <= times_s[-1]:
        ax.axvline(float(np.interp(0, times_s, columns)), color=MUTED_COLOR, linewidth=0.8)
    outline = [withStroke(linewidth=3, foreground="white")]  # visible on the darkest cells
    for row in np.flatnonzero(is_significant.any(1)):
        starts, stops = _find_spans(is_significant[row])
        heights = np.full(len(starts), row)
        ax.hlines(heights, starts, stops, TEXT_COLOR, linewidth=1.5, path_effects=outline)
    return image


def render_time_heatmap(
    title: str,
    times_s: Sequence[float],
    layers: Sequence[str],
    values: np.ndarray,
    is_significant: np.ndarray,
    colorbar_label: str,
) -> Chart:
    """Lay out a heatmap, with `title` and `colorbar_label`. See `plot_time_heatmap`."""
    layout = Layout(
        axes_height=min(max(_ROW_HEIGHT * len(layers), 90), _MAX_HEATMAP_HEIGHT),
        left_margin=16 + max(estimate_text_width(format_label(layer)) for layer in layers),
        legend=_list_mark_legend(is_significant),
        legend_has_lines=True,
        colorbar_label=colorbar_label,
    )
    return Chart(title, layout, plot_time_heatmap, (times_s, layers, values, is_significant))


def find_runs(is_selected: np.ndarray) -> np.ndarray:
    """Return the first and the last index of each run of True in `is_selected`: (run_count, 2)."""
    return np.flatnonzero(np.diff(is_selected, prepend=False, append=False)).reshape(-1, 2) - (0, 1)


def _find_spans(is_selected: np.ndarray) -> np.ndarray:
    """Return the outer edges of the runs in `is_selected`, as fractional indices (2, run_count)."""
    return (find_runs(is_selected) + np.array([-0.5, 0.5])).T


def _select_time_ticks(times_s: Sequence[float]) -> list[float]:
    from matplotlib.ticker import MaxNLocator

    ticks_s = MaxNLocator(MAX_TICK_INTERVALS, steps=[1, 2, 5, 10]).tick_values(
        times_s[0], times_s[-1]
    )
    rounded_s = np.round(ticks_s, 6).tolist()
    return sorted({tick_s for tick_s in rounded_s if times_s[0] <= tick_s <= times_s[-1]})


def _list_mark_legend(is_significant: np.ndarray) -> list[tuple[str, Style]]:
    return [(_MARK_LABEL, _MARK_STYLE)] if is_significant.any() else []
