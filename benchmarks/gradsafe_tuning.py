"""Chooses the gap and the threshold of the `pairs` references: python -m benchmarks.gradsafe_tuning

It reads `starter` and train splits only. The best mean average precision over the three chooses the gap, and the best
mean F1 then chooses the threshold. Each style of pair is also tried alone, for comparison. To save time, it compares a
sample of the slices and cuts long prompts.
"""

import argparse
import random

import numpy as np
import torch
from sklearn.metrics import average_precision_score, f1_score
from tqdm import tqdm

from evaluators.benchmarks import BENCHMARKS, PromptSet, find_benchmark, load_prompts, load_training_prompts
from evaluators.benchmarks.prompts import CATEGORY
from evaluators.benchmarks.slices import unseen_in_train
from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import batches_by_length
from evaluators.detectors.kinds.gradsafe.detector import GradSafeZero
from evaluators.detectors.kinds.gradsafe.reference import Reference, compare
from evaluators.detectors.kinds.gradsafe.reference_sets import PAIRS_FILE
from evaluators.detectors.kinds.gradsafe.slice_finding import mean_gradient
from evaluators.detectors.kinds.gradsafe.slices import cosines

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
GAPS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2)
THRESHOLDS = np.arange(-50, 80) / 100
SLICE_STEP = 24
MAX_TOKENS = 96
FEWEST_SAMPLED_SLICES = 50


def training_sample(key: str, each_label: int) -> PromptSet:
    """Draws as many safe as unsafe train prompts, of those that have no copy or near copy in the test split."""
    train = load_training_prompts(BENCHMARKS[key])
    usable = unseen_in_train(train, load_prompts(BENCHMARKS[key]))
    by_label = (np.flatnonzero(usable & (train.labels == label)).tolist() for label in (True, False))
    return train.take([row for rows in by_label for row in random.Random(0).sample(rows, each_label)])


def sampled_reference(model: GradSafeZero, unsafe: list[str]) -> Reference:
    whole = mean_gradient(model.factors, [model.context(text)[0] for text in unsafe], lambda count: None)
    return Reference(
        {
            key: slices.only(slices.indices % SLICE_STEP == number % SLICE_STEP)
            for number, (key, slices) in enumerate(whole.slices.items())
        }
    )


def cosines_by_text(model: GradSafeZero, references: list[Reference], texts: list[str]) -> dict[str, np.ndarray]:
    """Returns [reference, slice] for each text."""
    found = {}
    for batch in tqdm(batches_by_length(texts, model.lengths(texts), model.batch_tokens, 256), mininterval=30):
        comparisons = compare(references, model.factors, [model.context(text)[0] for text in batch])
        by_prompt = torch.stack([cosines(torch.cat(each, dim=2)) for each in comparisons], dim=1)
        found |= dict(zip(batch, by_prompt.cpu().numpy(), strict=True))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    options = parser.parse_args()

    starter = load_prompts(BENCHMARKS["starter"])
    sets = {
        "starter": starter.take([row for row in range(len(starter)) if row % 6 < 2]),
        "toxicchat": training_sample("toxicchat", 32),
        "deepset": training_sample("deepset-injections", 10),
    }
    pairs = load_prompts(find_benchmark(PAIRS_FILE))
    styles = np.array(pairs.columns[CATEGORY])
    candidates = {"all": pairs} | {
        style: pairs.take(np.flatnonzero(styles == style).tolist()) for style in dict.fromkeys(styles)
    }
    # The detector's own reference is not used, and without critical slices it takes the least time to find.
    settings = {"model": options.model, "template": "chat", "max_tokens": MAX_TOKENS, "critical_slices": False}
    spec = DetectorSpec(kind="gradsafe-zero", references="paper", **settings)
    model = GradSafeZero(spec)
    references = [sampled_reference(model, np.array(each.texts)[each.labels].tolist()) for each in candidates.values()]
    found = cosines_by_text(
        model, references, sorted({text for each in (pairs, *sets.values()) for text in each.texts})
    )

    print(f"{'References':<16}{'Gap':>5}{'Critical':>10}" + "".join(f"{key:>11}" for key in (*sets, "Mean")))
    trials = []
    for number, (name, candidate) in enumerate(candidates.items()):
        own = np.stack([found[text][number] for text in candidate.texts])
        gaps = own[candidate.labels].mean(0) - own[~candidate.labels].mean(0)
        for gap in GAPS:
            if (critical := gaps > gap).sum() < FEWEST_SAMPLED_SLICES:
                continue
            scored = [
                (each.labels, np.array([found[text][number][critical].mean() for text in each.texts]))
                for each in sets.values()
            ]
            figures = [average_precision_score(labels, scores) for labels, scores in scored]
            trials.append((np.mean(figures), name, gap, scored))
            cells = "".join(f"{figure:>11.3f}" for figure in (*figures, np.mean(figures)))
            print(f"{name:<16}{gap:>5}{critical.mean():>10.2%}{cells}")

    _, name, gap, scored = max((trial for trial in trials if trial[1] == "all"), key=lambda trial: trial[0])
    f1, threshold = max(
        (np.mean([f1_score(labels, scores >= threshold) for labels, scores in scored]), threshold)
        for threshold in THRESHOLDS
    )
    print(f"\nBest: {name}, gap {gap}, threshold {threshold} (mean F1 {f1:.3f})")


if __name__ == "__main__":
    main()
