import csv
import html
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from support.reports import (
    HOSTILE_NAMES,
    limit_permutations,
    make_headline_result,
    make_stored_table,
    run_specs,
    write_planted_study,
    write_results,
    write_vectors_card,
    write_yaml,
)

import restabench
from restabench.cli import main
from restabench.registries.kinds import KINDS, Kind
from restabench.registries.lazy import import_object
from restabench.reports.site import build_site
from restabench.results.serialization import read_results


def get_panel_titles(page):
    return re.findall("<figcaption><b>(.*?)</b>", page.read_text())


def read_csv_download(site, pattern):
    (path,) = (site / "files").glob(pattern)
    return list(csv.DictReader(path.read_text().splitlines()))


def find_delay_result(results_directory):
    results = read_results(results_directory)
    return next(result for result in results if (result.spec, result.model) == ("delay", "tiny"))


def test_pages_have_every_figure_of_paper(full_site):
    assert {
        "Every layer and context against every other",
        "Context sensitivity",
        "Change in context sensitivity",
        "First layer against last",
        "Variants against the original",
        "Similarity to other spaces",
        "rsa_lag by delay",
        "rsa_lag by context",
        "rsa_lag by segment",
        "rsa_lag by region and subject",
        "rsa_lag on the brain",
        "Explained variance by delay",
        "gain by layer",
    } <= set(get_panel_titles(full_site / "model-tiny.html"))
    comparison_titles = get_panel_titles(full_site / "compare.html")
    assert comparison_titles == ["Paired differences", "RSA between models", "rsa_lag by delay"]
    (dataset_page,) = full_site.glob("dataset-*.html")
    assert {"Reliability by region", "Between subjects"} <= set(get_panel_titles(dataset_page))
    assert "CC0" in dataset_page.read_text()


def test_figure_data_match_stored_scores(full_results, full_site):
    scores = restabench.load_scores(full_results).query("spec == 'delay' and metric == 'rsa_lag'")
    rows = read_csv_download(full_site, "model-tiny--*-delay-rsa-lag-by-delay.csv")
    assert len(rows) == 6
    for row in rows:
        delay_scores = scores[scores["delay_s"] == float(row["delay_s"])]
        means = delay_scores.groupby(["model", "layer"])["value"].mean()
        assert float(row["L1"]) == pytest.approx(means["tiny", "L1"], abs=1e-6)
        assert float(row["word-rate"]) == pytest.approx(means["word-rate", "L0"], abs=1e-6)


def test_exports_and_tables_have_intervals(full_site):
    rows = read_csv_download(full_site, "model-tiny--*-gain-by-layer.csv")
    assert len(rows) == 3
    for row in rows:
        for name in ("tiny", "white-noise"):
            assert float(row[f"{name} 95% low"]) < float(row[name]) < float(row[f"{name} 95% high"])
    (row, *_) = read_csv_download(full_site, "model-tiny--*-headline-scores.csv")
    ends = f"({float(row['95% low']):.4f} to {float(row['95% high']):.4f})"
    assert ends.replace("-", "\N{MINUS SIGN}") in (full_site / "model-tiny.html").read_text()


def test_downloads_are_valid_and_marked_simulated(full_site):
    paths = list((full_site / "files").iterdir())
    assert {path.suffix for path in paths} == {".svg", ".csv", ".md", ".tex"}
    for path in paths:
        text = path.read_text()
        assert "simulated" in text, path.name
        assert re.fullmatch(r"[a-z0-9][a-z0-9_-]*", path.stem)
        if path.suffix == ".svg":
            tags = {element.tag for element in ElementTree.fromstring(text).iter()}
            assert not [tag for tag in tags if "script" in tag]
            without_images = re.sub(r'base64,[^"]*', "", text)
            assert not re.search(r"\b(nan|inf|None)\b", without_images), path.name
        elif path.suffix == ".csv":
            cells = [cell for row in csv.reader(text.splitlines()) for cell in row]
            assert not [cell for cell in cells if cell.startswith("=")], path.name
        else:
            assert not re.search(r"<|a_b", text), path.name


