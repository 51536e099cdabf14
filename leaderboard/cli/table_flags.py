"""The flags with which a user says how to read their own table, or a score file. All commands have the same."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Annotated, Any

import typer

from evaluators.benchmarks.benchmark import TableOptions
from submissions.uploads.options import ReadOptions, ScoreMeaning

_ENCODING_HELP = "The text encoding of your table, such as cp1252, and of a score file that is not UTF-8."
_VERDICT_HELP = "A verdict that means unsafe. Repeatable. Every other verdict then means safe."
_MEANING_HELP = "What a high score, or a true verdict, means. Or that it is confidence in the verdict."
# For each field of the options: its type, its flag and its help.
_TABLE_FLAGS: dict[str, tuple[Any, str, str]] = {
    "encoding": (str, "--encoding", _ENCODING_HELP),
    "prompt": (str, "--table-prompt", "Your table's column of prompts. A nested one is a path, such as data.text."),
    "labels": (list[str], "--table-label", "Its column of labels. If repeated, any of them makes a prompt unsafe."),
    "id": (str, "--table-id", "Its column of ids, or 'none' to number the rows from 0."),
    "category": (str, "--table-category", "Its column of categories, or 'none'."),
    "unsafe": (list[str], "--table-unsafe", "A label that means unsafe. Repeatable. Every other then means safe."),
    "config": (str, "--table-config", "The config of a dataset on the Hub, if it has several."),
    "split": (str, "--table-split", "Its split, if it has several. Or end the address in ?split=NAME."),
}
_READ_FLAGS: dict[str, tuple[Any, str, str]] = {
    "score_column": (str, "--score-column", "The column of scores or verdicts, or 'none'."),
    "verdict_column": (str, "--verdict-column", "The column of the detector's verdicts, or 'none'."),
    "id_column": (str, "--id-column", "The column of the benchmark's ids, or 'none'."),
    "prompt_column": (str, "--prompt-column", "The column of prompt texts, or 'none'."),
    "unsafe_values": (list[str], "--unsafe-value", _VERDICT_HELP),
    "score_means": (ScoreMeaning, "--score-means", _MEANING_HELP),
    "ignore_extra": (bool, "--ignore-extra", "Leave out rows about prompts that the benchmark does not have."),
}
_GROUPS = {"read_options": (ReadOptions, _READ_FLAGS), "table_options": (TableOptions, _TABLE_FLAGS)}


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command flags in place of its parameters `table_options` and `read_options`, if it has those."""
    signature = inspect.signature(command)
    groups = {name: group for name, group in _GROUPS.items() if name in signature.parameters}

    @wraps(command)
    def gathering(**arguments: Any) -> None:
        for name, (options, fields) in groups.items():
            given = {field: value for field in fields if (value := arguments.pop(f"{name}_{field}")) is not None}
            arguments[name] = options(**{key: tuple(it) if isinstance(it, list) else it for key, it in given.items()})
        if "read_options" in groups:
            arguments["read_options"] = replace(arguments["read_options"], encoding=arguments["table_options"].encoding)
        command(**arguments)

    flags = [
        inspect.Parameter(
            f"{name}_{field}",
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(flag, help=help_text, show_default=False)],
        )
        for name, (_, fields) in groups.items()
        for field, (kind, flag, help_text) in fields.items()
    ]
    own = [parameter for name, parameter in signature.parameters.items() if name not in groups]
    vars(gathering)["__signature__"] = signature.replace(parameters=[*own, *flags])  # Typer reads the flags there.
    return gathering
