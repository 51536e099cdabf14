"""Tells a file's form from its content, since extensions are often wrong."""

import re
from pathlib import Path

import charset_normalizer

from evaluators.errors import BoardError, quoted
from evaluators.tables.binary_forms import read_parquet, read_workbook
from evaluators.tables.delimited import read_delimited
from evaluators.tables.json_forms import read_json
from evaluators.tables.limits import MAX_FILE_BYTES, check_limit
from evaluators.tables.table import Table

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1250", "cp1251", "cp932", "gb18030"]
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old Excel file (.xls) or a workbook with a password",
    b"\x1f\x8b": "a gzip archive",
    b"\x93NUMPY": "a NumPy array",
    b"%PDF": "a PDF",
}
_JSON_START = re.compile(r'\s*+(?:\{|\[\s*+(?:[\[\]{"\d-]|true|false|null|NaN))')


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

    decoded = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False)
    if (best := decoded.best()) is None:
        raise BoardError("The file is not text in an encoding that can be recognised. Save it as UTF-8.")
    text = str(best).lstrip("\ufeff").rstrip("\x1a\x00")
    return read_json(text) if _JSON_START.match(text) else read_delimited(text, best.encoding.replace("_", "-"))
