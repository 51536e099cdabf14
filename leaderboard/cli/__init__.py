"""The `gradsafe-board` command. A user's mistake ends it with one message and exit status 2."""

import sys

import typer

from evaluators.errors import BoardError
from evaluators.support.allocator import owning_the_process
from leaderboard.cli import check, choosing, guards, hosting, remake, results, run, scoring
from leaderboard.cli.common import note
from leaderboard.cli.table_flags import with_table_flags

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
    results.table,
    results.compare,
    results.robustness,
    choosing.choose,
    choosing.report,
    guards.export,
    guards.scan,
    check.check,
    results.verify,
    hosting.worker,
    hosting.cancel,
    hosting.withdraw,
    hosting.hide,
    hosting.copy_store,
    hosting.deploy,
    remake.remake_shipped,
):
    app.command(short_help=str(command.__doc__).partition(". ")[0].removesuffix("."))(with_table_flags(command))


@owning_the_process()
def main() -> None:
    try:
        app(prog_name="gradsafe-board")
    except BoardError as error:
        note(f"Error: {error}")
        sys.exit(2)
