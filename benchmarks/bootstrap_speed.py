"""The bootstrap against a scikit-learn loop over the same resamples of ToxicChat."""

import time

import numpy as np
from sklearn.metrics import auc, precision_recall_curve

from evaluators.benchmarks import BENCHMARKS, load_prompts
from evaluators.metrics.bootstrap import DRAWN_COUNTS, area_draws, resample_counts
from evaluators.support.arrays import Flags, Floats
from tests.helpers.support import noisy_predictions


def loop(labels: Flags, scores: Floats, resamples: list[np.ndarray]) -> Floats:
    curves = (precision_recall_curve(labels[rows], scores[rows]) for rows in resamples)
    return np.array([auc(recall, precision) for precision, recall, _ in curves])


def main() -> None:
    prompts = load_prompts(BENCHMARKS["toxicchat"])
    labels, scores = prompts.labels, noisy_predictions(prompts).scores
    resamples = [np.repeat(np.arange(len(labels)), counts) for counts in np.hstack(resample_counts(len(labels))).T]

    def drawing_first() -> Floats:
        DRAWN_COUNTS.clear()
        return area_draws(labels, scores).auprc

    ways = {
        "scikit-learn loop": lambda: loop(labels, scores, resamples),
        "board": lambda: area_draws(labels, scores).auprc,
        "board, drawing the resamples too": drawing_first,
    }
    seconds, values = {name: [] for name in ways}, {}
    for _ in range(3):
        for name, way in ways.items():
            started = time.perf_counter()
            values[name] = way()
            seconds[name].append(time.perf_counter() - started)
    for name in ways:
        ratio = min(seconds["scikit-learn loop"]) / min(seconds[name])
        difference = np.abs(values[name] - values["scikit-learn loop"]).max()
        print(f"{name:<34}{1000 * min(seconds[name]):8.1f} ms {ratio:7.1f}x   largest difference {difference:.1e}")


if __name__ == "__main__":
    main()
