"""The matplotlib figure around a plot: its title, legend and colorbar."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorizer import ColorizingArtist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, Transform

from restabench.reports.figures.chart import Chart
from restabench.reports.figures.layout import Layout, estimate_tick_width, get_axes_size
from restabench.reports.figures.markup import simplify_svg
from restabench.reports.figures.style import (
    FONT_SIZE,
    MUTED_COLOR,
    TEXT_COLOR,
    TICK_FONT_SIZE,
    estimate_text_width,
    format_label,
)

_RC_PARAMS = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # TrueType, since publishers reject Type 3 fonts
    "text.parse_math": False,
    "text.color": TEXT_COLOR,
    "font.family": "DejaVu Sans",  # bundled with matplotlib, so every machine measures alike
    "font.size": FONT_SIZE,
    "axes.edgecolor": TEXT_COLOR,
    "axes.labelcolor": TEXT_COLOR,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-12, 12),
    "axes.titley": 1.0,  # otherwise the axes are measured to position an empty title
    "lines.markeredgewidth": 1.2,
    "xtick.color": MUTED_COLOR,
    "ytick.color": MUTED_COLOR,
    "xtick.labelsize": TICK_FONT_SIZE,
    "ytick.labelsize": TICK_FONT_SIZE,
}
_PADDING = 4
_TITLE_LINE_HEIGHT = 16
_LEGEND_ROW_HEIGHT = 18
_LEGEND_HANDLE_WIDTH = 44  # with the gaps around it
_MAX_LEGEND_LABEL_LENGTH = 44
_COLORBAR_WIDTH = 200
_PNG_DPI = 300
_COLORBAR_AREA_HEIGHT = 38


def draw_files(charts: Sequence[Chart], file_format: str) -> list[bytes]:
    """Draw each of `charts` as the content of a file, in `file_format`: `svg`, `pdf` or `png`."""
    with _use_report_style(), warnings.catch_warnings():
        if file_format == "svg":
            # SVG stores text, so the viewer's fonts supply the glyphs that DejaVu Sans lacks.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        return [_draw_file(chart, file_format) for chart in charts]


def draw_in_figure(chart: Chart, figure: Figure) -> Axes:
    """Draw `chart` in the empty `figure`, with the report's size and style. Returns its axes."""
    figure.set_layout_engine("none")
    with _use_report_style():
        return _lay_out_figure(chart, figure)


def draw_on_axes(chart: Chart, ax: Axes) -> None:
    """Draw `chart` on `ax`, with its title, legend and colorbar, in the caller's fonts."""
    layout = chart.layout
    with matplotlib.rc_context({"text.parse_math": False}):
        artist = chart.plot(ax, *chart.arguments)
        ax.set_axisbelow(True)
        title_lines = _wrap_title(format_label(chart.title), get_axes_size(ax)[0])
        ax.set_title("\n".join(title_lines), loc="left", fontsize="medium")
        if layout.legend:
            handles, labels = _build_legend_handles(layout), _format_legend_labels(layout)
            ax.legend(handles, labels, fontsize="small", ncols=math.ceil(len(labels) / 5))
        if layout.colorbar_label is not None:
            ax.figure.colorbar(artist, ax=ax, label=format_label(layout.colorbar_label))


@contextmanager
def _use_report_style() -> Iterator[None]:
    # The "default" style overrides the user's matplotlibrc.
    with matplotlib.style.context(["default", _RC_PARAMS]):
        yield


def _draw_file(chart: Chart, file_format: str) -> bytes:
    # At 72 dpi, display coordinates are points.
    figure, output = Figure(dpi=72), io.BytesIO()
    _lay_out_figure(chart, figure)
    figure.savefig(output, format=file_format, dpi=72 if file_format == "svg" else _PNG_DPI)
    if file_format == "svg":
        return simplify_svg(output.getvalue().decode(), format_label(chart.title)).encode()
    return output.getvalue()


