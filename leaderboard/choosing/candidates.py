"""What someone who must pick a guard asks of it, and what is known of each entry before its scores are read."""

import math
from dataclasses import dataclass
from typing import Literal

from evaluators.errors import BoardError, Remedy
from evaluators.metrics import Metrics
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from leaderboard.formatting import size_text
from leaderboard.ranking.standings import Standing
from submissions.desk.one_detector import are_sure_to_be_one_detector
from submissions.records.schema import Latency, Result

Reason = Literal[
    "unfetched", "too_slow", "untimed", "too_large", "unsized", "slice_only", "set_apart", "verdicts", "catches_nothing"
]
"""Why an entry is left out."""
_SMALLEST_BUDGET = 1e-6
_ROUNDING = 1e-6
_KINDS_WITHOUT_A_MODEL = ("length", "tfidf", "rouge")


@dataclass(frozen=True)
class Needs:
    max_false_alarms: float
    confidence: float = DEFAULT_CONFIDENCE
    max_ms: float | None = None
    """The limit on the 95th percentile of a single request's time."""
    max_parameters: int | None = None

    def __post_init__(self) -> None:
        if not _SMALLEST_BUDGET <= self.max_false_alarms < 1:
            raise BoardError(
                "The false-alarm budget must be at least one in a million and below 100%.",
                Remedy("{max_false_alarms} takes a share, such as 0.01 for 1%."),
            )
        if not 0 < self.confidence < 1:
            raise BoardError(
                "The confidence must be above 0 and below 100%.",
                Remedy("{confidence} takes a share, such as 0.95 for 95%."),
            )
        if self.max_ms is not None and not 0 < self.max_ms < math.inf:
            raise BoardError("The limit on latency must be a number of milliseconds above 0.")

    @property
    def budget_text(self) -> str:
        return f"{100 * self.max_false_alarms:.10g}%"

    @property
    def confidence_text(self) -> str:
        return f"{100 * self.confidence:.10g}%"

    def __str__(self) -> str:
        limits = [f"at most {self.budget_text} false alarms"]
        limits += [f"{self.max_ms:g} ms"] if self.max_ms else []
        limits += [f"{size_text(self.max_parameters)} parameters"] if self.max_parameters else []
        return " and ".join(", ".join(limits).rsplit(", ", 1))


@dataclass(frozen=True, eq=False)
class Candidate:
    row: Standing
    latency: Latency | None
    """It always names the prompts that it was timed with."""
    parameters: int | None

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def p95_ms(self) -> float | None:
        return self.latency.p95_ms if self.latency else None

    @property
    def where_timed(self) -> str:
        return f"on {self.latency.prompts} with {self.latency.device}" if self.latency else ""

    @property
    def is_cross_validated(self) -> bool:
        """Whether its scores come from copies that were each trained on part of these prompts."""
        return self.row.result.provenance.is_cross_validated

    def obstacle(self, needs: Needs) -> Reason | None:
        """Returns why it cannot be chosen whatever it catches. An unknown latency or size never meets a limit."""
        if self.row.metrics.auprc is None:
            return "verdicts"
        if needs.max_ms and (self.p95_ms or 0) > needs.max_ms:
            return "too_slow"
        if needs.max_parameters and (self.parameters or 0) > needs.max_parameters:
            return "too_large"
        if needs.max_ms and self.p95_ms is None:
            return "untimed"
        result = self.row.result
        has_no_model = result.source == "run" and result.provenance.settings.get("kind") in _KINDS_WITHOUT_A_MODEL
        return "unsized" if needs.max_parameters and self.parameters is None and not has_no_model else None


def timed_result(result: Result, entrys_results: list[Result]) -> Result | None:
    """Returns the result if it was timed, or else the latest timed run of the same detector on plain prompts.

    One on the same benchmark comes first. A study's times are never a single request's, so imports have no latency.
    """
    if result.latency and result.source != "imported":
        return result
    settings = result.provenance.settings
    timed = [each for each in reversed(entrys_results) if each.latency and not each.attack]
    in_same_precision = [each for each in timed if each.provenance.settings.get("dtype") == settings.get("dtype")]
    same = [each for each in in_same_precision if are_sure_to_be_one_detector(result, each)]
    return min(same, key=lambda each: each.benchmark != result.benchmark, default=None)


def most_caught(metrics: Metrics, false_alarms: int) -> float:
    """Returns a number of unsafe prompts that no threshold with so few false alarms can catch more than.

    It follows from the stored figures alone, so an entry that cannot be among the best need not be fetched.
    """
    limits = [float(metrics.positives)]
    if metrics.best_f1 is not None:  # F1 is 2 * caught / (caught + false alarms + positives), and is at most the best.
        limits.append(metrics.best_f1 * (false_alarms + metrics.positives) / (2 - metrics.best_f1))
    if metrics.recall_at_1pct_fpr is not None and 100 * false_alarms <= metrics.negatives:
        limits.append(metrics.recall_at_1pct_fpr * metrics.positives)
    if metrics.auroc is not None:  # Each caught prompt outscores every safe one that is let through.
        limits.append(metrics.auroc * metrics.positives * metrics.negatives / (metrics.negatives - false_alarms))
    return min(limits) + _ROUNDING
