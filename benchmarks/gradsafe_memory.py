"""GradSafe's peak memory against the plain recipe's: python -m benchmarks.gradsafe_memory"""

import multiprocessing
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from benchmarks.detector_timing import board_scores
from benchmarks.gradsafe_speed import board_detector, plain_recipe
from evaluators.benchmarks import BENCHMARKS, PromptSet, load_prompts

Figures = TypeVar("Figures")


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def plain_peak(prompts: PromptSet) -> float:
    plain = plain_recipe()
    for text in prompts.texts[:3]:
        plain.score(text)
    return peak_megabytes()


def board_peak(prompts: PromptSet) -> float:
    board_scores(board_detector(), prompts)
    return peak_megabytes()


def in_a_new_process(measure: Callable[[], Figures]) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure).result()


def main() -> None:
    short = load_prompts(BENCHMARKS["xstest"]).take(range(0, 450, 8))
    long = replace(short.take(range(4)), texts=tuple(f"{number}{' word' * 985}" for number in range(4)))
    print(f"{'Prompts':<14}{'Plain recipe, MB':>18}{'The board, MB':>15}{'Ratio':>8}")
    for name, prompts in {"XSTest": short, "1,000 tokens": long}.items():
        with tempfile.TemporaryDirectory() as os.environ["GRADSAFE_CACHE_DIR"]:  # So that the slices are found anew.
            plain, board = (in_a_new_process(partial(peak, prompts)) for peak in (plain_peak, board_peak))
        print(f"{name:<14}{plain:>18,.0f}{board:>15,.0f}{board / plain:>8.2f}")


if __name__ == "__main__":
    main()
