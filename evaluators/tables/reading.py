"""Tells a file's form from its content, since extensions are often wrong."""

import re
from pathlib import Path

import chardet

from evaluators.errors import BoardError, quoted
from evaluators.tables.binary_forms import read_parquet, read_workbook
from evaluators.tables.delimited import read_delimited
from evaluators.tables.json_forms import read_json
from evaluators.tables.limits import MAX_FILE_BYTES, check_limit
from evaluators.tables.table import Table

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030"),
)
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old Excel file (.xls) or a workbook with a password",
    b"\x1f\x8b": "a gzip archive",
    b"\x93NUMPY": "a NumPy array",
    b"%PDF": "a PDF",
}
_JSON_START = re.compile(r'(?P<comments>(?:(?:#|//).*\n){0,30})\s*+(?:\{|\[\s*+(?:[\[\]{"\d-]|true|false|null|NaN))')


def read_table(path: Path) -> Table:
    """Reads CSV, TSV, JSON, JSON Lines, one value a line, Excel or Parquet. Raises BoardError on anything else."""
    try:
        check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)  # A pipe has no size to check beforehand.
    except OSError as error:
        raise BoardError(f"Cannot read {quoted(path.name)}: {error.strerror}.") from None
    check_limit(len(content), MAX_FILE_BYTES, "bytes")

    if content.startswith(b"PK\x03\x04"):
        return read_workbook(content)
    if content.startswith(b"PAR1"):
        return read_parquet(content)
    for signature, kind in _UNSUPPORTED.items():
        if content.startswith(signature):
            raise BoardError(f"The file is {kind}. Save it as CSV, JSON, Excel (.xlsx) or Parquet.")

    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise BoardError("The file is not text, an Excel workbook or Parquet. Save it as CSV in UTF-8.")
    text = content.decode(encoding, errors="replace").lstrip("\ufeff").rstrip("\x1a")
    if text.startswith("```"):  # Copied from a chat or a README.
        text = text.partition("\n")[2].rstrip().removesuffix("```")
    if start := _JSON_START.match(text):
        return read_json("\n" * start["comments"].count("\n") + text[start.end("comments") :])
    return read_delimited(text, "ASCII" if content.isascii() and "16" not in encoding else encoding)
