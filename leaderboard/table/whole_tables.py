"""A view's table with every row, as commands, downloads and the API give it."""

from dataclasses import replace

from evaluators.benchmarks.suite import SUITES
from leaderboard.analysis.overall import suite_standings
from leaderboard.analysis.rank_ranges import leader_ranges
from leaderboard.board.board import Board
from leaderboard.table.building import with_warnings
from leaderboard.table.model import BoardTable
from leaderboard.table.suite_table import build_suite_table
from leaderboard.view import View
from submissions.records.schema import name_key


def whole_suite_table(board: Board, view: View) -> BoardTable:
    """Returns the table of the view's suite, with only the picked rows and only one source if the view names them."""
    standings, picked = suite_standings(board, view.suite or next(iter(SUITES))), set(map(name_key, view.rows))
    shown = [
        row
        for key, row in standings.by_name.items()
        if (key in picked or not picked) and all(view.source in ("", each.source) for each in row.results.values())
    ]
    return with_warnings(build_suite_table(board, standings, shown))


def with_rank_ranges(board: Board, view: View, table: BoardTable) -> BoardTable:
    """Returns a benchmark's table with its leaders' ranges of ranks. It raises as `leader_ranges` does."""
    return with_warnings(replace(table, rank_ranges=leader_ranges(board, board.standings(view.benchmark, view.slice))))
