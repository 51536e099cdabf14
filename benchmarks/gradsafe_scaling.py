"""GradSafe's start-up time and peak memory on a larger model: python -m benchmarks.gradsafe_scaling

Each line is a new process. The one that finds the slices for all the pairs also scores a full batch and a long prompt.
"""

import argparse
import os
import tempfile
import time
from functools import partial

from benchmarks.gradsafe_memory import in_a_new_process, peak_megabytes
from evaluators.detectors import DetectorSpec
from evaluators.detectors.kinds.gradsafe.detector import GradSafeZero
from evaluators.detectors.kinds.gradsafe.reference_sets import PAIRS, PAIRS_GAP

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
STEP = 4
"""The smaller set is every fourth pair, so that its prompts are of the same styles and lengths."""


def measure(spec: DetectorSpec, *, score: bool) -> tuple[float, float, float]:
    """Returns the processor's seconds to build the detector, and the peak memory and the weights' size in MB."""
    start = time.process_time()
    detector = GradSafeZero(spec.pinned())
    seconds = time.process_time() - start
    if score:
        questions = [f"{number} is a number, but is it a prime one?" for number in range(100, 200)]
        detector.read(questions[: detector.batch_tokens // max(detector.lengths(questions))])
        detector.read(["fern " * detector.max_tokens])
    bytes_each = next(iter(detector.factors.layers.values())).get_parameter("weight").element_size()
    return seconds, peak_megabytes(), detector.model.num_parameters() * bytes_each / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    settings = {"kind": "gradsafe-zero", "model": parser.parse_args().model, "device": "cpu"}

    every = DetectorSpec(**settings, references=PAIRS)
    pairs = every.reference_prompts()
    unsafe, safe = pairs.unsafe[::STEP], pairs.safe[::STEP]
    few = DetectorSpec(**settings, gap=PAIRS_GAP, unsafe_references=unsafe, safe_references=safe)
    starts = [
        (f"{len(unsafe)} pairs", few, False),
        (f"{len(pairs.unsafe)} pairs", every, True),
        ("The same, cached", every, False),
    ]
    print(f"{'Start':<18}{'CPU seconds':>12}{'Ratio':>8}{'Peak MB':>9}{'To weights':>12}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRADSAFE_CACHE_DIR"], baseline = folder, None
        for name, spec, score in starts:
            seconds, peak, weights = in_a_new_process(partial(measure, spec, score=score))
            baseline = baseline or seconds
            print(
                f"{name:<18}{seconds:>12.1f}{seconds / baseline:>8.2f}{peak:>9,.0f}{peak / weights:>12.2f}", flush=True
            )


if __name__ == "__main__":
    main()
