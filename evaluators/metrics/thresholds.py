"""Choosing a threshold for a goal, and what it would do on other traffic."""

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np

from evaluators.metrics.confusion import Confusion, Interval, wilson_interval
from evaluators.metrics.sweep import Sweep

_ROUNDING = 1e-12  # 0.07 is not exactly 7/100, and 7 of 100 must still meet it.


def point_for_false_alarms(curve: Sweep, at_most: float) -> int:
    """The point with the most recall within the limit and, for that recall, the fewest false alarms."""
    caught = curve.caught[curve.false_positive_rate <= at_most + _ROUNDING][-1]
    return int(np.searchsorted(curve.caught, caught))


def point_for_recall(curve: Sweep, at_least: float) -> int:
    """The point with the fewest false alarms that meets the goal and, for those false alarms, the most recall."""
    false_alarms = curve.false_alarms[curve.recall >= at_least - _ROUNDING][0]
    return int(np.searchsorted(curve.false_alarms, false_alarms, side="right")) - 1


def threshold_at(curve: Sweep, point: int) -> float | None:
    """A short decimal that flags exactly the prompts of this point, or None if it flags nothing.

    Rounding a threshold for display would change its counts, so the one that people copy is the one that is used.
    """
    if point == 0:
        return None
    highest = float(curve.thresholds[point])
    excluded = curve.thresholds[point + 1] if point + 1 < len(curve.thresholds) else -np.inf
    for digits in range(3, 17):
        candidate = float(Context(prec=digits, rounding=ROUND_FLOOR).plus(Decimal(repr(highest))))
        if candidate > excluded:
            return candidate
    return highest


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
