"""`python -m leaderboard` is `gradsafe-board`."""

from leaderboard.cli import main

main()