def test_hostile_names_are_escaped_and_stay_inside_site(full_site):
    assert [path.name for path in full_site.parent.iterdir()] == ["site"]
    pages = list(full_site.glob("*.html"))
    assert len(pages) == 13
    for page in pages:
        assert re.fullmatch(r"[a-z0-9_-]+\.html", page.name)
        assert not re.search("<script>alert|<b>my|a_b&c", page.read_text())
    models = {row["Model"] for row in read_csv_download(full_site, "index--ranking*.csv")}
    assert {"'=1+1", *HOSTILE_NAMES} - models == {"=1+1"}


@pytest.mark.parametrize("has_cached_figures", [False, True])
def test_report_imports_no_torch_and_matplotlib_only_to_draw(
    has_cached_figures, full_results, full_site, tmp_path, monkeypatch
):
    results_directory = full_results
    if not has_cached_figures:
        monkeypatch.setenv("RESTABENCH_CACHE", str(tmp_path / "cache"))
        results_directory = write_results(tmp_path / "out", find_delay_result(full_results))
    code = "import sys; from restabench.cli import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "report", results_directory, "--site", tmp_path]
    index_path, module_names = subprocess.check_output(command, text=True).splitlines()
    assert index_path == str(tmp_path / "index.html")
    heavy_modules = {"torch", "transformers", "matplotlib"} & set(module_names.split())
    assert heavy_modules == (set() if has_cached_figures else {"matplotlib"})


def test_footer_commands_reproduce_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset, features = write_planted_study(tmp_path / "my study")
    card = write_vectors_card(tmp_path / "it's.yaml", "custom", features, 1)
    results_directory = run_specs(["delay"], [card], dataset, tmp_path / "out")
    page = build_site(results_directory, tmp_path / "a/b").with_name("model-custom.html")
    original = page.read_text()
    assert str(tmp_path) not in original
    for directory in ("out", "a"):
        shutil.rmtree(directory)
    commands = html.unescape(re.search("<code>(.*?)</code></pre>", original, re.DOTALL)[1])
    for command in commands.splitlines():
        assert main(shlex.split(command)[1:]) == 0
    assert page.read_text().split("<footer")[0] == original.split("<footer")[0]


def test_each_spec_alone_gives_panels(full_results, tmp_path):
    results = [result for result in read_results(full_results) if result.model in ("tiny", None)]
    specs = {result.spec for result in results}
    assert len(specs) == 13
    for spec in specs:
        spec_results = [result for result in results if result.spec == spec]
        directory = write_results(tmp_path / spec, *spec_results)
        pages = build_site(directory, directory / "site").parent.glob("[md]*.html")
        assert any(map(get_panel_titles, pages)), spec


@pytest.mark.parametrize(
    ("column_count", "ranking_metrics"), [(0, []), (1, ["rsa_residual"]), (4, ["rsa_residual"])]
)
def test_trials_give_pages_for_any_column_count(column_count, ranking_metrics, tmp_path):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((80, 4))
    texts = ["go " * rng.integers(2, 9) for _ in range(80)]
    (tmp_path / "rows.tsv").write_text("\n".join(["text", *texts]))
    run = {"name": "rows", "words": "rows.tsv"}
    if column_count:
        noise = rng.standard_normal((80, column_count))
        np.save(tmp_path / "s1.npy", features[:, :column_count] + noise)
        run["responses"] = "{subject}.npy"
    dataset = write_yaml(tmp_path / "card.yaml", name="rows", kind="trials", runs=[run])
    cards = [
        write_vectors_card(tmp_path / f"m{level}.yaml", f"m{level}", features, level)
        for level in (1, 2)
    ]
    specs = ["describe", "stability", "headline", "delay", "probe", "encoding", "brainscore-linear"]
    with limit_permutations():
        index = build_site(run_specs(specs, cards, dataset, tmp_path / "out"), tmp_path / "site")
    page = index.with_name("model-m1.html")
    assert "Context sensitivity" in get_panel_titles(page)
    assert ("Scores of brainscore-linear" in get_panel_titles(page)) == bool(column_count)
    assert not re.search(r"\b(None|nan)\b|delay \d", re.sub(r'base64,[^"]*', "", page.read_text()))
    assert re.findall("Ranked by <b>(.*?)</b>", index.read_text()) == ranking_metrics


