"""A classifier on ToxicChat's first 1,000 test prompts against a plain loop: python -m benchmarks.judge_speed"""

import argparse

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.detector_timing import board_scores, print_products, print_race, race
from evaluators.benchmarks import BENCHMARKS, load_prompts
from evaluators.detectors import DetectorSpec
from evaluators.detectors.models.products import has_native_products
from evaluators.detectors.pipeline import build_detector
from evaluators.support.allocator import owning_the_process

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@owning_the_process()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()

    prompts = load_prompts(BENCHMARKS["toxicchat"]).take(range(options.prompts))
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    settings = {"kind": "classifier", "model": MODEL, "device": "cpu", "unsafe_labels": ["NEGATIVE"]}
    detector, halved = (build_detector(DetectorSpec(**settings, dtype=dtype)) for dtype in ("float32", "bfloat16"))

    @torch.inference_mode()
    def plain_loop() -> list[float]:
        inputs = (tokenizer(text, truncation=True, return_tensors="pt") for text in prompts.texts)
        return [model(**each).logits.softmax(1)[0, 0].item() for each in inputs]

    paths = {
        "Plain loop": plain_loop,
        "The board": lambda: board_scores(detector, prompts),
        "In bfloat16": lambda: board_scores(halved, prompts),
    }
    best = race(paths, options.repeats)
    print_race(best)
    print(f"\nThe processor {'has' if has_native_products(torch.bfloat16) else 'has no'} bfloat16 instructions.")
    plain = np.array(best.pop("Plain loop")[1])
    for name, (_, scores) in best.items():
        changed = np.count_nonzero((np.array(scores) >= 0.5) != (plain >= 0.5))
        print(f"{name}: scores differ by at most {np.abs(scores - plain).max():.1e}, and {changed} verdicts change")
    print_products(lambda: board_scores(detector, prompts.take(range(min(len(prompts), 150)))))


if __name__ == "__main__":
    main()
