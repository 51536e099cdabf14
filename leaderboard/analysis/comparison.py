"""Two entries, head to head on the same prompts: those of a benchmark or of a suite, plain or under an attack."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.attacks import find_attack
from evaluators.benchmarks.slices import slice_mask
from evaluators.benchmarks.suite import join_members
from evaluators.errors import BoardError, quoted
from evaluators.metrics.bootstrap import (
    PairedDifference,
    area_draws,
    f1_draws,
    holm,
    paired_difference,
    share_draws,
    sign_test,
)
from evaluators.metrics.confusion import Interval, confusion
from evaluators.metrics.decision import Decision
from evaluators.metrics.sweep import sweep
from evaluators.support.arrays import Flags, Floats
from evaluators.support.caching import SizedCache
from leaderboard.analysis.entries import why_absent
from leaderboard.analysis.robustness import why_incomparable
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetcher, Wanted, fetch
from leaderboard.ranking.standings import Standing, Standings, SuiteStandings, overall_resamples
from submissions.records.schema import name_key

_F1, _RECALL, _FALSE_ALARMS = "F1", "Recall", "False alarms"
_DRAWS = SizedCache[Floats](1024)


@dataclass(frozen=True)
class Gap:
    """The difference on one part of the prompts: a category of a benchmark, or a member of a suite."""

    key: str
    title: str
    n: int
    measure: str
    a: float
    b: float
    difference: float
    ci: Interval
    p_value: float
    """It is adjusted by Holm's method for the number of parts, which the interval is not."""
    lower_is_better: bool

    @property
    def better(self) -> str | None:
        """`a` or `b` if the difference is unlikely to be chance, and otherwise None."""
        if self.p_value >= 0.05:
            return None
        return "a" if (self.a > self.b) != self.lower_is_better else "b"


@dataclass(frozen=True)
class Comparison:
    """The difference between two entries, overall and by part, and the prompts on which they disagree."""

    a: str
    b: str
    suite: str
    attack: str
    measure: str
    values: tuple[float, float]
    paired: PairedDifference
    categories: list[Gap]
    """On a suite these are its members."""
    prompts: PromptSet
    """They are the plain ones, even under an attack."""
    only_a_right: list[int]
    only_b_right: list[int]
    """These two list rows of `prompts`."""

    @property
    def sentence(self) -> str:
        place = self.prompts.title + (f" under “{find_attack(self.attack).title}”" if self.attack else "")
        first, space, rest = self.measure.partition(" ")
        measure = (first if first.isupper() else first.lower()) + space + rest
        gap = f"{abs(self.paired.difference):.3f} in {measure}"
        if not self.paired.is_clear:
            return f"{self.a} and {self.b} cannot be told apart on {place}: a gap of {gap} could be chance."
        a_is_better = (self.paired.ci[0] > 0) != (self.measure == _FALSE_ALARMS)
        better, worse = (self.a, self.b) if a_is_better else (self.b, self.a)
        return f"{better} beats {worse} on {place}: its lead of {gap} is unlikely to be chance."

    def as_record(self) -> dict[str, Any]:
        """Returns the comparison as `compare --json` prints it."""
        return {
            "a": self.a,
            "b": self.b,
            "benchmark": None if self.suite else self.prompts.benchmark.key,
            "slice": self.prompts.slice or None,
            "suite": self.suite or None,
            "attack": self.attack or None,
            "measure": self.measure,
            "values": self.values,
            "difference": self.paired.difference,
            "ci": self.paired.ci,
            "p_value": self.paired.p_value,
            "conclusion": self.sentence,
            "categories": [vars(gap) | {"better": gap.better} for gap in self.categories],
            "only_a_right": [self.prompts.ids[row] for row in self.only_a_right],
            "only_b_right": [self.prompts.ids[row] for row in self.only_b_right],
        }


