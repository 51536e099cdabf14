"""In a Space's frame, on a phone and on a laptop, what was asked for is on screen."""

import hashlib
import io
import tarfile
import threading
import urllib.request
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from evaluators.benchmarks.suite import SUITES
from tests.browser.steps import arrive, choose, open_view, settled, visible
from tests.helpers.serving import serving

# The library, and the version of it, with which a Space's page stretches the app's frame.
RESIZER = "https://registry.npmjs.org/iframe-resizer/-/iframe-resizer-4.3.9.tgz"
RESIZER_SHA256 = "f5193e8e5498970f659a63b92c5f01b2c53d3d75bf25228f9bfffaeab8126601"
OUTER_PAGE = """<!doctype html><link rel="icon" href="data:,"><body style="margin: 0">
<div style="height: 120px"></div><iframe style="width: 100%; border: 0"></iframe>
<script src="resizer.js"></script>
<script>
  document.querySelector("iframe").src = "BOARD" + location.search;
  iFrameResize({checkOrigin: false, warningTimeout: 0}, "iframe");
</script>"""


@pytest.fixture(scope="module")
def space_url(mirror, tmp_path_factory):
    try:
        package = urllib.request.urlopen(RESIZER, timeout=60).read()
    except OSError as error:
        pytest.skip(f"iframe-resizer cannot be downloaded: {error}")
    assert hashlib.sha256(package).hexdigest() == RESIZER_SHA256
    folder = tmp_path_factory.mktemp("space")
    with tarfile.open(fileobj=io.BytesIO(package)) as archive:
        (folder / "resizer.js").write_bytes(archive.extractfile("package/js/iframeResizer.js").read())
    with (
        serving("--no-worker", SPACE_ID="operator/board", GRADSAFE_STORE=folder / "store") as space,
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server,
    ):
        (folder / "index.html").write_text(OUTER_PAGE.replace("BOARD", space.url))  # Only a Space may be framed.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def expect_on_screen(page, element):
    """A box is measured from the top of the outermost page's window, also inside a frame."""
    for _ in range(200):
        if (box := element.bounding_box()) and 0 <= box["y"] <= page.viewport_size["height"] - int(box["height"]) + 1:
            return
        page.wait_for_timeout(50)
    pytest.fail(f"It is off screen, at {box}.")


@pytest.mark.parametrize("is_framed", [False, True], ids=["alone", "framed"])
def test_an_opened_prompt_is_on_screen_from_its_start(page, slow_answers, is_framed, full_board, space_url):
    page.set_viewport_size({"width": 1280, "height": 700})
    page.goto(
        (space_url if is_framed else full_board.url) + "?tab=prompts&benchmark=in-the-wild&find=developer+mode+enabled"
    )
    app = page.frame_locator("iframe") if is_framed else page
    app.get_by_role("button", name="Show the prompts").click()
    listed, heading = app.locator("#prompt-list li a"), app.locator("#prompt-detail h2")
    text = app.locator("#prompt-detail blockquote")

    def open_listed(number):
        listed.nth(number).click()
        expect(listed.nth(number)).to_have_attribute("aria-current", "true")
        settled(app)
        expect_on_screen(page, heading)
        expect_on_screen(page, listed.nth(number))

    open_listed(15)
    assert page.evaluate("scrollY") > 500
    page.evaluate("scrollBy(0, -300)")
    expect_on_screen(page, heading)
    assert text.evaluate("(box) => { box.scrollTop = 1e6; return box.scrollTop }") > 0
    open_listed(16)
    assert text.evaluate("(box) => box.scrollTop") == 0

    page.set_viewport_size({"width": 390, "height": 700})
    listed.nth(20).click()
    expect(listed.nth(20)).to_have_attribute("aria-current", "true")
    expect_on_screen(page, heading)
    app.get_by_role("link", name="Close", exact=True).click()
    expect(heading).to_have_count(0)
    expect_on_screen(page, listed.nth(20))


def test_tables_fit_a_laptop_and_the_heat_map_keeps_its_names_on_a_phone(page, full_tickets_board, mirror):
    def overflow():
        return visible(page, ".scroll").evaluate_all("(all) => all.map((box) => box.scrollWidth - box.clientWidth)")

    page.set_viewport_size({"width": 1280 - 15, "height": 700})  # A scroll bar takes its share of the window.
    arrive(page, full_tickets_board, "?benchmark=toxicchat&suite=guards")
    assert overflow() == [0, 0]
    page.get_by_role("link", name="Full", exact=True).click()
    settled(page)
    assert overflow() == [0, 0]
    open_view(page, "Categories")
    for member in SUITES["full"].members:
        choose(page, "Benchmark", mirror[member.benchmark].benchmark.title)
        assert not any(overflow()), member.benchmark

    choose(page, "Benchmark", "XSTest")
    page.set_viewport_size({"width": 390, "height": 700})
    heat_map = page.locator(".scroll:has(.heat-map)").first
    assert heat_map.evaluate("(box) => { box.scrollIntoView(); box.scrollLeft = 1e6; return box.scrollLeft }") > 0
    expect(heat_map.locator("tbody th").first).to_be_in_viewport(ratio=0.9)
    expect(heat_map.locator("thead th").last).to_be_in_viewport(ratio=0.9)


def test_a_phone_shows_the_false_alarms_beside_the_share_caught_without_scrolling(page, tickets_board):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(tickets_board.url + "?tab=leaderboard&benchmark=xstest&suite=guards")
    heading = page.locator("#suite thead th", has_text="At 5% false alarms")
    expect(heading).to_be_visible()
    box = heading.bounding_box()
    assert box["x"] + box["width"] <= 390
    expect(page.locator("#suite .ranked .source").first).to_be_visible()


def test_on_a_phone_a_picked_tables_figures_stay_under_their_titles(page, tickets_board):
    page.set_viewport_size({"width": 390, "height": 800})
    arrive(
        page, tickets_board, "?benchmark=xstest&pick=1&beside=starter&beside=harmbench&metrics=auprc&rows=Prompt+length"
    )
    titles, figures = page.locator("#ranking th.group").all(), page.locator("#ranking .measured td:not(.rank)").all()
    assert len(titles) == 3
    assert [each.bounding_box()["x"] for each in titles] == [each.bounding_box()["x"] for each in figures]
    button = visible(page, ".adder button").first.bounding_box()
    assert button["width"] > button["height"]


def test_the_plot_of_a_suite_stays_within_the_scale(page, tickets_board):
    arrive(page, tickets_board, "?benchmark=starter&suite=guards")
    plot = visible(page, ".js-plotly-plot").first
    expect(plot).to_contain_text("Mean AUPRC")
    assert max(map(float, plot.locator(".ytick").all_text_contents())) <= 1
