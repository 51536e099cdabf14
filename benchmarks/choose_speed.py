"""The Choose tab with 1,000 results on ToxicChat against 100: CPU time, and how many entries' scores it reads."""

import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

from benchmarks.filled_store import fill_folder
from leaderboard import Board
from leaderboard.pages.views import choose
from leaderboard.pages.visit import Visit
from leaderboard.view import View
from submissions import open_store

BUDGETS = ("1", "0.5", "5", "20")


def draw(board: Board, budget: str) -> tuple[float, int]:
    """Returns the CPU seconds that the view takes, and the number of predictions that it reads from the store."""
    with mock.patch.object(board.store, "predictions", wraps=board.store.predictions) as reading:
        started = time.process_time()
        list(choose.draw(Visit(board, View("choose", "toxicchat", false_alarms=budget))))
        return time.process_time() - started, reading.call_count


def main() -> None:
    redraws = {}
    with tempfile.TemporaryDirectory() as folder:
        for count in (100, 1000):
            fill_folder(Path(folder, str(count)), count, ["toxicchat"])
            board = Board(open_store(Path(folder, str(count))))
            board.store.read()
            print(f"{count:>5} results, {len(board.standings('toxicchat').rows)} entries on the whole benchmark")
            board.datasets.slices("toxicchat")
            for budget in BUDGETS:
                seconds, reads = draw(board, budget)
                print(f"{count:>5} results, first view at {budget:>3}%: {seconds:.2f} s, {reads} predictions read")
            redraws[count] = statistics.median(draw(board, budget)[0] for budget in BUDGETS * 2)
    ratio = redraws[1000] / redraws[100]
    print(f"Another budget: {redraws[1000]:.3f} s with 1,000 results, {redraws[100]:.3f} s with 100: {ratio:.2f}x")


if __name__ == "__main__":
    main()
