"""Opens a file and picks the parser for it.

A user's file is read leniently: its content decides, because extensions are often wrong, and its header is looked for.
A declared file is read strictly: its name says its form, its text is UTF-8, and nothing is guessed.
"""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import webencodings

from evaluators.errors import BoardError, Remedy, first_few, quoted
from evaluators.tables.archives import read_zip, reading_as
from evaluators.tables.documents import check_json_size, json_columns, read_json, read_yaml
from evaluators.tables.grid import delimited_columns, read_delimited
from evaluators.tables.table import (
    MAX_CELLS,
    MAX_FILE_BYTES,
    MAX_ROWS,
    PART_BYTES,
    FoundColumns,
    Table,
    cell_text,
    check_limit,
    check_shape,
    unpacked_limit,
)

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_STRICT_SUFFIXES = (*_SEPARATORS, ".json", ".jsonl", ".parquet")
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
_SKIPPED_LINE = re.compile(r"\s*(?:#|$)|---|\.\.\.|%YAML")
_ITEM_OR_KEY = re.compile(r"\s*+(?:-|(?P<key>[^,;|\t:]{1,200}):)(?: |$)")
_JSON_START = re.compile(r'(?P<comments>(?:(?:#|//).*\n){0,30})\s*+(?:\{|\[\s*+(?:[\[\]{"\d-]|true|false|null|NaN))')


def read_table(path: Path, encoding: str | None = None) -> Table:
    """Reads a CSV, TSV, JSON, JSON Lines, YAML, Excel or Parquet file, or one value a line, as columns of text.

    A byte-order mark overrules the `encoding`.
    """
    return _read_content(read_bytes(path), path.suffix, encoding)


def read_packed_table(path: Path, encoding: str | None) -> Table:
    """Reads a file as `read_table` does, though it may be gzipped."""
    return _read_content(b"".join(_parts(path)), _strict_suffix(path), encoding)


def _read_content(content: bytes, suffix: str, encoding: str | None) -> Table:
    if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return read_zip(content)
    if content.startswith(b"PAR1"):
        from evaluators.tables.parquet import read_parquet

        with reading_as("a Parquet file"):
            return read_parquet(content)
    for signature, kind in _UNSUPPORTED.items():
        if re.match(signature, content[:300], re.DOTALL):
            raise BoardError(f"The file is {kind}. Save the table as CSV, JSON, Excel (.xlsx) or Parquet.")
    text, encoding = decode(content, encoding)
    if text.startswith("```"):  # Copied from a chat or a README.
        text = text.partition("\n")[2].rstrip().removesuffix("```")
    if _looks_like_yaml(text, suffix):
        return read_yaml(text)
    if start := _JSON_START.match(text):
        return read_json("\n" * start["comments"].count("\n") + text[start.end("comments") :])
    return read_delimited(text, encoding)


def read_table_beside(path: Path, other_encoding: str | None) -> Table:
    """Reads a table for which no encoding was named. Unless it is UTF-8, it is in the one named for another file."""
    try:
        return read_table(path)
    except EncodingError:
        return read_table(path, other_encoding)


