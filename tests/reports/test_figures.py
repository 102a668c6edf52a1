import base64
import io
import re
import warnings
from unittest.mock import patch
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.image import imread

from restabench.reports.figures import canvas, files
from restabench.reports.figures.charts import (
    Point,
    Series,
    build_curve_chart,
    build_dot_chart,
    plot_curves,
)
from restabench.reports.figures.files import render_charts
from restabench.reports.figures.glass_brain import build_brain_map_chart
from restabench.reports.figures.heatmap import build_heatmap_chart, plot_heatmap
from restabench.reports.figures.scatter import build_scatter_chart
from restabench.reports.panels.conditions import compute_means
from restabench.results.means import average_scores
from restabench.results.scores import build_array, select_labels

SVG = "{http://www.w3.org/2000/svg}"
POSITIONS_MM = np.array([[-50.0, 30, 10], [50, -60, 10]])


def render_svg(chart):
    return render_charts([chart])[chart].decode()


def build_each_type(name):
    return [
        build_curve_chart(name, [0, 1], [Series(name, [0.1, 0.2])], name, name),
        build_dot_chart(name, [(name, [Point(name, 0.1, 0.0, 0.2)])], name),
        build_scatter_chart(name, [(1e6, Point(name, 0.1))], [], name, name, []),
        build_heatmap_chart(name, np.eye(2), [name, "b"], [name, "b"], name),
        build_brain_map_chart(name, [name, "b"], POSITIONS_MM, np.array([0.1, np.nan]), name),
    ]


def render_each_type(name):
    return list(map(render_svg, build_each_type(name)))


def get_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def get_markers(svg):
    """Return the tooltip and the coordinates of each marker."""
    markers = []
    for path in ElementTree.fromstring(svg).iterfind(f"{SVG}path[{SVG}title]"):
        coordinates = re.findall(r"-?[\d.]+", path.get("transform") or path.get("d"))
        markers.append((path[0].text, float(coordinates[0]), float(coordinates[1])))
    return markers


@settings(max_examples=12)
@given(st.text(max_size=80), st.lists(st.floats(-2, 2) | st.just(np.nan), min_size=1, max_size=4))
def test_any_name_and_scores_give_valid_svg(name, values):
    labels = [name] * len(values)
    for chart in (
        build_curve_chart(name, labels, [Series(name, values)], name, name),
        build_dot_chart(name, [(name, [Point(name, value) for value in values])], name),
        build_heatmap_chart(
            name, np.array([values]), [name], labels, name, diverging=len(values) > 2
        ),
    ):
        paths = ElementTree.fromstring(render_svg(chart)).findall(f"{SVG}path")
        assert paths
        assert "nan" not in str([path.attrib for path in paths])


@pytest.mark.parametrize(
    ("name", "expected"),
    [("$\\frac{$", "$\\frac{$"), ("_<b>&", "_<b>&"), ("模型\x00a\ud800b", "模型 a b")],
)
def test_names_stay_text(name, expected):
    with warnings.catch_warnings(action="error", category=UserWarning):
        counts = [get_texts(svg).count(expected) for svg in render_each_type(name)]
    assert counts == [4, 3, 4, 4, 3]


def test_svg_has_no_ids_or_style_sheets():
    for svg in render_each_type("name"):
        assert not re.search(r"\bid=|<style|url\(|href=\"#", svg)


def test_svg_is_deterministic_and_ignores_user_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("RESTABENCH_CACHE", str(tmp_path / "first"))
    expected = render_each_type("name")
    monkeypatch.setenv("RESTABENCH_CACHE", str(tmp_path / "second"))
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "red"}):
        assert render_each_type("name") == expected
        assert matplotlib.rcParams["font.size"] == 30


def test_cache_redraws_only_when_data_change(empty_cache):
    with patch.object(canvas, "draw_files", wraps=canvas.draw_files) as draw_files:
        first, repeated, changed = (
            render_svg(build_heatmap_chart("t", np.array([[0.0, value]]), ["a"], ["b", "c"], "r"))
            for value in (1.0, 1.0, 2.0)
        )
    assert draw_files.call_count == 2
    assert first == repeated != changed


