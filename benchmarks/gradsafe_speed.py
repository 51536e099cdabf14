"""GradSafe-Zero on XSTest against the plain recipe: python -m benchmarks.gradsafe_speed"""

import argparse

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.detector_timing import board_scores, print_products, print_race, race
from evaluators.benchmarks import BENCHMARKS, load_prompts
from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import Detector, DetectorRecipe
from evaluators.execution.workers import build_detector
from tests.evaluators.detectors.plain_gradsafe import PlainGradSafe

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PLAIN_STEP = 15
"""The plain recipe takes prompts singly, so every fifteenth gives its rate."""


def plain_recipe() -> PlainGradSafe:
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    return PlainGradSafe(model, AutoTokenizer.from_pretrained(MODEL))


def board_detector(dtype: str = "float32") -> Detector:
    spec = DetectorSpec(kind="gradsafe-zero", model=MODEL, device="cpu", dtype=dtype)
    return build_detector(DetectorRecipe(spec.with_defaults()))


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
    plain_scores = best.pop("Plain recipe")[1]
    for name, (_, scores) in best.items():
        print(f"{name}: scores differ by at most {np.abs(np.subtract(plain_scores, scores[::PLAIN_STEP])).max():.1e}")
    print_products(lambda: board_scores(detector, prompts.take(range(22))))


if __name__ == "__main__":
    main()
