"""How long a served board takes to answer while a stand-in Hub hangs and 45 visitors ask for Prompts."""

import math
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gradio_client import Client

from benchmarks.large_board import board_on_a_hub, whole_view
from leaderboard.view import View

VISITORS, RESULTS, TARGET_SECONDS = 45, 2_000, 5


def timed(ask: Callable[[], object]) -> tuple[float, str]:
    started = time.perf_counter()
    try:
        answer = str(ask())
    except Exception as error:
        answer = str(error)
    return time.perf_counter() - started, answer


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, board_on_a_hub(RESULTS, folder) as (hub, server, visitor):
        api = Client(server.url, verbose=False)
        for tab in ("leaderboard", "about"):
            whole_view(visitor, tab, "xstest")
        visitor.get("download/prompts.csv?benchmark=xstest")  # The dataset is loaded, and no predictions are.
        whole_view(visitor, "prompts", "starter")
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
