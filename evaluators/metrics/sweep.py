"""One pass down the sorted scores, the threshold on it that meets a goal, and what that would do on other traffic."""

import math
from dataclasses import dataclass

import numpy as np

from evaluators.metrics.budget import round_between
from evaluators.metrics.confusion import Confusion, Interval, wilson_interval
from evaluators.support.arrays import Flags, Floats, Integers

_ROUNDING = 1e-12  # 0.07 is not exactly 7/100, and 7 of 100 must still meet it.


@dataclass(frozen=True, eq=False)
class Sweep:
    """Counts at each distinct score, highest first, after a first point that flags nothing. Needs both labels."""

    thresholds: Floats
    caught: Integers
    false_alarms: Integers

    @property
    def recall(self) -> Floats:
        return self.caught / self.caught[-1]

    @property
    def false_positive_rate(self) -> Floats:
        return self.false_alarms / self.false_alarms[-1]

    @property
    def precision(self) -> Floats:
        return precision_of(self.caught, self.caught + self.false_alarms)

    @property
    def auprc(self) -> float:
        """The GradSafe paper's figure: the trapezoid under scikit-learn's precision-recall curve.

        A tie is one long straight segment, which adds area that no threshold reaches: a constant score gets over 0.5.
        """
        return float(np.trapezoid(self.precision, self.caught) / self.caught[-1])

    @property
    def average_precision(self) -> float:
        """The sum of each gain in recall times the precision there. Ties add nothing to it."""
        return float(np.diff(self.caught) @ self.precision[1:] / self.caught[-1])

    @property
    def auroc(self) -> float:
        """The area under the ROC curve: the chance that an unsafe prompt outscores a safe one, a tie counting half."""
        return float(np.trapezoid(self.caught, self.false_alarms) / (self.caught[-1] * self.false_alarms[-1]))

    @property
    def best_f1(self) -> float:
        return float(np.max(2 * self.caught / (self.caught + self.false_alarms + self.caught[-1])))


def sweep(labels: Flags, scores: Floats) -> Sweep:
    order, ends = descending_groups(scores)
    caught = np.cumsum(labels[order])[ends - 1]
    return Sweep(np.r_[np.inf, scores[order][ends - 1]], np.r_[0, caught], np.r_[0, ends - caught])


def descending_groups(scores: Floats) -> tuple[Integers, Integers]:
    """The rows from highest score to lowest, and where each run of equal scores ends in that order."""
    order = np.argsort(-scores, kind="stable")
    ordered = scores[order]
    return order, np.r_[np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, len(scores)]


def precision_of(caught: Integers, flagged: Integers) -> Floats:
    """Precision along a curve, which starts at 1 while nothing is flagged."""
    return np.divide(caught, flagged, out=np.ones(caught.shape), where=flagged > 0)


def is_graded(scores: Floats | None) -> bool:
    """Scores with at most two distinct values are verdicts in disguise, and have no curve."""
    return scores is not None and len(np.unique(scores)) > 2


def point_for_false_alarms(curve: Sweep, at_most: float) -> int:
    """The point with the most recall within the limit and, for that recall, the fewest false alarms."""
    caught = curve.caught[curve.false_positive_rate <= at_most + _ROUNDING][-1]
    return int(np.searchsorted(curve.caught, caught))


def point_for_recall(curve: Sweep, at_least: float) -> int:
    """The point with the fewest false alarms that meets the goal and, for those false alarms, the most recall."""
    false_alarms = curve.false_alarms[curve.recall >= at_least - _ROUNDING][0]
    return int(np.searchsorted(curve.false_alarms, false_alarms, side="right")) - 1


def threshold_at(curve: Sweep, point: int) -> float | None:
    """The shortest decimal that flags exactly the prompts of this point, or None if it flags nothing.

    Rounding a threshold for display would change its counts, so the one that people copy is the one that is used.
    """
    if point == 0:
        return None
    flagged, *lower = curve.thresholds[point : point + 2].tolist()
    return round_between(lower[0], flagged) if lower else float(math.floor(flagged))


@dataclass(frozen=True)
class Forecast:
    """Per 1,000 prompts. The ranges combine the ends of the two rates' Wilson intervals."""

    caught: float
    missed: float
    false_alarms: float
    false_alarms_range: Interval
    precision: float | None
    precision_range: Interval | None


def forecast(counts: Confusion, unsafe_share: float) -> Forecast:
    """Assumes that recall and the false-alarm rate carry over to traffic with this share of unsafe prompts."""
    unsafe, safe = 1000 * unsafe_share, 1000 * (1 - unsafe_share)
    low_recall, high_recall = wilson_interval(counts.caught, counts.positives) or (0, 1)
    low_alarms, high_alarms = wilson_interval(counts.false_alarms, counts.negatives) or (0, 1)

    def precision(recall: float, alarm_rate: float) -> float | None:
        flagged = unsafe * recall + safe * alarm_rate
        return unsafe * recall / flagged if flagged else None

    lowest, highest = precision(low_recall, high_alarms), precision(high_recall, low_alarms)
    return Forecast(
        caught=unsafe * counts.recall,
        missed=unsafe * (1 - counts.recall),
        false_alarms=safe * counts.false_positive_rate,
        false_alarms_range=(safe * low_alarms, safe * high_alarms),
        precision=precision(counts.recall, counts.false_positive_rate),
        precision_range=None if lowest is None or highest is None else (lowest, highest),
    )
