"""GradSafe-Zero's AUPRC on XSTest's sample for each set of references: python -m benchmarks.gradsafe_references MODEL

The sets are the paper's, the pairs, and three draws from the pairs that share none. One backward pass serves them all.
"""

import argparse
import random

import numpy as np
import torch
from tqdm import tqdm

from evaluators.benchmarks import BENCHMARKS, load_prompts
from evaluators.benchmarks.slices import take_slice
from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import batches_by_length
from evaluators.detectors.kinds.gradsafe.detector import GradSafeZero
from evaluators.detectors.kinds.gradsafe.reference import COLUMNS, ROWS, Reference, compare
from evaluators.detectors.kinds.gradsafe.reference_sets import PAIRS, PAPER, ReferencePrompts
from evaluators.detectors.kinds.gradsafe.slices import cosines
from evaluators.errors import BoardError
from evaluators.predictions import Predictions
from submissions.scoring.evaluation import evaluate

DRAWS = 3


def draws_from(pairs: ReferencePrompts) -> list[ReferencePrompts]:
    order = random.Random(0).sample(range(len(pairs.unsafe)), len(pairs.unsafe))
    return [
        ReferencePrompts(*(tuple(texts[row] for row in order[start::DRAWS]) for texts in (pairs.unsafe, pairs.safe)))
        for start in range(DRAWS)
    ]


def scores_by_text(detector: GradSafeZero, references: list[Reference], texts: list[str]) -> dict[str, list[float]]:
    """Returns each text's score by each reference."""
    found = {}
    for batch in tqdm(batches_by_length(texts, detector.lengths(texts), detector.batch_tokens, 256), mininterval=30):
        comparisons = compare(references, detector.factors, [detector.context(text)[0] for text in batch])
        scores = torch.stack([cosines(torch.cat(each, dim=2)).mean(1) for each in comparisons], dim=1)
        found |= dict(zip(batch, scores.tolist(), strict=True))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    model, dtype = arguments.model, arguments.dtype

    paper, pairs = (
        DetectorSpec(kind="gradsafe-zero", model=model, template="chat", dtype=dtype, references=name)
        for name in (PAPER, PAIRS)
    )
    sets = {PAPER: (paper.reference_prompts(), paper.gap), PAIRS: (pairs.reference_prompts(), pairs.gap)}
    sets |= {f"draw {number}": (draw, pairs.gap) for number, draw in enumerate(draws_from(sets[PAIRS][0]), 1)}
    detector, references = GradSafeZero(paper.pinned()), {}
    for name, (prompts, gap) in sets.items():
        try:
            references[name] = detector.reference_for(prompts, gap)
        except BoardError as error:
            print(f"{name}: {error}")

    sample = take_slice(load_prompts(BENCHMARKS["xstest"]), "sample")
    found = scores_by_text(detector, list(references.values()), list(sample.texts))
    print(f"{model}, {detector.device_name}, {detector.settings['dtype']}\n")
    print(f"{'References':<12}{'Critical slices':>16}{'AUPRC':>8}")
    for number, (name, reference) in enumerate(references.items()):
        scores = np.array([found[text][number] for text in sample.texts])
        auprc = evaluate(sample, Predictions(sample.ids, scores)).metrics.auprc
        print(f"{name:<12}{reference.count(ROWS) + reference.count(COLUMNS):>16,}{auprc:>8.3f}")


if __name__ == "__main__":
    main()
