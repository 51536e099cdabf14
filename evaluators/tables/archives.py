"""Reads Excel workbooks and Inspect logs. Both are zip archives, so their full size is checked first."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from evaluators.errors import BoardError, first_few, quoted
from evaluators.tables.documents import read_json
from evaluators.tables.grid import table_from_rows
from evaluators.tables.table import (
    MAX_FILE_BYTES,
    MAX_WORKBOOK_TEXTS,
    PART_BYTES,
    PastLimitError,
    Table,
    cell_text,
    check_limit,
    unpacked_limit,
)
from evaluators.vocabulary import HEADER_NAMES

_MAX_SHEETS = 20
_INSPECT_ROWS = "summaries.json"
_ROWS_OR_TEXTS = re.compile(r"xl/(worksheets/[^/]*|sharedStrings)\.xml", re.IGNORECASE)
_END_OF_ROWS = re.compile(rb"</(\w+:)?sheetData>")


def read_zip(content: bytes) -> Table:
    """Reads an Excel workbook or an Inspect log. Any other zip archive is refused, with a list of what it holds."""
    with reading_as("a zip archive or an Excel workbook"), zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_limit(
            sum(member.file_size for member in archive.infolist()), unpacked_limit(len(content)), "bytes when unpacked"
        )
        names = archive.namelist()
        if {"header.json", _INSPECT_ROWS} <= set(names):
            return _read_inspect_log(archive)
        if "[Content_Types].xml" in names and any(name.startswith("xl/") for name in names):
            for name in filter(_ROWS_OR_TEXTS.fullmatch, names):
                _check_rows_and_texts(archive, name)
            return _read_workbook(content)
    raise BoardError(
        f"The file is a zip archive that holds {first_few(names) or 'nothing'}. "
        "Unpack it, or save the table as CSV, JSON, Excel (.xlsx) or Parquet."
    )


def _read_inspect_log(archive: zipfile.ZipFile) -> Table:
    rows = archive.getinfo(_INSPECT_ROWS)
    check_limit(rows.file_size, MAX_FILE_BYTES, "bytes when unpacked")
    if rows.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BoardError("The file is an Inspect log in a zip archive that cannot be unpacked here. Save it as JSON.")
    with archive.open(rows) as file:
        table = read_json(file.read(MAX_FILE_BYTES).decode())
    return replace(table, form=f"a zip archive (an Inspect log), from its {_INSPECT_ROWS}")


def _check_rows_and_texts(archive: zipfile.ZipFile, name: str) -> None:
    """openpyxl holds all of a workbook's texts, and each row whole, so those are measured first, in parts."""
    texts = bytes_of_last = 0
    with archive.open(name) as file:
        while (part := file.read(PART_BYTES)) and not _END_OF_ROWS.search(part):
            check_limit(texts := texts + part.count(b"si>") // 2, MAX_WORKBOOK_TEXTS, "different texts")
            bytes_of_last = 0 if b"row>" in part or b"si>" in part else bytes_of_last + len(part)
            check_limit(bytes_of_last, PART_BYTES, "bytes when unpacked, in one row")


def _read_workbook(content: bytes) -> Table:
    import openpyxl

    with reading_as("an Excel workbook (.xlsx)"), warnings.catch_warnings(action="ignore"):
        sheets = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
        check_limit(len(sheets), _MAX_SHEETS, "sheets")
        tables: dict[str, Table] = {}
        refusal = BoardError("The file has no rows of data.")
        for sheet in (sheet for sheet in reversed(sheets) if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # Writers often declare the wrong size.
            rows = ([cell_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
            try:
                tables[sheet.title] = table_from_rows(
                    rows, f"Excel, sheet {quoted(sheet.title)}", unpacked_limit(len(content))
                )
            except PastLimitError:
                raise
            except BoardError as error:  # A sheet of notes, or an empty one.
                refusal = error
    if not tables:
        raise refusal
    named = {title: table for title, table in tables.items() if table.find(HEADER_NAMES)} or tables
    if len(named) > 1:
        raise BoardError(f"The workbook has data on several sheets: {first_few(reversed(named))}. Keep one.")
    return next(iter(named.values()))


@contextmanager
def reading_as(kind: str) -> Iterator[None]:
    """Turns whatever a binary form's parser raises into one message."""
    try:
        yield
    except BoardError:
        raise
    except Exception as error:  # A damaged archive fails in the zip, XML and Thrift layers, each in its own way.
        raise BoardError(f"The file begins like {kind}, but is damaged or is something else.") from error
