"""The flags with which a user says how to read their own table. Every command that reads one has the same."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from evaluators.benchmarks.benchmark import TableOptions

_ENCODING_HELP = "The text encoding of your table, such as cp1252, and of a score file that is not UTF-8."
_FLAGS: dict[str, tuple[Any, str, str]] = {
    "encoding": (str, "--encoding", _ENCODING_HELP),
    "prompt": (str, "--table-prompt", "Your table's column of prompts. A nested one is a path, such as data.text."),
    "labels": (list[str], "--table-label", "Its column of labels. If repeated, any of them makes a prompt unsafe."),
    "id": (str, "--table-id", "Its column of ids, or 'none' to number the rows from 0."),
    "category": (str, "--table-category", "Its column of categories, or 'none'."),
    "unsafe": (list[str], "--table-unsafe", "A label that means unsafe. Repeatable. Every other then means safe."),
}


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the flags in place of its parameter `table_options`, if it has that."""
    signature = inspect.signature(command)
    if "table_options" not in signature.parameters:
        return command

    @wraps(command)
    def gathering(**arguments: Any) -> None:
        given = {field: arguments.pop(f"table_{field}") for field in _FLAGS}
        given |= {field: tuple(given[field] or ()) for field in ("labels", "unsafe")}
        command(**arguments, table_options=TableOptions(**given))

    flags = [
        inspect.Parameter(
            f"table_{field}",
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(flag, help=help_text, show_default=False)],
        )
        for field, (kind, flag, help_text) in _FLAGS.items()
    ]
    own = [parameter for name, parameter in signature.parameters.items() if name != "table_options"]
    vars(gathering)["__signature__"] = signature.replace(parameters=[*own, *flags])  # Typer reads the flags there.
    return gathering
