"""Two entries, head to head on the same prompts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.slices import slice_mask
from evaluators.metrics import Metrics
from evaluators.metrics.bootstrap import (
    PairedDifference,
    area_draws,
    f1_draws,
    holm,
    paired_difference,
    share_draws,
    sign_test,
)
from evaluators.support.arrays import Floats
from evaluators.support.caching import SizedCache
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetched, Wanted, fetch, figures_by_slice
from leaderboard.ranking.standings import Standing, Standings

_F1, _RECALL, _FALSE_ALARMS = "F1", "Recall", "False alarms"
_DRAWS = SizedCache[Floats](1024)


@dataclass(frozen=True)
class CategoryGap:
    key: str
    title: str
    n: int
    measure: str
    a: float
    b: float
    p_value: float
    """It is adjusted by Holm's method for the number of categories."""
    lower_is_better: bool = False

    @property
    def better(self) -> str | None:
        """`a` or `b` if the difference is unlikely to be chance, and otherwise None."""
        if self.p_value >= 0.05:
            return None
        return "a" if (self.a > self.b) != self.lower_is_better else "b"


@dataclass(frozen=True)
class Comparison:
    """The difference between two entries, overall and by category, and the prompts on which they disagree."""

    standings: Standings
    a: Standing
    b: Standing
    measure: str
    values: tuple[float, float]
    paired: PairedDifference
    categories: list[CategoryGap]
    prompts: PromptSet
    only_a_right: list[int]
    only_b_right: list[int]
    """These two list rows of `prompts`."""

    @property
    def sentence(self) -> str:
        measure = self.measure.lower() if self.measure in (_RECALL, _FALSE_ALARMS) else self.measure
        place, gap = self.standings.title, f"{abs(self.paired.difference):.3f} in {measure}"
        if not self.paired.is_clear:
            return f"{self.a.name} and {self.b.name} cannot be told apart on {place}: a gap of {gap} could be chance."
        a_is_better = (self.paired.ci[0] > 0) != (self.measure == _FALSE_ALARMS)
        better, worse = (self.a, self.b) if a_is_better else (self.b, self.a)
        return f"{better.name} beats {worse.name} on {place}: its lead of {gap} is unlikely to be chance."

    def as_record(self) -> dict[str, Any]:
        """Returns the comparison as `compare --json` prints it."""
        return {
            "a": self.a.name,
            "b": self.b.name,
            "benchmark": self.standings.benchmark.key,
            "slice": self.standings.slice or None,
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


def compare(board: Board, standings: Standings, name_a: str, name_b: str) -> Comparison:
    """Compares two entries on the figure that ranks them or, if either has only verdicts, on F1."""
    a, b = standings.find(name_a), standings.find(name_b)
    both = fetch(board, Wanted(a.result, standings.slice), Wanted(b.result, standings.slice))
    prompts, (of_a, of_b) = both[0].prompts, (each.decision for each in both)
    has_ties = any(row.metrics.ranked_value != row.metrics.auprc for row in (a, b))
    by_f1 = of_a.scores is None or of_b.scores is None
    with_both_labels = _F1 if by_f1 else "AUPRC (net of ties)" if has_ties else "AUPRC"
    measure = _measure(a.metrics, with_both_labels)
    values = _value(a.metrics, measure), _value(b.metrics, measure)
    disagree = of_a.flagged != of_b.flagged
    draws = _draws(a, both[0], "", measure), _draws(b, both[1], "", measure)
    return Comparison(
        standings,
        a,
        b,
        measure,
        values,
        paired_difference(values[0] - values[1], *draws),
        _category_gaps(board, standings, a, b, with_both_labels),
        prompts,
        only_a_right=np.flatnonzero(disagree & (of_a.flagged == prompts.labels)).tolist(),
        only_b_right=np.flatnonzero(disagree & (of_b.flagged == prompts.labels)).tolist(),
    )


def _category_gaps(
    board: Board, standings: Standings, a: Standing, b: Standing, with_both_labels: str
) -> list[CategoryGap]:
    benchmark = standings.benchmark
    # A category is set beside the others over the whole benchmark. A sample, or a part scored alone, is divided up.
    over_the_whole = benchmark.is_category(standings.slice) and not (a.result.slice or b.result.slice)
    within = "" if over_the_whole else standings.slice
    of_a, of_b = fetch(board, Wanted(a.result, within), Wanted(b.result, within))
    figures_a, figures_b = figures_by_slice(board, [a.result, b.result], within)
    gaps = []
    for key, mask in board.datasets.slices(benchmark.key, within).items():
        if key not in figures_a or key not in figures_b or key == within or not benchmark.is_category(key):
            continue
        measure = _measure(figures_a[key], with_both_labels)
        value_a, value_b = _value(figures_a[key], measure), _value(figures_b[key], measure)
        if figures_a[key].has_both_labels:
            draws = _draws(a, of_a, key, measure), _draws(b, of_b, key, measure)
            p_value = paired_difference(value_a - value_b, *draws).p_value
        else:
            flagged_a, flagged_b = of_a.decision.flagged[mask], of_b.decision.flagged[mask]
            p_value = sign_test(int((flagged_a & ~flagged_b).sum()), int((flagged_b & ~flagged_a).sum()))
        title, size = benchmark.slice_title(key), int(mask.sum())
        gaps.append(CategoryGap(key, title, size, measure, value_a, value_b, p_value, measure == _FALSE_ALARMS))
    gaps = [replace(gap, p_value=p) for gap, p in zip(gaps, holm([gap.p_value for gap in gaps]), strict=True)]
    return sorted(gaps, key=lambda gap: (gap.p_value, -abs(gap.a - gap.b)))


def _measure(metrics: Metrics, with_both_labels: str) -> str:
    return with_both_labels if metrics.has_both_labels else _RECALL if metrics.positives else _FALSE_ALARMS


def _value(metrics: Metrics, measure: str) -> float:
    rates = {_F1: metrics.f1, _RECALL: metrics.recall, _FALSE_ALARMS: metrics.false_positive_rate}
    return rates.get(measure, metrics.ranked_value or 0)


def _draws(row: Standing, found: Fetched, category: str, measure: str) -> Floats:
    """Returns the measure in each resample of a category, or of all the prompts."""

    def draw() -> Floats:
        mask = slice_mask(found.prompts, category)
        labels, picked = found.prompts.labels[mask], found.decision.take(mask)
        if measure in (_RECALL, _FALSE_ALARMS):
            return share_draws(picked.flagged)
        if measure == _F1 or picked.scores is None:
            return f1_draws(labels, picked.flagged)
        return area_draws(labels, picked.scores).ranked_value

    return _DRAWS.get_or_make((row.result, found.prompts, category, measure), draw)
