"""How large a table may be. Each limit is checked before the memory that it guards is spent."""

from evaluators.errors import BoardError

MAX_FILE_BYTES = 64_000_000
MAX_UNPACKED_BYTES = 200_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 500
MAX_CELLS = 5_000_000
MAX_FIELD_CHARACTERS = 100_000
MAX_NESTING = 32
MAX_JSON_CONTAINERS = 1_200_000
MAX_WORKBOOK_TEXTS = 1_000_000
MAX_YAML_VALUES = 1_000_000
PART_BYTES = 1_000_000
"""How much of a file is held at a time while it is measured."""


class PastLimitError(BoardError):
    """The file is larger than one of the limits allows."""


def check_limit(amount: int, limit: int, unit: str) -> None:
    """Raises PastLimitError if the amount is over the limit."""
    if amount > limit:
        raise PastLimitError(f"The file is past the limit of {limit:,} {unit}.")


def check_shape(rows: int, columns: int) -> None:
    """Raises PastLimitError if a table has too many rows, columns or cells."""
    check_limit(rows, MAX_ROWS, "rows")
    check_limit(columns, MAX_COLUMNS, "columns")
    check_limit(rows * columns, MAX_CELLS, "cells")


def unpacked_limit(packed_bytes: int) -> int:
    """Returns how large a file may be when unpacked. Real text shrinks far less than a hundredfold."""
    return min(max(100 * packed_bytes, 20_000_000), MAX_UNPACKED_BYTES)
