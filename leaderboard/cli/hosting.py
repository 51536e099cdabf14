"""Commands for whoever runs a board."""

from pathlib import Path
from typing import Annotated

import typer

from evaluators.benchmarks import find_benchmark
from evaluators.benchmarks.benchmark import OWN_PREFIX, TableOptions
from evaluators.errors import BoardError, counted
from leaderboard.board.board import Board
from leaderboard.board.withdrawing import withdraw_at
from leaderboard.cli.common import (
    OwnBenchmarksOption,
    SchedulerOption,
    check_options_apply,
    find_given,
    note,
    open_board_with,
    warn,
)
from leaderboard.hosting import log_to_stderr, until_stopped
from leaderboard.ranking.snapshot import public_past_warnings
from submissions.settings import load_settings
from submissions.stores import open_store


def serve(
    host: Annotated[str | None, typer.Option(help="Default: 127.0.0.1. With another, writing needs a key.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: the first free one from 7860.")] = None,
    own: OwnBenchmarksOption = None,
    worker: Annotated[bool | None, typer.Option(help="Run submitted judges here. On by default.")] = None,
    guards: Annotated[
        list[Path] | None, typer.Option("--guard", help="A folder that `export` wrote, for the Try tab. Repeatable.")
    ] = None,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Serve the board."""
    own_benchmarks = [find_given(name, table_options) for name in own or ()]
    check_options_apply(table_options, own_benchmarks)
    from leaderboard.pages.server import serve as serve_board

    serve_board(host, port, own_benchmarks=own_benchmarks, own_guards=guards or (), with_worker=worker)


def worker(
    own: OwnBenchmarksOption = None,
    scheduler: SchedulerOption = None,
    once: Annotated[bool, typer.Option("--once", help="Exit when no job is waiting.")] = False,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Run the queued judges."""
    from submissions.queue.worker import Worker

    board, _ = open_board_with(own or (), table_options)
    board.store.read()
    log_to_stderr()
    with Worker(board.store, board.settings, board.datasets.benchmarks, scheduler).in_background(
        until_idle=once
    ) as thread:
        until_stopped(thread.is_alive)


def withdraw(
    name: str,
    benchmark: Annotated[str, typer.Option("--benchmark", "-b", help="Withdraw only its result on this.")] = "",
    slice_key: Annotated[str, typer.Option("--slice", help="The slice that the result is on.")] = "",
    attack: Annotated[str, typer.Option(help="The attack that the result is under.")] = "",
    table_options: TableOptions = TableOptions(),
) -> None:
    """Take an entry of yours, or one of its results, off the board. Its history stays, and so does the name."""
    key = benchmark if benchmark.startswith(OWN_PREFIX) else benchmark and find_given(benchmark, table_options).key
    note(withdraw_at(Board(), name, (key, slice_key, attack)))


def cancel(name: Annotated[str, typer.Argument(help="The entry's name, or the id of one of its jobs.")]) -> None:
    """Stop an entry's waiting and running jobs. Its results stay."""
    note(f"Cancelled {counted(len(Board().desk.cancel(name)), 'job')}.")


def hide(name: str, restore: Annotated[bool, typer.Option("--restore", help="Show it again.")] = False) -> None:
    """As the operator, hide any entry."""
    Board().desk.withdraw(name, action="restore" if restore else "hide")
    note("Restored." if restore else "Hidden.")


def copy_store(source: str, target: str) -> None:
    """Copy one store into another. Each is a folder or hf://datasets/OWNER/NAME."""
    print(f"Copied {counted(open_store(source).copy_into(open_store(target)), 'record')}.")


def deploy(
    space: Annotated[str, typer.Argument(help="The Space, as OWNER/NAME.")],
    results: Annotated[str, typer.Option(help="The dataset repo for results, as OWNER/NAME.")],
    hardware: Annotated[str | None, typer.Option(help="For a new Space, such as cpu-upgrade or zero-a10g.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and change nothing.")] = False,
    private: Annotated[
        list[str] | None,
        typer.Option("--benchmark", "-b", help="The declaration of a private benchmark on the Hub. Repeatable."),
    ] = None,
    public_results: Annotated[
        bool, typer.Option("--public-results", help="Let anyone read a new results repo.")
    ] = False,
) -> None:
    """Put the board on a Hugging Face Space, or upgrade it there."""
    from leaderboard.hosting import deployment, space_token

    benchmarks = [find_benchmark(name) for name in private or ()]
    is_public = public_results or load_settings().public_results
    plan = deployment.plan_deployment(space, results, hardware, benchmarks, public_results=is_public)
    for number, step in enumerate(plan.steps(), 1):
        print(f"{number}. {step}")
    if dry_run:
        print(f"\nThe Space's README.md:\n{plan.files['README.md'].decode()}")
        try:
            space_token.given_token(results)
        except BoardError as error:
            warn([str(error)])
        return
    warn(deployment.deploy(plan))
    for benchmark in plan.private_benchmarks:
        warn(public_past_warnings(open_store(plan.store).read(), benchmark))
    print(f"Deployed. The Space is building at https://huggingface.co/spaces/{space}")
