"""Sensor maps: a marker for each EEG or MEG channel, on a head seen from above."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from restabench.reports.figures.annotations import annotate_points
from restabench.reports.figures.chart import Chart
from restabench.reports.figures.color_scale import ColorScale
from restabench.reports.figures.layout import FIGURE_WIDTH, Layout
from restabench.reports.figures.markup import set_tooltips
from restabench.reports.figures.style import MUTED_COLOR, TEXT_COLOR, format_label, format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

_AXES_HEIGHT = 270
_LIMIT = 1.2  # the head's radius is 1
_LABELED_CHANNEL_COUNT = 5
_MAX_LABEL_LENGTH = 12


def project_sensors(positions_mm: np.ndarray) -> np.ndarray:
    """Flatten `positions_mm`, (channel_count, 3), into the unit disc, with the nose at the top.

    The distance from the center is proportional to the angle from the vertex.
    """
    x, y, z = positions_mm.T
    polar_angles, azimuths = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
    radii = polar_angles / max(np.pi / 2, polar_angles.max())
    return np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths)])


def plot_sensor_map(
    ax: Axes, channels: Sequence[str], positions_mm: np.ndarray, values: np.ndarray
) -> PathCollection:
    """Plot the channels on a head, and name those with the highest values. Returns the markers.

    Parameters
    ----------
    ax : the axes to draw on
    channels : (channel_count,), the names
    positions_mm : (channel_count, 3), with axes that point right, forward and up
    values : (channel_count,), finite. The highest are drawn on top.
    """
    half_width = _LIMIT * FIGURE_WIDTH / _AXES_HEIGHT
    ax.set(xlim=(-half_width, half_width), ylim=(-_LIMIT, _LIMIT), aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    angles = np.linspace(0, 2 * np.pi, 73)
    ax.plot(np.cos(angles), np.sin(angles), color=MUTED_COLOR, linewidth=0.8)
    ax.plot([-0.12, 0, 0.12], [0.993, 1.15, 0.993], color=MUTED_COLOR, linewidth=0.8)
    for x, side in ((-1.35, "left"), (1.35, "right")):
        ax.text(x, -0.9, side, ha="center", color=MUTED_COLOR)

    order = np.argsort(values)
    centers, scale = project_sensors(positions_mm)[order], ColorScale.from_values(values, True)
    radius = float(np.clip(55 / len(values) ** 0.5, 3.5, 9))
    markers = ax.scatter(
        centers[:, 0],
        centers[:, 1],
        s=(2 * radius) ** 2,
        c=values[order],
        cmap=scale.colormap,
        vmin=scale.low,
        vmax=scale.high,
        edgecolors=TEXT_COLOR,
        linewidths=0.6,
        zorder=2,
    )
    set_tooltips(markers, (f"{channels[i]}: {format_number(values[i])}" for i in order))
    labels = [format_label(channels[i], _MAX_LABEL_LENGTH) for i in order[::-1]]
    labels[_LABELED_CHANNEL_COUNT:] = [""] * len(labels[_LABELED_CHANNEL_COUNT:])
    annotate_points(ax, centers[::-1], labels, radius)
    return markers


def render_sensor_map(
    title: str,
    channels: Sequence[str],
    positions_mm: np.ndarray,
    values: np.ndarray,
    colorbar_label: str,
) -> Chart:
    """Lay out a sensor map, with `title` and `colorbar_label`. See `plot_sensor_map`."""
    layout = Layout(
        _AXES_HEIGHT, left_margin=0, right_margin=0, bottom_margin=4, colorbar_label=colorbar_label
    )
    return Chart(title, layout, plot_sensor_map, (channels, positions_mm, values))
