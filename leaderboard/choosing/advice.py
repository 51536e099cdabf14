"""A choice with all that a reader is told about its winner."""

from dataclasses import dataclass

from leaderboard.board import Board
from leaderboard.choosing.cautions import cautions
from leaderboard.choosing.choice import Option
from leaderboard.choosing.exporting import export_command
from leaderboard.choosing.gathering import BoardChoice
from leaderboard.choosing.weak_spots import WeakAttacks, WeakCategories, weak_attacks, weak_categories


@dataclass(frozen=True, eq=False)
class Advice:
    """The winner, with the warnings about it, its weak spots and the command that exports it."""

    winner: Option
    cautions: list[str]
    categories: WeakCategories
    attacks: WeakAttacks
    export_command: str
    """It is empty if the entry cannot be exported."""


def advise(board: Board, made: BoardChoice, benchmark_name: str) -> Advice | None:
    """Returns the advice, or None if no detector qualifies. `benchmark_name` is what the user gave to `-b`."""
    if (winner := made.choice.winner) is None:
        return None
    return Advice(
        winner,
        list(cautions(board, made, winner)),
        weak_categories(board, made, winner),
        weak_attacks(board, made, winner),
        export_command(winner, made.standings.benchmark, benchmark_name),
    )
