"""Gathers what a suite's ranking and the ranges of ranks need: from records, or else from datasets and predictions."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.suite import Member, find_suite
from evaluators.errors import BoardError
from evaluators.metrics import Metrics
from evaluators.metrics.summary import merit
from evaluators.support.arrays import Floats
from leaderboard.board.board import Board
from leaderboard.board.remeasuring import Remeasurer
from leaderboard.board.waiting import Background, StillLoadingError, go_without, may_pass, wait_within_limits
from leaderboard.ranking.ranges import LEADERS, RankRange, ranges_of
from leaderboard.ranking.standings import Standings, SuiteStanding, SuiteStandings, overall_resamples, rank_suite
from submissions.records.figures import decode_resamples
from submissions.records.schema import Result, name_key

_RETRY_SECONDS = 3
_NOT_YET = "The ranges of ranks are still being worked out. Try again soon."


def leader_ranges(board: Board, standings: Standings, wait: float = 600) -> dict[str, RankRange]:
    """Returns the leaders' ranges of ranks by name.

    If a leader's record holds no resamples, they take the dataset and its predictions. BoardError is then raised
    if either cannot be had just now, and StillLoadingError if they are not ready after `wait` seconds or the standings
    themselves may still change.
    """
    if standings.is_provisional:
        raise StillLoadingError(_NOT_YET)
    leaders = standings.ranked[:LEADERS]
    resamples = {row.result: _stored_resamples(row.result, standings.slice, row.metrics) for row in leaders}
    if lacking := tuple(result for result, draws in resamples.items() if draws is None):
        prompts = board.datasets.prompts(standings.benchmark.key, standings.slice)
        try:
            resamples |= wait_within_limits(_working_out(board.remeasurer, lacking, prompts).result, wait)
        except TimeoutError:
            raise StillLoadingError(_NOT_YET) from None
    contenders = {row.name: (merit(row.metrics) or 0, resamples[row.result]) for row in leaders}
    return ranges_of(contenders, len(standings.ranked))


def ranges_or_none(board: Board, standings: Standings, lacking: str, wait: float = 600) -> dict[str, RankRange]:
    """Returns `leader_ranges` or, if the answer may go without them, no ranges."""
    try:
        return leader_ranges(board, standings, wait)
    except BoardError as error:
        go_without(lacking, error)
        return {}


def suite_standings(board: Board, key: str) -> SuiteStandings:
    """It needs a dataset only for a result whose record lacks a member's figures."""
    suite, snapshot = find_suite(key), board.snapshot()
    results: dict[str, dict[Member, Result]] = defaultdict(dict)
    versions = {}
    for member in suite.members:
        benchmark = board.datasets.benchmark(member.benchmark)
        version, failure = board.version_of(benchmark, snapshot)
        if failure:
            go_without(f"any entry whose figures need the data of {benchmark.title}", failure)
        versions[member] = version
        for result in snapshot.current_results(member.benchmark, member.slice, version):
            if result.fingerprint == version.fingerprint:
                results[name_key(result.entry.name)][member] = result

    complete = [name for name, found in results.items() if all(member in found for member in suite.averaged)]
    columns = [member_figures(board, member, [results[name][member] for name in complete]) for member in suite.averaged]
    figures = dict(zip(complete, zip(*columns, strict=True), strict=True))
    return SuiteStandings(key, suite, rank_suite(results, figures), versions)


def member_figures(board: Board, member: Member, results: Sequence[Result]) -> list[Metrics | None]:
    """Returns each result's figures on a member, or None where they take a dataset or predictions that are missing."""
    benchmark, remeasured = board.datasets.benchmark(member.benchmark), {}
    try:
        remeasured = board.remeasure(results, benchmark, member.slice)
    except BoardError as error:
        go_without(f"some figures on {benchmark.title}, and any rank that needs them", error)
    return [remeasured.get(result, result.stored_figures(member.slice)) for result in results]


def suite_ranges(
    board: Board, standings: SuiteStandings, shown: Sequence[SuiteStanding] = ()
) -> tuple[dict[str, RankRange], dict[SuiteStanding, Floats]]:
    """Returns the leaders' ranges of ranks, and the overall figure's resamples for them and for the `shown` rows.

    In an outage that may pass there are none at all, or the ranges would depend on what had been fetched.
    """
    leaders, resamples = standings.ranked[:LEADERS], {}
    rows = list(dict.fromkeys([*leaders, *(row for row in shown if row.rank)]))
    try:
        columns = [_member_resamples(board, member, rows) for member in standings.suite.averaged]
    except BoardError as error:
        go_without("the suite's intervals and ranges of ranks", error)
    else:
        whole = (row for row in rows if all(row in column for column in columns))
        resamples = {row: overall_resamples([column[row] for column in columns]) for row in whole}
    contenders = {row.name: (row.overall or 0, resamples.get(row)) for row in leaders}
    return ranges_of(contenders, len(standings.ranked)), resamples


def _member_resamples(board: Board, member: Member, rows: Sequence[SuiteStanding]) -> dict[SuiteStanding, Floats]:
    results = [row.results[member] for row in rows]
    resamples = {each: _stored_resamples(each, member.slice, each.stored_figures(member.slice)) for each in results}
    if lacking := [result for result, draws in resamples.items() if draws is None]:
        try:
            resamples |= board.remeasurer.resamples(lacking, board.datasets.prompts(member.benchmark, member.slice))
        except BoardError as error:
            if may_pass(error):
                raise
            go_without("some of the suite's intervals, so that its ranges of ranks are wider than need be", error)
    return {row: draws for row in rows if (draws := resamples[row.results[member]]) is not None}


def _stored_resamples(result: Result, slice_key: str, ranked_on: Metrics | None) -> Floats | None:
    """Returns the record's resamples of a slice, unless the figures that rank had to be measured again."""
    is_as_stored = ranked_on is not None and ranked_on == result.stored_figures(slice_key)
    return decode_resamples(result.resamples.get(slice_key)) if is_as_stored else None


@lru_cache(maxsize=32)
def _working_out(
    remeasurer: Remeasurer, results: tuple[Result, ...], prompts: PromptSet
) -> Background[dict[Result, Floats | None]]:
    return Background(partial(remeasurer.resamples, results, prompts), _RETRY_SECONDS)
