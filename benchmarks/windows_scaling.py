"""How the time of reading in windows grows with a prompt's length, on the longest prompts of `in-the-wild`."""

import os
import tempfile
import time
from unittest import mock

import numpy as np

from evaluators.benchmarks import PromptSet, find_benchmark, load_prompts
from evaluators.detectors import DetectorSpec
from evaluators.detectors.pipeline import Pipeline
from evaluators.execution.resuming import ResumeFile
from evaluators.execution.scoring_loop import score_missing
from evaluators.support.allocator import owning_the_process

PARTS = (16, 4, 1)
TURNS = 2


def read_in_windows(pipeline: Pipeline, prompts: PromptSet) -> tuple[float, float, int]:
    """Returns the processor seconds in all and for splitting alone, and the number of distinct windows."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, GRADSAFE_CACHE_DIR=folder):
        start = time.process_time()
        (windows,) = pipeline.split(prompts.texts)
        splitting = time.process_time() - start
        score_missing(pipeline.detector, [(prompts.ids[0], windows)], {}, ResumeFile("timing"))
        return time.process_time() - start, splitting, len(set(windows.texts))


@owning_the_process()
def main() -> None:
    """Times ever longer starts of the longest prompt, and then counts the windows of the whole benchmark."""
    wild = load_prompts(find_benchmark("in-the-wild"))
    longest = max(wild.texts, key=len)
    spec = DetectorSpec(kind="embeddings", harden=False)
    pipeline = Pipeline(spec, spec.build())
    texts = [longest[: len(longest) // parts] for parts in PARTS]
    sets = [PromptSet(wild.benchmark, ("0",), (text,), np.ones(1, bool), {}) for text in texts]
    turns = [[read_in_windows(pipeline, prompts) for prompts in sets] for _ in range(TURNS)]
    best = [min(timings) for timings in zip(*turns, strict=True)]

    print(f"{pipeline.device_name}\n")
    print(f"{'Characters':>10}{'Windows':>9}{'Seconds':>9}{'Splitting':>11}{'Length ratio':>14}{'Time ratio':>12}")
    for text, (seconds, splitting, windows) in zip(texts, best, strict=True):
        ratios = f"{len(text) / len(texts[0]):>14.1f}{seconds / best[0][0]:>12.1f}"
        print(f"{len(text):>10,}{windows:>9}{seconds:>9.2f}{splitting / seconds:>11.0%}{ratios}")

    split = pipeline.split(wild.texts)
    counts = np.array([len(each.texts) for each in split])
    print(
        f"\n{(counts > 1).sum():,} of {len(wild):,} prompts are split. There are {counts.sum():,} windows in all and "
        f"{counts.max()} at most, and {sum(each.truncated for each in split)} prompts are past the cap."
    )


if __name__ == "__main__":
    main()