def read_table_strictly(path: Path, needed: Collection[str], optional: Collection[str] = ()) -> Table:
    """Returns only these columns, each cell to the letter. The file may be gzipped."""
    name, suffix = quoted(path.name), _strict_suffix(path)
    form = suffix[1:].upper()
    try:
        titles, columns = _parse_strictly(path, suffix, {*needed, *optional})
        rows = max(map(len, columns.values()), default=0)
        check_shape(rows, len(columns))
    except UnicodeDecodeError:
        raise BoardError(f"{name} is not in UTF-8. Save it in that encoding.") from None
    except BoardError as error:
        raise error.within(f"Cannot read {name} as {form}.") from None
    except (OSError, EOFError, ValueError, TypeError, LookupError, RecursionError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or quoted(" ".join(str(error).split()), 120)
        raise BoardError(f"Cannot read {name} as {form}: {reason}.") from None
    if not rows and (columns or not titles):
        raise BoardError(f"{name} has no rows of data.")
    if repeated := [title for title in columns if titles.count(title) > 1]:
        raise BoardError(f"{name} has more than one column called {first_few(repeated)}.")
    if missing := sorted(set(needed) - columns.keys()):
        raise BoardError(f"{name} has no column {first_few(missing)}. It has {first_few(titles, 10)}.")
    for title, values in columns.items():
        if any(isinstance(value, list | dict) for value in values):
            raise BoardError(
                f"The column {quoted(title)} holds a list or an object, where each cell must be one value."
            )
    return Table({title: list(map(cell_text, values)) for title, values in columns.items()}, form)


def check_files_fit(paths: Sequence[Path]) -> None:
    """Raises BoardError unless another parser can read these files into one table within the limits."""
    unpacked, limit = 0, unpacked_limit(sum(path.stat().st_size for path in paths))
    for path in paths:
        suffix = _strict_suffix(path)
        _check_counts(path, suffix)
        if suffix == ".parquet":
            from evaluators.tables.parquet import read_arrow_table

            unpacked += read_arrow_table(b"".join(_parts(path))).nbytes
        else:
            unpacked += sum(map(len, _parts(path)))
        check_limit(unpacked, limit, "bytes when unpacked")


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


class EncodingError(BoardError):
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


def _looks_like_yaml(text: str, suffix: str) -> bool:
    """Returns whether the text opens with list items or distinct keys. With a YAML suffix, its first line is enough."""
    has_suffix = suffix.lower() in (".yaml", ".yml")
    lines = [line for line in text[:20_000].splitlines()[:200] if not _SKIPPED_LINE.match(line)]
    if lines and lines[0].lstrip().startswith(("[", "{", "//")):  # Keys without quotes tell YAML from JSON.
        return has_suffix and bool(re.match(r"[\[{\s]+\w+: ", lines[0]))
    if not lines or not _ITEM_OR_KEY.match(lines[0]):
        return False
    outer = [_ITEM_OR_KEY.match(line) for line in lines[:-1] if not line[0].isspace()]
    keys = [found["key"] for found in outer if found and found["key"]]
    has_distinct_keys = len(set(keys)) == len(keys) or "\n---" in text[:20_000]  # Each document has its own keys.
    return has_suffix or (all(outer) and has_distinct_keys and len(lines) > 1)


def _strict_suffix(path: Path) -> str:
    if (suffix := Path(path.name.lower().removesuffix(".gz")).suffix) not in _STRICT_SUFFIXES:
        forms = ", ".join(_STRICT_SUFFIXES)
        raise BoardError(f"The name of {quoted(path.name)} must end in {forms}, with or without .gz.")
    return suffix


def _check_counts(path: Path, suffix: str) -> None:
    """Measures the file in parts, so that one which unpacks hugely is never held whole."""
    separator = _SEPARATORS.get(suffix, ",")
    counts = [(max(part.count(b"\n"), part.count(b"\r")), part.count(separator.encode())) for part in _parts(path)]
    if suffix in _SEPARATORS:
        check_limit(sum(map(sum, counts)), MAX_CELLS, "cells")
    elif suffix != ".parquet":
        check_json_size(_parts(path))
    if suffix == ".jsonl":  # Each row may be followed by an empty line.
        check_limit(sum(lines for lines, _ in counts) // 2, MAX_ROWS, "rows")


def _parse_strictly(path: Path, suffix: str, wanted: set[str]) -> FoundColumns:
    _check_counts(path, suffix)
    if suffix in _SEPARATORS:
        with io.TextIOWrapper(_open(path), "utf-8-sig", newline="") as lines:
            return delimited_columns(lines, _SEPARATORS[suffix], wanted)
    if suffix == ".parquet":
        from evaluators.tables.parquet import parquet_columns

        return parquet_columns(b"".join(_parts(path)), wanted)
    return json_columns(b"".join(_parts(path)).decode("utf-8-sig"), wanted, is_lines=suffix == ".jsonl")


def _open(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.open(path) if path.name.lower().endswith(".gz") else path.open("rb")


def _parts(path: Path) -> Iterator[bytes]:
    unpacked, limit = 0, unpacked_limit(path.stat().st_size)
    with _open(path) as file:
        while part := file.read(PART_BYTES):
            check_limit(unpacked := unpacked + len(part), limit, "bytes when unpacked")
            yield part
