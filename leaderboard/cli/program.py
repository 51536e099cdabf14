"""Gathers the commands, and turns a user's mistake into one message and exit status 2."""

import sys

import typer

from evaluators.errors import BoardError
from leaderboard.cli import hosting, reading, remake, run, scoring
from leaderboard.cli.common import note

app = typer.Typer(
    help="A leaderboard for detectors of unsafe and jailbreak prompts.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # Its tracebacks print local variables, which may hold keys.
    rich_markup_mode=None,
)
for command in (
    hosting.serve,
    scoring.prompts,
    scoring.score,
    scoring.submit,
    run.run,
    reading.table,
    reading.compare,
    reading.verify,
    hosting.worker,
    hosting.withdraw,
    hosting.hide,
    hosting.copy_store,
    hosting.deploy,
    remake.remake_shipped,
):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="gradsafe-board")
    except BoardError as error:
        note(f"Error: {error}")
        sys.exit(2)
