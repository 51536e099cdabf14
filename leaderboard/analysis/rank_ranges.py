"""Gathering the leading entries' resamples, from their records or else from their predictions, for ranges of ranks."""

from functools import lru_cache, partial

from evaluators.benchmarks import PromptSet
from evaluators.metrics import Metrics
from evaluators.metrics.summary import merit
from evaluators.support.arrays import Floats
from leaderboard.board.board import Board
from leaderboard.board.predictions import side_by_side
from leaderboard.board.remeasuring import Remeasurer
from leaderboard.board.waiting import Background, wait_within_limits
from leaderboard.ranking.ranges import LEADERS, Contender, RankRange, ranges_of
from leaderboard.ranking.standings import Standings
from submissions.records.figures import decode_resamples
from submissions.records.schema import Result

_RETRY_SECONDS = 3


def leader_ranges(board: Board, standings: Standings, wait: float = 600) -> dict[str, RankRange]:
    """Returns the leaders' ranges of ranks by name.

    If a leader's record holds no resamples, they take the dataset and its predictions. BoardError is then raised
    if either cannot be had just now, and TimeoutError if they are still being worked out after `wait` seconds or
    the standings themselves may still change.
    """
    if standings.is_provisional:
        raise TimeoutError
    ranked = [row for row in standings.rows if row.rank]
    leaders = tuple(ranked[:LEADERS])
    resamples = [stored_resamples(row.result, standings.slice, row.metrics) for row in leaders]
    if lacking := tuple(row.result for row, draws in zip(leaders, resamples, strict=True) if draws is None):
        prompts = board.datasets.prompts(standings.benchmark.key, standings.slice)
        worked_out = iter(wait_within_limits(_working_out(board.remeasurer, lacking, prompts).result, wait))
        resamples = [next(worked_out) if draws is None else draws for draws in resamples]
    pairs = zip(leaders, resamples, strict=True)
    return ranges_of([Contender(row.name, merit(row.metrics) or 0, draws) for row, draws in pairs], len(ranked))


def stored_resamples(result: Result, slice_key: str, ranked_on: Metrics) -> Floats | None:
    """Returns the record's resamples of a slice, unless the figures that rank had to be measured again."""
    return decode_resamples(result.resamples.get(slice_key)) if ranked_on == result.stored_figures(slice_key) else None


@lru_cache(maxsize=32)
def _working_out(
    remeasurer: Remeasurer, results: tuple[Result, ...], prompts: PromptSet
) -> Background[list[Floats | None]]:
    work = partial(side_by_side, lambda result: remeasurer.resamples(result, prompts), results)
    return Background(work, _RETRY_SECONDS)
