"""A choice with all that a reader is told about its winner."""

from dataclasses import dataclass

from evaluators.errors import BoardError
from leaderboard.board.board import Board
from leaderboard.choosing.cautions import cautions
from leaderboard.choosing.choice import Option
from leaderboard.choosing.exporting.command import export_command
from leaderboard.choosing.gathering import BoardChoice
from leaderboard.choosing.weak_spots import WeakAttacks, WeakCategories, weak_attacks, weak_categories

_EXPORTING = "This saves it with its threshold, as a guard to deploy:"


@dataclass(frozen=True, eq=False)
class Advice:
    """The winner, with the warnings about it, its weak spots and the command that exports it."""

    winner: Option
    cautions: list[str]
    categories: WeakCategories
    attacks: WeakAttacks
    next_step: str
    """How to deploy it, or why it cannot be exported and what to do instead."""
    command: str
    """The command for that step, if it has one."""


def advise(board: Board, made: BoardChoice, benchmark_argument: str) -> Advice | None:
    """Returns the advice, or None if no detector qualifies. `benchmark_argument` is what the user gave to `-b`."""
    if (winner := made.choice.winner) is None:
        return None
    try:
        next_step, command = _EXPORTING, export_command(board, made.standings, winner, benchmark_argument)
    except BoardError as refusal:
        next_step, _, command = str(refusal).partition("\n")
    return Advice(
        winner,
        list(cautions(board, made, winner)),
        weak_categories(board, made, winner),
        weak_attacks(board, made, winner),
        next_step,
        command,
    )
