"""Opens a file and picks the parser for it. The content decides, because extensions are often wrong."""

import re
from pathlib import Path

from evaluators.errors import BoardError, quoted
from evaluators.tables.binary_forms import read_zip, reading_as
from evaluators.tables.decoding import EncodingError, decode
from evaluators.tables.delimited import read_delimited
from evaluators.tables.json_forms import read_json
from evaluators.tables.limits import MAX_FILE_BYTES, check_limit
from evaluators.tables.table import Table
from evaluators.tables.yaml_form import looks_like_yaml, read_yaml

_UNSUPPORTED = {
    rb"\xd0\xcf\x11\xe0": "an old Excel file (.xls) or a workbook with a password",
    rb"\x1f\x8b": "a gzip archive",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ][0 ]": "an archive",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}|....ftyp(?:hei|avi|mif)": "a picture",
    rb"(?:<\?xml[^>]*>\s*)?(?:<!DOCTYPE |<)svg": "a picture",
    rb"version https://git-lfs": "a Git LFS pointer to a file that was not downloaded",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x04\x05]\x95": "a Python pickle",
    rb"SQLite format 3\0": "a SQLite database",
    rb"%PDF": "a PDF",
    rb"(?i)\s*<(?:!doctype html|html)": "a web page",
}
_JSON_START = re.compile(r'(?P<comments>(?:(?:#|//).*\n){0,30})\s*+(?:\{|\[\s*+(?:[\[\]{"\d-]|true|false|null|NaN))')


def read_table(path: Path, encoding: str | None = None) -> Table:
    """Reads a CSV, TSV, JSON, JSON Lines, YAML, Excel or Parquet file, or one value a line, as columns of text.

    Args:
        path: The file. BoardError is raised if it is in another form, damaged, or past a limit.
        encoding: The encoding of a text file, such as "cp1252". By default it is UTF-8. A byte-order mark overrules it.

    Example:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     _ = Path(folder, "scores.csv").write_text("id;score\\n1;0,25\\n")
        ...     read_table(Path(folder, "scores.csv")).columns
        {'id': ['1'], 'score': ['0,25']}
    """
    content = read_bytes(path)
    if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return read_zip(content)
    if content.startswith(b"PAR1"):
        from evaluators.tables.parquet import read_parquet

        with reading_as("a Parquet file"):
            return read_parquet(content)
    for signature, kind in _UNSUPPORTED.items():
        if re.match(signature, content[:300], re.DOTALL):
            raise BoardError(f"The file is {kind}. Save the table as CSV, JSON, Excel (.xlsx) or Parquet.")
    return _parse_text(*decode(content, encoding), path.suffix)


def read_table_beside(path: Path, other_encoding: str | None) -> Table:
    """Reads a table for which no encoding was named. Unless it is UTF-8, it is in the one named for another file."""
    try:
        return read_table(path)
    except EncodingError:
        return read_table(path, other_encoding)


def read_bytes(path: Path) -> bytes:
    """Returns a file's content, or raises BoardError if it cannot be read or is past the limit."""
    try:
        check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)  # A pipe has no size to check beforehand.
    except OSError as error:
        raise BoardError(f"Cannot read {quoted(path.name)}: {error.strerror}.") from None
    check_limit(len(content), MAX_FILE_BYTES, "bytes")
    return content


def _parse_text(text: str, encoding: str, suffix: str) -> Table:
    if text.startswith("```"):  # Copied from a chat or a README.
        text = text.partition("\n")[2].rstrip().removesuffix("```")
    if looks_like_yaml(text, suffix):
        return read_yaml(text)
    if start := _JSON_START.match(text):
        return read_json("\n" * start["comments"].count("\n") + text[start.end("comments") :])
    return read_delimited(text, encoding)
