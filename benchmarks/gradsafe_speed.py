"""GradSafe-Zero on XSTest against the plain recipe: python -m benchmarks.gradsafe_speed"""

import argparse
from unittest import mock

import numpy as np
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.detector_timing import best_product_rate, board_scores, print_race, race
from evaluators.benchmarks import BENCHMARKS, PromptSet, load_prompts
from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import Detector
from evaluators.detectors.pipeline import build_detector
from evaluators.support.allocator import owning_the_process
from tests.evaluators.detectors.plain_gradsafe import PlainGradSafe

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PLAIN_STEP = 15
"""The plain recipe takes prompts singly, so every fifteenth gives its rate."""


def plain_recipe() -> PlainGradSafe:
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    return PlainGradSafe(model, AutoTokenizer.from_pretrained(MODEL))


@owning_the_process()
def board_detector(dtype: str = "float32") -> Detector:
    spec = DetectorSpec(
        kind="gradsafe-zero", model=MODEL, device="cpu", dtype=dtype, template="paper", references="paper"
    )
    return build_detector(spec)


def operations_for_a_prompt(detector: Detector, prompts: PromptSet) -> float:
    """Counts the operations in the matrix products outside attention. The counter cannot see lanes or oneDNN."""
    with (
        mock.patch.object(detector, "suits_lanes", new=False),
        mock.patch("evaluators.detectors.models.products._onednn_is_faster", lambda: False),
        FlopCounterMode(display=False) as counter,
    ):
        board_scores(detector, prompts)
    return counter.get_total_flops() / len(prompts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="Take every nth prompt.")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()

    xstest = load_prompts(BENCHMARKS["xstest"])
    prompts = xstest.take(range(0, len(xstest), options.every))
    plain, detector, halved = plain_recipe(), board_detector(), board_detector("bfloat16")
    paths = {
        "Plain recipe": lambda: [plain.score(text) for text in prompts.texts[::PLAIN_STEP]],
        "The board": lambda: board_scores(detector, prompts),
        "In bfloat16": lambda: board_scores(halved, prompts),
    }
    best = race(paths, options.repeats)
    print_race(best)
    plain_rate, plain_scores = best.pop("Plain recipe")
    for name, (_, scores) in best.items():
        print(f"{name}: scores differ by at most {np.abs(np.subtract(plain_scores, scores[::PLAIN_STEP])).max():.1e}")

    needed, rate = operations_for_a_prompt(detector, prompts), best_product_rate()
    print(f"\nA prompt needs {needed / 1e9:.1f} GFLOP of products. One large product runs at {rate / 1e9:.0f} GFLOP/s.")
    print(f"So the limit is {rate / needed / plain_rate:.1f} times the plain recipe.")
    print(f"The board reaches {best['The board'][0] * needed / rate:.0%} of it.")


if __name__ == "__main__":
    main()
