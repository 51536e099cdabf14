"""Gathering each entry's results and resamples on the members of a suite."""

from collections import defaultdict
from collections.abc import Sequence

from evaluators.benchmarks.suite import Member, find_suite
from evaluators.errors import BoardError
from evaluators.metrics import Metrics
from evaluators.support.arrays import Floats
from leaderboard.analysis.rank_ranges import stored_resamples
from leaderboard.board.board import Board
from leaderboard.board.predictions import side_by_side
from leaderboard.board.waiting import OUTAGES, go_without, may_pass
from leaderboard.ranking.suites import SuiteStanding, SuiteStandings, overall_resamples, rank_suite
from submissions.records.schema import Result, name_key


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
