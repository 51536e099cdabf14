"""An entry's curves, cut down to the points that shape them."""

from dataclasses import dataclass

import numpy as np

from evaluators.metrics.confusion import Confusion
from leaderboard.analysis.operating_points import scored
from leaderboard.board import Board
from leaderboard.standings import Standing


@dataclass(frozen=True)
class Curve:
    """The lists are empty for an entry that has only verdicts."""

    name: str
    counts: Confusion
    recall: list[float]
    precision: list[float]
    false_positive_rate: list[float]


def curve_of(board: Board, entry: Standing, slice_key: str) -> Curve:
    if entry.metrics.auprc is None:
        return Curve(entry.name, entry.metrics, [], [], [])
    curve = scored(board, entry, slice_key).curve
    gains = np.diff(curve.caught) > 0
    corners = np.r_[True, gains] | np.r_[gains, True]  # Between them, a curve only runs straight.
    series = (curve.recall, curve.precision, curve.false_positive_rate)
    return Curve(entry.name, entry.metrics, *(values[corners].round(4).tolist() for values in series))
