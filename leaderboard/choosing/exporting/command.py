"""The command that turns a chosen option into a guard to deploy."""

import shlex

from evaluators.execution.command import argument_for
from leaderboard.board.board import Board
from leaderboard.choosing.choice import Option
from leaderboard.choosing.exporting.refusals import exportable_result
from leaderboard.formatting import threshold_text
from leaderboard.ranking.standings import Standings


def export_command(board: Board, standings: Standings, option: Option, benchmark_argument: str = "") -> str:
    """Returns the command, or raises the BoardError with which `export` would refuse it."""
    benchmark, name = standings.benchmark, option.candidate.name
    is_saved = board.datasets.saved is not None and board.datasets.saved.get(benchmark.key) == benchmark
    benchmark_argument = benchmark_argument or (benchmark.title if is_saved else argument_for(benchmark))
    exportable_result(board, standings, name, benchmark_argument)
    options = ["-b", benchmark_argument]
    options += ["--slice", standings.slice] if standings.slice else []
    options += benchmark.table.command_words()
    options += ["--threshold", threshold_text(option.threshold), "--out", "guard"]
    arguments = [*options, "--", name] if name.startswith("-") else [name, *options]
    return shlex.join(["gradsafe-board", "export", *arguments])
