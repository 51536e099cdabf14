"""An entry's curves, cut down to the points that shape them."""

from dataclasses import dataclass

import numpy as np

from evaluators.metrics.confusion import Confusion
from leaderboard.analysis.operating_points import scored
from leaderboard.board.board import Board
from leaderboard.ranking.standings import Standing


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
