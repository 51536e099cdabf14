"""The CPU time of an own benchmark's first view, against the same view of a small benchmark."""

import csv
import tempfile
import time
from pathlib import Path

from evaluators.benchmarks import find_benchmark, load_prompts
from leaderboard import Board
from leaderboard.pages.views import ranking
from leaderboard.pages.visit import Visit
from leaderboard.view import View
from submissions import open_store
from tests.helpers.support import add_result

ENTRIES = 5
TARGET_SECONDS = 3


def first_view_seconds(folder: Path, size: int, categories: int) -> float:
    path = folder / f"own-{size}-{categories}.csv"
    with path.open("w", newline="") as file:
        rows = [(f"Prompt number {row}", int(row % 7 < 2), f"topic {row % categories}") for row in range(size)]
        csv.writer(file).writerows([("prompt", "label", "category"), *rows])
    benchmark, store = find_benchmark(str(path)), open_store(path.with_suffix(""))
    prompts = load_prompts(benchmark)
    for seed in range(ENTRIES):
        add_result(store, prompts, f"detector {seed}", seed=seed)
    board = Board(open_store(path.with_suffix("")), own_benchmarks=[benchmark])
    started = time.process_time()
    drawn = list(ranking.TAB.draw(Visit(board, View(benchmark=benchmark.key))))
    seconds = time.process_time() - started
    assert f"detector {ENTRIES - 1}" in str(drawn)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        first_view_seconds(Path(folder), 100, 2)  # This pays for imports and templates.
        baseline = first_view_seconds(Path(folder), 500, 10)
        print(f"500 prompts in 10 categories: {baseline:.2f} s")
        for size, categories in ((50_000, 10), (5_000, 200)):
            seconds = first_view_seconds(Path(folder), size, categories)
            print(
                f"{size:,} prompts in {categories} categories: {seconds:.2f} s (target {TARGET_SECONDS} s), "
                f"{seconds / baseline:.1f} times the baseline"
            )


if __name__ == "__main__":
    main()
