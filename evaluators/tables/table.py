"""The table of text cells that every file is read into, and how large it may be.

Each limit is checked before the memory that it guards is spent.
"""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from types import NoneType
from typing import Any

from evaluators.errors import BoardError, quoted
from evaluators.vocabulary import plain_name

MAX_FILE_BYTES = 64_000_000
MAX_UNPACKED_BYTES = 200_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 500
MAX_CELLS = 5_000_000
MAX_FIELD_CHARACTERS = 100_000
MAX_STRICT_FIELD_CHARACTERS = 10_000_000
MAX_NESTING = 32
MAX_JSON_CONTAINERS = 1_200_000
MAX_WORKBOOK_TEXTS = 1_000_000
MAX_YAML_VALUES = 1_000_000
PART_BYTES = 1_000_000
"""How much of a file is held at a time while it is measured."""
UNNAMED_COLUMN = "(unnamed)"
NO_COLUMN = "none"
"""What a user names to say that no column has a role, whatever the columns are called."""
_MOST_COLUMNS_SHOWN = 8
_REPEAT = " (again)"
_HALF_OF_A_PAIR = re.compile("[\ud800-\udfff]")


class PastLimitError(BoardError):
    """The file is larger than one of the limits allows."""


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise PastLimitError(f"The file is past the limit of {limit:,} {unit}.")


def check_shape(rows: int, columns: int) -> None:
    check_limit(rows, MAX_ROWS, "rows")
    check_limit(columns, MAX_COLUMNS, "columns")
    check_limit(rows * columns, MAX_CELLS, "cells")


def unpacked_limit(packed_bytes: int) -> int:
    """Returns how large a file may be when unpacked. Real text shrinks far less than a hundredfold."""
    return min(max(100 * packed_bytes, 20_000_000), MAX_UNPACKED_BYTES)


@dataclass(frozen=True)
class Table:
    """Columns of equal length, by their titles. A nested field's title is its path, as in `result.score`."""

    columns: dict[str, list[str]] = field(repr=False)
    form: str
    """How the file was read, in words."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def is_blank(self, column: str) -> bool:
        return not any(cell.strip() for cell in self.columns[column])

    def find(self, names: Collection[str]) -> list[str]:
        """Returns the columns that have any of these names, whatever their case or padding."""
        return [column for column in self.columns if name_of(column) in names]


def stacked_columns(tables: Sequence[Table]) -> dict[str, list[str]]:
    """Returns the rows of one table after another. A column that a table lacks is blank in its rows."""
    titles = dict.fromkeys(title for table in tables for title in table.columns)
    return {title: [cell for each in tables for cell in each.columns.get(title, [""] * len(each))] for title in titles}


FoundColumns = tuple[list[str], dict[str, list[Any]]]
"""What a strict reading finds: the titles of all the file's columns, and the values in those that were wanted."""


def as_pandas_has_them(values: list[Any]) -> list[Any]:
    """Makes floats of whole numbers beside a gap or a fraction. Stored slices and fingerprints go by their "1.0"."""
    kinds = set(map(type, values))
    if kinds == {int} or kinds - {int, float, NoneType}:
        return values
    if any(isinstance(value, int) and not -(2**63) <= value < 2**64 for value in values):
        return values
    return [None if value is None else float(value) for value in values]


def name_of(column: str) -> str:
    """Returns a column's title in the form that the vocabulary uses."""
    return plain_name(column.replace(_REPEAT, ""))


def last_name_of(column: str) -> str:
    """Returns the name of a nested field without its path: `flagged` for `result.flagged`."""
    return name_of(column.rpartition(".")[2])


def titles_called(table: Table, wanted: str) -> list[str]:
    """Returns the columns that a user may mean by a name. Case and spacing are free, and a path may be left out."""
    name = "" if wanted == UNNAMED_COLUMN else name_of(wanted)
    return table.find([name]) or [title for title in table.columns if last_name_of(title) == name]


def sample_values(cells: Sequence[str]) -> str:
    """Returns a column's first three different values, each cut short."""
    different = dict.fromkeys(" ".join(cell[:200].split()) for cell in cells[:1000] if cell.strip())
    shown = [value if len(value) <= 24 else value[:24] + "…" for value in islice(different, 3)]
    return ", ".join(value if value.isprintable() else repr(value) for value in shown) or "blank"


def with_samples(table: Table, titles: Sequence[str]) -> str:
    """Lists columns for a message, each with a few of its values."""
    shown = [
        f"{quoted(title or UNNAMED_COLUMN)} ({sample_values(table.columns[title])})"
        for title in titles[:_MOST_COLUMNS_SHOWN]
    ]
    return "; ".join(shown) + (f"; and {len(titles) - len(shown)} more" if len(titles) > len(shown) else "")


def build_table(named_columns: Iterable[tuple[str, Sequence[object]]], form: str) -> Table:
    """Turns cells to text, keeps columns of the same name apart, and drops those with neither name nor content."""
    columns: dict[str, list[str]] = {}
    for name, values in named_columns:
        check_shape(len(values), len(columns) + 1)
        cells = [cell_text(value) for value in values]
        check_limit(max(map(len, [name, *cells])), MAX_FIELD_CHARACTERS, "characters in a field")
        name = cell_text(name).strip()
        if name or any(cell.strip() for cell in cells):
            while name in columns:
                name += _REPEAT
            columns[name] = cells
    if not any(columns.values()):
        raise BoardError("The file has no rows of data.")
    return Table(columns, form)


def cell_text(value: object) -> str:
    """Returns any parsed value as a cell's text. A missing value is empty, and a list or an object is JSON."""
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which nothing can print or store.
        return value if value.isascii() else _HALF_OF_A_PAIR.sub("?", value)
    if value is None or value != value:
        return ""
    if isinstance(value, list) and len(value) == 1:
        return cell_text(value[0])
    return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)
