"""Works out which column of a user's own table holds what."""

from dataclasses import dataclass

from evaluators.benchmarks.unlabelled import is_blank_label
from evaluators.errors import BoardError, first_few, quoted
from evaluators.tables.table import Table, name_of
from evaluators.tables.verdicts import SAFE_WORDS, UNSAFE_WORDS, is_spelled_out, read_verdicts
from evaluators.tables.vocabulary import CATEGORY_NAMES, GOLD_NAMES, ID_NAMES, OTHER_PROMPT_NAMES, PROMPT_NAMES

NO_COLUMN = "(no column)"
"""Says that a table has no id or category column, whatever its columns are called."""


@dataclass(frozen=True)
class TableColumns:
    """Holds the title of the column for each role, or None where there is none or it is yet to be found."""

    prompt: str | None = None
    label: str | None = None
    id: str | None = None
    category: str | None = None


def find_columns(table: Table, chosen: TableColumns) -> TableColumns:
    """Returns the chosen columns, with the others found by their names. A prompt and a label column are needed."""
    if unknown := [title for title in vars(chosen).values() if title not in (None, NO_COLUMN, *table.columns)]:
        raise BoardError(f"The table has no column {quoted(unknown[0])}. It has {first_few(table.columns, 10)}.")
    # A column that was chosen for one role is not guessed for another.
    others = Table({title: cells for title, cells in table.columns.items() if title not in vars(chosen).values()}, "")
    prompt = chosen.prompt or one_of(others, PROMPT_NAMES) or one_of(others, OTHER_PROMPT_NAMES)
    label = chosen.label or one_of(others, (*GOLD_NAMES, "unsafe", "is_unsafe")) or _only_column_of_labels(others)
    if prompt not in table.columns or label not in table.columns:
        raise BoardError(
            f"A benchmark's table needs a 'prompt' and a 'label' column. This one has {first_few(table.columns, 10)}."
        )
    optional = (chosen.id or one_of(others, ID_NAMES), chosen.category or one_of(others, CATEGORY_NAMES))
    found = TableColumns(prompt, label, *(None if title == NO_COLUMN else title for title in optional))
    if prompt in (found.label, found.id, found.category):  # As ids, the prompts would reach the store.
        raise BoardError(f"The column {quoted(prompt)} holds the prompts, so it cannot be used for anything else.")
    return found


def one_of(table: Table, names: tuple[str, ...]) -> str | None:
    """Returns the column with the first of `names`, or else the only one with any of the others."""
    found = table.find(names[:1]) or table.find(names)
    if len(found) > 1:
        raise BoardError(f"More than one column could be '{names[0]}': {first_few(found)}. Give one of them that name.")
    return found[0] if found else None


def _only_column_of_labels(table: Table) -> str | None:
    found = [column for column in table.columns if _looks_like_labels(table, column)]
    if len(found) > 1:
        raise BoardError(f"More than one column could be 'label': {first_few(found)}. Give one of them that name.")
    return found[0] if found else None


def _looks_like_labels(table: Table, column: str) -> bool:
    """Returns whether its name (`is_safe`) or its words (`benign`, `jailbreak`) say that a column is the label."""
    filled = [cell for cell in table.columns[column] if not is_blank_label(cell)]
    if not filled or not (set(name_of(column).split("_")) & (SAFE_WORDS | UNSAFE_WORDS) or is_spelled_out(filled[0])):
        return False
    return sum(verdict is not None for verdict in read_verdicts(table, column)) > len(filled) / 2