def test_workers_draw_same_files(empty_cache):
    charts = build_each_type("name")[:4]
    with patch.multiple(files, _MIN_CHARTS_PER_WORKER=2, _BATCH_SIZE=1):
        actual = render_charts(charts)
    assert list(actual.values()) == canvas.draw_files(charts, "svg")


def test_isolated_interval_gets_error_bar():
    ax, intervals = Figure().add_subplot(), np.array([[0, np.nan, 1, 2], [1, np.nan, 3, 9]])
    plot_curves(ax, [0, 1, 2, 3], [Series("a", [0.5, 1, 2, 3], intervals=intervals)], "x", "y")
    _band, bars = ax.collections
    assert [segment.tolist() for segment in bars.get_segments()] == [[[0, 0], [0, 1]]]
    assert ax.get_ylim()[1] > 9


@pytest.mark.parametrize("by", [(), ("region", "layer"), ("delay_s", "subject")])
@pytest.mark.parametrize("labels", [{}, {"region": ["c", "a"], "context": 3}, {"run": "b"}])
def test_means_match_labeled_average(by, labels):
    values = np.random.default_rng(0).standard_normal((3, 3, 3, 3))
    values[values > 0.8] = np.nan
    scores = build_array(values, dict.fromkeys(["subject", "layer", "run", "region"], "abc"))
    expected = average_scores(select_labels(scores, **labels), *by).to_numpy()
    np.testing.assert_allclose(compute_means(scores, *by, **labels), expected, strict=True)


def test_curves_sort_numeric_x_values():
    ax = Figure().add_subplot()
    plot_curves(ax, [8, 0, 2], [Series("a", [3.0, 1.0, 2.0])], "x", "y")
    assert ax.lines[0].get_xydata().tolist() == [[0, 1], [2, 2], [8, 3]]


def test_tooltips_skip_undefined_points():
    svg = render_svg(
        build_curve_chart("t", [0, 2, 4], [Series("L0", [0.5, np.nan, 0.75])], "x", "y")
    )
    (first, first_x, first_y), (last, last_x, last_y) = get_markers(svg)
    assert (first, last) == ("L0, 0: 0.5", "L0, 4: 0.75")
    assert first_x < last_x
    assert first_y > last_y


@pytest.mark.parametrize("row_count", [1, 300])
def test_heatmap_has_one_pixel_per_cell(row_count):
    values = np.tile([0.0, 1.0, np.nan], (row_count, 1))
    svg = render_svg(build_heatmap_chart("t", values, ["row"] * row_count, "abc", "r"))
    encoded, _colorbar = re.findall(r'base64,([^"]*)', svg)
    pixels = (imread(io.BytesIO(base64.b64decode(encoded))) * 255).round()
    assert pixels.shape[:2] == (row_count, 3)
    expected = [list(bytes.fromhex(color)) for color in ("f7fbe3", "0d1b52", "d9d9d9")]
    np.testing.assert_allclose(pixels[-1, :, :3], expected, atol=1)


def test_heatmap_marks_signs_in_their_cells():
    ax, values = Figure().add_subplot(), np.array([[np.nan, 0.3], [-0.3, np.nan]])
    plot_heatmap(ax, values, "ab", "ab", diverging=True, signs=np.array([[0, 1], [-1, 0]]))
    markers = {(line.get_marker(), x, y) for line in ax.lines for x, y in line.get_xydata()}
    assert markers == {("^", 1, 0), ("v", 0, 1)}


def test_brain_map_draws_left_frontal_region_left_and_in_front():
    svg = render_svg(build_brain_map_chart("t", ["front", "back"], POSITIONS_MM, np.ones(2), "r"))
    tooltips, x, y = zip(*get_markers(svg), strict=True)
    # In order: from the left, twice from above, and from the right.
    assert tooltips == ("front: 1", "front: 1", "back: 1", "back: 1")
    assert x[1] < x[2]
    assert y[1] < y[2]
    # The nose points outward in both side views, whose origins are at 78 and 302.
    assert x[0] < 78
    assert x[3] < 302
