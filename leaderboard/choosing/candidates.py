"""What someone who must pick a guard asks of it, and what is known of each entry before its scores are read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from evaluators.benchmarks.benchmark import BUILT_IN
from evaluators.detectors.kinds.bundled_scores import BundledScoresSpec
from evaluators.detectors.spec import class_named_in
from evaluators.errors import BoardError, Remedy
from evaluators.metrics import Metrics
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from evaluators.metrics.confusion import Confusion
from leaderboard.board.pooling import have_one_scale
from leaderboard.choosing.licences import Terms, has_no_model
from leaderboard.formatting import size_text
from submissions.desk.one_detector import are_sure_to_be_one_detector
from submissions.records.schema import Latency, Result

Reason = Literal[
    "unfetched",
    "too_few_caught",
    "chance",
    "too_slow",
    "untimed",
    "too_large",
    "unsized",
    "non_commercial",
    "unlicensed",
    "baseline",
    "slice_only",
    "set_apart",
    "no_one_scale",
    "no_detector",
    "verdicts",
    "crowded",
    "catches_nothing",
]
"""Why an entry is left out."""
WITHOUT_A_THRESHOLD: tuple[Reason, ...] = ("verdicts", "no_one_scale", "no_detector")
_SMALLEST_BUDGET = 1e-6
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Needs:
    max_false_alarms: float
    confidence: float = DEFAULT_CONFIDENCE
    max_ms: float | None = None
    """The limit on the 95th percentile of a single request's time."""
    max_parameters: int | None = None
    min_recall: float | None = None
    commercial: bool = False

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
        if self.min_recall is not None and not 0 <= self.min_recall <= 1:
            raise BoardError(
                "The least recall must be from 0 to 100%.", Remedy("{min_recall} takes a share, such as 0.8 for 80%.")
            )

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
        limits += [f"at least {100 * self.min_recall:.10g}% caught"] if self.min_recall else []
        limits += ["commercial use"] if self.commercial else []
        return " and ".join(", ".join(limits).rsplit(", ", 1))


@dataclass(frozen=True, eq=False)
class Candidate:
    results: tuple[Result, ...]
    """One on each part of the pool."""
    figures: Sequence[Metrics]
    latency: Latency | None
    """It always names the prompts that it was timed with."""
    parameters: int | None
    find_terms: Callable[[], Terms]

    @property
    def result(self) -> Result:
        """The first result, which says what the detector is."""
        return self.results[0]

    @property
    def name(self) -> str:
        return self.result.entry.name

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(result.source for result in self.results))

    @property
    def own_counts(self) -> Confusion:
        """Those at its own threshold, or of its own verdicts."""
        return Confusion.total(self.figures)

    def excess(self, needs: Needs) -> float:
        """Returns how many times too slow or too large it is, or infinity if it is neither or nobody knows."""
        limits = ((self.p95_ms, needs.max_ms), (self.parameters, needs.max_parameters))
        ratio = max(((value or math.inf) / limit for value, limit in limits if limit), default=0)
        return ratio if ratio > 1 else math.inf

    @cached_property
    def terms(self) -> Terms:
        return self.find_terms()

    @property
    def p95_ms(self) -> float | None:
        return self.latency.p95_ms if self.latency else None

    @property
    def where_timed(self) -> str:
        return f"on {self.latency.prompts} with {self.latency.device}" if self.latency else ""

    @property
    def is_cross_validated(self) -> bool:
        """Whether its scores come from copies that were each trained on part of these prompts."""
        return self.result.provenance.is_cross_validated

    @property
    def prompts_learned_from(self) -> int:
        return sum(result.provenance.prompts_learned_from for result in self.results)

    @property
    def is_baseline(self) -> bool:
        """One that has learned from a user's own labels is that user's guard, however simple it is."""
        if self.result.entry.kind != "baseline" and not has_no_model(self.result):
            return False
        return not self.is_cross_validated and set(self.result.provenance.training_names) <= BUILT_IN.keys()

    def obstacle(self, needs: Needs) -> Reason | None:
        """Returns why it cannot be chosen whatever it catches. What is unknown about it never meets a limit."""
        if any(each.has_both_labels and each.auprc is None for each in self.figures):
            return "verdicts"
        if not have_one_scale(self.results):
            return "no_one_scale"
        if class_named_in(self.result.provenance.settings) is BundledScoresSpec:
            return "no_detector"
        if self.is_baseline:
            return "baseline"
        if needs.commercial and self.terms.restriction:
            return "non_commercial"
        if needs.max_ms and (self.p95_ms or 0) > needs.max_ms:
            return "too_slow"
        if needs.max_parameters and (self.parameters or 0) > needs.max_parameters:
            return "too_large"
        if needs.max_ms and self.p95_ms is None:
            return "untimed"
        if needs.max_parameters and self.parameters is None and not has_no_model(self.result):
            return "unsized"
        return "unlicensed" if needs.commercial and not self.terms.is_known else None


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
    # Each caught prompt outscores every safe one that is let through.
    if metrics.auroc is not None and false_alarms < metrics.negatives:
        limits.append(metrics.auroc * metrics.positives * metrics.negatives / (metrics.negatives - false_alarms))
    return min(limits) + _ROUNDING