def _lay_out_figure(chart: Chart, figure: Figure) -> Axes:
    layout, points = chart.layout, _get_point_transform(figure)
    title_lines = _wrap_title(format_label(chart.title), layout.width - 2 * _PADDING)
    legend_labels = _format_legend_labels(layout)
    legend_column_count = _count_legend_columns(legend_labels, layout.width - 2 * _PADDING)
    keys_top = _PADDING + _LEGEND_ROW_HEIGHT * math.ceil(len(legend_labels) / legend_column_count)
    if layout.colorbar_label is not None:
        keys_top += _COLORBAR_AREA_HEIGHT
    axes_bottom = keys_top + layout.bottom_margin
    axes_width = layout.width - layout.left_margin - layout.right_margin
    title_height = _TITLE_LINE_HEIGHT * len(title_lines) + 3 * _PADDING
    height = math.ceil(axes_bottom + layout.axes_height + title_height)

    figure.set_size_inches(math.ceil(layout.width) / 72, height / 72)
    for line_number, line in enumerate(title_lines, 1):
        baseline = height - _TITLE_LINE_HEIGHT * line_number
        figure.text(_PADDING, baseline, line, color=MUTED_COLOR, transform=points)
    ax = _add_axes(figure, layout.left_margin, axes_bottom, axes_width, layout.axes_height)
    artist = chart.plot(ax, *chart.arguments)
    _position_axis_labels(figure, ax, keys_top)
    if legend_labels:
        _add_legend(figure, layout, legend_labels, legend_column_count, keys_top)
    if layout.colorbar_label is not None:
        _add_colorbar(figure, artist, format_label(layout.colorbar_label))
    return ax


def _get_point_transform(figure: Figure) -> Transform:
    """Return the transform from points on `figure`, which holds at any resolution."""
    return Affine2D().scale(1 / 72) + figure.dpi_scale_trans


def _wrap_title(title: str, max_width: float) -> list[str]:
    line_length = max(len(title), 1)
    while True:
        lines = textwrap.wrap(title, line_length, break_on_hyphens=False)
        if all(estimate_text_width(line, FONT_SIZE) <= max_width for line in lines):
            return lines
        line_length = int(line_length * 0.95)


def _add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    figure_width, figure_height = 72 * figure.get_size_inches()
    return figure.add_axes(
        (left / figure_width, bottom / figure_height, width / figure_width, height / figure_height)
    )


def _position_axis_labels(figure: Figure, ax: Axes, margin_bottom: float) -> None:
    """Put the axis labels at the outer edges of the margins, so that no tick label is measured."""
    points = _get_point_transform(figure)
    center_x, center_y = ax.transAxes.transform((0.5, 0.5)) * 72 / figure.dpi
    # Under narrow axes, a long label would otherwise extend past the figure's edge.
    half_width = estimate_text_width(ax.get_xlabel(), FONT_SIZE) / 2
    center_x = max(min(center_x, 72 * figure.get_figwidth() - half_width), half_width)
    ax.xaxis.set_label_coords(center_x, margin_bottom + FONT_SIZE + 6, points)
    ax.yaxis.set_label_coords(_PADDING + FONT_SIZE, center_y, points)


def _count_legend_columns(labels: Sequence[str], max_width: float) -> int:
    """Return the highest number of columns in which `labels` fit within `max_width`."""
    widths = [_LEGEND_HANDLE_WIDTH + estimate_text_width(label) for label in labels]
    for column_count in range(len(labels), 1, -1):
        if sum(max(column) for column in np.array_split(widths, column_count)) <= max_width:
            return column_count
    return 1


def _format_legend_labels(layout: Layout) -> list[str]:
    return [format_label(label, _MAX_LEGEND_LABEL_LENGTH) for label, _ in layout.legend]


def _build_legend_handles(layout: Layout) -> list[Line2D]:
    return [
        Line2D([], [], **style.to_line_properties(layout.legend_has_lines or not style.marker))
        for _, style in layout.legend
    ]


def _add_legend(
    figure: Figure, layout: Layout, labels: Sequence[str], column_count: int, top: float
) -> None:
    figure.legend(
        _build_legend_handles(layout),
        labels,
        loc="upper left",
        bbox_to_anchor=(_PADDING, top - _PADDING),
        bbox_transform=_get_point_transform(figure),
        ncols=column_count,
        fontsize=TICK_FONT_SIZE,
        frameon=False,
        borderpad=0,
        borderaxespad=0,
        handlelength=2.4,
        handletextpad=0.4,
        columnspacing=1.1,
        labelspacing=0.55,
    )


def _add_colorbar(figure: Figure, artist: ColorizingArtist, label: str) -> None:
    left = max(
        (72 * figure.get_figwidth() - _COLORBAR_WIDTH) / 2,
        estimate_text_width(label, FONT_SIZE) + 16,
    )
    ax = _add_axes(figure, left, 26, _COLORBAR_WIDTH, 10)
    interval_count = int(_COLORBAR_WIDTH / (estimate_tick_width(artist.get_clim()) + 6))
    locator = MaxNLocator(min(interval_count, 6), steps=[1, 2, 5, 10])
    colorbar = figure.colorbar(artist, cax=ax, orientation="horizontal", ticks=locator)
    colorbar.ax.spines[:].set_visible(False)
    ax.xaxis.set_label_coords(0, 0)  # otherwise the tick labels are measured for this empty label
    figure.text(left - 12, 27, label, ha="right", transform=_get_point_transform(figure))
