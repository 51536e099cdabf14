"""Reads a file of prompts that need no labels. A labelled table's rows get the ids that they have as a benchmark."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from evaluators.benchmarks.benchmark import TableOptions
from evaluators.benchmarks.prompts import words_digest
from evaluators.benchmarks.sources.labelled_table import read_ids, read_texts
from evaluators.benchmarks.sources.table_columns import ColumnQuestion, find_columns, with_inner_fields
from evaluators.benchmarks.sources.unlabelled import is_blank_label
from evaluators.errors import counted, first_few, quoted
from evaluators.tables import read_table
from evaluators.tables.decoding import decode
from evaluators.tables.files import read_bytes
from evaluators.tables.table import Table, build_table, name_of
from evaluators.tables.vocabulary import OTHER_PROMPT_NAMES, PROMPT_NAMES

_UNNAMED = "value"
"""The title that `read_table` gives the items of a plain list."""


@dataclass(frozen=True)
class PromptLog:
    """Holds prompts row for row, and how they were read."""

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
    """Reads a table in any form that `read_table` knows, or a .txt file that holds one prompt on each line."""
    table = _read_lines(path, stated.encoding) if path.suffix.lower() == ".txt" and not stated.prompt else None
    table = table or read_table(path, stated.encoding)
    if list(table.columns) == [_UNNAMED] and table.form.startswith("JSON"):
        stated = replace(stated, prompt=stated.prompt or _UNNAMED)
    if not stated.prompt and len(table.columns) == 1 and not table.find((*PROMPT_NAMES, *OTHER_PROMPT_NAMES)):
        raise ColumnQuestion(
            f"No column is called 'prompt'. The file has {first_few(table.columns)}. Name it with --table-prompt. "
            "If it has no header and one prompt on each line, save it as .txt."
        )
    table, columns = find_columns(with_inner_fields(table), stated, needs_labels=False)
    ids = read_ids(table, columns.id)
    texts, warnings = read_texts(table.columns[str(columns.prompt)], ids, stated)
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
