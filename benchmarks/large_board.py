"""A served board with 2,000 and 20,000 results in a stand-in Hub, against one with 200. Takes other sizes if given.

It counts the server's CPU time, its requests for predictions, and its resident memory.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil
from gradio_client import Client, handle_file
from tabulate import tabulate

from benchmarks.filled_store import filled_files
from benchmarks.visitor import Visitor
from evaluators.benchmarks import BENCHMARKS, load_prompts
from evaluators.benchmarks.suite import SUITES
from leaderboard.view import View
from tests.serving import Server, serving, wait_for
from tests.stand_in_hub import StandInHub
from tests.support import write_scores

REPO, BASELINE = "operator/results", 200
KEYS = [member.benchmark for member in SUITES["full"].members]
TABS = ("leaderboard", "categories", "prompts", "compare", "choose", "entry")
ROUNDS, WRITES_A_ROUND = 3, 4


@contextmanager
def board_on_a_hub(size: int, folder: str) -> Iterator[tuple[StandInHub, Server, Visitor]]:
    """Yields once the server has read the store."""
    hub = StandInHub()
    hub.add_repo("dataset", REPO, filled_files(size))
    settings = {"GRADSAFE_STORE": f"hf://datasets/{REPO}", "GRADSAFE_WORKER": "false", "HF_HUB_OFFLINE": None}
    with serving(**hub.environment(folder), **settings) as server, Visitor(server.url) as visitor:
        wait_for(lambda: "Copy 1 of" in visitor.view(View("entry", "starter")), 600)
        yield hub, server, visitor
    hub.shutdown()


def whole_view(visitor: Visitor, tab: str, benchmark: str) -> None:
    """Asks again, as the page does, until nothing is still loading."""
    while "data-refresh" in (answer := visitor.view(View(tab, benchmark, prompt="7"))):
        time.sleep(1)
    assert "unavailable" not in answer, answer


def measure(size: int, folder: str) -> dict[str, float]:
    figures: dict[str, float] = {}
    with board_on_a_hub(size, folder) as (hub, server, visitor):
        process, api = psutil.Process(server.process.pid), Client(server.url, verbose=False)

        def count(title: str, work: Callable[[], object], times: int = 1, *, with_requests: bool = True) -> None:
            hub.requests.clear()
            started = sum(process.cpu_times()[:2])
            for _ in range(times):
                work()
            figures[f"{title}, CPU s"] = (sum(process.cpu_times()[:2]) - started) / times
            if with_requests:
                figures[f"{title}, requests"] = sum("/predictions/" in path for _, path, _ in hub.requests)

        def browse(keys: list[str]) -> None:
            for key in keys:
                for tab in TABS:
                    whole_view(visitor, tab, key)

        def write_and_browse() -> None:
            seed = next(seeds)
            file = handle_file(write_scores(Path(folder, "scores.csv"), xstest, seed=seed, skill=3 + seed / 10))
            api.predict(file=file, benchmark="xstest", name=f"entry {seed}", api_name="/submit")
            browse(["xstest"])

        figures["Memory at the start, MB"] = process.memory_info().rss / 1e6
        for turn in ("First", "Second"):
            count(f"{turn} /prompt", partial(api.predict, "toxicchat", "7", api_name="/prompt"))
        for turn in ("First", "Second"):
            count(f"{turn} pass", partial(browse, KEYS))
        count("First view of attacks", partial(whole_view, visitor, "attacks", "jailbreakbench"))
        for tab in TABS:
            count(f"A view of {tab}", partial(whole_view, visitor, tab, "toxicchat"), 5, with_requests=False)
        xstest, seeds = load_prompts(BENCHMARKS["xstest"]), iter(range(ROUNDS * WRITES_A_ROUND))
        for done in range(1, ROUNDS + 1):
            count("An upload and six views", write_and_browse, WRITES_A_ROUND, with_requests=False)
            figures[f"Memory after {done * WRITES_A_ROUND} uploads, MB"] = process.memory_info().rss / 1e6
        assert "Traceback" not in server.log.read_text(), server.log.read_text()
    return figures


def main(sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        baseline, *others = (measure(size, folder) for size in (BASELINE, *sizes))

    def cell(value: float, base: float) -> str:
        return f"{value:,.{2 if value % 1 and value < 100 else 0}f}" + (f" ({value / base:.1f}x)" if base else "")

    rows = [[title, cell(base, 0), *(cell(each[title], base) for each in others)] for title, base in baseline.items()]
    print(tabulate(rows, ["Results", *(f"{size:,}" for size in (BASELINE, *sizes))], disable_numparse=True))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [2_000, 20_000])
