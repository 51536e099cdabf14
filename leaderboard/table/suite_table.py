"""The table of a suite: each entry's size, its overall figure, and one figure for each member."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.metrics.bootstrap import percentile_interval
from leaderboard.analysis.overall import member_figures, resamples_of
from leaderboard.board.board import Board
from leaderboard.ranking.ranges import LEADERS, Contender, ranges_of
from leaderboard.ranking.standings import ranks_held_by_several
from leaderboard.ranking.suites import SuiteStanding, SuiteStandings
from leaderboard.table.columns import OVERALL, RANKING_COLUMNS, SIZE
from leaderboard.table.model import Block, BoardTable, Cell, Group, Row
from leaderboard.table.rows import result_cell


def build_suite_table(board: Board, standings: SuiteStandings, shown: Sequence[SuiteStanding]) -> BoardTable:
    """Returns the table with the rows in `shown`. Bold type and ranges of ranks still take in every ranked entry."""
    ranked = [row for row in standings.rows if row.rank]
    resampled = list(dict.fromkeys([*ranked[:LEADERS], *(row for row in shown if row.rank)]))
    resamples = dict(zip(resampled, resamples_of(board, standings, resampled), strict=True))
    rows = _rows(board, standings, list(dict.fromkeys([*ranked, *shown])))
    for standing, row in rows.items():
        draws = resamples.get(standing)
        overall = {"overall": standing.overall, "overall_ci": None if draws is None else percentile_interval(draws)}
        summary = {SIZE.key: Cell({SIZE.key: row.parameters}, ""), OVERALL.key: Cell(overall, "")}
        rows[standing] = replace(row, cells={**row.cells, **summary})

    overall_group = Group(OVERALL.key, "Overall", [OVERALL])
    groups = [Group(SIZE.key, "", [SIZE]), overall_group]
    for member in standings.suite.members:
        benchmark = board.datasets.benchmark(member.benchmark)
        # Flagging everything or nothing would win a member with one label, so no entry is marked as best there.
        column = replace(RANKING_COLUMNS[member.measure], best=int(member.measure == "auprc"))
        groups.append(Group(benchmark.key, benchmark.title, [column], benchmark, member.slice))
    blocks = [
        Block("measured", "Ranked", [rows[row] for row in shown if row.rank], rivals=[rows[row] for row in ranked]),
        Block(
            "incomplete",
            "Not ranked: these lack an AUPRC on one of the suite's benchmarks",
            [rows[row] for row in shown if not row.rank],
            rivals=(),
        ),
    ]
    leaders = [Contender(row.name, row.overall or 0, resamples[row]) for row in ranked[:LEADERS]]
    title, notes = f"the {standings.suite.title} suite", [standings.suite.description]
    ranges, shared = ranges_of(leaders, len(ranked)), ranks_held_by_several(row.rank for row in ranked)
    return BoardTable(title, overall_group, "auprc", groups, blocks, notes, ranges, standings.key, shared)


def _rows(board: Board, standings: SuiteStandings, wanted: Sequence[SuiteStanding]) -> dict[SuiteStanding, Row]:
    cells: dict[SuiteStanding, dict[str, Cell]] = {row: {} for row in wanted}
    for member in standings.suite.members:
        having = [row for row in wanted if member in row.results]
        figures = member_figures(board, member, [row.results[member] for row in having])
        for row, metrics in zip(having, figures, strict=True):
            cell = result_cell(row.results[member], metrics, standings.digests[member])
            # The cell shows the figure that ranks, which ties cannot inflate.
            cells[row][member.benchmark] = replace(cell, marks=cell.marks.replace("‡", ""))
    return {row: Row(row.name, next(iter(row.results.values())).entry.kind, cells[row], row.rank) for row in wanted}
