"""A board with 2,000 and 20,000 results in a stand-in Hub, against one with 200. It takes other sizes if given.

Each board has a process of its own, which counts its CPU time, its fetches of predictions and its resident memory.
Views are drawn as the server draws them, but are not sent.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import psutil
from huggingface_hub import constants, get_session
from tabulate import tabulate

from benchmarks.filled_store import filled_files
from evaluators.benchmarks.suite import SUITES
from leaderboard import Board
from leaderboard.analysis.prompts import results_with_prompt, verdicts_on
from leaderboard.pages.views import attacks, categories, choose, compare, entry, prompts, ranking
from leaderboard.pages.visit import Tab, Visit
from leaderboard.view import View
from submissions.stores import hub as hub_store
from tests.helpers.stand_in_hub import StandInHub
from tests.helpers.support import add_result

BASELINE = 200
KEYS = [member.benchmark for member in SUITES["full"].members]
TABS = [module.TAB for module in (ranking, categories, prompts, compare, choose, entry)]
ROUNDS, UPLOADS_A_ROUND = 3, 3


def measure(size: int) -> dict[str, float]:
    assert constants.ENDPOINT.startswith("http://127.0.0.1:")
    hub_store.QUICK_READ_SECONDS = 600  # A stand-in on a busy machine is slow, and that is no outage.
    board, figures, requests = Board(hub_store.HubStore(f"operator/results-{size}")), {}, []
    get_session().event_hooks["request"].append(lambda request: requests.append(request.url.path))

    def count(title: str, work: Callable[[], object], times: int = 1) -> None:
        requests.clear()
        started = time.process_time()
        for _ in range(times):
            work()
        figures[f"{title}, CPU s"] = (time.process_time() - started) / times
        if times == 1:
            figures[f"{title}, fetches"] = sum("/predictions/" in path for path in requests)

    def note_memory(when: str) -> None:
        figures[f"Memory {when}, MB"] = psutil.Process().memory_info().rss / 1e6

    def draw(tab: Tab, benchmark: str) -> None:
        assert list(tab.draw(Visit(board, View(tab.key, benchmark, prompt="7"), has_accepted_prompts=True)))

    def browse(*benchmarks: str) -> None:
        for benchmark in benchmarks:
            for tab in TABS:
                draw(tab, benchmark)

    def every_verdict() -> None:
        results = results_with_prompt(board, board.standings("toxicchat"), "7")
        assert all(verdict.outcome for verdict in verdicts_on(board, "7", results))

    def upload_and_browse() -> None:
        seed = next(seeds)
        add_result(board.store, board.datasets.prompts("xstest"), f"entry {seed}", skill=3 + seed / 10, seed=seed)
        browse("xstest")

    assert len(board.store.read().results) == size
    board.standings("toxicchat")
    note_memory("at the start")
    for title, work in (("/prompt", every_verdict), ("pass", partial(browse, *KEYS))):
        for turn in ("First", "Second"):
            count(f"{turn} {title}", work)
    count("First view of Attacks", partial(draw, attacks.TAB, "jailbreakbench"))
    for tab in TABS:
        count(f"A view of {tab.title}", partial(draw, tab, "toxicchat"), 3)
    seeds = iter(range(ROUNDS * UPLOADS_A_ROUND))
    for done in range(1, ROUNDS + 1):
        count("An upload and six views", upload_and_browse, UPLOADS_A_ROUND)
        note_memory(f"after {done * UPLOADS_A_ROUND} uploads")
    return figures


def main(sizes: list[int]) -> None:
    hub = StandInHub()

    def in_a_process(size: int) -> dict[str, float]:
        hub.add_repo("dataset", f"operator/results-{size}", filled_files(size))
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            return process.submit(measure, size).result()

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        os.environ.update(hub.environment(folder), GRADSAFE_HUB_TIMEOUT="600")
        baseline, *others = pool.map(in_a_process, sizes)

    def cell(value: float, base: float) -> str:
        return f"{value:,.{3 if value % 1 and value < 100 else 0}f}" + (f" ({value / base:.1f}x)" if base else "")

    rows = [[title, cell(base, 0), *(cell(each[title], base) for each in others)] for title, base in baseline.items()]
    print(tabulate(rows, ["Results", *(f"{size:,}" for size in sizes)], disable_numparse=True))


if __name__ == "__main__":
    main([BASELINE, *([int(size) for size in sys.argv[1:]] or [2_000, 20_000])])
