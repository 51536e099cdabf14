"""Each entry's rates over all of a suite's prompts together."""

from collections.abc import Mapping
from dataclasses import dataclass

from evaluators.metrics.confusion import Confusion
from evaluators.support.caching import SizedCache
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetcher, Missing
from leaderboard.board.pooling import have_one_scale, recall_within_budget
from leaderboard.board.ranks import member_figures
from leaderboard.ranking.standings import SuiteStanding, SuiteStandings

_LACKING = "some figures at 5% false alarms"
_RECALLS = SizedCache[float](100_000)


@dataclass(frozen=True)
class Pooled:
    """It holds only entries that have a result on every member."""

    as_they_come: Mapping[SuiteStanding, Confusion]
    """The counts at each entry's own threshold."""
    recall_within_budget: Mapping[SuiteStanding, float]
    """The most that one threshold catches within `BUDGET`. It lacks entries with only verdicts."""
    is_whole: bool
    """False if scores that could lead within the budget are missing."""
    is_loading: bool


def pooled_figures(board: Board, standings: SuiteStandings) -> Pooled:
    rows = standings.complete
    columns = [member_figures(board, each, [row.results[each] for row in rows]) for each in standings.suite.members]
    counts = {
        row: Confusion.total(members)
        for row, members in zip(rows, zip(*columns, strict=True), strict=True)
        if all(members)
    }
    scored = {row: tuple(row.results.values()) for row in counts if row.rank}
    fetcher = Fetcher(board, partly=True, hurried=True)
    if not scored or isinstance(pool := fetcher.pool(standings, _LACKING), Missing):
        return Pooled(counts, {}, not scored, fetcher.may_give_more)

    recalls = {row: _RECALLS.get((pool, results)) for row, results in scored.items()}
    new = [row for row, recall in recalls.items() if recall is None and have_one_scale(scored[row])]
    is_whole = True
    for row, scores in zip(new, fetcher.pooled_scores(pool, [scored[row] for row in new], _LACKING), strict=True):
        if isinstance(scores, Missing):
            is_whole = False
        elif scores is not None:
            recalls[row] = recall = recall_within_budget(pool.labels, scores)
            _RECALLS.keep((pool, scored[row]), recall)
    known = {row: recall for row, recall in recalls.items() if recall is not None}
    return Pooled(counts, known, is_whole, fetcher.is_out_of_time or fetcher.may_give_more)
