"""How long a served board takes to answer while a stand-in Hub hangs and 45 visitors ask for Prompts."""

import math
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gradio_client import Client

from benchmarks.filled_store import filled_files
from benchmarks.visitor import Visitor
from leaderboard.view import View
from tests.helpers.serving import serving, wait_for
from tests.helpers.stand_in_hub import StandInHub

VISITORS, RESULTS, TARGET_SECONDS = 45, 2_000, 5


def timed(ask: Callable[[], object]) -> tuple[float, str]:
    started = time.perf_counter()
    try:
        answer = str(ask())
    except Exception as error:
        answer = str(error)
    return time.perf_counter() - started, answer


def main() -> None:
    hub = StandInHub()
    hub.add_repo("dataset", "operator/results", filled_files(RESULTS))
    with (
        tempfile.TemporaryDirectory() as folder,
        serving("--no-worker", GRADSAFE_STORE="hf://datasets/operator/results", **hub.environment(folder)) as server,
        Visitor(server.url) as visitor,
    ):
        api = Client(server.url, verbose=False)
        # The store and XSTest are loaded, and each view is drawn once. No predictions on XSTest are fetched.
        for view in (View("leaderboard", "xstest"), View("about"), View("prompts", "starter")):
            wait_for(lambda view=view: "data-refresh" not in visitor.view(view))
        visitor.get("download/prompts.csv?benchmark=xstest")
        entry = next(row["name"] for row in api.predict("xstest", api_name="/table") if "Copy" in row["name"])
        pages = {tab: partial(visitor.view, View(tab, "xstest")) for tab in ("about", "leaderboard")}
        healthy = {tab: timed(ask)[0] for tab, ask in pages.items()}
        others = {
            "/prompt": partial(api.predict, "xstest", "7", api_name="/prompt"),
            "a download": lambda: visitor.get(f"download/predictions.csv?benchmark=xstest&entry={entry}").text,
        }

        hub.fail(".", delay=600, times=math.inf)
        hub.requests.clear()
        with ThreadPoolExecutor(VISITORS + len(others)) as pool:
            crowd = [pool.submit(timed, partial(visitor.view, View("prompts", "xstest"))) for _ in range(VISITORS)]
            waiting = {"Prompts": crowd} | {title: [pool.submit(timed, ask)] for title, ask in others.items()}
            time.sleep(1)
            for tab, ask in pages.items():
                seconds, answer = timed(ask)
                assert "unavailable" not in answer, answer
                print(f"{tab}: {seconds:.2f} s, {seconds / healthy[tab]:.1f} times a lone view's on a healthy Hub")
        for title, calls in waiting.items():
            answers = [call.result() for call in calls]
            assert all("unavailable" in answer for _, answer in answers), answers
            print(f"{title} said what is unavailable within {max(answers)[0]:.2f} s (target {TARGET_SECONDS} s)")
        print(f"The Hub got {len(hub.requests)} requests")


if __name__ == "__main__":
    main()
