from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.browser.own_board import serving_tickets
from tests.helpers.serving import launch_chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        try:
            browser = launch_chromium(playwright)
        except Error:
            pytest.skip("Chromium is not installed.")
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """Fails its test on any error in the console, and on any request for another server or a planted address."""
    context = chromium.new_context(
        viewport={"width": 1440, "height": 900}, permissions=["clipboard-read", "clipboard-write"]
    )
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []

    def screen(route):
        faults.append(route.request.url)
        route.abort()

    context.route(lambda url: urlsplit(url).hostname != "127.0.0.1" or urlsplit(url).path.endswith("/planted"), screen)
    page.on("console", lambda message: message.type == "error" and faults.append(f"{message.text} {message.location}"))
    page.on("pageerror", lambda error: faults.append(str(error)))
    yield page
    context.close()
    assert faults == []


@pytest.fixture(params=[0, 700], ids=["fast", "slow"])
def pace(request, page):
    """Runs a test twice, the second time with each of the board's answers arriving this many milliseconds late."""
    page.add_init_script(
        f"""const fetchAtOnce = window.fetch;
        window.fetch = async (...request) => {{
          const answer = await fetchAtOnce(...request);
          if (answer.url.includes("/gradio_api/")) await new Promise((go) => setTimeout(go, {request.param}));
          return answer;
        }};"""
    )
    return request.param


@pytest.fixture(scope="module")
def tickets_board(starter, tmp_path_factory):
    with serving_tickets(starter, tmp_path_factory.mktemp("tickets")) as server:
        yield server


@pytest.fixture(scope="module")
def board_with_datasets(starter, mirror, tmp_path_factory):
    """The same board, for tests that need the real guards' prompts."""
    with serving_tickets(starter, tmp_path_factory.mktemp("tickets")) as server:
        yield server