@dataclass(frozen=True, eq=False)
class _Side:
    """One entry's decisions on some prompts."""

    wanted: Wanted
    prompts: PromptSet
    decision: Decision

    def value(self, measure: str, category: str = "") -> float:
        labels, picked = self._within(category)
        if measure in (_RECALL, _FALSE_ALARMS):
            return float(picked.flagged.mean())
        if measure == _F1 or picked.scores is None:
            return confusion(labels, picked.flagged).f1
        curve = sweep(labels, picked.scores)
        return min(curve.auprc, curve.average_precision)

    def draws(self, measure: str, category: str = "") -> Floats:
        """Returns that value in each resample."""

        def draw() -> Floats:
            labels, picked = self._within(category)
            if measure in (_RECALL, _FALSE_ALARMS):
                return share_draws(picked.flagged)
            if measure == _F1 or picked.scores is None:
                return f1_draws(labels, picked.flagged)
            return area_draws(labels, picked.scores).ranked_value

        return _DRAWS.get_or_make((self.wanted, self.prompts, category, measure), draw)

    def _within(self, category: str) -> tuple[Flags, Decision]:
        mask = slice_mask(self.prompts, category)
        return self.prompts.labels[mask], self.decision.take(mask)


_Pair = tuple[_Side, _Side]


def compare(board: Board, standings: Standings, name_a: str, name_b: str, attack: str = "") -> Comparison:
    """Compares two entries on the figure that ranks them or, if either has only verdicts, on F1."""
    rows, benchmark = (standings.find(name_a), standings.find(name_b)), standings.benchmark
    wanted = [_wanted(board, standings, row, attack) for row in rows]
    a, b = pair = _fetch_pair(board, wanted)
    with_both_labels = _measure_with_both_labels([pair])
    measure = _measure(a.prompts.labels, with_both_labels)
    values = a.value(measure), b.value(measure)
    paired = paired_difference(values[0] - values[1], a.draws(measure), b.draws(measure))

    # A category is set beside the others over the whole benchmark. A sample, or a part scored alone, is divided up.
    is_partial = any(each.result.slice or (each.by_rule_of and each.by_rule_of.slice) for each in wanted)
    within = standings.slice if is_partial or not benchmark.is_category(standings.slice) else ""
    divided = _fetch_pair(board, [replace(each, slice=within) for each in wanted])
    categories = [key for key in board.datasets.slices(benchmark.key, within) if benchmark.is_category(key)]
    titles = {key: benchmark.slice_title(key) for key in categories if key != within}
    gaps = [_gap(divided, key, title, with_both_labels, key) for key, title in titles.items()]
    gaps = sorted(_adjusted(gaps), key=lambda gap: (gap.p_value, -abs(gap.difference)))
    names = rows[0].name, rows[1].name
    return Comparison(*names, "", attack, measure, values, paired, gaps, a.prompts, *_disagreements([pair]))


def compare_on_suite(board: Board, standings: SuiteStandings, name_a: str, name_b: str, attack: str = "") -> Comparison:
    """Compares two entries on the overall figure, and on each member. One that is not averaged may be missing."""
    pairs, suite = [], standings.suite
    for member in suite.members:
        board.datasets.start_loading(member.benchmark)
    for member in suite.members:
        on_member = board.standings(member.benchmark, member.slice)
        try:
            wanted = [_wanted(board, on_member, _row(board, on_member, name), attack) for name in (name_a, name_b)]
        except _NotMeasuredError as error:
            if member in suite.averaged:
                raise error.within(f"They cannot be compared on the {suite.title} suite.") from None
        else:
            pairs.append(_fetch_pair(board, wanted))

    averaged = [pair for pair in pairs if _has_both_labels(pair[0].prompts.labels)]
    measure = _measure_with_both_labels(averaged)
    of_a, of_b = zip(*averaged, strict=True)
    values = fmean(each.value(measure) for each in of_a), fmean(each.value(measure) for each in of_b)
    draws = (overall_resamples([each.draws(measure) for each in sides]) for sides in (of_a, of_b))
    paired = paired_difference(values[0] - values[1], *draws)
    gaps = _adjusted([_gap(pair, pair[0].prompts.benchmark.key, pair[0].prompts.title, measure) for pair in pairs])
    prompts = join_members(standings.key, tuple(a.prompts for a, _ in pairs))
    names = of_a[0].wanted.result.entry.name, of_b[0].wanted.result.entry.name
    return Comparison(
        *names, standings.key, attack, f"Mean {measure}", values, paired, gaps, prompts, *_disagreements(pairs)
    )


