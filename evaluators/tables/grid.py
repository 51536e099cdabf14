"""Reads rows of cells, from CSV, TSV or a sheet, and finds their header among titles and empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, Any, TextIO

from evaluators.errors import BoardError, counted, quoted
from evaluators.tables.cells import is_value, parse_number
from evaluators.tables.table import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_FIELD_CHARACTERS,
    MAX_ROWS,
    MAX_STRICT_FIELD_CHARACTERS,
    MAX_UNPACKED_BYTES,
    FoundColumns,
    Table,
    build_table,
    check_limit,
    check_shape,
)
from evaluators.vocabulary import BOOLEANS, HARM_WORDS, HEADER_NAMES, PROMPT_NAMES, STOP_WORDS, plain_name

if TYPE_CHECKING:
    from _csv import Reader

# Commas come last, so that they lose a tie: in "1;0,5" the comma is the decimal mark.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_NO_SEPARATOR = "\x1f"
_QUOTED_CELL = re.compile(r'(?<![^\t;|,\r\n])"(?:[^"]++|"")*+"?')
_SAMPLE_CHARACTERS = 300_000
_SAMPLE_ROWS = 200
_HEADER_SEARCH_ROWS = 30
_TOO_FEW_TO_TELL = 4
Row = Sequence[str]


def read_delimited(text: str, encoding: str) -> Table:
    """Finds the text's separator and reads its rows. `encoding` is only for the table's description."""
    separator = _find_separator(text[:_SAMPLE_CHARACTERS])
    check_limit(text.count(separator) + max(text.count("\n"), text.count("\r")), MAX_CELLS, "cells")
    layout = (
        "one value a line" if separator == _NO_SEPARATOR else f"separated by {_SEPARATORS.get(separator, 'spaces')}"
    )
    form = f"text, {layout} ({encoding})"
    try:
        return table_from_rows(_lenient_rows(text, separator), form)
    except BoardError:
        unpadded, changes = _padded_quote(separator).subn('"', text)
        if not changes:
            raise
        return table_from_rows(_lenient_rows(unpadded, separator), form)


def _padded_quote(separator: str) -> re.Pattern[str]:
    """Padding after a closing quote is the one departure from strict quoting that cannot swallow a row."""
    return re.compile(rf'" ++(?=[{re.escape(separator)}\r\n]|$)')


def delimited_columns(file: TextIO, separator: str, wanted: Collection[str]) -> FoundColumns:
    """Reads strictly: the first row is the header, and every other has as many cells. It holds one row at a time."""
    _check_quoting(file, separator)
    file.seek(0)
    line = ""
    parsed = _rows((line := each for each in file), separator, MAX_STRICT_FIELD_CHARACTERS, strict=False)
    # A row of empty cells, even of one in quotes, has a row number. A blank line has none.
    rows = (row for row in parsed if len(row) > 1 or line.strip(" \t\r\n"))
    header = next(rows, [])
    check_limit(len(header), MAX_COLUMNS, "columns")
    columns: dict[int, list[str]] = {place: [] for place, title in enumerate(header) if title in wanted}
    for number, row in enumerate(rows, 1):
        check_limit(number, MAX_ROWS, "rows")
        if line.isspace():  # A few tabs are a row of empty cells too.
            row += [""] * (len(header) - len(row))
        if len(row) != len(header):
            raise BoardError(f"Row {number} has {counted(len(row), 'cell')} where the header has {len(header)}.")
        for place, cells in columns.items():
            cells.append(row[place])
    return header, {header[place]: cells for place, cells in columns.items()}


def _check_quoting(lines: Iterable[str], separator: str) -> None:
    """Padding is taken out only for this check, so that the cells stay to the letter."""
    padded = _padded_quote(separator)
    for row in _rows((padded.sub('"', line) for line in lines), separator, MAX_STRICT_FIELD_CHARACTERS):
        if "\0" in "".join(row):
            raise BoardError("It holds a NUL character, as a file in UTF-16 does.")


def _lenient_rows(text: str, separator: str) -> Iterator[list[str]]:
    # Spaces at a cell's start are part of a prompt, unless the file puts them before its opening quotes.
    is_padded = re.search(rf'(?:^|[{re.escape(separator)}]) ++"(?!")', _QUOTED_CELL.sub("", text), re.MULTILINE)
    rows = _rows(io.StringIO(text, newline=""), separator, MAX_FIELD_CHARACTERS, bool(is_padded) or separator == " ")
    # A list of values may end each line with a comma. A prompt's own last comma must stay.
    is_list = separator == _NO_SEPARATOR and plain_name(text[:60].lstrip().partition("\n")[0]) not in PROMPT_NAMES
    return ([cell.rstrip(",;") for cell in row] for row in rows) if is_list else rows


def _reader(lines: Iterable[str], **dialect: Any) -> "Reader":
    # The csv module has one limit for the whole process, so it is raised only in one that reads a table.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_STRICT_FIELD_CHARACTERS))
    return csv.reader(lines, **dialect)


def _rows(
    lines: Iterable[str], separator: str, longest_field: int, is_padded: bool = False, *, strict: bool = True
) -> Iterator[list[str]]:
    reader, line = _reader(lines, delimiter=separator, skipinitialspace=is_padded, strict=strict), 1
    too_long = f"has an unclosed quote, or is past the limit of {longest_field:,} characters in a field."
    try:
        for row in reader:
            if reader.line_num > line and max(map(len, row)) > longest_field:
                raise BoardError(f"Line {line} {too_long}")
            line = reader.line_num + 1
            yield row
    except csv.Error as error:
        stray = 'has a stray or unclosed quote. Write a quote inside text as "".'
        raise BoardError(f"Line {line} {too_long if 'field limit' in str(error) else stray}") from None


def _find_separator(sample: str) -> str:
    if not any(separator in sample for separator in _SEPARATORS) and _is_spaced(sample):
        return " "
    samples = {separator: _sample_rows(sample, separator) for separator in _SEPARATORS}
    separator = max(samples, key=lambda candidate: _fit(samples[candidate]))
    rows = samples[separator]
    if not any(len(row) > 1 for row in rows) or _usual_width(rows) == 1:
        return _NO_SEPARATOR if separator == "," or not _fit(rows)[0] else separator
    if separator == "," and _commas_are_decimal_marks(rows):
        return _NO_SEPARATOR
    return separator


def _sample_rows(sample: str, separator: str) -> list[list[str]]:
    reader = _reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    return list(islice((row for row in reader if any(cell.strip() for cell in row)), _SAMPLE_ROWS))


def _fit(rows: list[list[str]]) -> tuple[int, bool, float]:
    """Rates a separator by the known names in the header, then by whether rows split, then by readable cells."""
    names = max((known_names(row) for row in rows[:_HEADER_SEARCH_ROWS] if len(row) > 1), default=0)
    cells = [cell for row in rows for cell in row]
    return names, _usual_width(rows) > 1, round(sum(map(is_value, cells)) / max(len(cells), 1), 1)


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 1


def _commas_are_decimal_marks(rows: list[list[str]]) -> bool:
    """Returns whether "0,53" is one number. It is under a one-word header, or if the part before the comma repeats."""
    start = _find_header(rows[:_HEADER_SEARCH_ROWS])
    data = rows if start is None else rows[start + 1 :]
    if not all(len(row) <= 2 and is_value(",".join(row)) for row in data):
        return False
    if start is not None:
        return len(rows[start]) == 1
    wholes = {row[0].strip() for row in data}
    if wholes == {"0", "1"} and any(row[0].strip() == "1" and "".join(row[1:]).strip(" 0") for row in data):
        raise BoardError(
            "Rows such as '1,87' could be a label and a value, or one number with a decimal comma. Add a header."
        )
    return len(wholes) < 0.9 * len(data)


def _is_spaced(sample: str) -> bool:
    """Returns whether spaces separate the values, as `numpy.savetxt` and `print` write them."""
    rows = [line.split() for line in sample.splitlines()[1:_SAMPLE_ROWS] if line.strip()]
    return bool(rows) and all(len(row) > 1 and all(map(is_value, row)) for row in rows)


def table_from_rows(rows: Iterable[Row], form: str, most_characters: int = MAX_UNPACKED_BYTES) -> Table:
    """Builds a table from the rows below the header. Raises BoardError if a row is wider than the header."""
    filled = _filled_rows(rows, most_characters)
    start = _find_header(filled[:_HEADER_SEARCH_ROWS])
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


def _find_header(rows: Sequence[Row]) -> int | None:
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
            check_limit(len(filled) - _HEADER_SEARCH_ROWS, MAX_ROWS, "rows")
            check_limit(_width(row), MAX_COLUMNS, "columns")
    return filled


def _width(row: Row) -> int:
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)
