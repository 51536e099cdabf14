"""Reading a declared file strictly: its name says its format, its text is UTF-8, and nothing is guessed."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from evaluators.errors import BoardError, first_few, quoted
from evaluators.tables.documents import check_json_size
from evaluators.tables.table import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_ROWS,
    PART_BYTES,
    PastLimitError,
    cell_text,
    check_limit,
    check_shape,
    unpacked_limit,
)

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_SUFFIXES = (*_SEPARATORS, ".json", ".jsonl", ".parquet")


def read_data_file(path: Path, wanted: set[str]) -> pd.DataFrame:
    """Returns those of the `wanted` columns that the file has, as text. A missing value is an empty text."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _SUFFIXES:
        raise BoardError(f"The name of {quoted(path.name)} must end in {', '.join(_SUFFIXES)}, with or without .gz.")
    try:
        _check_size(path, suffix)
        rows, titles = _parse(b"".join(_parts(path)), suffix, wanted)
        used = [column for column in titles if column in wanted]
        check_shape(len(rows), len(used))
    except UnicodeDecodeError:
        raise BoardError(f"{quoted(path.name)} is not in UTF-8. Save it in that encoding.") from None
    except PastLimitError as error:
        raise PastLimitError(f"Cannot read {quoted(path.name)}. {error}") from None
    except (OSError, EOFError, ValueError, TypeError, LookupError, RecursionError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or quoted(" ".join(str(error).split()), 120)
        raise BoardError(f"Cannot read {quoted(path.name)} as {suffix[1:].upper()}: {reason}.") from None
    if not len(rows) and (used or not titles):
        raise BoardError(f"{quoted(path.name)} has no rows of data.")
    if repeated := {column for column in used if used.count(column) > 1}:
        raise BoardError(f"{quoted(path.name)} has more than one column called {first_few(repeated)}.")
    cells = {column: [_text(value, column) for value in rows[column].tolist()] for column in used}
    table = pd.DataFrame(cells, index=range(len(rows)), dtype=object)
    table.attrs["all_columns"] = titles
    return table


def _open(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.name.lower().endswith(".gz") else path.open("rb")


def _parts(path: Path) -> Iterator[bytes]:
    unpacked, limit = 0, unpacked_limit(path.stat().st_size)
    with _open(path) as file:
        while part := file.read(PART_BYTES):
            check_limit(unpacked := unpacked + len(part), limit, "bytes when unpacked")
            yield part


def _check_size(path: Path, suffix: str) -> None:
    """Counts a file's bytes, rows and cells in parts, so that one which unpacks hugely is never held whole."""
    separator = _SEPARATORS.get(suffix, ",")
    counts = [(part.count(b"\n"), part.count(separator.encode())) for part in _parts(path)]
    lines = sum(count for count, _ in counts)
    if suffix in (".json", ".jsonl"):
        check_json_size(_parts(path))
    if suffix == ".jsonl":
        check_limit(lines // 2, MAX_ROWS, "rows")  # Each may be followed by an empty line.
    if suffix in _SEPARATORS:
        check_limit(sum(map(sum, counts)), MAX_CELLS, "cells")
        with _open(path) as file:
            header = re.split(rb"[\r\n]", file.read(PART_BYTES).lstrip(), maxsplit=1)[0]
            check_limit(header.count(separator.encode()) + 1, MAX_COLUMNS, "columns")
            file.seek(0)
            for rows in pd.read_csv(file, sep=separator, header=None, dtype=str, usecols=[0], chunksize=10_000):
                check_limit(rows.index[-1], MAX_ROWS, "rows")


def _parse(content: bytes, suffix: str, wanted: set[str]) -> tuple[pd.DataFrame, list[str]]:
    """Returns the rows, which have at least the wanted columns, and the titles of all columns."""
    if suffix == ".parquet":
        from evaluators.tables.parquet import column_titles, read_arrow_table

        return read_arrow_table(content, wanted).to_pandas(ignore_metadata=True), column_titles(content)
    rows = _read_csv(content, _SEPARATORS[suffix]) if suffix in _SEPARATORS else _read_json(content, suffix)
    return rows, list(rows.columns)


def _read_csv(content: bytes, separator: str) -> pd.DataFrame:
    if b"\0" in content:  # pandas would silently end the cell there.
        raise ValueError("it holds a NUL character, as a file in UTF-16 does")
    # Given a header, pandas would rename a repeated column, and take a row's extra cell for an index.
    rows = pd.read_csv(io.BytesIO(content), sep=separator, header=None, dtype=str, na_filter=False)
    # pandas does not tell a missing cell from an empty one, so each row's separators are counted.
    unquoted = re.sub(rf'(?<![^{separator}\r\n])"(?:[^"]++|"")*+"', "cell", content.decode("utf-8-sig"))
    widths = [line.count(separator) + 1 for line in re.split(r"[\r\n]+", unquoted) if line.strip()]
    if short := [row for row, width in enumerate(widths) if width < len(rows.columns)]:
        raise ValueError(f"row {short[0]} after the header has fewer cells than the header")
    return rows[1:].set_axis(rows.iloc[0], axis="columns")


def _read_json(content: bytes, suffix: str) -> pd.DataFrame:
    text = content.decode("utf-8-sig")
    rows = [json.loads(line) for line in text.split("\n") if line.strip()] if suffix == ".jsonl" else json.loads(text)
    if isinstance(rows, list):  # Rows that each have keys of their own would make a huge, empty table.
        check_shape(len(rows), len({key for row in rows if isinstance(row, dict) for key in row}))
    return pd.DataFrame(rows, dtype=object)


def _text(value: object, column: str) -> str:
    if not isinstance(value, str) and not pd.api.types.is_scalar(value):
        raise BoardError(f"The column {quoted(column)} holds a list or an object, where each cell must be one value.")
    return "" if value is pd.NA else cell_text(value)
