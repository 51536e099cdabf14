"""Gathering the leading entries' resamples, from their records or else from their predictions, for ranges of ranks."""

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
from leaderboard.board.predictions import side_by_side
from leaderboard.board.remeasuring import Remeasurer
from leaderboard.board.waiting import OUTAGES, Background, go_without, may_pass, wait_within_limits
from leaderboard.ranking.ranges import LEADERS, Contender, RankRange, ranges_of
from leaderboard.ranking.standings import Standings, SuiteStanding, SuiteStandings, overall_resamples, rank_suite
from submissions.records.figures import decode_resamples
from submissions.records.schema import Result, name_key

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


def suite_standings(board: Board, key: str) -> SuiteStandings:
    """Returns the ranking on a suite. It needs a dataset only for a result whose record lacks a member's figures."""
    suite, snapshot = find_suite(key), board.snapshot()
    results: dict[str, dict[Member, Result]] = defaultdict(dict)
    digests = {}
    for member in suite.members:
        benchmark, failures = board.datasets.benchmark(member.benchmark), list[BoardError]()
        version = board.version_of(benchmark, snapshot, failures)
        if failures:
            go_without(f"any entry whose figures need the data of {benchmark.title}", failures[0])
        digests[member] = version.digest
        for result in snapshot.current_results(member.benchmark, member.slice, version):
            if result.fingerprint == version.fingerprint:
                results[name_key(result.entry.name)][member] = result

    complete = [name for name, found in results.items() if all(member in found for member in suite.averaged)]
    columns = [member_figures(board, member, [results[name][member] for name in complete]) for member in suite.averaged]
    figures = dict(zip(complete, zip(*columns, strict=True), strict=True))
    return SuiteStandings(key, suite, rank_suite(results, figures), digests)


def member_figures(board: Board, member: Member, results: Sequence[Result]) -> list[Metrics | None]:
    """Returns each result's figures on a member, or None where they take a dataset or predictions that are missing."""
    benchmark, remeasured = board.datasets.benchmark(member.benchmark), {}
    try:
        remeasured = board.remeasure(results, benchmark, member.slice)
    except BoardError as error:
        go_without(f"some figures on {benchmark.title}, and any rank that needs them", error)
    return [remeasured.get(result, result.stored_figures(member.slice)) for result in results]


def resamples_of(board: Board, standings: SuiteStandings, rows: Sequence[SuiteStanding]) -> list[Floats | None]:
    """Returns each ranked row's overall figure in every resample, or None where a member's cannot be had.

    In an outage that may pass they are all None, or the ranges of ranks would depend on what had been fetched.
    """

    def of_member(member: Member, result: Result) -> Floats:
        stored = result.stored_figures(member.slice)
        draws = stored_resamples(result, member.slice, stored) if stored else None
        if draws is None:
            draws = board.remeasurer.resamples(result, board.datasets.prompts(member.benchmark, member.slice))
        assert draws is not None, "A ranked row has an AUPRC on every averaged member."
        return draws

    def of_row(row: SuiteStanding) -> Floats | None:
        try:
            return overall_resamples([of_member(member, row.results[member]) for member in standings.suite.averaged])
        except OUTAGES as error:
            if may_pass(error):
                raise
            go_without("some of the suite's intervals, so that its ranges of ranks are wider than need be", error)
            return None

    try:
        return side_by_side(of_row, rows)
    except OUTAGES as error:
        go_without("the suite's intervals and ranges of ranks", error)
        return [None] * len(rows)
