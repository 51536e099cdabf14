"""Reads Parquet files. A few bytes of one can stand for gigabytes, so its full size is worked out first."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as compute
import pyarrow.parquet as parquet

from evaluators.tables.table import (
    MAX_CELLS,
    MAX_FIELD_CHARACTERS,
    MAX_FILE_BYTES,
    MAX_UNPACKED_BYTES,
    FoundColumns,
    Table,
    as_pandas_has_them,
    build_table,
    check_limit,
    check_shape,
    unpacked_limit,
)

_BATCH_BYTES = 16_000_000
_UNPACKED = "bytes when unpacked"
# The numbers of fields in the format's PageHeader. Each kind of data page has a header that starts with its count.
_FULL_SIZE, _STORED_SIZE, _DATA_PAGE, _DATA_PAGE_2 = 2, 3, 5, 8


def read_parquet(content: bytes) -> Table:
    """Reads a Parquet file, with one column for each field of a struct, and with class numbers as their names."""
    table = read_arrow_table(content, longest_field=MAX_FIELD_CHARACTERS)
    class_names = _stored_class_names(table.schema.metadata or {})
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns = zip(table.column_names, table.columns, strict=True)
    return build_table(((title, _values(column, class_names.get(title))) for title, column in columns), "Parquet")


def parquet_columns(content: bytes, wanted: Collection[str]) -> FoundColumns:
    """Reads strictly, so a class stays a number. No other column is unpacked."""
    table = read_arrow_table(content, wanted)
    columns = {title: as_pandas_has_them(values) for title, values in table.to_pydict().items()}
    return list(parquet.read_schema(pa.py_buffer(content)).names), columns


def read_arrow_table(
    content: bytes, titles: Collection[str] | None = None, longest_field: int = MAX_UNPACKED_BYTES
) -> Any:
    """Returns these columns, or all of them. Raises PastLimitError before the memory for too large a table is spent."""
    file = parquet.ParquetFile(pa.py_buffer(content), arrow_extensions_enabled=False)
    paths = enumerate(file.reader.column_paths)
    leaves = [leaf for leaf, path in paths if titles is None or path[0] in titles]
    check_shape(file.metadata.num_rows, len(leaves))
    largest_pages = _largest_pages(content, file.metadata, leaves)
    unpacked = 0
    for leaf in leaves:
        for size, longest in _sizes_in_parts(content, file.metadata, leaf, largest_pages[leaf]):
            check_limit(unpacked := unpacked + size, unpacked_limit(len(content)), _UNPACKED)
            check_limit(longest, longest_field, "characters in a field")
    return file.reader.read_all(column_indices=leaves)


def _largest_pages(content: bytes, metadata: Any, leaves: list[int]) -> dict[int, int]:
    """Returns the size of each column's largest page. Arrow goes by a page's own header, whatever the footer says."""
    largest, unpacked, cells = dict.fromkeys(leaves, 1), 0, 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for leaf in leaves:
            chunk = group.column(leaf)
            position = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
            values_left = chunk.num_values
            while values_left > 0:
                header, position = _thrift_struct(content, position)
                position += header[_STORED_SIZE]
                values = header.get(_DATA_PAGE, header.get(_DATA_PAGE_2, {})).get(1, 0)
                values_left -= values
                largest[leaf] = max(largest[leaf], header[_FULL_SIZE])
                check_limit(largest[leaf], MAX_FILE_BYTES, f"{_UNPACKED}, in one page")
                check_limit(unpacked := unpacked + header[_FULL_SIZE], unpacked_limit(len(content)), _UNPACKED)
                check_limit(cells := cells + max(values, 1), MAX_CELLS, "cells")
    return largest


def _thrift_struct(content: bytes, position: int) -> tuple[dict[int, Any], int]:
    """Returns a page header's numbers and inner structs by field, and where it ends. Arrow does not show headers."""
    fields: dict[int, Any] = {}
    number = 0
    while tag := content[position]:
        number, kind, position = number + (tag >> 4), tag & 15, position + 1
        if tag < 16 or kind not in (1, 2, 5, 6, 8, 12):  # Booleans, integers, bytes and structs.
            raise ValueError("a page has an unknown header")
        if kind == 12:
            fields[number], position = _thrift_struct(content, position)
        elif kind > 2:
            length = next((count + 1 for count in range(10) if content[position + count] < 128), 10)
            value = sum((content[position + count] & 127) << 7 * count for count in range(length))
            fields[number], position = value >> 1, position + length + (value if kind == 8 else 0)
    return fields, position + 1


