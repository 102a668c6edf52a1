"""Brain maps: a marker for each region, on nilearn's glass brain.

Only the outlines come from `nilearn.plotting`, and they are cached. Its `plot_markers` uses pyplot,
and takes several times as long for a file four times as large.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from restabench.io.cache import CacheEntry, get_or_compute
from restabench.reports.figures.annotations import annotate_points
from restabench.reports.figures.chart import Chart
from restabench.reports.figures.color_scale import ColorScale
from restabench.reports.figures.layout import FIGURE_WIDTH, Layout
from restabench.reports.figures.markup import set_tooltips
from restabench.reports.figures.style import MUTED_COLOR, TEXT_COLOR, format_label, format_number
from restabench.versions import get_package_versions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

_MAX_LABELED_REGIONS = 12
_MAX_LABEL_LENGTH = 12
_LINE_WIDTHS = {"thick": 0.65, "thin": 0.3}
_X_LIMITS_MM = (-200.0, 200.0)
_Y_LIMITS_MM = (-275.0, 86.0)


class _Projection(NamedTuple):
    """One view of the brain.

    Attributes
    ----------
    label : written below the view
    direction : nilearn's name of the axis that is projected out
    hemisphere : -1 shows the left hemisphere, 1 the right, and 0 both
    origin_mm : where the MNI origin lies in the axes
    label_mm : where the label lies in the axes
    """

    label: str
    direction: str
    hemisphere: int
    origin_mm: tuple[float, float]
    label_mm: tuple[float, float]

    def transform(self, coordinates_mm: np.ndarray) -> np.ndarray:
        """Map in-plane `coordinates_mm` of shape (point_count, 2) to the axes."""
        return coordinates_mm * (self.hemisphere or 1, 1) + self.origin_mm


_PROJECTIONS = (
    _Projection("left", "x", -1, (-118, 0), (-120, -84)),
    _Projection("from above", "z", 0, (0, -146), (0, -271)),
    _Projection("right", "x", 1, (118, 0), (120, -84)),
)
_IN_PLANE_AXES = {"x": [1, 2], "z": [0, 1]}


def plot_brain_map(
    ax: Axes, regions: Sequence[str], positions_mm: np.ndarray, values: np.ndarray
) -> PathCollection:
    """Plot regions from the left, from above and from the right. Returns the colored markers.

    Parameters
    ----------
    ax : the axes to draw on
    regions : (region_count,), the names
    positions_mm : (region_count, 3), in MNI space
    values : (region_count,). The markers with the highest magnitude are drawn on top.
    """
    ax.set(xlim=_X_LIMITS_MM, ylim=_Y_LIMITS_MM, aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    is_labeled = len(regions) <= _MAX_LABELED_REGIONS
    draw_order = np.argsort(np.nan_to_num(np.abs(values), nan=-1))
    indices, centers, labels = [], [], []
    for projection in _PROJECTIONS:
        _plot_outline(ax, projection)
        visible = draw_order[positions_mm[draw_order, 0] * projection.hemisphere >= 0]
        in_plane_mm = positions_mm[visible][:, _IN_PLANE_AXES[projection.direction]]
        indices += visible.tolist()
        centers += projection.transform(in_plane_mm).tolist()
        labels += [regions[index] if projection.hemisphere else "" for index in visible]

    scale = ColorScale.from_values(values, diverging=True)
    radius = 7.5 if is_labeled else 4.5
    x, y = np.transpose(centers)
    markers = ax.scatter(
        x,
        y,
        s=(2 * radius) ** 2,
        c=values[indices],
        cmap=scale.colormap,
        vmin=scale.low,
        vmax=scale.high,
        edgecolors=TEXT_COLOR,
        linewidths=0.6,
        plotnonfinite=True,
        zorder=2,
    )
    tooltips = [
        f"{region}: {format_number(value)}" if np.isfinite(value) else f"{region}: undefined"
        for region, value in zip(regions, values, strict=True)
    ]
    set_tooltips(markers, (tooltips[index] for index in indices))
    if is_labeled:
        labels = [format_label(label, _MAX_LABEL_LENGTH) for label in labels]
        annotate_points(ax, np.array(centers), labels, radius)
    return markers


def build_brain_map_chart(
    title: str,
    regions: Sequence[str],
    positions_mm: np.ndarray,
    values: np.ndarray,
    colorbar_label: str,
) -> Chart:
    """Lay out a brain map, with `title` and `colorbar_label`. See `plot_brain_map`."""
    layout = Layout(
        axes_height=FIGURE_WIDTH * np.ptp(_Y_LIMITS_MM) / np.ptp(_X_LIMITS_MM),
        left_margin=0,
        right_margin=0,
        bottom_margin=4,
        colorbar_label=colorbar_label,
    )
    return Chart(title, layout, plot_brain_map, (regions, positions_mm, values))


def _plot_outline(ax: Axes, projection: _Projection) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    outlines = _load_outlines()
    for weight, line_width in _LINE_WIDTHS.items():
        name = f"{projection.direction}_{weight}"
        if name in outlines:
            path = Path(projection.transform(outlines[name]), outlines[f"{name}_codes"])
            # `add_patch` would solve for the extent of every Bezier segment.
            ax.add_artist(PathPatch(path, fill=False, edgecolor=MUTED_COLOR, linewidth=line_width))
    ax.text(*projection.label_mm, projection.label, ha="center", color=MUTED_COLOR)


@cache
def _load_outlines() -> Mapping[str, np.ndarray]:
    key = ["glass brain paths", get_package_versions("nilearn")]
    return get_or_compute(key, _extract_outlines).arrays


def _extract_outlines() -> CacheEntry:
    """Merge nilearn's patches into one path for each direction and line weight.

    `DIRECTION_WEIGHT` holds the vertices in millimeters, and `DIRECTION_WEIGHT_codes` their codes.
    """
    from matplotlib.figure import Figure
    from matplotlib.path import Path
    from nilearn.plotting.glass_brain import plot_brain_schematics

    paths: dict[str, list[Path]] = {}
    for direction in _IN_PLANE_AXES:
        ax = Figure().add_subplot()
        plot_brain_schematics(ax, direction)
        for patch in ax.patches:
            weight = "thick" if patch.get_linewidth() > 1.5 else "thin"
            path_mm = patch.get_path().transformed(patch.get_transform() - ax.transData)
            paths.setdefault(f"{direction}_{weight}", []).append(path_mm)
    arrays: dict[str, np.ndarray] = {}
    for name, parts in paths.items():
        path = Path.make_compound_path(*parts)
        arrays |= {name: np.asarray(path.vertices), f"{name}_codes": np.asarray(path.codes)}
    return CacheEntry(arrays, {})
