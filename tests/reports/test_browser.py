from pathlib import Path
from urllib.parse import urldefrag, urlparse
from urllib.request import url2pathname

import pytest
from support.reports import HOSTILE_NAMES

VISIBLE_ROWS = "table.board tr[data-name]:not([hidden])"
PHONE_WIDTH = 360
FIND_CLIPPED_TEXTS = """texts => texts.filter(text => {
    const box = text.getBoundingClientRect(), svg = text.ownerSVGElement.getBoundingClientRect();
    return box.left < svg.left - 1 || box.right > svg.right + 1
        || box.top < svg.top - 1 || box.bottom > svg.bottom + 1;
}).map(text => text.textContent)"""


def get_visible_models(page):
    return page.locator(VISIBLE_ROWS).evaluate_all("rows => rows.map(row => row.dataset.name)")


def test_links_resolve_and_pages_fit_phone(page, full_site):
    page.set_viewport_size({"width": PHONE_WIDTH, "height": 740})
    ids_by_url, links, pending_urls = {}, set(), [(full_site / "index.html").as_uri()]
    while pending_urls:
        if (url := pending_urls.pop()) in ids_by_url:
            continue
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH, url
        ids = page.locator("[id]").evaluate_all("elements => elements.map(element => element.id)")
        assert len(set(ids)) == len(ids)
        ids_by_url[url] = ids
        page_links = set(map(urldefrag, page.evaluate("[...document.links].map(a => a.href)")))
        page_links = {link for link in page_links if link.url.startswith("file:")}
        pending_urls += [link.url for link in page_links if link.url.endswith(".html")]
        links |= page_links
    anchors = [link for link in links if link.fragment]
    assert anchors
    assert [link for link in anchors if link.fragment not in ids_by_url[link.url]] == []
    linked_paths = {Path(url2pathname(urlparse(link.url).path)) for link in links}
    assert linked_paths == {path for path in full_site.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("file_name", ["index.html", "compare.html", "model-tiny.html"])
def test_figure_text_is_not_clipped(page, full_site, file_name):
    page.goto((full_site / file_name).as_uri())
    texts = page.locator(".panel svg text")
    assert texts.count() > 20
    assert texts.evaluate_all(FIND_CLIPPED_TEXTS) == []


def test_leaderboard_sorts_by_mouse_and_keyboard(page, full_site):
    page.goto((full_site / "index.html").as_uri())
    descending, table = get_visible_models(page), page.locator("table.board")
    assert descending[0] == HOSTILE_NAMES[0]
    table.get_by_role("button", name="rsa_residual").click()
    # The five trained models and the baselines are sorted separately.
    assert get_visible_models(page) == descending[:5][::-1] + descending[5:][::-1]

    table.get_by_role("button", name="Model").focus()
    page.keyboard.press("Enter")
    assert get_visible_models(page)[4:6] == ["tiny", "position"]
    assert table.locator("[aria-sort]").all_inner_texts() == ["Model"]
    for _ in range(2):  # rows without a size are last in both directions
        table.get_by_role("button", name="Size").click()
        assert get_visible_models(page)[::5] == ["tiny", "tiny-untrained"]


def test_negative_numbers_sort_numerically(page, full_site):
    page.goto((full_site / "model-tiny.html").as_uri())
    table = page.get_by_role("group", name="Each measure beside the controls")
    table.get_by_role("button", name="rsa_lag").click()
    texts = table.locator("tbody td:nth-child(2)").all_inner_texts()
    values = [float(text.split()[0].replace("\N{MINUS SIGN}", "-")) for text in texts]
    assert min(values) < 0
    assert values == sorted(values, reverse=True)


def test_leaderboard_filters_by_name_and_role(page, full_site):
    page.goto((full_site / "index.html").as_uri())
    page.get_by_label("Controls", exact=True).uncheck()
    assert set(get_visible_models(page)) == {*HOSTILE_NAMES, "tiny", "tiny-untrained"}
    page.get_by_label("Filter by name").fill("TINY")
    assert set(get_visible_models(page)) == {"tiny", "tiny-untrained"}
    page.get_by_label("Untrained twins").focus()
    page.keyboard.press("Space")
    assert get_visible_models(page) == ["tiny"]
    assert page.locator(".filters output").inner_text() == "1 of 10 rows"


@pytest.mark.parametrize("name", HOSTILE_NAMES)
def test_hostile_name_links_to_its_page_as_text(page, full_site, name):
    page.goto((full_site / "index.html").as_uri())
    page.locator("table.board").get_by_role("link", name=name, exact=True).click()
    page.wait_for_load_state()
    assert page.locator("h1").inner_text() == name
    assert page.locator("script").count() == 1
    regions = page.get_by_role("group", name="rsa_lag by region and subject")
    assert name in regions.locator("text").all_text_contents()


def test_leaderboard_works_without_javascript(browser, full_site):
    page = browser.new_page(java_script_enabled=False)
    page.goto((full_site / "index.html").as_uri())
    assert page.locator(VISIBLE_ROWS).count() == 10
    assert page.locator(".panel svg").first.is_visible()
    assert page.locator(".filters").is_hidden()  # they need the script
    page.locator("table.board summary").last.click()
    assert page.locator("table.board details p").last.is_visible()
    page.close()
