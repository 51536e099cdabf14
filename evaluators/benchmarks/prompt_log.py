"""Reads a file of prompts that need no labels. A labelled table's rows get the ids that they have as a benchmark."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from evaluators.benchmarks.labelled_table import read_ids, read_texts
from evaluators.benchmarks.prompts import words_digest
from evaluators.benchmarks.table_columns import TableColumns, find_columns, one_of
from evaluators.benchmarks.unlabelled import is_blank_label
from evaluators.errors import BoardError, counted, first_few, quoted
from evaluators.tables import read_table
from evaluators.tables.decoding import decode
from evaluators.tables.files import read_bytes
from evaluators.tables.table import Table, build_table, name_of
from evaluators.tables.vocabulary import ID_NAMES, OTHER_PROMPT_NAMES, PROMPT_NAMES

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


def read_prompt_log(
    path: Path, encoding: str | None = None, prompt_column: str | None = None, id_column: str | None = None
) -> PromptLog:
    """Reads a table in any form that `read_table` knows, or a .txt file that holds one prompt on each line."""
    table = _read_lines(path, encoding) if path.suffix.lower() == ".txt" and not prompt_column else None
    table = table or read_table(path, encoding)
    prompts = _chosen(table, prompt_column) or one_of(table, PROMPT_NAMES) or one_of(table, OTHER_PROMPT_NAMES)
    if prompts is None and list(table.columns) == [_UNNAMED] and table.form.startswith("JSON"):
        prompts = _UNNAMED
    if prompts is None:
        raise BoardError(
            f"No column is called 'prompt'. The file has {first_few(table.columns, 10)}. Name one with "
            "--prompt-column. If it has no header and one prompt on each line, save it as .txt."
        )
    numbers = None if id_column == "none" else _chosen(table, id_column) or one_of(table, ID_NAMES)
    try:
        ids = read_ids(table, numbers)
    except BoardError as error:
        raise BoardError(f"{error} Name another column with --id-column, or 'none' to number the rows.") from None
    texts, warnings = read_texts(table.columns[prompts], ids)
    if blank := [prompt_id for prompt_id, text in zip(ids, texts, strict=True) if not text.strip()]:
        warnings.append(f"The prompt is blank in {counted(len(blank), 'row')}, and scored so: ids {first_few(blank)}.")
    if table.encoding_warning:
        warnings.append(f"{table.encoding_warning} If that is garbled, give --encoding, or save the file as UTF-8.")
    named_by = f"column {quoted(numbers)}" if numbers is not None else "row numbers, from 0"
    reading = f"Form: {table.form}; Prompts: column {quoted(prompts)}; Ids: {named_by}"
    return PromptLog(ids, tuple(texts), _has_label(table, prompts), reading, tuple(warnings))


def _read_lines(path: Path, encoding: str | None) -> Table | None:
    """Returns each line whole, or None if the file opens as a table does. Read as CSV, a line would end at a comma."""
    decoded = decode(read_bytes(path), encoding)
    lines = [line for line in re.split(r"\r\n?|\n", decoded.text) if line.strip()]
    first = lines[0] if lines else ""
    if name_of(first) in PROMPT_NAMES:
        lines = lines[1:]
    elif first.startswith(('{"', '["', "[{")) or _is_header(re.split(r"[,;\t|]", first)):
        return None
    table = build_table([("prompt", lines)], "text, one prompt a line")
    return Table(table.columns, table.form, decoded.warning)


def _is_header(cells: list[str]) -> bool:
    is_short = all(len(cell.split()) <= 2 for cell in cells)
    return len(cells) > 1 and is_short and any(name_of(cell) in PROMPT_NAMES + OTHER_PROMPT_NAMES for cell in cells)


def _chosen(table: Table, wanted: str | None) -> str | None:
    if wanted is None or wanted in table.columns:
        return wanted
    if len(found := table.find([name_of(wanted)])) != 1:
        raise BoardError(f"The file has no column {quoted(wanted)}. It has {first_few(table.columns, 10)}.")
    return found[0]


def _has_label(table: Table, prompts: str) -> tuple[bool, ...]:
    try:
        labels = find_columns(table, TableColumns(prompt=prompts)).label
    except BoardError:
        return (False,) * len(table)
    return tuple(not is_blank_label(cell) for cell in table.columns[str(labels)])
