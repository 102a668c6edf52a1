import io
import re
from fnmatch import fnmatch
from unittest.mock import patch

import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from support.reports import HOSTILE_NAMES, write_results

from restabench import RestabenchError, plot
from restabench.reports import figure_lookup
from restabench.reports.result_index import ResultIndex
from restabench.reports.site import build_site
from restabench.results.aggregation import tabulate_means
from restabench.results.serialization import read_results


@pytest.fixture(scope="module")
def results(full_results):
    return read_results(full_results)


@pytest.fixture(scope="module")
def index(results):
    return ResultIndex(results)


def get_delay_result(results):
    return next(result for result in results if (result.spec, result.model) == ("delay", "tiny"))


@pytest.mark.parametrize(
    ("function", "keywords", "title"),
    [
        (plot.context_curve, {}, "rsa_lag by context"),
        (plot.segment_scores, {}, "rsa_lag by segment"),
        (plot.region_scores, {"spec": "encoding-regions"}, "gain by region"),
        (plot.region_heatmap, {"spec": "regions"}, "rsa_lag by region and subject"),
        (plot.brain_map, {"spec": "regions"}, "rsa_lag on the brain"),
        (plot.layer_curve, {}, "rsa_lag by layer"),
        (plot.probe_curve, {}, "Explained variance by delay"),
        (plot.encoding_curve, {}, "gain by layer"),
        (plot.stability_heatmap, {"spec": "stability"}, "Every layer and context against*"),
        (plot.context_sensitivity, {"spec": "stability"}, "Context sensitivity"),
        (plot.sensitivity_change, {"spec": "stability"}, "Change in context sensitivity"),
        (plot.first_to_last, {"spec": "stability"}, "First layer against last"),
        (plot.variant_curve, {}, "Variants against the original"),
        (plot.similarity_curve, {}, "Similarity to other spaces"),
        (plot.layer_heatmap, {}, "Layer by layer against*"),
        (plot.baseline_differences, {}, "Against the baselines"),
        (plot.leaderboard, {"model": None}, "Intervals on*"),
        (plot.size_scatter, {"model": None}, "Score against size"),
        (plot.control_differences, {"model": None}, "Against the best control"),
        (plot.paired_differences, {"model": None}, "Paired differences"),
        (plot.model_similarity, {"model": None}, "RSA between models"),
        (plot.delay_comparison, {"model": None}, "rsa_lag by delay"),
        (plot.subject_similarity, {"model": None}, "Between subjects"),
        (plot.region_similarity, {"model": None}, "Between regions"),
        (plot.reliability_map, {"model": None}, "rsa_lag ceiling on the brain"),
        (plot.figure, {"title": "r by layer"}, "r by layer"),
    ],
)
def test_function_draws_its_figure(function, keywords, title, full_results, results, index):
    ax, titles, find_figure = Figure().add_subplot(), [], figure_lookup.find_figure

    def record_figure(*arguments, **options):
        titles.append((figure := find_figure(*arguments, **options)).title)
        return figure

    with patch.multiple(
        figure_lookup,
        find_figure=record_figure,
        read_results=lambda _: results,
        ResultIndex=lambda *_: index,
    ):
        assert function(full_results, ax=ax, **{"model": "tiny"} | keywords) is ax
    assert fnmatch(titles[0], title)
    assert ax.has_data()
    assert "simulated" in ax.get_title("left")


def test_delay_curve_shows_means(results, tmp_path):
    result = get_delay_result(results)
    ax = plot.delay_curve(write_results(tmp_path, result), ax=Figure().add_subplot())
    means = tabulate_means(result, "rsa_lag", ["layer", "delay_s"])
    expected = means[means["layer"] == "L1"][["delay_s", "value"]].to_numpy(float)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), expected)
    assert [text.get_text() for text in ax.get_legend().texts] == ["emb", "L0", "L1"]


def test_band_is_interval_of_model(full_results, results):
    (result,) = (r for r in results if (r.spec, r.model) == ("encoding-regions", "tiny"))
    (band,) = plot.encoding_curve(full_results, "tiny", ax=Figure().add_subplot()).collections
    ends = tabulate_means(result, "gain", ["layer"], region="all")[["low", "high"]]
    np.testing.assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), np.unique(ends))


def test_default_figure_keeps_layout_at_any_resolution(overall_results):
    ax = plot.dataset_scores(overall_results[0], "mine")
    plt.close(ax.figure)
    boxes = []
    for dpi in (72, 300):
        ax.figure.set_dpi(dpi)
        ax.figure.savefig(io.BytesIO(), format="png", dpi=dpi)
        boxes.append(ax.xaxis.label.get_window_extent().extents * 72 / dpi)
    np.testing.assert_allclose(*boxes, atol=3)
    assert [label.get_text() for label in ax.get_yticklabels()][-1] == "overall"


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        (plot.delay_curve, {}, "pass model=. The models there are: ../x"),
        (plot.delay_curve, {"model": "tinny"}, "no results of model 'tinny'. Did you mean 'tiny'?"),
        (plot.brain_map, {"model": "tiny"}, "Pass spec= as one of: "),
        (plot.probe_curve, {"model": HOSTILE_NAMES[1]}, "Run a spec of kind 'probe'"),
    ],
)
def test_unclear_request_names_choices(function, keywords, message, full_results):
    with pytest.raises(RestabenchError, match=re.escape(message)):
        function(full_results, **keywords)


def test_report_exports_pdf_and_png_on_request(results, tmp_path):
    results_directory = write_results(tmp_path / "out", get_delay_result(results))
    files = build_site(results_directory, tmp_path / "site").with_name("files")
    assert {path.suffix for path in files.iterdir()} == {".svg", ".csv", ".md", ".tex"}
    build_site(results_directory, tmp_path / "site", figure_formats=["pdf", "png"])
    (pdf,), (png,) = files.glob("*by-delay.pdf"), files.glob("*by-delay.png")
    assert pdf.read_bytes().startswith(b"%PDF")
    assert plt.imread(png).shape[1] == 380 * 300 // 72
