"""Stored results in, what people see out."""

from leaderboard.board.board import Board

__all__ = ["Board"]
