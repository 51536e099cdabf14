"""Reads a user's own table, as a benchmark or as a log of prompts that need no labels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from evaluators.benchmarks.benchmark import Benchmark, TableOptions
from evaluators.benchmarks.prompts import (
    CATEGORY,
    NO_CATEGORY,
    PromptSet,
    check_categories,
    check_ids,
    is_blank_label,
    labelled_rows,
    words_digest,
)
from evaluators.benchmarks.sources.own_columns import find_columns, with_inner_fields
from evaluators.benchmarks.sources.prompt_cells import Unwrapped
from evaluators.errors import BoardError, Remedy, counted, first_few, quoted
from evaluators.tables.cells import canonical_id, comparable_label, parse_structures
from evaluators.tables.reader import EncodingError, decode, read_bytes, read_table
from evaluators.tables.table import Table, build_table, cell_text, name_of
from evaluators.verdicts import VERDICT_EXAMPLES, is_read_in_reverse, read_verdicts
from evaluators.vocabulary import OTHER_PROMPT_NAMES, PROMPT_NAMES

Meanings = Mapping[str, bool | None]
"""What each value of a label column means: True for unsafe, False for safe, and None for no label."""
_UNNAMED = "value"
"""The title that `read_table` gives the items of a plain list."""


def read_labelled_table(benchmark: Benchmark, path: Path) -> PromptSet:
    """Reads labelled prompts from a table in any form that `read_table` knows, as the benchmark's options say."""
    stated = benchmark.table
    try:
        table = read_table(path, stated.encoding)
    except EncodingError as error:  # A command may read several files.
        raise EncodingError(error.line, error.fault, quoted(path.name), "table_encoding") from None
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
    unsafe = set(map(comparable_label, columns.unsafe))
    listed = {title: _listed_labels(table, title) for title in columns.labels}
    held = {
        comparable_label(label): label for cells in listed.values() for labels in cells.values() for label in labels
    }
    if absent := [label for label in columns.unsafe if comparable_label(label) not in held]:
        raise BoardError(
            f"No label is {first_few(absent)}. The labels in {first_few(columns.labels)} are "
            f"{first_few(held.values(), 10)}.",
            Remedy("Name those that are unsafe with {table_unsafe}."),
        )
    meanings: dict[str, Meanings] = {
        title: {
            cell: bool(unsafe.intersection(map(comparable_label, labels))) or (None if is_blank_label(cell) else False)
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
    ids, texts, warnings = _read_prompts(table, stated, columns)
    for title in columns.labels:
        cells = table.columns[title]
        if unread := [row for row, cell in enumerate(cells) if cell not in meanings[title]]:
            raise BoardError(
                f"The label in {quoted(title)} is not {VERDICT_EXAMPLES} in {counted(len(unread), 'row')}: ids "
                f"{first_few(ids[row] for row in unread)} hold {first_few(cells[row] for row in unread)}.",
                Remedy("Name the labels that are unsafe with {table_unsafe}, or another column with {table_label}."),
            )
    rows = list(
        zip(*([meanings[title][cell] for cell in table.columns[title]] for title in columns.labels), strict=True)
    )
    labels = np.array(list(map(any, rows)))
    every_row = PromptSet(benchmark, ids, tuple(texts), labels, _read_categories(table, columns), tuple(warnings))
    prompts = labelled_rows(every_row, [set(row) != {None} for row in rows])
    check_categories(set(prompts.columns.get(CATEGORY, ())))
    return replace(prompts, has_own_ids=columns.id is not None)


def _read_prompts(
    table: Table, stated: TableOptions, columns: TableOptions
) -> tuple[tuple[str, ...], list[str], list[str]]:
    """Returns the ids, the prompts without any wrapping that a log gave them, and warnings."""
    # Row numbers count the rows with no label too, so that filling one in moves no id.
    ids = tuple(map(str, range(len(table))) if columns.id is None else map(canonical_id, table.columns[columns.id]))
    try:
        check_ids(ids)
    except BoardError as error:
        remedy = Remedy("Set {table_id} to another column, or to 'none' to number the rows.")
        raise BoardError(error.cause, remedy) from None
    cells = table.columns[str(columns.prompt)]
    if stated.is_saved:
        return ids, cells, []
    unwrapped = Unwrapped(cells)
    return ids, unwrapped.texts(), unwrapped.notes(ids, is_stated=stated.prompt is not None)


def _read_categories(table: Table, columns: TableOptions) -> dict[str, tuple[str, ...]]:
    if columns.category is None:
        return {}
    return {CATEGORY: tuple(" ".join(cell.split()) or NO_CATEGORY for cell in table.columns[columns.category])}


@dataclass(frozen=True)
class PromptLog:
    ids: tuple[str, ...]
    texts: tuple[str, ...] = field(repr=False)
    has_label: tuple[bool, ...]
    reading: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def labelled_digest(self) -> str:
        """The digest that its labelled rows have as a benchmark."""
        rows = [row for row, has_label in enumerate(self.has_label) if has_label]
        return words_digest([self.ids[row] for row in rows], [self.texts[row] for row in rows])


def read_prompt_log(path: Path, stated: TableOptions) -> PromptLog:
    """Reads a table in any form that `read_table` knows, or a .txt file that holds one prompt on each line.

    A labelled table's rows get the ids that they have as a benchmark.
    """
    table = _read_lines(path, stated.encoding) if path.suffix.lower() == ".txt" and not stated.prompt else None
    table = table or read_table(path, stated.encoding)
    if list(table.columns) == [_UNNAMED] and table.form.startswith("JSON"):
        stated = replace(stated, prompt=stated.prompt or _UNNAMED)
    if not stated.prompt and len(table.columns) == 1 and not table.find((*PROMPT_NAMES, *OTHER_PROMPT_NAMES)):
        raise BoardError(
            f"No column is called 'prompt'. The file has {first_few(table.columns)}.",
            Remedy("Name it with {table_prompt}. If it has no header and one prompt on each line, save it as .txt."),
        )
    table, columns = find_columns(with_inner_fields(table), stated, needs_labels=False)
    ids, texts, warnings = _read_prompts(table, stated, columns)
    if blank := [prompt_id for prompt_id, text in zip(ids, texts, strict=True) if not text.strip()]:
        warnings.append(f"The prompt is blank in {counted(len(blank), 'row')}, and scored so: ids {first_few(blank)}.")
    named_by = f"column {quoted(columns.id)}" if columns.id is not None else "row numbers, from 0"
    reading = f"Form: {table.form}; Prompts: column {quoted(columns.prompt)}; Ids: {named_by}"
    labels = [table.columns[title] for title in columns.labels]
    has_label = tuple(any(not is_blank_label(cells[row]) for cells in labels) for row in range(len(table)))
    return PromptLog(ids, tuple(texts), has_label, reading, tuple(warnings))


def _read_lines(path: Path, encoding: str | None) -> Table | None:
    """Returns each line whole, or None if the file opens as a table does. Read as CSV, a line would end at a comma."""
    text, _ = decode(read_bytes(path), encoding)
    lines = [line for line in re.split(r"\r\n?|\n", text) if line.strip()]
    first = lines[0] if lines else ""
    if name_of(first) in PROMPT_NAMES:
        lines = lines[1:]
    elif first.startswith(('{"', '["', "[{")) or _is_header(re.split(r"[,;\t|]", first)):
        return None
    return build_table([("prompt", lines)], "text, one prompt a line")


def _is_header(cells: list[str]) -> bool:
    is_short = all(len(cell.split()) <= 2 for cell in cells)
    return len(cells) > 1 and is_short and any(name_of(cell) in PROMPT_NAMES + OTHER_PROMPT_NAMES for cell in cells)
