"""The HTML report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from conformance_kit.reports import html
from conformance_kit.reports.drawings import MAX_LANES, MAX_TRACKS, Diagram, timeline
from tests.reports.samples import message, outcome, report, report_saying, tell

TRANSCRIPT = [
    message(1),
    message(2, "shim", "kit"),
    message(9, "kit", "gateway", '{"params":{"method":"view/url"}}'),
]
OUTCOMES = [
    outcome("session.opens", duration_ms=400),
    outcome("delivery.once", "failed", "two copies " + "x" * 300, started_ms=100, duration_ms=500),
    outcome("delivery.retry", "skipped", "no faults", started_ms=400, duration_ms=100),
    outcome("odd id/é%", "expected-failure", started_ms=600, duration_ms=400),
]


# One test uses the browser, so that pytest-xdist starts only one.
def test_in_chromium(tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, complaints, requests = browser.new_page(), [], []
        page.on("console", lambda entry: complaints.append(entry.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))

        def show(name, *story):
            tell(html.listener(tmp_path / name), *story)
            page.goto((tmp_path / name).as_uri())

        show("run.html", report(OUTCOMES, caveats=["on the stand-in"]), TRANSCRIPT, ["a log line"])
        check_first_view(page)
        check_diagram(page)
        check_filters_and_links(page)
        check_schemes_and_widths(page)

        show("merge.html", report(OUTCOMES))
        assert page.locator(".scenario[open] .message").count() == 2
        assert page.locator(".scenario.passed .diagram").count() == 0

        attack = '"><img src=x onerror=alert(1)></pre></title><script>alert(1)</script>'
        show("hostile.html", report_saying(attack))
        assert page.inner_text(".scenario[open] .observed") == attack
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
        assert complaints == [] and len(requests) == 3

        page.evaluate(
            """() => {
              const script = document.createElement("script");
              script.textContent = "document.title = 'ran'";
              document.body.append(script);
            }"""
        )
        assert page.title() != "ran"


def visible(page):
    return page.locator(".scenario:visible .id").all_text_contents()


def check_first_view(page):
    assert page.inner_text("h1") == "Not conformant"
    assert "stand-in" in page.inner_text("header")
    assert visible(page) == [item.id for item in OUTCOMES]
    assert page.locator(".scenario[open] .id").all_text_contents() == ["delivery.once"]


def check_diagram(page):
    scenario = page.locator(".scenario[open]")
    assert scenario.locator(".lanes b").all_inner_texts() == ["kit", "shim", "gateway"]
    rows = scenario.locator(".diagram > *").evaluate_all("rows => rows.map((row) => row.classList[0])")
    assert rows == ["lanes", "message", "message", "mark", "gap", "message"]
    assert "a-check" in scenario.locator(".mark").inner_text()

    kit, _, gateway = (lane.bounding_box() for lane in scenario.locator(".lanes b").all())
    last = scenario.locator(".arrow").last
    arrow = last.bounding_box()
    assert arrow["x"] == pytest.approx(kit["x"] + kit["width"] / 2, abs=2)
    assert arrow["x"] + arrow["width"] == pytest.approx(gateway["x"] + gateway["width"] / 2, abs=2)
    assert last.inner_text().endswith(": view/url")
    last.click()
    assert TRANSCRIPT[-1].text in scenario.locator(".message[open] pre").inner_text()

    diagram, stderr = (box.bounding_box() for box in scenario.locator(".scroll").all())
    assert stderr["y"] == diagram["y"] and stderr["x"] > diagram["x"] + diagram["width"]


def check_filters_and_links(page):
    page.fill("input", "RULE deliv")
    assert visible(page) == ["delivery.once"]
    page.fill("input", "deliv")
    page.click("button.skipped")
    assert visible(page) == ["delivery.retry"]
    page.click("button.passed")
    assert visible(page) == [] and page.is_visible("#nothing")
    page.click("rect.expected-failure")
    assert len(visible(page)) == 4
    assert page.locator(".scenario[open] .id").all_text_contents() == ["delivery.once", "odd id/é%"]


def check_schemes_and_widths(page):
    def brightness(property):
        colour = page.evaluate(f"getComputedStyle(document.body).{property}")
        return sum(map(int, colour[4:-1].split(",")))

    assert brightness("backgroundColor") > 700 > 150 > brightness("color")
    page.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < 150 < 600 < brightness("color")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("status", ["passed", "failed"])
def test_thousands_of_talkative_scenarios_make_a_bounded_page(tmp_path, status):
    transcript = [message(number, text="x" * 2000) for number in range(1, 21)]
    outcomes = [outcome(f"s{n}", status, "y" * 500, started_ms=n, duration_ms=3) for n in range(5000)]
    tell(html.listener(tmp_path / "page"), report([*outcomes, outcome("late", "failed")]), transcript)
    page = (tmp_path / "page").read_text()
    assert len(page) < 8_000_000 and page.count('class="scenario ') == 5001
    assert "left out, to keep this page small" in page
    if status == "passed":
        assert page.partition('id="s-late"')[2].count('class="message"') == 20


def test_scenarios_that_overlap_get_tracks_of_their_own():
    drawn = timeline([*OUTCOMES, outcome("unrun", "skipped", runs=0)], 1000)
    places = {bar.outcome.id: (bar.track, bar.start, bar.width) for bar in drawn.bars}
    assert list(map(places.get, (it.id for it in OUTCOMES))) == [
        (0, 0, 40),
        (1, 10, 50),
        (0, 40, 10),
        (0, 60, 40),
    ]
    assert len(places) == 4
    assert timeline([outcome(f"s{n}", duration_ms=9) for n in range(99)], 0).tracks == MAX_TRACKS


def test_parties_beyond_the_lanes_share_the_last():
    diagram = Diagram([message(n, f"p{n}", "kit") for n in range(1, 10)], [])
    assert diagram.lanes == ["kit", "p1", "p2", "p3", "p4", "others"]
    assert [arrow.right for arrow in diagram.arrows()][-5:] == [MAX_LANES - 1] * 5
