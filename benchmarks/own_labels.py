"""Measures what a detector gains from a team's own labels, and from the open mix beside them.

Run it as `python -m benchmarks.own_labels [--kinds KIND ...] [--draws N]`.

ToxicChat's test split stands for the traffic. Every fit is measured on the same 3,000 different prompts of it, and
the labels are drawn at random from the others. The probe first takes about 20 minutes on two cores to read them all.
"""

import argparse

import numpy as np
from sklearn.metrics import average_precision_score, roc_curve
from tabulate import tabulate

from evaluators.benchmarks import BENCHMARKS, PromptSet, join_prompts, load_prompts
from evaluators.benchmarks.open_mix import load_open_mix
from evaluators.detectors import DetectorSpec
from evaluators.execution.runner import run_detector
from evaluators.execution.training import copy_key

TESTED, SIZES, FALSE_ALARMS = 3000, (225, 1000), 0.05


def figures(kind: str, tested: PromptSet, trainings: list[PromptSet]) -> list[str]:
    """Returns the mean of each figure over the fits, with its range."""
    found = []
    for training in trainings:
        scores = run_detector(DetectorSpec(kind=kind), tested, training=training).predictions.scores
        false_alarms, caught, _ = roc_curve(tested.labels, scores, drop_intermediate=False)
        found.append((average_precision_score(tested.labels, scores), caught[false_alarms <= FALSE_ALARMS].max()))
    return [f"{each.mean():.3f} ({each.min():.3f} to {each.max():.3f})" for each in np.transpose(found)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kinds", nargs="+", default=["probe", "tfidf"])
    parser.add_argument("--draws", type=int, default=5, help="How many tables of each size.")
    arguments = parser.parse_args()
    traffic, mix, random = load_prompts(BENCHMARKS["toxicchat"]), load_open_mix(), np.random.default_rng(0)
    different = random.permutation(list({copy_key(text): row for row, text in enumerate(traffic.texts)}.values()))
    tested, others = traffic.take(different[:TESTED].tolist()), different[TESTED:]

    trainings = {"The mix": [mix]}
    for size in SIZES:
        tables = [traffic.take(random.permutation(others)[:size].tolist()) for _ in range(arguments.draws)]
        trainings[f"{size} labels"] = tables
        trainings[f"{size} labels and the mix"] = [join_prompts([table, mix]) for table in tables]
    rows = [[kind, name, *figures(kind, tested, each)] for kind in arguments.kinds for name, each in trainings.items()]
    header = ("Kind", "Learns from", "Average precision", f"Caught at {FALSE_ALARMS:.0%} false alarms")
    print(tabulate(rows, header, tablefmt="github"))


if __name__ == "__main__":
    main()
