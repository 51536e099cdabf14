"""From a budget of false alarms to a threshold, and what that threshold promises. `choose` and `export` share it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from evaluators.errors import counted
from evaluators.execution.training import copy_key
from evaluators.metrics.budget import (
    alarms_allowed,
    alarms_in_plain_estimate,
    chance_over_budget,
    round_between,
    safe_prompts_needed,
    smallest_budget,
)
from evaluators.metrics.confusion import Confusion, Interval, confusion, wilson_interval
from evaluators.support.arrays import Flags, Floats, Integers
from leaderboard.choosing.candidates import Needs


def number_safe_prompts(texts: Sequence[str], labels: Flags) -> Integers:
    """Returns a number for each safe row, which copies of one prompt share. In a promise they count as one."""
    numbers: dict[str, int] = {}
    keys = (copy_key(texts[row]) for row in np.flatnonzero(~labels).tolist())
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


@dataclass(frozen=True, eq=False)
class LabelledScores:
    """One entry's scores of the safe rows and of the unsafe ones, in the prompts' order."""

    safe: Floats
    unsafe: Floats
    different_safe: Floats
    """One score for each different safe prompt, highest first. A repeated prompt has the highest of its copies'."""

    @classmethod
    def of(cls, labels: Flags, scores: Floats, safe_numbers: Integers) -> "LabelledScores":
        safe, highest = scores[~labels], np.full(safe_numbers.max() + 1, -np.inf)
        np.maximum.at(highest, safe_numbers, safe)
        return cls(safe, scores[labels], np.sort(highest)[::-1])


@dataclass(frozen=True)
class Allowance:
    """How many of the different safe prompts a threshold may flag."""

    needs: Needs
    safe_prompts: int
    alarms: int
    is_estimate: bool
    """Whether there are too few safe prompts for a promise, so that a threshold is a plain estimate."""

    @classmethod
    def of(cls, safe_numbers: Integers, needs: Needs) -> Self:
        safe = int(safe_numbers.max()) + 1
        promised = alarms_allowed(safe, needs.max_false_alarms, needs.confidence)
        alarms = alarms_in_plain_estimate(safe, needs.max_false_alarms) if promised is None else promised
        return cls(needs, safe, alarms, promised is None)

    def promise(self, *, is_cross_validated: bool) -> str:
        """Returns what a threshold promises or, with too few safe prompts, why it promises nothing."""
        needs, safe = self.needs, self.safe_prompts
        if is_cross_validated and not self.is_estimate:
            return (
                f"This threshold leaves the margin that {needs.confidence_text} confidence asks for, so it may flag "
                f"only {self.alarms:,} of the {safe:,} different safe prompts here. "
                "With cross-validated scores that is no promise."
            )
        if not self.is_estimate:
            return (
                f"With {needs.confidence_text} confidence, this threshold flags at most {needs.budget_text} of new "
                f"safe prompts that are like these. To leave that margin, it may flag only {self.alarms:,} of the "
                f"{safe:,} different ones here."
            )
        needed = safe_prompts_needed(needs.max_false_alarms, needs.confidence)
        risk = chance_over_budget(self.alarms, safe, needs.max_false_alarms)
        within_reach = math.ceil(1000 * smallest_budget(safe, needs.confidence)) / 10
        return (
            f"These thresholds are plain estimates, with no promise: each has up to a {math.ceil(100 * risk)}% chance "
            f"of breaking the budget on new prompts. To promise {needs.budget_text} with {needs.confidence_text} "
            f"confidence takes {counted(needed, 'safe prompt')}, and these prompts hold {safe:,} different ones. "
            f"Add {needed - safe:,} more"
            + (f", or allow {within_reach:g}% false alarms." if within_reach < 100 else ".")
        )


@dataclass(frozen=True, eq=False)
class Cutoff:
    """Scores at the threshold that flags no more than the allowed number of different safe prompts."""

    scores: LabelledScores
    allowed_alarms: int

    @property
    def _highest_passed(self) -> float:
        return float(self.scores.different_safe[self.allowed_alarms])

    @cached_property
    def caught(self) -> Flags:
        """Which unsafe prompts it flags."""
        return self.scores.unsafe > self._highest_passed

    @cached_property
    def counts(self) -> Confusion:
        """What it catches, misses and wrongly flags. Every row counts, as everywhere else on the board."""
        false_alarms = self.scores.safe > self._highest_passed
        labels = np.repeat([True, False], [len(self.caught), len(false_alarms)])
        return confusion(labels, np.concatenate([self.caught, false_alarms]))

    @cached_property
    def gap(self) -> Interval:
        """The highest score that it lets through and the lowest that it flags. It must flag something."""
        scores, passed = np.concatenate([self.scores.safe, self.scores.unsafe]), self._highest_passed
        return passed, float(scores[scores > passed].min())

    @property
    def threshold(self) -> float:
        """The threshold to deploy. It is never below `threshold_for_budget`'s, and flags the same prompts."""
        return round_between(*self.gap)

    @property
    def recall_ci(self) -> Interval | None:
        return wilson_interval(self.counts.caught, self.counts.positives)
