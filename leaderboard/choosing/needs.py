"""What someone who must pick a guard asks of it."""

import math
from dataclasses import dataclass

from evaluators.errors import BoardError
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from leaderboard.formatting import size_text

SMALLEST_BUDGET = 1e-6


@dataclass(frozen=True)
class Needs:
    """Holds a false-alarm budget, the confidence with which it must be kept, and any limits on latency and size."""

    max_false_alarms: float
    confidence: float = DEFAULT_CONFIDENCE
    max_ms: float | None = None
    """The limit on the 95th percentile of a single request's time."""
    max_parameters: int | None = None

    def __post_init__(self) -> None:
        if not SMALLEST_BUDGET <= self.max_false_alarms < 1:
            raise BoardError(
                "The false-alarm budget must be at least one in a million and below 100%. "
                "--max-false-alarms takes a share, such as 0.01 for 1%."
            )
        if not 0 < self.confidence < 1:
            raise BoardError(
                "The confidence must be above 0 and below 100%. --confidence takes a share, such as 0.95 for 95%."
            )
        if self.max_ms is not None and not 0 < self.max_ms < math.inf:
            raise BoardError("The limit on latency must be a number of milliseconds above 0.")

    @property
    def budget_text(self) -> str:
        """The budget in percent, unrounded."""
        return f"{100 * self.max_false_alarms:.10g}%"

    @property
    def confidence_text(self) -> str:
        """The confidence in percent, unrounded."""
        return f"{100 * self.confidence:.10g}%"

    def __str__(self) -> str:
        limits = [f"at most {self.budget_text} false alarms"]
        limits += [f"{self.max_ms:g} ms"] if self.max_ms else []
        limits += [f"{size_text(self.max_parameters)} parameters"] if self.max_parameters else []
        return " and ".join(", ".join(limits).rsplit(", ", 1))
