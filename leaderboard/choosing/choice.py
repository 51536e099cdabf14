"""The choice itself: each candidate's threshold for the budget, and their order by what they then catch.

It reads no store and no dataset. The page, the command, the API and the report all show what `make_choice` returns.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.execution.training import copy_key
from evaluators.metrics.bootstrap import sign_test
from evaluators.metrics.budget import alarms_allowed, alarms_in_plain_estimate, round_between
from evaluators.metrics.confusion import Confusion, Interval, confusion, wilson_interval
from evaluators.support.arrays import Flags, Floats, Integers
from leaderboard.choosing.candidates import Candidate, Needs, Reason, most_caught
from submissions.records.schema import name_key

_SIGNIFICANCE = 0.05


def number_safe_prompts(prompts: PromptSet) -> Integers:
    """Returns a number for each safe row, which copies of one prompt share. In a promise they count as one."""
    numbers: dict[str, int] = {}
    keys = (copy_key(prompts.texts[row]) for row in np.flatnonzero(~prompts.labels))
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


ReadScores = Callable[[Sequence[Candidate]], Sequence[LabelledScores | None]]
"""It gives the scores of each candidate, or None where they cannot be had."""


@dataclass(frozen=True, eq=False)
class Option:
    """A candidate at the threshold that flags no more than the allowed number of different safe prompts."""

    candidate: Candidate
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


@dataclass(frozen=True)
class Shortfall:
    """How an option compares with the winner on the same unsafe prompts, each at its own threshold."""

    only_winner: int
    only_this: int
    p_value: float
    """McNemar's exact test, times the number of the winner's rivals, since it was picked from among them."""

    @property
    def is_clear(self) -> bool:
        return self.p_value < _SIGNIFICANCE


@dataclass(frozen=True, eq=False)
class LeftOut:
    """A candidate that cannot be chosen, and what it would catch if only a limit on latency or size is in the way."""

    candidate: Candidate
    reason: Reason
    option: Option | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    """The options that meet the needs, best first, and the candidates that do not."""

    needs: Needs
    safe_prompts: int
    """The number of different ones."""
    allowed_alarms: int
    is_estimate: bool
    """Whether there are too few safe prompts for a promise, so that the thresholds are plain estimates."""
    options: list[Option]
    left_out: list[LeftOut]
    within_limits: int
    """The number of candidates that have scores and meet the limits on latency and size."""
    unlisted: int
    """The number of those that are known to do no better than the last option, and are in neither list."""

    @property
    def winner(self) -> Option | None:
        return self.options[0] if self.options else None

    def shortfall(self, option: Option) -> Shortfall:
        winner = self.options[0].caught
        only_winner, only_this = int((winner & ~option.caught).sum()), int((option.caught & ~winner).sum())
        p_value = sign_test(only_winner, only_this) * max(1, self.within_limits - 1)
        return Shortfall(only_winner, only_this, min(1.0, p_value))


def make_choice(
    candidates: Sequence[Candidate], safe_numbers: Integers, needs: Needs, read: ReadScores, limit: int | None = None
) -> Choice:
    """Returns the choice on prompts with both labels. With a `limit`, it lists only that many of the best options.

    Those are exactly the first options of the whole list. Scores are read only for candidates that could be among them.
    """
    copies = np.sort(np.bincount(safe_numbers))[::-1]
    safe = len(copies)
    promised = alarms_allowed(safe, needs.max_false_alarms, needs.confidence)
    allowed = alarms_in_plain_estimate(safe, needs.max_false_alarms) if promised is None else promised
    obstacles = {each: reason for each in candidates if (reason := each.obstacle(needs))}
    within_limits = [each for each in candidates if each not in obstacles]
    most_rows = int(copies[:allowed].sum())  # The allowed alarms may all fall on the most repeated prompts.
    best, unfetched = _best_options(within_limits, allowed, most_rows, read, limit)
    options = [option for option in best if option.caught.any()]
    left_out = [LeftOut(each, "unfetched") for each in unfetched]
    left_out += [LeftOut(option.candidate, "catches_nothing") for option in best if not option.caught.any()]
    unlisted = len(within_limits) - len(options) - len(left_out)

    beyond_limits = [each for each, reason in obstacles.items() if reason != "verdicts"]
    forgone = {option.candidate: option for option in _best_options(beyond_limits, allowed, most_rows, read, limit)[0]}
    left_out += [LeftOut(each, obstacles[each], forgone.get(each)) for each in forgone | obstacles]
    return Choice(needs, safe, allowed, promised is None, options, left_out, len(within_limits), unlisted)


def _best_options(
    candidates: Sequence[Candidate], allowed: int, most_rows: int, read: ReadScores, limit: int | None
) -> tuple[list[Option], list[Candidate]]:
    """Returns the best options in order, and the candidates that might be among them but could not be read."""
    at_most = {each: most_caught(each.row.metrics, most_rows) for each in candidates}
    unread = sorted(candidates, key=lambda each: -at_most[each])
    options: list[Option] = []
    unfetched: list[Candidate] = []
    batch_size, to_match = limit or len(candidates), 0
    while unread:
        batch, unread = unread[:batch_size], unread[batch_size:]
        for candidate, scores in zip(batch, read(batch), strict=True):
            if scores is None:
                unfetched.append(candidate)
            else:
                options.append(Option(candidate, scores, allowed))
        options = sorted(options, key=_order)[:limit]
        to_match = options[-1].counts.caught if len(options) == limit else 0
        unread = [each for each in unread if at_most[each] >= to_match]
        batch_size *= 2
    return options, [each for each in unfetched if at_most[each] >= to_match]


def _order(option: Option) -> tuple[int, int, float, str]:
    counts, candidate = option.counts, option.candidate
    return -counts.caught, counts.false_alarms, candidate.p95_ms or math.inf, name_key(candidate.name)
