"""Which of the leading entries cannot be told apart."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from evaluators.arrays import Floats
from evaluators.errors import BoardError
from evaluators.metrics.bootstrap import area_draws, f1_draws
from evaluators.metrics.decision import Decision
from evaluators.metrics.paired import rank_ranges
from leaderboard.background import Background
from leaderboard.board import Board
from leaderboard.standings import Standing, Standings
from submissions.records import Result

LEADERS = 25


@dataclass(frozen=True)
class RankRange:
    best: int
    worst: int
    open_ended: bool
    """It reaches the last of the leaders, and there are more entries below."""

    def __str__(self) -> str:
        span = str(self.best) if self.best == self.worst else f"{self.best}–{self.worst}"
        return span + "+" * self.open_ended


def leader_ranges(board: Board, standings: Standings, wait: float) -> dict[str, RankRange]:
    """By name. Raises TimeoutError while they are being worked out, and BoardError without the dataset."""
    board.library.prompts(standings.benchmark.key, wait)
    return _task(board, standings).result(wait)


@lru_cache(maxsize=1024)
def draws_of(board: Board, result: Result, slice_key: str, *, by_f1: bool) -> Floats:
    """The ranked value, or F1, in each resample of a slice."""
    labels, decision = board.library.prompts(result.benchmark).labels, board.decision(result)
    mask = board.library.mask(result.benchmark, slice_key)
    if by_f1 or decision.scores is None:
        return f1_draws(labels[mask], decision.flagged[mask])
    return area_draws(labels[mask], decision.scores[mask]).ranked_value


def readable(board: Board, rows: Sequence[Standing]) -> Iterator[tuple[Standing, Decision | None]]:
    """Loads predictions side by side, since each may be a request to the Hub. None where they cannot be read."""

    def load(row: Standing) -> Decision | None:
        try:
            return board.decision(row.result)
        except BoardError:
            return None

    with ThreadPoolExecutor(8) as pool:
        return zip(rows, list(pool.map(load, rows)), strict=True)


@lru_cache(maxsize=32)
def _task(board: Board, standings: Standings) -> Background[dict[str, RankRange]]:
    return Background(partial(_work_out, board, standings))


def _work_out(board: Board, standings: Standings) -> dict[str, RankRange]:
    ranked = [row for row in standings.rows if row.rank]
    leaders = [row for row, decision in readable(board, ranked[:LEADERS]) if decision]
    unreadable = len(ranked[:LEADERS]) - len(leaders)  # Each of them could be above or below any other.
    if not leaders:
        return {}
    values = np.array([row.metrics.ranked_value for row in leaders])
    draws = np.array([draws_of(board, row.result, standings.slice, by_f1=False) for row in leaders])
    return {
        row.name: RankRange(best, worst + unreadable, open_ended=worst == len(leaders) and len(ranked) > LEADERS)
        for row, (best, worst) in zip(leaders, rank_ranges(values, draws), strict=True)
    }
