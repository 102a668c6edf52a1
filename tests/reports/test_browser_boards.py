"""One site with an overall board, opened from disk and over HTTP."""

import csv
from copy import deepcopy
from dataclasses import replace
from unittest.mock import patch
from xml.etree import ElementTree

import pytest
from support.reports import make_headline_result, make_stored_table, write_results
from support.server import serve

from restabench.ranking import references
from restabench.ranking.verdicts import build_ranking
from restabench.reports.site import build_site
from restabench.results.serialization import read_results

PHONE = {"width": 390, "height": 800}
ROWS = "table.board tr[data-name]:not([hidden])"
GET_FONT_SIZES = """texts => texts.map(text => {
    const {a, b} = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
})"""
FIND_CUT_CELLS = """cells => cells.filter(cell =>
    cell.getBoundingClientRect().right > cell.closest(".scroll").getBoundingClientRect().right + 1
).map(cell => cell.textContent)"""


@pytest.fixture(scope="module")
def site(full_results, overall_results, tmp_path_factory):
    directory = tmp_path_factory.mktemp("boards")
    # The study is ranked by `rsa_lag`, which has a noise ceiling.
    results = [
        replace(result, details=result.details | {"metric": "rsa_lag"})
        for result in read_results(full_results)
        if result.model == "tiny" or (result.spec == "headline" and result.model[0] != "<")
    ]
    # A fixed reference with the weights of the model, and a small p without a significant score.
    pair = next(r for r in read_results(full_results) if "tiny" in r.scope and r.other_model)
    provenance = deepcopy(pair.provenance)
    tiny = next(model for model in provenance["models"].values() if model["name"] == "tiny")
    provenance["models"] = {"model": tiny, "other": tiny | {"name": "hub/tiny"}}
    table = make_stored_table(0.001, noise=1e-3, p_value=0.017)
    write_results(
        directory / "out",
        *results,
        pair,
        replace(pair, model="tiny", other_model="hub/tiny", provenance=provenance),
        make_headline_result("unclear", table, simulated=True),
    )
    with patch.object(references, "get_reference_directory", return_value=overall_results[1]):
        return build_site([overall_results[0], directory / "out"], directory / "site").parent


@pytest.fixture(scope="module", params=["disk", "http"])
def site_url(request, site):
    if request.param == "disk":
        yield site.as_uri()
    else:
        with serve(site) as server:
            yield server.url


def get_visible_models(page):
    return page.locator(ROWS).evaluate_all("rows => rows.map(row => row.dataset.name)")


def save_download(page, link):
    url = page.url
    with page.expect_download() as download:
        link.click()
    assert page.url == url
    return download.value.suggested_filename, download.value.path().read_text()


def test_verdict_precedes_overall_board(page, site_url):
    page.goto(f"{site_url}/index.html")
    verdict = page.locator("h1 + .verdicts > ul").inner_text()
    assert verdict.startswith("mine: 90 (")
    assert "rank 2 of 4 (range 2 to 3). Not distinguishable from bert." in verdict
    assert "broken: FAILED in headline on alice2016: out of memory" in verdict
    assert page.locator("h2").first.inner_text() == "Overall"
    assert page.locator("table.board th.part").count() == 5
    assert get_visible_models(page)[:4] == ["gpt2", "mine", "bert", "weak"]
    ranks = page.locator(f"{ROWS} .rank").all_inner_texts()
    assert ranks == ["1", "2 (2 to 3)", "3 (2 to 3)", "4", "", ""]
    assert page.locator(ROWS).filter(has_text="reference").count() == 2
    assert "weak does not beat weak-untrained." in page.locator("main").inner_text()
    assert page.locator("dfn").all_inner_texts() == ["rsa_residual", "RSA"]


def test_filter_still_applies_after_back(page, site_url):
    page.goto(f"{site_url}/index.html")
    page.get_by_label("Filter by name").fill("e")
    page.get_by_label("References", exact=True).uncheck()
    page.get_by_label("Untrained twins").uncheck()
    page.locator("table.board").get_by_role("link", name="mine").click()
    page.wait_for_url("**/model-mine.html")
    page.go_back()
    page.get_by_text("3 of 6 rows").wait_for(timeout=10_000)
    assert page.get_by_label("Filter by name").input_value() == "e"
    assert get_visible_models(page) == ["mine", "weak", "white-noise"]


