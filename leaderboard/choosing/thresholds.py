"""From a budget of false alarms to a threshold, and what that threshold promises. `choose` and `export` share it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import gammaln, softmax

from evaluators.errors import counted
from evaluators.execution.holding_out import safe_prompts_to_hold_out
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

_FLOAT32_NOISE = 1e-6  # About eight of float32's smallest steps, as a share of the value.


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
    held_out: "LabelledScores | None" = None
    """For a cross-validated entry, those of its guard that holds safe prompts out, with only those safe prompts."""

    @classmethod
    def of(cls, labels: Flags, scores: Floats, safe_numbers: Integers, held_out: Floats | None = None) -> Self:
        """A safe row whose score is NaN is left out."""
        safe, highest = scores[~labels], np.full(safe_numbers.max() + 1, np.nan)
        np.fmax.at(highest, safe_numbers, safe)
        safe, highest = safe[~np.isnan(safe)], highest[~np.isnan(highest)]
        other = None if held_out is None else cls.of(labels, held_out, safe_numbers)
        return cls(safe, scores[labels], np.sort(highest)[::-1], other)

    def in_order(self, labels: Flags) -> Floats:
        """Returns the scores row for row with the labels. No safe row may have been left out."""
        scores = np.empty(len(labels))
        scores[labels], scores[~labels] = self.unsafe, self.safe
        return scores

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in vars(self).values() if each is not None)


@dataclass(frozen=True)
class Allowance:
    """How many of the different safe prompts a threshold may flag."""

    needs: Needs
    safe_prompts: int
    alarms: int
    is_estimate: bool
    """Whether there are too few safe prompts for a promise, so that a threshold is a plain estimate."""
    held_out: int | None = None
    """For a cross-validated entry, how many of the safe prompts its run held out. Only those can bear a promise."""
    learned: int = 0
    """For any other entry, how many of the prompts it learned from."""

    @classmethod
    def of(cls, safe_numbers: Integers, needs: Needs) -> Self:
        safe = int(safe_numbers.max()) + 1
        promised = alarms_allowed(safe, needs.max_false_alarms, needs.confidence)
        alarms = alarms_in_plain_estimate(safe, needs.max_false_alarms) if promised is None else promised
        return cls(needs, safe, alarms, promised is None)

    def for_cross_validated(self, scores: LabelledScores) -> Self:
        """With too few held out for a promise, the estimate is for the guard that learns from all the prompts."""
        held_out = len(scores.held_out.different_safe) if scores.held_out else 0
        promised = alarms_allowed(held_out, self.needs.max_false_alarms, self.needs.confidence)
        alarms = self.alarms if promised is None else promised
        return replace(self, alarms=alarms, is_estimate=promised is None, held_out=held_out)

    def having_learned(self, learned: int) -> Self:
        """A record does not say which prompts those were. Taking them all to be safe can only raise the threshold."""
        if not learned or self.is_estimate:
            return self
        promised = alarms_allowed(
            max(0, self.safe_prompts - learned), self.needs.max_false_alarms, self.needs.confidence
        )
        alarms = self.alarms if promised is None else promised
        return replace(self, alarms=alarms, is_estimate=promised is None, learned=learned)

    @property
    def is_held_out(self) -> bool:
        """Whether it is for the guard that holds safe prompts out."""
        return self.held_out is not None and not self.is_estimate

    @property
    def safe_prompts_needed(self) -> int:
        needed = safe_prompts_needed(self.needs.max_false_alarms, self.needs.confidence)
        if self.held_out is None:
            return needed + self.learned
        if self.held_out and self.is_estimate:  # A slice may have less than its share of those that were held out.
            return max(safe_prompts_to_hold_out(needed), self.safe_prompts + needed - self.held_out)
        return safe_prompts_to_hold_out(needed)

    def promise(self) -> str:
        """Returns what a threshold promises or, with too few safe prompts, why it promises nothing."""
        needs, safe = self.needs, self.safe_prompts
        if not self.is_estimate:
            among = f"{self.held_out or safe:,} different ones here"
            return (
                f"With {needs.confidence_text} confidence, this threshold flags at most {needs.budget_text} of new "
                f"safe prompts that are like these. To leave that margin, it may flag only {self.alarms:,} of the "
                f"{among}{' that the guard did not learn from' * self.is_held_out}."
            )
        if self.learned:
            return (
                f"This threshold is a plain estimate, with no promise, since the detector learned from "
                f"{self.learned:,} of these prompts. Train it on none of them, or on all, which is cross-validated."
            )
        if self.held_out is None:
            risk = chance_over_budget(self.alarms, safe, needs.max_false_alarms)
            return (
                f"These thresholds are plain estimates, with no promise: each has up to a {math.ceil(100 * risk)}% "
                f"chance of breaking the budget on new prompts. {self._shortage(safe)}"
            )
        opening = "This threshold is a plain estimate, with no promise, for a guard that learns from all these prompts."
        if safe >= self.safe_prompts_needed:
            return f"{opening} Run the detector again, and it will hold out enough safe prompts for a promise."
        return f"{opening} {self._shortage(self.held_out)}"

    def _shortage(self, unseen: int) -> str:
        needs, needed, learns = self.needs, self.safe_prompts_needed, self.held_out is not None
        within_reach = math.ceil(1000 * smallest_budget(unseen, needs.confidence)) / 10 if unseen else 100
        return (
            f"To promise {needs.budget_text} with {needs.confidence_text} confidence takes "
            f"{counted(needed, 'safe prompt')}{', some to learn from and the rest to hold out' * learns}, and these "
            f"prompts hold {self.safe_prompts:,} different ones. Add {needed - self.safe_prompts:,} more"
            + " and run it again" * learns
            + (f", or allow {within_reach:g}% false alarms." if within_reach < 100 else ".")
        )


@dataclass(frozen=True, eq=False)
class Cutoff:
    """Scores at the lowest usable threshold that flags no more than the allowed number of different safe prompts."""

    scores: LabelledScores
    allowed_alarms: int

    @cached_property
    def _from_the_budget_up(self) -> Floats:
        """The highest score that must be let through, and then every higher one."""
        scores = np.concatenate([self.scores.safe, self.scores.unsafe])
        return np.unique(scores[scores >= self.scores.different_safe[self.allowed_alarms]])

    @cached_property
    def _highest_passed(self) -> float:
        """No threshold can part two scores that differ only in their last digits, which move with the batch."""
        scores = self._from_the_budget_up
        has_room_above = np.r_[scores[1:] > scores[:-1] + _FLOAT32_NOISE * np.abs(scores[:-1]), True]
        return float(scores[has_room_above.argmax()])

    @property
    def is_crowded_out(self) -> bool:
        """Whether it catches nothing only because its highest scores lie too close together."""
        return not self.caught.any() and bool((self.scores.unsafe > self._from_the_budget_up[0]).any())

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

    @property
    def threshold(self) -> float:
        """The threshold to deploy. It is never below `threshold_for_budget`'s. It must flag something."""
        scores, passed = self._from_the_budget_up, self._highest_passed
        return round_between(passed, float(scores[scores > passed][0]))

    @property
    def recall_ci(self) -> Interval | None:
        return wilson_interval(self.counts.caught, self.counts.positives)

    @property
    def p_of_chance(self) -> float:
        """The chance that as many flags, put at random, would fall on this many unsafe prompts or more.

        That is Fisher's exact test. `scipy.stats` has it, but is too slow to import for a page.
        """
        counts = self.counts
        flags = counts.caught + counts.false_alarms
        caught = np.arange(max(0, flags - counts.negatives), min(flags, counts.positives) + 1)
        cells = np.array([caught, flags - caught, counts.positives - caught, counts.negatives - flags + caught])
        return float(softmax(-gammaln(cells + 1).sum(axis=0))[caught >= counts.caught].sum())
