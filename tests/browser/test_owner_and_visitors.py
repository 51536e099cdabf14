"""In a real browser, another local page gets nothing from the board, and behind nginx only the key's link opens it."""

import threading
from contextlib import nullcontext
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.browser.steps import pick_file, send, table_row
from tests.helpers.serving import FORWARDING, free_port, nginx, printed_key, serving
from tests.helpers.support import write_scores

TRY_TO_READ = """(url) => Promise.all(["cors", "no-cors"].map((mode) =>
  fetch(url, {mode, credentials: "include"}).then(() => "read", () => "refused")))"""


def test_a_page_on_another_port_can_only_link_to_the_board(chromium, tickets_board, tmp_path):
    (tmp_path / "index.html").write_text(f'<a href="{tickets_board.url}">Board</a><iframe></iframe>')
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other,
        chromium.new_context() as context,
    ):
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        for path in ("config", "download/prompts.csv"):
            assert page.evaluate(TRY_TO_READ, tickets_board.url + path) == ["refused", "refused"]
        with page.expect_event("framenavigated") as framed:
            page.evaluate("(url) => document.querySelector('iframe').src = url", tickets_board.url)
        assert framed.value.url.startswith("chrome-error:")
        page.get_by_role("link", name="Board").click()
        expect(table_row(page, "Leader")).to_be_visible()
        other.shutdown()


@pytest.mark.parametrize("directives", [FORWARDING, ""], ids=["forwarding", "bare"])
def test_behind_nginx_a_visitor_reads_and_the_printed_link_lets_the_owner_submit(
    page, board, starter, tmp_path, directives
):
    port = free_port()
    running = (
        nullcontext(board) if directives else serving("--no-worker", GRADSAFE_PROXY_URL=f"http://127.0.0.1:{port}")
    )
    with running as server, nginx(port, server.url, directives) as url:
        page.goto(f"{url}?benchmark=starter")
        expect(table_row(page, "Prompt length")).to_be_visible()
        page.get_by_role("tab", name="Submit", exact=True).click()
        expect(page.locator("#upload-scores")).to_contain_text("You can only read this board")
        expect(page.locator("form")).to_have_count(0)

        page.goto(f"{url}?key={printed_key(server)}&tab=submit&benchmark=starter")
        pick_file(page, starter.benchmark.title, write_scores(tmp_path / "scores.csv", starter))
        assert "key" not in page.url and page.evaluate("document.cookie") == ""
        send(page, "Mine")
        expect(page.locator("#submit-outcome")).to_contain_text("Mine")
        page.context.clear_cookies()
        page.goto(f"{url}?benchmark=starter")
        expect(table_row(page, "Mine")).to_be_visible()
        page.goto("about:blank")