def test_each_format_saves_its_file(page, site, site_url):
    page.goto(f"{site_url}/index.html")
    links = page.locator("a[download]")
    # The four of the board, and the SVG of a figure that is displayed.
    assert links.all_inner_texts()[:5] == ["CSV", "Markdown", "LaTeX", "SVG", "SVG"]
    for index in range(5):
        name, actual = save_download(page, links.nth(index))
        expected = (site / "files" / name).read_text()
        if name.endswith(".svg"):
            actual, expected = map(ElementTree.canonicalize, (actual, expected))
        assert actual == expected


def test_export_has_ties_and_size(page, site_url):
    page.goto(f"{site_url}/index.html")
    _, text = save_download(page, page.get_by_label("Ranking on overall, as CSV"))
    rows = {row["Model"]: row for row in csv.DictReader(text.splitlines())}
    actual = [rows["bert"][name] for name in ("Rank range", "Tied with", "Parameters", "Reference")]
    assert actual == ["2 to 3", "mine", "89000000", "yes"]
    assert rows["white-noise"]["Rank"] == ""


def test_phone_shows_whole_cells_names_and_legible_figures(page, site, site_url):
    page.set_viewport_size(PHONE)
    (study_page,) = site.glob("dataset-*my*.html")
    for name in ("index.html", study_page.name, "model-tiny.html"):
        page.goto(f"{site_url}/{name}")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        assert min(page.locator(".panel svg text").evaluate_all(GET_FONT_SIZES)) >= 10
        cells = page.locator('.board td, .board th, [aria-label="Headline scores"] td')
        assert cells.count() > 0
        assert cells.evaluate_all(FIND_CUT_CELLS) == []

    page.goto(f"{site_url}/model-mine.html")
    table = page.get_by_role("group", name="Scores by dataset")
    assert table.evaluate("element => (element.scrollLeft = 1000, element.scrollLeft)") > 0
    assert table.get_by_text("alice2016").bounding_box()["x"] >= 0


def test_significance_has_one_explained_verdict(page, site_url):
    page.goto(f"{site_url}/model-unclear.html")
    tile = page.locator(".tiles div").filter(has_text="Significant")
    assert tile.locator("dd").inner_text().split("\n") == ["no", "the interval includes\u00a00"]
    table = page.locator(".panel").filter(has_text="0.017")
    assert "p does not decide that" in table.inner_text()


def test_only_significant_models_have_ceiling_share(page, site, site_url):
    (study_page,) = site.glob("dataset-*my*.html")
    page.goto(f"{site_url}/{study_page.name}")
    shares = '[data-role="{}"] [data-label="Of ceiling"]'
    assert page.locator(shares.format("model")).first.inner_text().endswith("%")
    assert set(page.locator(shares.format("control")).all_inner_texts()) == {""}


def test_model_is_not_compared_with_itself(page, site_url):
    page.goto(f"{site_url}/model-tiny.html")
    assert page.get_by_role("group", name="Similarity to other spaces").count() == 1
    assert "hub/tiny" not in page.locator("main").text_content()


def test_picker_matches_paired_differences(page, site_url, overall_results):
    user_results = read_results(overall_results[0])
    with patch.object(references, "get_reference_directory", return_value=overall_results[1]):
        (board,) = build_ranking(user_results, reference=True).indices
    page.goto(f"{site_url}/index.html")
    for first, second, conclusion in [
        ("mine", "bert", "Not distinguishable"),
        ("white-noise", "gpt2", "gpt2 is higher"),
        ("bert", "weak-untrained", "bert is higher"),
    ]:
        page.get_by_label("First model").select_option(first)
        page.get_by_label("Second model").select_option(second)
        texts = page.locator(".picker tbody tr").first.locator("td").all_inner_texts()
        actual = " ".join(" ".join(texts).split()).replace("\N{MINUS SIGN}", "-")
        difference = "{:.1f} ({:.1f} to {:.1f})".format(*board.get_row(first).differences[second])
        assert actual == f"overall, index {difference} {conclusion}"
        assert page.locator(".picker tbody tr").count() == 6
    page.get_by_label("Second model").select_option("bert")
    assert page.locator(".picker [role=status]").inner_text() == "Choose two different models."
