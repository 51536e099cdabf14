from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.browser.shared_board import shared_board
from tests.helpers.serving import launch_chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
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


def _delay_answers(page, milliseconds):
    page.add_init_script(
        f"""const fetchAtOnce = window.fetch;
        window.fetch = async (...request) => {{
          const answer = await fetchAtOnce(...request);
          if (answer.url.includes("/gradio_api/")) await new Promise((go) => setTimeout(go, {milliseconds}));
          return answer;
        }};"""
    )


@pytest.fixture
def slow_answers(page):
    """Each of the board's answers arrives late enough for the test's next step to come first."""
    _delay_answers(page, 300)


@pytest.fixture(params=[0, 700], ids=["fast", "slow"])
def either_pace(request, page):
    """Runs a test of typing twice: with an answer between any two keys, and with answers that later keys overtake."""
    _delay_answers(page, request.param)


@pytest.fixture(scope="package")
def running_without_datasets(starter, tmp_path_factory):
    with shared_board(starter, tmp_path_factory.mktemp("board")) as running:
        yield running


@pytest.fixture(scope="package")
def running_with_datasets(starter, mirror, tmp_path_factory):
    with shared_board(starter, tmp_path_factory.mktemp("board")) as running:
        yield running


@pytest.fixture
def board(running_without_datasets, monkeypatch):
    with running_without_datasets.lent(monkeypatch) as lent:
        yield lent


@pytest.fixture
def full_board(running_with_datasets, monkeypatch):
    """For tests that need the real benchmarks' prompts."""
    with running_with_datasets.lent(monkeypatch) as lent:
        yield lent


@pytest.fixture
def tickets_board(board):
    return board.with_awkward_entries()


@pytest.fixture
def full_tickets_board(full_board):
    return full_board.with_awkward_entries()
