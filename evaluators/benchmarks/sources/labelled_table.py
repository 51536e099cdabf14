"""Reads a user's own table of prompts and labels, with or without ids and categories, as a benchmark."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluators.benchmarks.benchmark import Benchmark, TableOptions
from evaluators.benchmarks.prompts import CATEGORY, PromptSet
from evaluators.benchmarks.sources.prompt_cells import Unwrapped
from evaluators.benchmarks.sources.row_checks import NO_CATEGORY, check_categories, check_ids
from evaluators.benchmarks.sources.table_columns import find_columns, with_inner_fields
from evaluators.benchmarks.sources.unlabelled import is_blank_label, labelled_rows
from evaluators.errors import BoardError, counted, first_few, quoted
from evaluators.tables import read_table
from evaluators.tables.cells import canonical_id
from evaluators.tables.decoding import EncodingError
from evaluators.tables.nested import parse_structures
from evaluators.tables.table import Table, cell_text
from evaluators.tables.verdicts import VERDICT_EXAMPLES, is_read_in_reverse, read_verdicts

Meanings = Mapping[str, bool | None]
"""What each value of a label column means: True for unsafe, False for safe, and None for no label."""


def read_labelled_table(benchmark: Benchmark, path: Path) -> PromptSet:
    """Reads labelled prompts from a table in any form that `read_table` knows, as the benchmark's options say."""
    stated = benchmark.table
    try:
        table = read_table(path, stated.encoding)
    except EncodingError as error:  # A command may read several files.
        raise EncodingError(error.line, error.fault, quoted(path.name)) from None
    if stated.is_saved:
        has = {role: role for role in ("id", "category") if role in table.columns}
        stated = TableOptions(None, "prompt", ("label",), has.get("id", "none"), has.get("category"), is_saved=True)
    table, columns = find_columns(table if stated.is_saved else with_inner_fields(table), stated)
    if stated.unsafe:
        meanings, notes = _stated_meanings(table, columns)
    else:
        meanings = {title: known_meanings(table, title) for title in columns.labels}
        reversed_titles = [title for title in columns.labels if is_read_in_reverse(table, title)]
        notes = [
            f"The labels are read from {quoted(each)} as its name says: true means safe." for each in reversed_titles
        ]
    prompts = prompts_in(table, benchmark, stated, columns, meanings)
    return replace(prompts, warnings=(*prompts.warnings, *notes))


def known_meanings(table: Table, column: str) -> dict[str, bool | None]:
    """Returns the meaning of each value in a label column that is blank, or is a known word for safe or unsafe."""
    meanings: dict[str, bool | None] = {}
    for cell, items in _listed_labels(table, column).items():
        verdicts = set(read_verdicts(Table({column: items}, ""), column))
        if is_blank_label(cell) or (len(verdicts) == 1 and None not in verdicts):
            meanings[cell] = verdicts.pop()
    return meanings


def _listed_labels(table: Table, column: str) -> dict[str, list[str]]:
    """Returns the labels in each of a column's different cells. One cell may list several people's."""
    cells = list(dict.fromkeys(table.columns[column]))
    lists = zip(cells, parse_structures(cells), strict=True)
    return {cell: list(map(cell_text, value)) if isinstance(value, list) else [cell] for cell, value in lists}


def _stated_meanings(table: Table, columns: TableOptions) -> tuple[dict[str, Meanings], list[str]]:
    def comparable(label: str) -> str:
        return canonical_id(label).casefold()

    unsafe = set(map(comparable, columns.unsafe))
    listed = {title: _listed_labels(table, title) for title in columns.labels}
    held = {comparable(label): label for cells in listed.values() for labels in cells.values() for label in labels}
    if absent := [label for label in columns.unsafe if comparable(label) not in held]:
        raise BoardError(
            f"No label is {first_few(absent)}. The labels in {first_few(columns.labels)} are "
            f"{first_few(held.values(), 10)}. Name those that are unsafe with --table-unsafe."
        )
    meanings: dict[str, Meanings] = {
        title: {
            cell: bool(unsafe.intersection(map(comparable, labels))) or (None if is_blank_label(cell) else False)
            for cell, labels in cells.items()
        }
        for title, cells in listed.items()
    }
    safe = [label for key, label in held.items() if key not in unsafe and not is_blank_label(label)]
    note = f"Only {first_few(columns.unsafe)} counts as unsafe, so these count as safe: {first_few(safe, 10)}."
    return meanings, [note] if len(safe) > 1 else []


def prompts_in(
    table: Table, benchmark: Benchmark, stated: TableOptions, columns: TableOptions, meanings: Mapping[str, Meanings]
) -> PromptSet:
    """Returns the labelled prompts in the `columns` that `find_columns` gave. `meanings` are by label column."""
    ids = read_ids(table, columns.id)
    texts, warnings = read_texts(table.columns[str(columns.prompt)], ids, stated)
    for title in columns.labels:
        cells = table.columns[title]
        if unread := [row for row, cell in enumerate(cells) if cell not in meanings[title]]:
            raise BoardError(
                f"The label in {quoted(title)} is not {VERDICT_EXAMPLES} in {counted(len(unread), 'row')}: ids "
                f"{first_few(ids[row] for row in unread)} hold {first_few(cells[row] for row in unread)}. "
                "Name the labels that are unsafe with --table-unsafe, or another column with --table-label."
            )
    rows = list(
        zip(*([meanings[title][cell] for cell in table.columns[title]] for title in columns.labels), strict=True)
    )
    labels = np.array(list(map(any, rows)))
    every_row = PromptSet(benchmark, ids, tuple(texts), labels, _read_categories(table, columns), tuple(warnings))
    prompts = labelled_rows(every_row, [set(row) != {None} for row in rows])
    check_categories(set(prompts.columns.get(CATEGORY, ())))
    return replace(prompts, has_own_ids=columns.id is not None)


def read_texts(cells: list[str], ids: Sequence[str], stated: TableOptions) -> tuple[list[str], list[str]]:
    """Returns the prompts, without any wrapping that a log gave them, and warnings."""
    if stated.is_saved:
        return cells, []
    unwrapped = Unwrapped(cells)
    return unwrapped.texts(), unwrapped.notes(ids, is_stated=stated.prompt is not None)


def read_ids(table: Table, column: str | None) -> tuple[str, ...]:
    """Returns the ids. Row numbers count the rows with no label too, so that filling one in moves no id."""
    if column is None:
        return tuple(map(str, range(len(table))))
    ids = tuple(map(canonical_id, table.columns[column]))
    try:
        check_ids(ids)
    except BoardError as error:
        raise BoardError(f"{error} Name another column with --table-id, or 'none' to number the rows.") from None
    return ids


def _read_categories(table: Table, columns: TableOptions) -> dict[str, tuple[str, ...]]:
    if columns.category is None:
        return {}
    return {CATEGORY: tuple(" ".join(cell.split()) or NO_CATEGORY for cell in table.columns[columns.category])}
