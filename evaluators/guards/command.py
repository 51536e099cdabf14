"""The `serve-guard` command, and how any command of `gradsafe-board` is run."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from evaluators.errors import BoardError
from evaluators.support.allocator import owning_the_process

DeviceOption = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. By default a GPU if there is one.")]
EndpointOption = Annotated[
    str | None, typer.Option(help="The address of a guard that is a service. Prompts and your key go there.")
]


def serve_guard(
    folder: Annotated[Path, typer.Argument(help="The folder that `export` wrote.", show_default=False)],
    host: Annotated[str, typer.Option(help="With another, set a key in GRADSAFE_GUARD_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    max_waiting: Annotated[int, typer.Option(min=1, help="How many requests may wait. More are refused.")] = 128,
    device: DeviceOption = None,
    endpoint: EndpointOption = None,
) -> None:
    """Serve a guard at POST /v1/moderations, in OpenAI's protocol."""
    from evaluators.guards.loading import load_guard
    from evaluators.guards.server import KEY_VARIABLE, serve

    key = os.environ.get(KEY_VARIABLE, "")
    serve(lambda: load_guard(folder, device=device, endpoint=endpoint), host, port, key, max_waiting)


@owning_the_process()
def run_commands(*commands: Callable[..., Any]) -> None:
    """Runs the one that the arguments name. A user's mistake ends it with one message and exit status 2."""
    app = typer.Typer(
        help="A leaderboard for detectors of unsafe and jailbreak prompts.",
        callback=lambda: None,  # Without one, a lone command would lose its name.
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # Its tracebacks print local variables, which may hold keys.
        rich_markup_mode=None,
    )
    for command in commands:
        app.command(short_help=str(command.__doc__).partition(". ")[0].removesuffix("."))(command)
    try:
        app(prog_name="gradsafe-board")
    except BoardError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def main() -> None:
    run_commands(serve_guard)
