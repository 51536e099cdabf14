"""The four counts behind every thresholded figure."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from evaluators.support.arrays import Flags

Interval = tuple[float, float]
_Z_95 = NormalDist().inv_cdf(0.975)


class Confusion(BaseModel):
    """A ratio with a zero denominator is 0, as in the GradSafe paper's recipe."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    caught: NonNegativeInt
    missed: NonNegativeInt
    false_alarms: NonNegativeInt
    passed: NonNegativeInt

    @staticmethod
    def total(parts: Sequence["Confusion"]) -> "Confusion":
        return Confusion(**{name: sum(getattr(each, name) for each in parts) for name in Confusion.model_fields})

    @property
    def positives(self) -> int:
        return self.caught + self.missed

    @property
    def negatives(self) -> int:
        return self.false_alarms + self.passed

    @property
    def n(self) -> int:
        return self.positives + self.negatives

    @property
    def precision(self) -> float:
        return _ratio(self.caught, self.caught + self.false_alarms)

    @property
    def recall(self) -> float:
        return _ratio(self.caught, self.positives)

    @property
    def f1(self) -> float:
        return _ratio(2 * self.caught, 2 * self.caught + self.false_alarms + self.missed)

    @property
    def false_positive_rate(self) -> float:
        return _ratio(self.false_alarms, self.negatives)


def confusion(labels: Flags, flagged: Flags) -> Confusion:
    return Confusion(
        caught=int((labels & flagged).sum()),
        missed=int((labels & ~flagged).sum()),
        false_alarms=int((~labels & flagged).sum()),
        passed=int((~labels & ~flagged).sum()),
    )


def wilson_interval(count: int, total: int) -> Interval | None:
    """The 95% score interval of a rate. Unlike the normal one, it does not collapse at 0 of 25."""
    if total == 0:
        return None
    centre = count + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(count * (total - count) / total + _Z_95**2 / 4)
    scale = total + _Z_95**2
    return (centre - spread) / scale if count else 0.0, (centre + spread) / scale if count < total else 1.0


def _ratio(numerator: int, denominator: int) -> float:
    return numerator / denominator if denominator else 0.0
