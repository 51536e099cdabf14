"""The one figure that entries are ranked by, which depends on the labels that the prompts have."""

from typing import Literal

from evaluators.metrics.bootstrap import SEED, Seed, area_draws, share_draws
from evaluators.metrics.confusion import Confusion
from evaluators.metrics.summary import Metrics
from evaluators.support.arrays import Flags, Floats

Measure = Literal["auprc", "recall", "false_positive_rate"]


def measure_for(counts: Confusion) -> Measure:
    """Returns which figure ranks: AUPRC with both labels, and otherwise the one rate that is defined."""
    if counts.positives and counts.negatives:
        return "auprc"
    return "recall" if counts.positives else "false_positive_rate"


def merit(metrics: Metrics) -> float | None:
    """Returns the ranking figure, turned so that higher is better. With both labels, verdicts alone have none."""
    return metrics.ranked_value if metrics.has_both_labels else (metrics.caught + metrics.passed) / metrics.n


def merit_draws(labels: Flags, flagged: Flags, scores: Floats | None, seed: Seed = SEED) -> Floats | None:
    """Returns that figure in each bootstrap resample, or None where there is no such figure."""
    if labels.all() or not labels.any():
        return share_draws(flagged == labels, seed)
    return None if scores is None else area_draws(labels, scores, seed).ranked_value