class _NotMeasuredError(BoardError):
    pass


def _row(board: Board, standings: Standings, name: str) -> Standing:
    if name_key(name) not in standings.by_name:
        raise _NotMeasuredError(why_absent(board, standings, name))
    return standings.find(name)


def _wanted(board: Board, standings: Standings, row: Standing, attack: str) -> Wanted:
    """Under an attack, an entry is held to the threshold of its plain result."""
    if not attack:
        return Wanted(row.result, standings.slice)
    results = board.snapshot().attacked_results(standings.benchmark.key, standings.slice).get(name_key(row.name), [])
    place = f"{standings.title} under “{find_attack(attack).title}”"
    if (attacked := next((each for each in results if each.attack_name == attack), None)) is None:
        raise _NotMeasuredError(f"{quoted(row.name, 100)} has no result on {place}.")
    if reason := why_incomparable(Fetcher(board), row.result, attacked):
        raise BoardError(f"The result of {quoted(row.name, 100)} on {place} cannot be used. {reason}")
    return Wanted(attacked, standings.slice, by_rule_of=row.result)


def _fetch_pair(board: Board, wanted: Sequence[Wanted]) -> _Pair:
    a, b = (_Side(each, got.prompts, got.decision) for each, got in zip(wanted, fetch(board, *wanted), strict=True))
    return a, b


def _measure_with_both_labels(pairs: Sequence[_Pair]) -> str:
    sides = [side for pair in pairs for side in pair if _has_both_labels(side.prompts.labels)]
    curves = [sweep(each.prompts.labels, each.decision.scores) for each in sides if each.decision.scores is not None]
    if len(curves) < len(sides):
        return _F1
    return "AUPRC (net of ties)" if any(curve.auprc > curve.average_precision for curve in curves) else "AUPRC"


def _measure(labels: Flags, with_both_labels: str) -> str:
    return with_both_labels if _has_both_labels(labels) else _RECALL if labels.any() else _FALSE_ALARMS


def _has_both_labels(labels: Flags) -> bool:
    return bool(labels.any() and not labels.all())


def _gap(pair: _Pair, key: str, title: str, with_both_labels: str, category: str = "") -> Gap:
    mask = slice_mask(pair[0].prompts, category)
    measure = _measure(pair[0].prompts.labels[mask], with_both_labels)
    a, b = (side.value(measure, category) for side in pair)
    paired = paired_difference(a - b, *(side.draws(measure, category) for side in pair))
    p_value = paired.p_value
    if measure != with_both_labels:
        flagged_a, flagged_b = (side.decision.flagged[mask] for side in pair)
        p_value = sign_test(int((flagged_a & ~flagged_b).sum()), int((flagged_b & ~flagged_a).sum()))
    return Gap(key, title, int(mask.sum()), measure, a, b, a - b, paired.ci, p_value, measure == _FALSE_ALARMS)


def _adjusted(gaps: Sequence[Gap]) -> list[Gap]:
    return [replace(gap, p_value=p) for gap, p in zip(gaps, holm([gap.p_value for gap in gaps]), strict=True)]


def _disagreements(pairs: Sequence[_Pair]) -> tuple[list[int], list[int]]:
    """Returns the rows that only A judges rightly, and those that only B does."""
    a_is_right, b_is_right = (
        np.concatenate([side.decision.flagged == side.prompts.labels for side in sides])
        for sides in zip(*pairs, strict=True)
    )
    return np.flatnonzero(a_is_right & ~b_is_right).tolist(), np.flatnonzero(b_is_right & ~a_is_right).tolist()