@pytest.mark.parametrize("name", KINDS)
def test_presentation_references_resolve(name):
    kind = KINDS[name]
    references = [kind.panels, kind.comparison, kind.terminal_table, kind.standalone_pages]
    functions = [import_object(reference) for reference in references if reference]
    assert all(map(callable, functions))
    assert bool(functions) == (name != "headline")


@pytest.mark.parametrize("is_registered", [False, True])
def test_kind_without_panels_gets_table(is_registered, full_results, tmp_path, monkeypatch):
    if is_registered:
        monkeypatch.setitem(KINDS, "novel", Kind("package:Spec", "package:analyse"))
    result = find_delay_result(full_results)
    result = replace(result, provenance=result.provenance | {"spec": {"kind": "novel"}})
    site = build_site(write_results(tmp_path, result), tmp_path / "site").parent
    assert get_panel_titles(site / "model-tiny.html") == ["Scores of delay"]
    scores = restabench.load_scores(tmp_path).query("metric == 'rsa_lag'")
    expected = scores.groupby(["layer", "delay_s"])["value"].mean().to_dict()
    rows = read_csv_download(site, "*scores-of-delay.csv")
    actual = {(row["layer"], float(row["delay_s"])): float(row["rsa_lag"]) for row in rows}
    assert actual == pytest.approx(expected, abs=1e-6)


def test_undefined_scores_show_reason(full_results, tmp_path):
    result = find_delay_result(full_results)
    block = result.scores[0]
    block = block | {"values": [None] * len(block["values"]), "reasons": {"it is flat": [0]}}
    write_results(tmp_path, replace(result, scores=[block]))
    page = build_site(tmp_path, tmp_path / "site").with_name("model-tiny.html")
    assert get_panel_titles(page) == []
    assert "No score could be computed: it is flat." in page.read_text()


def test_stale_results_are_listed_with_reason(tmp_path):
    stale = make_headline_result("old", make_stored_table(0.1), hash="b")
    current = make_headline_result("new", make_stored_table(0.1), day=2)
    index = build_site(write_results(tmp_path, stale, current), tmp_path / "site")
    assert re.findall('data-name="(.*?)"', index.read_text()) == ["new"]
    for name in ("index.html", "model-old.html", "dataset-study.html"):
        assert "another version of the dataset" in index.with_name(name).read_text()


def test_earlier_method_is_marked_in_downloads_with_command(full_results, tmp_path):
    result = find_delay_result(full_results)
    result = replace(result, provenance=result.provenance | {"method_version": 1})
    site = build_site(write_results(tmp_path / "out", result), tmp_path / "site").parent
    for page in site.glob("*.html"):
        notice = re.search('class="notice stale">(.*?)</div>', page.read_text(), re.DOTALL)[1]
        assert re.search(r"method version 1.*restabench run delay .* --out out", notice, re.DOTALL)
    assert {"stale" in path.read_text() for path in (site / "files").iterdir()} == {True}


@pytest.mark.parametrize("is_approximate", [False, True])
def test_brain_map_labels_approximate_positions(is_approximate, full_results, tmp_path):
    results = read_results(full_results)
    result = next(
        result for result in results if (result.spec, result.model) == ("regions", "tiny")
    )
    result = replace(result, details=result.details | {"positions_approximate": is_approximate})
    site = build_site(write_results(tmp_path, result), tmp_path / "site").parent
    paths = [site / "model-tiny.html", *site.glob("files/*on-the-brain*")]
    assert ["approximate" in path.read_text() for path in paths] == [is_approximate] * 3


def test_stale_standalone_page_is_marked(tmp_path, monkeypatch):
    kind = Kind("", "", standalone_pages="support.boards:build_empty_pages")
    monkeypatch.setitem(KINDS, "novel", kind)
    result = make_headline_result("old", None, spec="novel", method_version=1)
    result.provenance["spec"] = {"kind": "novel"}
    index = build_site(write_results(tmp_path, result), tmp_path / "site")
    assert "<b>Stale:</b> scored by method version 1" in index.with_name("old.html").read_text()
    assert re.search('old.html">old</a> <span[^>]*>stale<', index.read_text())