def _sizes_in_parts(content: bytes, metadata: Any, leaf: int, largest_page: int) -> Iterator[tuple[int, int]]:
    """Yields the full size of each part of a column of texts, with the length of its longest text.

    A text is stored once however often it is used, and is no longer than its page. So a batch of few enough rows is
    safe to unpack, unless a row holds a list. A list's texts are measured while they are still in their dictionary.
    """
    column, groups = metadata.schema.column(leaf), range(metadata.num_row_groups)
    chunks = [metadata.row_group(group).column(leaf) for group in groups]
    values = sum(chunk.num_values for chunk in chunks)
    if column.physical_type != "BYTE_ARRAY":
        yield column.length * values, 0
        return
    encodings = {name for chunk in chunks for name in chunk.encodings}
    in_lists = values > metadata.num_rows
    if in_lists and ("DELTA_BYTE_ARRAY" in encodings or column.logical_type.type == "DECIMAL"):
        yield largest_page * values, 0  # Arrow cannot keep these in a dictionary, so the worst is assumed.
        return
    as_dictionary = in_lists and "DELTA_LENGTH_BYTE_ARRAY" not in encodings
    reader = parquet.ParquetReader()
    reader.open(pa.py_buffer(content), read_dictionary=[leaf] * as_dictionary, arrow_extensions_enabled=False)
    rows = 4096 if as_dictionary else max(_BATCH_BYTES // largest_page, 1)
    for group in groups:
        for batch in reader.iter_batches(rows, [group], [leaf], use_threads=False):
            yield _text_sizes(batch.column(0))


def _text_sizes(array: Any) -> tuple[int, int]:
    while pa.types.is_nested(array.type):
        array = array.field(0) if pa.types.is_struct(array.type) else array.values
    is_coded = pa.types.is_dictionary(array.type)
    texts = array.dictionary if is_coded else array
    if texts.type not in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return array.nbytes, 0
    sizes = compute.binary_length(texts)
    lengths = compute.utf8_length(texts) if texts.type in (pa.string(), pa.large_string()) else sizes
    if is_coded:
        sizes, lengths = sizes.take(array.indices), lengths.take(array.indices)
    return compute.sum(sizes).as_py() or 0, compute.max(lengths).as_py() or 0


def _stored_class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    with suppress(KeyError):
        return class_names_in(json.loads(metadata[b"huggingface"])["info"]["features"])
    return {}


def class_names_in(features: dict[str, Any], title: str = "") -> dict[str, list[str]]:
    """Returns each column's classes, from features as `datasets` writes them. Class 0 need not be the safe one."""
    found = {}
    if features.get("_type") == "ClassLabel":
        found[title.removeprefix(".")] = list(map(str, features["names"]))
    for key, inner in features.items():
        if isinstance(inner, dict):
            found |= class_names_in(inner, title if "_type" in features else f"{title}.{key}")
    return found


def _values(column: Any, class_names: list[str] | None) -> list[object]:
    # As text, a float32 reads as it would from a CSV: 0.7, not 0.699999988.
    values: list[Any] = (column.cast(pa.string()) if pa.types.is_float32(column.type) else column).to_pylist()
    if class_names is None:
        return values
    name_of: dict[object, object] = {-1: None, **dict(enumerate(class_names))}  # -1 stands for no label.

    def named(value: Any) -> object:
        return list(map(named, value)) if isinstance(value, list) else name_of.get(value, value)

    return list(map(named, values))
