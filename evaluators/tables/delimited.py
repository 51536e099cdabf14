"""Reads CSV, TSV and plain lists of values."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from evaluators.errors import BoardError
from evaluators.tables.cells import is_value
from evaluators.tables.grid import HEADER_SEARCH_ROWS, find_header, known_names, table_from_rows
from evaluators.tables.limits import MAX_CELLS, MAX_FIELD_CHARACTERS, check_limit
from evaluators.tables.table import Table
from evaluators.tables.vocabulary import PROMPT_NAMES, plain_name

# Commas come last, so that they lose a tie: in "1;0,5" the comma is the decimal mark.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_NO_SEPARATOR = "\x1f"
_QUOTED_CELL = re.compile(r'(?<![^\t;|,\r\n])"(?:[^"]++|"")*+"?')
_SAMPLE_CHARACTERS = 300_000
_SAMPLE_ROWS = 200


def read_delimited(text: str, encoding: str) -> Table:
    """Finds the text's separator and reads its rows. `encoding` is only for the table's description."""
    separator = _find_separator(text[:_SAMPLE_CHARACTERS])
    check_limit(text.count(separator) + max(text.count("\n"), text.count("\r")), MAX_CELLS, "cells")
    layout = (
        "one value a line" if separator == _NO_SEPARATOR else f"separated by {_SEPARATORS.get(separator, 'spaces')}"
    )
    form = f"text, {layout} ({encoding})"
    try:
        return table_from_rows(_strict_rows(text, separator), form)
    except BoardError:
        # Padding after a closing quote is the one departure from strict quoting that cannot swallow a row.
        unpadded, changes = re.subn(rf'" ++(?=[{re.escape(separator)}\r\n]|$)', '"', text)
        if not changes:
            raise
        return table_from_rows(_strict_rows(unpadded, separator), form)


def _strict_rows(text: str, separator: str) -> Iterator[list[str]]:
    # Spaces at a cell's start are part of a prompt, unless the file puts them before its opening quotes.
    is_padded = re.search(rf'(?:^|[{re.escape(separator)}]) ++"(?!")', _QUOTED_CELL.sub("", text), re.MULTILINE)
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        skipinitialspace=bool(is_padded) or separator == " ",
        strict=True,
    )
    # A list of values may end each line with a comma. A prompt's own last comma must stay.
    is_list = separator == _NO_SEPARATOR and plain_name(text[:60].lstrip().partition("\n")[0]) not in PROMPT_NAMES
    line = 0
    try:
        for row in reader:
            line = reader.line_num
            yield [cell.rstrip(",;") for cell in row] if is_list else row
    except csv.Error as error:
        if "field limit" in str(error):
            raise BoardError(
                f"Line {line + 1} has an unclosed quote, or is past the limit of {MAX_FIELD_CHARACTERS:,} characters "
                "in a field."
            ) from None
        raise BoardError(f'Line {line + 1} has a stray or unclosed quote. Write a quote inside text as "".') from None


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
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    with suppress(csv.Error):  # The full read reports it, with the line.
        rows.extend(islice((row for row in reader if any(cell.strip() for cell in row)), _SAMPLE_ROWS))
    return rows


def _fit(rows: list[list[str]]) -> tuple[int, bool, float]:
    """Rates a separator by the known names in the header, then by whether rows split, then by readable cells."""
    names = max((known_names(row) for row in rows[:HEADER_SEARCH_ROWS] if len(row) > 1), default=0)
    cells = [cell for row in rows for cell in row]
    return names, _usual_width(rows) > 1, round(sum(map(is_value, cells)) / max(len(cells), 1), 1)


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 1


def _commas_are_decimal_marks(rows: list[list[str]]) -> bool:
    """Returns whether "0,53" is one number. It is under a one-word header, or if the part before the comma repeats."""
    start = find_header(rows[:HEADER_SEARCH_ROWS])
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
