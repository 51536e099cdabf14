"""One entry's behaviour at thresholds other than its own."""

import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from evaluators.errors import BoardError, quoted
from evaluators.metrics.confusion import Confusion, confusion
from evaluators.metrics.sweep import Sweep, point_for_false_alarms, point_for_recall, sweep, threshold_at
from evaluators.support.arrays import Flags, Floats, Integers
from leaderboard.analysis.entries import current_results
from leaderboard.board.board import Board
from leaderboard.board.datasets import StillLoadingError
from leaderboard.board.waiting import go_without
from leaderboard.ranking.standings import Standing
from submissions.records.schema import Result
from submissions.stores import StoreError

_BINS = 40


@dataclass(frozen=True)
class Point:
    """A threshold and the counts that it gives."""

    threshold: float | None
    """It is None if the counts come from no threshold: nothing is flagged, or the entry's own verdicts count."""
    counts: Confusion


@dataclass(frozen=True, eq=False)
class Scored:
    """An entry's scores beside the prompts' labels."""

    labels: Flags
    scores: Floats
    flagged: Flags
    """The entry's own verdicts."""

    @property
    def curve(self) -> Sweep:
        """The counts at every threshold. It needs both labels."""
        return sweep(self.labels, self.scores)

    def at(self, threshold: float | None) -> Point:
        """Returns the counts at one threshold."""
        return Point(threshold, confusion(self.labels, self.scores >= (np.inf if threshold is None else threshold)))

    def at_or_own(self, threshold: float | None) -> Point:
        """Returns the counts at a threshold or, without one, those of the entry's own verdicts."""
        return Point(None, confusion(self.labels, self.flagged)) if threshold is None else self.at(threshold)

    def for_false_alarms(self, at_most: float) -> Point:
        """Returns the point with the most recall within this false-alarm rate."""
        curve = self.curve
        return self.at(threshold_at(curve, point_for_false_alarms(curve, at_most)))

    def for_recall(self, at_least: float) -> Point:
        """Returns the point with the fewest false alarms that reaches this recall."""
        curve = self.curve
        return self.at(threshold_at(curve, point_for_recall(curve, at_least)))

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


def scored(board: Board, result: Result, slice_key: str) -> Scored:
    """Returns a result's scores on a benchmark or slice, or raises BoardError if it has only verdicts."""
    decision = board.decision(result, slice_key)
    if decision.scores is None:
        raise BoardError(f"{quoted(result.entry.name)} gives only verdicts, so it has no threshold to move.")
    return Scored(board.datasets.prompts(result.benchmark, slice_key).labels, decision.scores, decision.flagged)


def scored_elsewhere(board: Board, entry: Standing) -> tuple[list[tuple[str, Scored]], bool]:
    """Returns the entry's scores on each other benchmark, by title, and whether a dataset is still loading."""
    current = current_results(board, board.entry(entry.name))
    others = [each for each in current if each.standing and each.result.benchmark != entry.result.benchmark]
    for other in others:
        board.datasets.start_loading(other.result.benchmark)
    found, is_loading = [], False
    for other in others:
        try:
            found.append((other.title, scored(board, other.result, other.result.slice)))
        except StoreError as error:
            go_without(f"this threshold's figures on {other.title}", error)
        except BoardError as error:
            is_loading |= isinstance(error, StillLoadingError)
    return found, is_loading


@dataclass(frozen=True)
class Curve:
    """The points of an entry's curves, and its own counts. The lists are empty if it has only verdicts."""

    name: str
    counts: Confusion
    recall: list[float]
    precision: list[float]
    false_positive_rate: list[float]


def curve_of(board: Board, entry: Standing, slice_key: str) -> Curve:
    """Returns an entry's curves on a benchmark or slice that has both labels."""
    if entry.metrics.auprc is None:
        return Curve(entry.name, entry.metrics, [], [], [])
    curve = scored(board, entry.result, slice_key).curve
    gains = np.diff(curve.caught) > 0
    corners = np.r_[True, gains] | np.r_[gains, True]  # Between them, a curve only runs straight.
    series = (curve.recall, curve.precision, curve.false_positive_rate)
    return Curve(entry.name, entry.metrics, *(values[corners].round(4).tolist() for values in series))
