"""Opens a file and picks the parser for it. The content decides, because extensions are often wrong."""

import codecs
import re
from pathlib import Path

import webencodings

from evaluators.errors import BoardError, Remedy, quoted
from evaluators.tables.archives import read_zip, reading_as
from evaluators.tables.documents import looks_like_yaml, read_json, read_yaml
from evaluators.tables.grid import read_delimited
from evaluators.tables.table import MAX_FILE_BYTES, Table, check_limit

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


class EncodingError(BoardError):
    """The file is not in the encoding that it was read with."""

    def __init__(self, line: int, fault: str, file: str = "the file", setting: str = "encoding") -> None:
        remedy = Remedy(f"Or name its encoding, such as cp1252, with {{{setting}}}.")
        super().__init__(f"Line {line} of {file} {fault}. Save it as UTF-8.", remedy)
        self.line, self.fault = line, fault


def decode(content: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Returns the text and its encoding: that of a byte-order mark, or else the given one, or else UTF-8."""
    name = encoding or "utf-8"
    try:
        "".encode(name)  # Python has codecs that are not for text, such as `hex`.
        text, used = webencodings.decode(content, webencodings.Encoding(name, codecs.lookup(name)), errors="strict")
    except UnicodeDecodeError as error:
        used_name = name if error.encoding == "charmap" else error.encoding
        before = error.object[: error.start].decode(used_name, errors="ignore")
        line = len(re.findall(r"\r\n?|\n", before)) + 1
        raise EncodingError(line, f"is not valid {used_name}") from None
    except (LookupError, ValueError):
        raise BoardError(f"There is no text encoding called {quoted(name)}. Try utf-8 or cp1252.") from None
    if "\0" in text[:4]:
        raise EncodingError(1, "holds NUL characters, as UTF-32 does, or UTF-16 with no byte-order mark")
    return text.lstrip("\ufeff").rstrip("\x1a"), used.name
