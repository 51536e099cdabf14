"""The entry point of `gradsafe-board`. It starts `serve-guard` without the board, whose libraries may be absent."""

import sys


def main() -> None:
    try:
        if sys.argv[1:2] == ["serve-guard"]:
            from evaluators.guards.command import main as run
        else:
            from leaderboard.cli import main as run
    except ModuleNotFoundError as error:
        print(
            f"Error: The module {error.name!r} is not installed. `serve-guard` needs the requirements.txt in the "
            "guard's folder, and the other commands need the project to be installed without --no-deps.",
            file=sys.stderr,
        )
        sys.exit(2)
    run()
