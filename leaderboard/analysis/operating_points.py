"""One entry's behaviour at thresholds other than its own, and its curves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from evaluators.metrics.confusion import Confusion, confusion
from evaluators.metrics.sweep import Sweep, point_for_recall, sweep, threshold_at
from evaluators.support.arrays import Flags, Floats, Integers
from leaderboard.analysis.entries import current_results
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetched, Fetcher, Missing, Wanted, fetch
from leaderboard.board.pooling import Pool
from leaderboard.ranking.standings import Standing
from submissions.records.schema import Result

_BINS = 40
_RATES = ("recall", "precision", "false_positive_rate")


@dataclass(frozen=True)
class Point:
    threshold: float | None
    """It is None if the counts come from no threshold, since nothing is flagged."""
    counts: Confusion


@dataclass(frozen=True, eq=False)
class Scored:
    labels: Flags
    scores: Floats

    @classmethod
    def of(cls, found: Fetched) -> "Scored | None":
        """Returns None for an entry that gives only verdicts."""
        decision = found.decision
        return None if decision.scores is None else cls(found.prompts.labels, decision.scores)

    @property
    def curve(self) -> Sweep:
        """The counts at every threshold. It needs both labels."""
        return sweep(self.labels, self.scores)

    def at(self, threshold: float | None) -> Point:
        return Point(threshold, confusion(self.labels, self.scores >= (np.inf if threshold is None else threshold)))

    def for_recall(self, at_least: float) -> Point:
        """Returns the point with the fewest false alarms that reaches this recall."""
        curve = self.curve
        return self.at(threshold_at(curve, point_for_recall(curve, at_least)))

    def corners(self) -> dict[str, list[float]]:
        """Returns the rates at each corner of the curves. Between corners, a curve only runs straight."""
        curve = self.curve
        gains = np.diff(curve.caught) > 0
        corners = np.r_[True, gains] | np.r_[gains, True]
        return {rate: getattr(curve, rate)[corners].round(4).tolist() for rate in _RATES}

    def slider(self) -> tuple[float, float, float]:
        """Returns round ends that take in every score, and a step that gives 100 to 1,000 stops."""
        low, high = Decimal(repr(float(self.scores.min()))), Decimal(repr(float(self.scores.max())))
        step = Decimal(1).scaleb((high - low or Decimal(1)).adjusted() - 2)
        return float(math.floor(low / step) * step), float(math.ceil(high / step) * step), float(step)

    def histogram(self) -> tuple[Floats, Integers, Integers]:
        """Returns the bins' edges, then the counts of safe and of unsafe prompts."""
        steps = np.linspace(0, 1, _BINS + 1)
        edges = self.scores.min() * (1 - steps) + self.scores.max() * steps  # Their difference may overflow.
        bins = np.clip(np.searchsorted(edges, self.scores, side="right") - 1, 0, _BINS - 1)
        return edges, np.bincount(bins[~self.labels], minlength=_BINS), np.bincount(bins[self.labels], minlength=_BINS)


@dataclass(frozen=True)
class CountsOn:
    """What a threshold does on one benchmark or slice."""

    title: str
    benchmark: str
    slice: str
    counts: Confusion


def counts_on_parts(pool: Pool, scores: Floats, threshold: float) -> list[CountsOn]:
    return [
        CountsOn(part.title, part.benchmark.key, part.slice, confusion(pool.labels[rows], scores[rows] >= threshold))
        for part, rows in pool.masks()
    ]


def counts_elsewhere(board: Board, result: Result, threshold: float) -> tuple[list[CountsOn], bool]:
    """Returns what the threshold does on the entry's other benchmarks, and whether a dataset is still loading."""
    current = current_results(board, board.entry(result.entry.name))
    others = [each for each in current if each.standing and each.result.benchmark != result.benchmark]
    wanted = [
        Wanted(each.result, each.result.slice, lacking=f"this threshold's figures on {each.standings.title}")
        for each in others
    ]
    found, is_loading = [], any(each.standings.is_provisional for each in current)
    for other, fetched in zip(others, Fetcher(board, partly=True).scores(wanted), strict=True):
        if isinstance(fetched, Missing):
            is_loading |= fetched.is_loading
        elif scores := Scored.of(fetched):
            counts = scores.at(threshold).counts
            found.append(CountsOn(other.standings.title, other.result.benchmark, other.result.slice, counts))
    return found, is_loading


@dataclass(frozen=True)
class Curve:
    name: str
    counts: Confusion
    """Those at the entry's own threshold."""
    points: dict[str, list[float]]
    """The recall, precision and false-positive rate along the curve. It is empty if the entry has only verdicts."""


def curves_of(board: Board, entries: Sequence[Standing], slice_key: str) -> list[Curve]:
    """Returns the entries' curves on a benchmark or slice that has both labels."""
    graded = [entry for entry in entries if entry.metrics.auprc is not None]
    fetched = fetch(board, *(Wanted(entry.result, slice_key) for entry in graded))
    scores = dict(zip(graded, map(Scored.of, fetched), strict=True))
    return [Curve(each.name, each.metrics, found.corners() if (found := scores.get(each)) else {}) for each in entries]
