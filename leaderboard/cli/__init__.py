"""The `gradsafe-board` command."""

from leaderboard.cli.program import main

__all__ = ["main"]
