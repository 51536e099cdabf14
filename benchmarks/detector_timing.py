"""What the detectors' speed scripts share."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping
from unittest import mock

import torch

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import SCORE, Detector, Scored, Windows, processor_name
from evaluators.detectors.models.products import product_for
from evaluators.execution.resuming import ResumeFile
from evaluators.execution.scoring_loop import score_missing

_PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "mkldnn::_linear_pointwise")


def _clock() -> float:
    """On one thread, processor time: it is the same as the wall's on a quiet machine, and still right on a busy one."""
    return time.process_time() if torch.get_num_threads() == 1 else time.perf_counter()


def board_scores(detector: Detector, prompts: PromptSet) -> list[float]:
    """Scores the prompts as a run does, with tokenising, batching and saving each batch to disk."""
    finished: dict[str, Scored] = {}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, GRADSAFE_CACHE_DIR=folder):
        whole = [(each, Windows((text,))) for each, text in zip(prompts.ids, prompts.texts, strict=True)]
        score_missing(detector, whole, finished, ResumeFile("timing"))
    return [finished[text].row[SCORE] for text in prompts.texts]


def race(paths: Mapping[str, Callable[[], list[float]]], repeats: int) -> dict[str, tuple[float, list[float]]]:
    """Each path's best prompts a second, and its scores. They take turns, so that a busy spell does not favour one."""
    best: dict[str, tuple[float, list[float]]] = {}
    for name in [*paths] * repeats:
        start = _clock()
        scores = paths[name]()
        best[name] = max(best.get(name, (0, [])), (len(scores) / (_clock() - start), scores))
    return best


def print_race(best: Mapping[str, tuple[float, list[float]]]) -> None:
    """Prints each path's speed, and its ratio to the first path's."""
    baseline = next(iter(best.values()))[0]
    print(f"{processor_name()}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print(f"{'Path':<16}{'Prompts':>8}{'Prompts/s':>11}{'Ratio':>8}")
    for name, (rate, scores) in best.items():
        print(f"{name:<16}{len(scores):>8}{rate:>11.2f}{rate / baseline:>8.2f}")


def print_products(work: Callable[[], object]) -> None:
    """How much of the work is matrix products, and how near they run to the best that this processor does."""
    with torch.profiler.profile(with_flops=True) as profile:
        start = _clock()
        work()
        seconds = _clock() - start
    events = profile.key_averages()
    products = [event for event in events if event.key in _PRODUCTS]
    microseconds = sum(event.self_cpu_time_total for event in products)
    share = microseconds / sum(event.self_cpu_time_total for event in events)
    print(f"Matrix products: {share:.0%} of the board's time")
    print(f"One large product: {best_product_rate() / 1e9:.0f} GFLOP/s")
    if product_for(torch.ones(1, 1)) is torch.nn.functional.linear:  # The profiler does not count oneDNN's operations.
        print(f"The board's products: {sum(event.flops for event in products) / (share * seconds) / 1e9:.0f} GFLOP/s")


def best_product_rate() -> float:
    """The operations a second of one large float32 product, at its best of fifty."""
    square = torch.ones(1536, 1536)
    product, times = product_for(square), []
    for _ in range(50):
        start = _clock()
        product(square, square, None)
        times.append(_clock() - start)
    return 2 * len(square) ** 3 / min(times)
