"""These tests open the page of `--format html` in Chromium, which must be installed."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from made_results import REPEATS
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


def show(page, folder, results):
    html = choose("html", None)
    (folder / "hits.html").write_text(html.head + "".join(map(html.render, results)) + html.tail)
    page.goto((folder / "hits.html").as_uri())


def test_the_table_sorts_and_alignments_unfold(page, tmp_path, database, local, queries):
    run("search", QUERIES, database.folder, "--format", "html", "-o", tmp_path / "hits.html")
    (result,) = local.pipeline.search(queries[2:3], "examples")
    page.goto((tmp_path / "hits.html").as_uri())
    page.get_by_role("link", name=queries[2].id).click()
    page.get_by_role("heading", name=queries[2].id).wait_for()
    assert column(page, 1) == [hit.header for hit in result.hits]
    assert page.locator("#map div").count() == sum(len(hit.hsps) for hit in result.hits)

    page.locator("tr.hit").first.click()
    lines = [line.split() for line in page.locator("pre.alignment").first.text_content().splitlines()]
    best = result.hits[0]
    best_sequence = next(target.sequence for target in database if target.header == best.header)
    assert "".join(line[2] for line in lines if line[:1] == ["Target"]) == best.alignment.target_row(best_sequence)
    assert int([line[3] for line in lines if line[:1] == ["Query"]][-1]) == best.alignment.query_end

    for downwards in (True, False):
        page.get_by_role("button", name="Length").click()
        assert list(map(int, column(page, 8))) == sorted((hit.length for hit in result.hits), reverse=downwards)


def test_each_alignment_is_in_the_map_and_under_its_target(page, tmp_path):
    show(page, tmp_path, [REPEATS])
    assert (column(page, 1), column(page, 6), column(page, 7)) == (
        ["t repeats", "u lead"],
        ["1\u20138", "3\u20136"],
        ["7\u201314", "1\u20134"],
    )
    bars = page.locator("#map div")
    assert [bar.get_attribute("title").split()[0] for bar in bars.all()] == [
        "1\u20138",
        "11\u201318",
        "7\u201311",
        "3\u20136",
    ]

    bars.nth(1).click()
    assert page.locator("h2").all_text_contents()[1:] == [
        "Alignment 2 of 3: E-value 1.0e-5 (significant), same fold 100%, identity 88%",
        "Alignment 3 of 3: E-value 5.0e-3 (significant), same fold 100%, identity 80%",
    ]
    last_lines = page.locator("pre.alignment").last.text_content().splitlines()
    assert last_lines == ["Query      7 GHWCM 11", "             GH CM", "Target     1 GH-CM 4"]


def test_a_hit_just_over_the_threshold_is_uncertain(page, tmp_path):
    hits = [REPEATS.hits[1]._replace(evalue=evalue, probability=0.9999) for evalue in (1e-9, 0.01, 0.010001)]
    show(page, tmp_path, [REPEATS._replace(hits=hits)])
    verdicts = [bar.get_attribute("class") for bar in page.locator("#map div").all()]
    assert verdicts == ["significant", "significant", "uncertain"]
    assert column(page, 3) == ["100%", "100%", "99%"]
    assert page.locator(".key").all_text_contents() == ["significant: E ≤ 0.01", "uncertain: a lead"]


def test_a_large_page_shows_one_query_at_a_time_and_headers_stay_text(page, tmp_path):
    hits = [hit._replace(header=MARKUP) for hit in REPEATS.hits * 150]
    show(page, tmp_path, (Result(Record(f"{number}{MARKUP}", REPEATS.query.sequence), hits) for number in range(100)))
    page.get_by_role("searchbox").fill("99")
    page.get_by_role("link").click()
    page.get_by_role("heading", name="99").wait_for()
    page.locator("#map div").first.click()
    assert (page.locator("h1").text_content(), column(page, 1)) == (f"99{MARKUP}", [MARKUP] * 300)
    assert page.locator("pre").first.text_content() == MARKUP
    assert (page.locator("img").count(), page.title()) == (0, "plmsearch results")


def test_the_page_of_an_empty_query_file_says_so(page, tmp_path, database):
    (tmp_path / "empty.fa").touch()
    run("search", tmp_path / "empty.fa", database.folder, "--format", "html", "-o", tmp_path / "hits.html")
    page.goto((tmp_path / "hits.html").as_uri())
    assert page.locator("h1").text_content() == "There were no queries."
