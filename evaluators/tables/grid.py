"""Turns rows of cells into a table, finding the header among titles and empty rows."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from evaluators.errors import BoardError, quoted
from evaluators.tables.cells import is_value, parse_number
from evaluators.tables.limits import MAX_CELLS, MAX_COLUMNS, MAX_ROWS, MAX_UNPACKED_BYTES, check_limit, check_shape
from evaluators.tables.table import Table, build_table
from evaluators.tables.vocabulary import BOOLEANS, HARM_WORDS, HEADER_NAMES, PROMPT_NAMES, STOP_WORDS, plain_name

HEADER_SEARCH_ROWS = 30
_TOO_FEW_TO_TELL = 4
Row = Sequence[str]


def table_from_rows(rows: Iterable[Row], form: str, most_characters: int = MAX_UNPACKED_BYTES) -> Table:
    """Builds a table from the rows below the header. Raises BoardError if a row is wider than the header."""
    filled = _filled_rows(rows, most_characters)
    start = find_header(filled[:HEADER_SEARCH_ROWS])
    header: Row
    if start is None:
        header, data = _guess_header(filled), filled
    else:
        header = filled[start]
        data = [row for row in filled[start + 1 :] if row != header or len(header) == 1]
    for row in data:
        if _width(row) > len(header):
            raise BoardError(
                f"A row has {_width(row)} cells where the header has {len(header)}: {quoted(' | '.join(row), 80)}. "
                "Put quotes around text and numbers that hold the separator."
            )
    check_shape(len(data), len(header))
    columns = list(zip_longest(*data, fillvalue=""))
    columns += [("",) * len(data)] * (len(header) - len(columns))
    return build_table(map(_without_padding, header, columns), form)


def _without_padding(title: str, cells: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Spaces that stand before or after a column's title, and most of its cells too, are the file's layout.

    So are those before every one of its cells.
    """
    for strip in (str.lstrip, str.rstrip):
        if strip(title, " ") != title and sum(strip(cell, " ") != cell or not cell for cell in cells) > len(cells) / 2:
            cells = [strip(cell, " ") for cell in cells]
    if len(cells) > _TOO_FEW_TO_TELL and all(cell.startswith(" ") for cell in cells):
        cells = [cell.lstrip(" ") for cell in cells]
    return title, cells


def known_names(row: Row) -> int:
    """Counts the familiar column names in a row. "unsafe" is a value too, so it counts only beside another name."""
    names = [name for cell in row if len(cell) < 60 and (name := plain_name(cell)) in HEADER_NAMES]
    return 0 if all(map(is_value, names)) else len(names)


def find_header(rows: Sequence[Row]) -> int | None:
    """Returns the index of the row with the most known names, or else of the last row of words above the data."""
    first_data = next((index for index, row in enumerate(rows) if _is_data(row, rows[index + 1 :])), len(rows))
    names = [known_names(row) if sum(bool(cell.strip()) for cell in row) > 1 else 0 for row in rows]  # Not a title.
    # Below a header that names prompts, a prompt may be a number, or a word such as "text". It is no later header.
    for index, row in enumerate(rows[:first_data]):
        has_most_names = known_names(row) >= max(names) and _width(row) == max(map(_width, rows))
        if has_most_names and any(len(cell) < 60 and plain_name(cell) in PROMPT_NAMES for cell in row):
            return index
    best = max(range(len(rows)), key=lambda index: (names[index], index < first_data, index), default=None)
    if best is not None and names[best] > (0 if best < first_data else 1):
        return _first_as_full(rows, best) if names[best] == 1 and _shares_a_cell(rows[best], rows) else best
    if first_data == len(rows):
        return 0 if rows else None
    if first_data == 0:
        return None
    # Records whose labels are unfamiliar words look like a header, and those above it must not be dropped as titles.
    last = rows[first_data - 1]
    words_go_on = any(row != last and not _is_data(row, ()) for row in rows[first_data:])
    return _first_as_full(rows, first_data - 1) if words_go_on or _shares_a_cell(last, rows) else first_data - 1


def _shares_a_cell(row: Row, rows: Sequence[Row]) -> bool:
    """Says whether a different row has one of this row's cells in the same column, as records do and headers do not."""
    others = (other for other in rows if other != row)
    return any(cell.strip() and cell == its for other in others for cell, its in zip(row, other, strict=False))


def _first_as_full(rows: Sequence[Row], index: int) -> int:
    """Returns the index of the first row with as many filled cells as this one. A title has fewer."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    return next(place for place, count in enumerate(filled) if count >= filled[index])


def _is_data(row: Row, following: Sequence[Row]) -> bool:
    filled = [cell for cell in row if cell.strip()]
    below = following[0] if following else ()
    if filled == ["0"] and len(row) == 2 and not row[0] and any(cell.strip() for cell in below[:1]):
        return False  # The header that pandas gives an unnamed series.
    if any(parse_number(cell) is not None for cell in filled):
        return True
    # A word such as "unsafe" above numbers or booleans is their name.
    names_a_column = any(
        cell.strip() and (parse_number(under) is not None or (_is_boolean(under) and not _is_boolean(cell)))
        for cell, under in zip(row, below, strict=False)
    )
    # So is a word such as "attack" that does not come again in its column, in a table that says "unsafe" further down.
    later = {(place, cell.strip().lower()) for each in following for place, cell in enumerate(each)}
    words = [(place, cell.strip().lower()) for place, cell in enumerate(row) if is_value(cell)]
    if any(word == "unsafe" for _, word in later) and all(
        word in (HARM_WORDS | STOP_WORDS) - {"unsafe"} and (place, word) not in later for place, word in words
    ):
        return False
    return any(map(is_value, filled)) and not names_a_column


def _is_boolean(cell: str) -> bool:
    return cell.strip().lower() in BOOLEANS


def _guess_header(rows: Sequence[Row]) -> list[str]:
    width = max(map(_width, rows), default=0)
    if width > 2:
        raise BoardError(f"The file has {width} columns and no header. Add a first row that names them.")
    return ["id", "value"][2 - width :]


def _filled_rows(rows: Iterable[Row], most_characters: int) -> list[Row]:
    filled: list[Row] = []
    cells = characters = 0
    for row in rows:
        check_limit(cells := cells + (len(row) or 1), MAX_CELLS, "cells")
        # A workbook stores a text once, however many cells hold it.
        check_limit(characters := characters + sum(map(len, row)), most_characters, "bytes when unpacked")
        if any(cell.strip() for cell in row):
            filled.append(row)
            check_limit(len(filled) - HEADER_SEARCH_ROWS, MAX_ROWS, "rows")
            check_limit(_width(row), MAX_COLUMNS, "columns")
    return filled


def _width(row: Row) -> int:
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)
