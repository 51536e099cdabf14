"""What a visitor and a program meet when the Hub fails under a running board."""

import math
import sys

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from benchmarks.filled_store import filled_files
from tests.helpers.serving import serving

ENTRY = "Copy 1 of Prompt length"
IMPATIENT = """
from leaderboard.pages.server import serve
from submissions.stores import hub
hub.HubStore.refresh_seconds = hub.QUICK_READ_SECONDS = 1
hub.HubStore.__init__.__kwdefaults__["patience_seconds"] = 6
serve(with_worker=False)
"""


def test_pages_say_what_is_unavailable_and_mend_themselves(page, hub, tmp_path):
    hub.add_repo("dataset", "operator/results", filled_files(7, ["starter"]))
    hub.fail(".", 503, times=math.inf)
    settings = hub.environment(tmp_path) | {"GRADSAFE_STORE": "hf://datasets/operator/results"}
    with serving(command=(sys.executable, "-c", IMPATIENT), **settings) as server:
        client = Client(server.url, verbose=False)
        page.goto(f"{server.url}?tab=entry&benchmark=starter&entry={ENTRY}")
        expect(page.locator("#entry")).to_contain_text("cannot be looked up just now")
        with pytest.raises(AppError, match=r"cannot be read|still loading"):
            client.predict("starter", api_name="/table")

        hub.faults.clear()
        hub.fail("/predictions/", delay=60, times=math.inf)
        expect(page.get_by_role("heading", name=ENTRY)).to_be_visible()
        assert ENTRY in [row["name"] for row in client.predict("starter", api_name="/table")]
        page.goto(f"{server.url}?tab=compare&benchmark=starter&entry={ENTRY}")
        expect(page.locator("#compare")).to_contain_text("scores for single prompts are unavailable")
        with pytest.raises(AppError, match="scores for single prompts are unavailable"):
            client.predict("starter", "1", api_name="/prompt")

        hub.faults.clear()
        expect(page.locator("#compare")).to_contain_text("be chance")
        # The server must not stop while the page is still fetching the plot's script.
        expect(page.locator(".js-plotly-plot:visible").first).to_be_visible()
