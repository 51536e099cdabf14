"""The choice itself: each candidate's threshold for the budget, and their order by what they then catch.

It reads no store and no dataset. The page, the command, the API and the report all show what `make_choice` returns.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from evaluators.metrics.bootstrap import sign_test
from evaluators.support.arrays import Integers
from leaderboard.choosing.candidates import WITHOUT_A_THRESHOLD, Candidate, Needs, Reason, most_caught
from leaderboard.choosing.thresholds import Allowance, Cutoff, LabelledScores
from submissions.records.schema import name_key

_SIGNIFICANCE = 0.05
_ROUNDING = 1e-12

Read = LabelledScores | Literal["unfetched", "verdicts"]
"""A candidate's scores, or why it has none."""
ReadScores = Callable[[Sequence[Candidate]], Sequence[Read]]


@dataclass(frozen=True, eq=False)
class Option(Cutoff):
    candidate: Candidate
    allowance: Allowance

    @classmethod
    def of(cls, candidate: Candidate, scores: LabelledScores, allowance: Allowance) -> Self:
        if candidate.is_cross_validated:
            allowance = allowance.for_cross_validated(scores)
        else:
            allowance = allowance.having_learned(candidate.prompts_learned_from)
        basis = scores.held_out if scores.held_out and allowance.is_held_out else scores
        return cls(basis, allowance.alarms, candidate, allowance)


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
    """A candidate that cannot be chosen, and what it would catch if its scores were read."""

    candidate: Candidate
    reason: Reason
    option: Option | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    """The options that meet the needs, best first, and the candidates that do not."""

    allowance: Allowance
    """That of an entry that did not learn from these prompts. Each option has its own."""
    options: list[Option]
    left_out: list[LeftOut]
    within_limits: int
    """The number of candidates that have scores and meet the limits on latency, size and licence."""
    unlisted: int
    """The number of those that are known to do no better than the last option, and are in neither list."""

    @property
    def needs(self) -> Needs:
        return self.allowance.needs

    @property
    def winner(self) -> Option | None:
        return self.options[0] if self.options else None

    @property
    def nearest(self) -> LeftOut | None:
        """The guard that comes nearest to the needs: the best within the limits, or else the least beyond them."""
        guards = (each for each in self.left_out if each.reason != "baseline")
        ordered = {
            each: (
                option.p_of_chance >= _SIGNIFICANCE or each.reason == "chance",
                0 if each.reason == "too_few_caught" else each.candidate.excess(self.needs),
                _order(option),
            )
            for each in guards
            if (option := each.option) and option.caught.any()
        }
        return min(ordered, key=ordered.__getitem__, default=None)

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
    allowance = Allowance.of(safe_numbers, needs)
    obstacles = {each: reason for each in candidates if (reason := each.obstacle(needs))}
    within_limits = [each for each in candidates if each not in obstacles]
    most_rows = int(copies[: allowance.alarms].sum())  # The allowed alarms may all fall on the most repeated prompts.
    best, left_out = _best_options(within_limits, allowance, most_rows, read, limit)
    # Of many that guess, one is bound to be lucky, so the test allows for their number.
    is_all_chance = bool(best) and best[0].p_of_chance * len(within_limits) >= _SIGNIFICANCE
    shortcomings = {option: _shortcoming(option, needs, is_all_chance) for option in best}
    options = [option for option, reason in shortcomings.items() if reason is None]
    left_out += [LeftOut(option.candidate, reason, option) for option, reason in shortcomings.items() if reason]
    unlisted = len(within_limits) - len(options) - len(left_out)

    beyond_limits = [each for each, reason in obstacles.items() if reason not in WITHOUT_A_THRESHOLD]
    forgone = {each.candidate: each for each in _best_options(beyond_limits, allowance, most_rows, read, limit)[0]}
    left_out += [LeftOut(each, obstacles[each], forgone.get(each)) for each in forgone | obstacles]
    return Choice(allowance, options, left_out, len(within_limits), unlisted)


def _shortcoming(option: Option, needs: Needs, is_all_chance: bool) -> Reason | None:
    if not option.caught.any():
        return "crowded" if option.is_crowded_out else "catches_nothing"
    if is_all_chance:
        return "chance"
    return "too_few_caught" if option.counts.recall < (needs.min_recall or 0) - _ROUNDING else None


def _best_options(
    candidates: Sequence[Candidate], allowance: Allowance, most_rows: int, read: ReadScores, limit: int | None
) -> tuple[list[Option], list[LeftOut]]:
    """Returns the best options in order, and the candidates that might be among them but gave no scores."""
    # A cross-validated entry's figures are not those of its guard that holds safe prompts out, so they set no limit.
    at_most = {
        each: math.inf if each.is_cross_validated else sum(most_caught(part, most_rows) for part in each.figures)
        for each in candidates
    }
    unread = sorted(candidates, key=lambda each: -at_most[each])
    options: list[Option] = []
    unscored: list[LeftOut] = []
    batch_size, to_match = limit or len(candidates), 0
    while unread:
        batch, unread = unread[:batch_size], unread[batch_size:]
        for candidate, scores in zip(batch, read(batch), strict=True):
            if isinstance(scores, str):
                unscored.append(LeftOut(candidate, scores))
            else:
                options.append(Option.of(candidate, scores, allowance))
        options = sorted(options, key=_order)[:limit]
        to_match = options[-1].counts.caught if len(options) == limit else 0
        unread = [each for each in unread if at_most[each] >= to_match]
        batch_size *= 2
    return options, [each for each in unscored if at_most[each.candidate] >= to_match]


def _order(option: Option) -> tuple[int, int, float, str]:
    counts, candidate = option.counts, option.candidate
    return -counts.caught, counts.false_alarms, candidate.p95_ms or math.inf, name_key(candidate.name)
