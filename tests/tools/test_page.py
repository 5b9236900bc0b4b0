"""These tests open the page of `--format html` in Chromium, which must be installed."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from plmsearch.hits import Result
from plmsearch.proteins.records import Record
from plmsearch_gateway.formats import choose
from support import QUERIES, run

FLAGS = [
    "--no-first-run",
    *(f"--disable-{part}" for part in ("gpu", "quic", "background-networking", "component-update", "sync")),
]
MARKUP = "</script><img src=x onerror=\"document.title='broken'\"><!-- é $SIGNIFICANT"


@pytest.fixture
def page():
    """Return a browser tab. The test fails if a script in it fails, or if it asks the network for anything."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        tab = browser.new_page()
        trouble = []
        tab.on("pageerror", trouble.append)
        tab.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
        yield tab
        assert not trouble


def column(page, number):
    return page.locator(f"tr.hit td:nth-child({number})").all_text_contents()


def test_the_table_sorts_and_alignments_unfold(page, tmp_path, database, local, queries):
    run("search", QUERIES, database.folder, "--format", "html", "-o", tmp_path / "hits.html")
    (result,) = local.pipeline.search(queries[2:3], "examples")
    page.goto((tmp_path / "hits.html").as_uri())
    page.get_by_role("link", name=queries[2].id).click()
    page.get_by_role("heading", name=queries[2].id).wait_for()
    assert column(page, 1) == [hit.header for hit in result.hits]
    assert page.locator("#map div").count() == len(result.hits)

    page.locator("tr.hit").first.click()
    lines = [line.split() for line in page.locator("pre").text_content().splitlines()]
    best = result.hits[0]
    best_sequence = next(target.sequence for target in database if target.header == best.header)
    assert "".join(line[2] for line in lines if line[:1] == ["Target"]) == best.alignment.target_row(best_sequence)
    assert int([line[3] for line in lines if line[:1] == ["Query"]][-1]) == best.alignment.query_end

    for downwards in (True, False):
        page.get_by_role("button", name="Length").click()
        assert list(map(int, column(page, 8))) == sorted((hit.length for hit in result.hits), reverse=downwards)


def test_a_large_page_shows_one_query_at_a_time_and_headers_stay_text(page, tmp_path, local, queries):
    (result,) = local.pipeline.search(queries[3:], "examples", sequences=True)
    hits = [hit._replace(header=MARKUP) for hit in (result.hits * 300)[:300]]
    html = choose("html", None)
    results = (Result(Record(f"{number}{MARKUP}", result.query.sequence), hits) for number in range(100))
    (tmp_path / "hits.html").write_text(html.head + "".join(map(html.render, results)) + html.tail)
    page.goto((tmp_path / "hits.html").as_uri())
    page.get_by_role("searchbox").fill("99")
    page.get_by_role("link").click()
    page.get_by_role("heading", name="99").wait_for()
    page.locator("#map div").first.click()
    assert (page.locator("h1").text_content(), column(page, 1)) == (f"99{MARKUP}", [MARKUP] * 300)
    assert page.locator("pre").text_content().startswith(MARKUP)
    assert (page.locator("img").count(), page.title()) == (0, "plmsearch results")


def test_the_page_of_an_empty_query_file_says_so(page, tmp_path, database):
    (tmp_path / "empty.fa").touch()
    run("search", tmp_path / "empty.fa", database.folder, "--format", "html", "-o", tmp_path / "hits.html")
    page.goto((tmp_path / "hits.html").as_uri())
    assert page.locator("h1").text_content() == "There were no queries."
