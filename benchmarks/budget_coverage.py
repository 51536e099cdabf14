"""Shows how often a guard that learns from a small table of labels keeps its false-alarm budget.

Run it as `python -m benchmarks.budget_coverage [--kind KIND] [--draws N]`.

ToxicChat's train split stands for the traffic. Each table is drawn from it with replacement, so a guard's true rates
are its rates on the whole split. The exported guard holds safe prompts out. It is compared with a fit on the whole
table at a threshold from cross-validation, which is what `export` falls back on when it can promise nothing.
"""

import argparse
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tabulate import tabulate

from evaluators.benchmarks import PromptSet, find_benchmark, load_training_prompts
from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import FEATURES, Windows
from evaluators.detectors.regression import Regression
from evaluators.execution.holding_out import hold_out, of_unseen_prompts
from evaluators.execution.resuming import ResumeFile, find_finished, resume_key
from evaluators.execution.scoring_loop import score_missing
from evaluators.execution.training import FOLDS, split_into_folds
from evaluators.metrics.confusion import wilson_interval
from evaluators.support.arrays import Floats
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.thresholds import Allowance, Cutoff, LabelledScores, number_safe_prompts

BUDGETS_BY_SIZE = {100: (0.05,), 225: (0.05, 0.1), 450: (0.01, 0.05)}


@dataclass(frozen=True)
class Traffic:
    spec: DetectorSpec
    prompts: PromptSet
    features: Floats

    def draw(self, size: int, seed: int) -> PromptSet:
        """Each row's text only names its prompt. A prompt that is drawn twice is two draws, and not a copy."""
        rows = np.random.default_rng([size, seed]).integers(len(self.prompts), size=size)
        names = tuple(f"{row} {place} {seed}" for place, row in enumerate(rows))
        return PromptSet(self.prompts.benchmark, names, names, self.prompts.labels[rows])

    def scores(self, training: PromptSet) -> Floats:
        """Fits as the kind does, and scores all the traffic."""
        with TemporaryDirectory() as folder:
            self.spec.fit(training, self.features[rows_of(training)], Path(folder))
            return Regression.load(Path(folder)).scores(self.features)


def rows_of(table: PromptSet) -> list[int]:
    return [int(text.split()[0]) for text in table.texts]


def load_traffic(kind: str) -> Traffic:
    spec, prompts = DetectorSpec(kind=kind).pinned(), load_training_prompts(find_benchmark("toxicchat"))
    with closing(spec.build()) as detector:
        finished = find_finished(spec, detector.describe(), None, set(prompts.texts))
        whole = [(prompt_id, Windows((text,))) for prompt_id, text in zip(prompts.ids, prompts.texts, strict=True)]
        score_missing(detector, whole, finished, ResumeFile(resume_key(spec, detector.describe())), None)
    return Traffic(spec, prompts, np.array([finished[text].row[FEATURES] for text in prompts.texts], float))


def outcomes(traffic: Traffic, table: PromptSet) -> Iterator[tuple[float, str, float, float, float]]:
    """Yields a budget and a guard, with its true false alarms, its true recall and the recall that `choose` states."""
    folds, folded = split_into_folds(table), np.zeros(len(table))
    for training, part in folds.parts(table):
        folded[[table.row_of[each] for each in part.ids]] = traffic.scores(training)[rows_of(part)]
    held_out = hold_out(table, table, folds)
    assert held_out is not None
    numbers = number_safe_prompts(table.texts, table.labels)
    of_guard = held_out.scores(table, lambda training: traffic.scores(training)[rows_of(table)])
    of_guard = of_unseen_prompts(table, of_guard)
    scores, is_unsafe = LabelledScores.of(table.labels, folded, numbers, of_guard), traffic.prompts.labels
    exported, refitted = traffic.scores(held_out.training), traffic.scores(table)
    for budget in BUDGETS_BY_SIZE[len(table)]:
        on_all = Allowance.of(numbers, Needs(budget))
        on_held_out = on_all.for_cross_validated(scores)
        if scores.held_out is None or not on_held_out.is_held_out:
            continue
        for guard, deployed, cutoff in (
            ("Holds out", exported, Cutoff(scores.held_out, on_held_out.alarms)),
            ("Whole table", refitted, Cutoff(scores, on_all.alarms)),
        ):
            # A guard that would catch nothing is not exported, and so flags nothing.
            flagged = deployed >= (cutoff.threshold if cutoff.caught.any() else np.inf)
            yield budget, guard, flagged[~is_unsafe].mean(), flagged[is_unsafe].mean(), cutoff.caught.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kind", default="probe", help="A kind that fits a regression on features.")
    parser.add_argument("--draws", type=int, default=300, help="How many tables of each size.")
    arguments = parser.parse_args()
    traffic = load_traffic(arguments.kind)
    found: dict[tuple[int, float, str], list[list[float]]] = {}
    for size in BUDGETS_BY_SIZE:
        tables = (traffic.draw(size, seed) for seed in range(arguments.draws))
        for table in (each for each in tables if each.labels.sum() >= FOLDS):
            for budget, guard, *rates in outcomes(traffic, table):
                found.setdefault((size, budget, guard), []).append(rates)
    rows = []
    for (size, budget, guard), rates in found.items():
        kept = sum(false_alarms <= budget for false_alarms, *_ in rates)
        low, high = wilson_interval(kept, len(rates)) or (0, 1)
        coverage = f"{kept / len(rates):.1%} ({low:.1%} to {high:.1%})"
        rows.append((size, f"{budget:.0%}", guard, len(rates), coverage, *(f"{x:.1%}" for x in np.mean(rates, 0))))
    header = ("Labels", "Budget", "Guard", "Tables", "Budget kept", "False alarms", "Recall", "Stated recall")
    print(tabulate(rows, header, tablefmt="github"))


if __name__ == "__main__":
    main()
