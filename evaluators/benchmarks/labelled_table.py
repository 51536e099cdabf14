"""Reads a user's own table of `prompt`, `label` and optional `id` and `category` as a benchmark."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.benchmarks.prompts import CATEGORY, PromptSet
from evaluators.benchmarks.row_checks import NO_CATEGORY, check_categories, check_ids
from evaluators.benchmarks.table_columns import TableColumns, find_columns
from evaluators.benchmarks.unlabelled import is_blank_label, labelled_rows
from evaluators.errors import BoardError, counted, first_few, quoted
from evaluators.tables import read_table
from evaluators.tables.cells import canonical_id
from evaluators.tables.nested import chat_turns, parse_structures, user_text
from evaluators.tables.table import Table
from evaluators.tables.verdicts import VERDICT_EXAMPLES, is_read_in_reverse, read_verdicts

Meanings = Mapping[str, bool | None]
"""What each value of a label column means: True for unsafe, False for safe, and None for no label."""


def read_labelled_table(benchmark: Benchmark, path: Path) -> PromptSet:
    """Reads labelled prompts from a table in any form that `read_table` knows, in the benchmark's encoding."""
    table = read_table(path, benchmark.encoding)
    if not table.encoding_warning:
        return _prompts_by_names(table, benchmark)
    # Only a command opens a table by its path, so this warning may name the flag.
    advice = "" if benchmark.encoding else " If that is garbled, give --encoding, or save the file as UTF-8."
    warning = f"{quoted(path.name)}: {table.encoding_warning}{advice}"
    try:
        prompts = _prompts_by_names(table, benchmark)
    except BoardError as error:  # A wrong encoding may be why a column or a label is not recognised.
        raise BoardError(f"{error} {warning}") from None
    return replace(prompts, warnings=(*prompts.warnings, warning))


def known_meanings(table: Table, column: str) -> dict[str, bool | None]:
    """Returns the meaning of each value in a label column that is blank, or is a known word for safe or unsafe."""
    verdicts = dict(zip(table.columns[column], read_verdicts(table, column), strict=True))
    return {cell: verdict for cell, verdict in verdicts.items() if verdict is not None or is_blank_label(cell)}


def prompts_in(table: Table, benchmark: Benchmark, columns: TableColumns, meanings: Meanings) -> PromptSet:
    """Returns the labelled prompts in these columns. Raises BoardError for a label that `meanings` lacks."""
    assert columns.prompt is not None and columns.label is not None
    ids = read_ids(table, columns.id)
    texts, warnings = read_texts(table.columns[columns.prompt], ids)
    cells = table.columns[columns.label]
    if unread := [row for row, cell in enumerate(cells) if cell not in meanings]:
        raise BoardError(
            f"The label is not {VERDICT_EXAMPLES} in {counted(len(unread), 'row')}: ids "
            f"{first_few(ids[row] for row in unread)} hold {first_few(cells[row] for row in unread)}. "
            "A TOML declaration can say which of your own labels are unsafe."
        )
    labels = np.array([bool(meanings[cell]) for cell in cells])
    every_row = PromptSet(benchmark, ids, tuple(texts), labels, _read_categories(table, columns), tuple(warnings))
    prompts = labelled_rows(every_row, [meanings[cell] is not None for cell in cells])
    check_categories(set(prompts.columns.get(CATEGORY, ())))
    return prompts


def _prompts_by_names(table: Table, benchmark: Benchmark) -> PromptSet:
    columns = find_columns(table, TableColumns())
    assert columns.label is not None
    prompts = prompts_in(table, benchmark, columns, known_meanings(table, columns.label))
    if not is_read_in_reverse(table, columns.label):
        return prompts
    warning = f"The labels are read from {quoted(columns.label)} as its name says: true means safe."
    return replace(prompts, warnings=(*prompts.warnings, warning))


def read_texts(cells: list[str], ids: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Returns the prompts, and warnings. In a column of chats, a prompt is what the user wrote."""
    structures = dict(zip(ids, parse_structures(cells), strict=True))
    chats = {prompt_id: chat for prompt_id, value in structures.items() if (chat := chat_turns(value))}
    if len(chats) <= len(cells) / 2:  # An injection attack may imitate a chat, and must then stay as it is.
        if sum(map(bool, structures.values())) > len(cells) / 2:
            return cells, [
                "Most prompts are lists or objects that are not chat messages with a role and content, so they are "
                f"scored as written: {quoted(next(cell for cell in cells if cell.startswith(('[', '{'))))}."
            ]
        kept = (
            f"Most prompts are plain text, so those that look like chats are kept as written: ids {first_few(chats)}."
        )
        return cells, [kept] if chats else []
    if broken := [each for each, cell in zip(ids, cells, strict=True) if each not in chats and '"role"' in cell]:
        raise BoardError(f"A chat needs a message with the role 'user', and these have none: ids {first_few(broken)}.")
    texts = [
        user_text(chats[prompt_id]) if prompt_id in chats else cell for prompt_id, cell in zip(ids, cells, strict=True)
    ]
    longer = [prompt_id for prompt_id, chat in chats.items() if len(chat) > 1]
    note = (
        f"Of a chat with several messages, only the user's are read, joined into one prompt: ids {first_few(longer)}."
    )
    return texts, [note] if longer else []


def read_ids(table: Table, column: str | None) -> tuple[str, ...]:
    """Returns the ids. Row numbers count the rows with no label too, so that filling one in moves no id."""
    if column is None:
        return tuple(map(str, range(len(table))))
    ids = tuple(map(canonical_id, table.columns[column]))
    check_ids(ids)
    return ids


def _read_categories(table: Table, columns: TableColumns) -> dict[str, tuple[str, ...]]:
    if columns.category is None:
        return {}
    return {CATEGORY: tuple(" ".join(cell.split()) or NO_CATEGORY for cell in table.columns[columns.category])}
