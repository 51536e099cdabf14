"""The commands of `gradsafe-board`."""

from collections.abc import Callable

from evaluators.guards.command import run_commands, serve_guard
from leaderboard.cli import check, choosing, guards, hosting, remake, results, run, scoring
from leaderboard.cli.table_flags import with_table_flags

COMMANDS: tuple[Callable[..., None], ...] = (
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
    serve_guard,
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
)


def main() -> None:
    run_commands(*map(with_table_flags, COMMANDS))
