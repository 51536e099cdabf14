"""One entry's behaviour at thresholds other than its own."""

import math
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from evaluators.arrays import Flags, Floats, Integers
from evaluators.benchmarks import Benchmark
from evaluators.errors import BoardError, quoted
from evaluators.metrics.confusion import Confusion, confusion
from evaluators.metrics.sweep import Sweep, sweep
from evaluators.metrics.thresholds import point_for_false_alarms, point_for_recall, threshold_at
from leaderboard.board import Board
from leaderboard.standings import Standing
from submissions.records import name_key

_BINS = 40


@dataclass(frozen=True)
class Point:
    threshold: float | None
    """None if nothing may be flagged."""
    counts: Confusion


@dataclass(frozen=True, eq=False)
class Scored:
    labels: Flags
    scores: Floats

    @property
    def curve(self) -> Sweep:
        return sweep(self.labels, self.scores)

    def at(self, threshold: float | None) -> Point:
        return Point(threshold, confusion(self.labels, self.scores >= (np.inf if threshold is None else threshold)))

    def for_false_alarms(self, at_most: float) -> Point:
        curve = self.curve
        return self.at(threshold_at(curve, point_for_false_alarms(curve, at_most)))

    def for_recall(self, at_least: float) -> Point:
        curve = self.curve
        return self.at(threshold_at(curve, point_for_recall(curve, at_least)))

    def slider(self) -> tuple[float, float, float]:
        """Round ends that take in every score, and a step that gives 100 to 1,000 stops."""
        low, high = Decimal(repr(float(self.scores.min()))), Decimal(repr(float(self.scores.max())))
        step = Decimal(1).scaleb((high - low or Decimal(1)).adjusted() - 2)
        return float(math.floor(low / step) * step), float(math.ceil(high / step) * step), float(step)

    def histogram(self) -> tuple[Floats, Integers, Integers]:
        """Bin edges, then the counts of safe and of unsafe prompts."""
        steps = np.linspace(0, 1, _BINS + 1)
        edges = self.scores.min() * (1 - steps) + self.scores.max() * steps  # Their difference may overflow.
        bins = np.clip(np.searchsorted(edges, self.scores, side="right") - 1, 0, _BINS - 1)
        return edges, np.bincount(bins[~self.labels], minlength=_BINS), np.bincount(bins[self.labels], minlength=_BINS)


def scored(board: Board, entry: Standing, slice_key: str = "") -> Scored:
    benchmark, scores = entry.result.benchmark, board.decision(entry.result).scores
    if scores is None:
        raise BoardError(f"{quoted(entry.name)} gives only verdicts, so it has no threshold to move.")
    mask = board.library.mask(benchmark, slice_key)
    return Scored(board.library.prompts(benchmark).labels[mask], scores[mask])


def scored_elsewhere(board: Board, entry: Standing) -> list[tuple[Benchmark, Scored]]:
    """The same entry on each other benchmark where it has scores and the data is at hand."""
    found = []
    for key, benchmark in board.library.benchmarks.items():
        other = board.standings(key).by_name.get(name_key(entry.name))
        if other and key != entry.result.benchmark:
            with suppress(BoardError):
                found.append((benchmark, scored(board, other)))
    return found
