"""The CPU time of the Prompts tab on a benchmark of 50,000 prompts, against one of 5,000."""

import csv
import tempfile
import time
from pathlib import Path

from evaluators.benchmarks import BENCHMARKS, find_benchmark, load_prompts
from leaderboard import Board
from leaderboard.pages.views import prompts as tab
from leaderboard.pages.visit import Visit
from leaderboard.view import View
from submissions import open_store
from tests.helpers.support import add_result

ENTRIES = 3
STEPS = {
    "The list": {},
    "The first prompt": {"prompt": "0"},
    "Another prompt": {"prompt": "1"},
    "A search of one word, 5,000 times over": {"find": "e " * 5000},
}


def seconds_of_steps(folder: Path, size: int) -> dict[str, float]:
    """The prompts are ToxicChat's over and over, each with its number. Prompts 0 and 1 have the rare label."""
    path, texts = folder / f"{size}.csv", load_prompts(BENCHMARKS["toxicchat"]).texts
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [(row, f"{texts[row % len(texts)]} {row}", int(row % 20 < 2)) for row in range(size)]
        csv.writer(file).writerows([("id", "prompt", "label"), *rows])
    benchmark = find_benchmark(str(path))
    board = Board(open_store(path.with_suffix("")), own_benchmarks=[benchmark])
    for seed in range(ENTRIES):
        add_result(board.store, board.datasets.prompts(benchmark.key), f"detector {seed}", seed=seed)
    seconds = {}
    for title, address in STEPS.items():
        started = time.process_time()
        drawn = str(list(tab.draw(Visit(board, View("prompts", benchmark.key, **address)))))
        seconds[title] = time.process_time() - started
        assert ("ROUGE-L" if "prompt" in address else "listed-") in drawn
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _, baseline, large = (seconds_of_steps(Path(folder), size) for size in (100, 5_000, 50_000))
    for title, seconds in large.items():
        print(f"{title}: {seconds:.2f} s, {seconds / baseline[title]:.1f} times the {baseline[title]:.2f} s for 5,000")


if __name__ == "__main__":
    main()
