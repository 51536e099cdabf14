"""Reads JSON, JSON Lines and YAML, in the shapes that scripts and pandas write."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import yaml

from evaluators.errors import BoardError, first_few
from evaluators.tables.grid import known_names, table_from_rows
from evaluators.tables.table import (
    MAX_CELLS,
    MAX_JSON_CONTAINERS,
    MAX_NESTING,
    MAX_ROWS,
    MAX_YAML_VALUES,
    PART_BYTES,
    FoundColumns,
    Table,
    as_pandas_has_them,
    build_table,
    cell_text,
    check_limit,
    check_shape,
)

_IS_MARK = np.isin(np.arange(256), list(b'"[]{},'))
_SPACE = re.compile(r"\s*")


def read_json(text: str) -> Table:
    """Reads one JSON document, or one on each line."""
    check_json_size(
        text[start : start + PART_BYTES].encode(errors="replace") for start in range(0, len(text), PART_BYTES)
    )
    return _table_from_documents(list(_documents(text)))


def json_columns(text: str, wanted: Collection[str], *, is_lines: bool) -> FoundColumns:
    """Reads strictly: records, or an object of columns. The caller has checked the text's size."""
    value = [json.loads(line) for line in text.split("\n") if line.strip()] if is_lines else json.loads(text)
    if isinstance(value, dict):
        columns = {title: item for title, item in value.items() if isinstance(item, list | dict)}
        keys = dict.fromkeys(key for item in columns.values() if isinstance(item, dict) for key in item)
        lengths = {len(item if isinstance(item, list) else keys) for item in columns.values()}
        if len(lengths) != 1 or len(set(map(type, columns.values()))) > 1:
            raise BoardError("It must hold a list of records, or columns of one form and length.")
        rows = lengths.pop()
        check_shape(rows, len(value.keys() & wanted))

        def cells(item: Any) -> list[Any]:
            if isinstance(item, dict):
                return as_pandas_has_them([item.get(key) for key in keys])
            return item if isinstance(item, list) else [item] * rows

        return list(value), {title: cells(item) for title, item in value.items() if title in wanted}
    if not isinstance(value, list) or not all(isinstance(record, dict) for record in value):
        raise BoardError("Each of its rows must be an object.")
    titles = list(dict.fromkeys(title for record in value for title in record))
    check_shape(len(value), len(titles))
    return titles, {title: [record.get(title) for record in value] for title in titles if title in wanted}


def _table_from_documents(documents: list[Any]) -> Table:
    """Builds a table from one parsed document that holds all the rows, or from one document for each row."""
    if len(documents) == 1 and isinstance(documents[0], list | dict):
        return _from_value(documents[0])
    if all(isinstance(line, dict) and len(line) == 1 for line in documents) and _keys_differ(documents):
        return _from_value(_unique_keys([pair for line in documents for pair in line.items()]))
    return _from_list(documents, "value", "JSON Lines")


def check_json_size(parts: Iterable[bytes]) -> None:
    """Raises PastLimitError if JSON would parse into too much. It holds only one part of the text at a time."""
    quotes = depth = commas = containers = documents = items = 0
    escape = b""
    for part in parts:
        text = (escape + part).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" * text.endswith(b"\\")
        characters = np.frombuffer(text, np.uint8)
        marks = characters[_IS_MARK[characters]]
        is_outside = (quotes + np.cumsum(marks == ord('"'))) % 2 == 0
        quotes += text.count(b'"')
        marks = marks[is_outside]
        opens = (marks == ord("[")) | (marks == ord("{"))
        depths = depth + np.cumsum(opens.astype(int) - ((marks == ord("]")) | (marks == ord("}"))))
        depth = int(depths[-1]) if len(depths) else depth
        in_document = documents + np.cumsum(opens & (depths == 1))
        documents = int(in_document[-1]) if len(depths) else documents
        items += int(((marks == ord(",")) & (depths == 1) & (in_document == 1)).sum())
        check_limit(int(depths.max(initial=0)), MAX_NESTING, "levels of nesting")
        check_limit(max(documents, items + 1), MAX_ROWS, "rows")
        check_limit(commas := commas + int((marks == ord(",")).sum()), MAX_CELLS, "cells")
        check_limit(containers := containers + int(opens.sum()), MAX_JSON_CONTAINERS, "lists and objects")


def _documents(text: str) -> Iterator[Any]:
    # Numbers stay as they were written, so that no id loses digits.
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=str, parse_int=str, parse_constant=str)
    position, count = 0, 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise BoardError(
                f"This is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})."
            ) from None
        check_limit(count := count + 1, MAX_ROWS, "rows")
        yield document


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Builds an object from its pairs. Raises BoardError if a key is given twice with different values."""
    merged = dict(pairs)
    if len(merged) < len(pairs) and (conflicts := list(dict.fromkeys(k for k, value in pairs if merged[k] != value))):
        raise BoardError(f"{len(conflicts):,} key(s) appear twice with conflicting values: {first_few(conflicts)}.")
    return merged


def _keys_differ(lines: list[dict[str, Any]]) -> bool:
    return len({key for line in lines for key in line}) > len(lines) / 2 >= 1


def _from_value(value: Any, name: str = "value") -> Table:
    if isinstance(value, list):
        return _from_list(value, name, "JSON, one list")
    if records := _logged_records(value):
        return _from_list(records, name, "JSON, one list")
    containers = {key: item for key, item in value.items() if isinstance(item, list | dict)}
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return _from_split(value)
    if not containers:
        if known_names(list(value)) > 1:
            return _from_records([value], "JSON, one record")
        return build_table([("id", list(value)), (name, list(value.values()))], "JSON, id to value")

    longest = max(map(len, containers.values()))
    if len(containers) == len(value) > longest and not known_names(list(value)):
        rows = [item if isinstance(item, dict) else {name: item} for item in value.values()]
        has_ids = all("id" in row for row in rows)
        keyed = rows if has_ids else [row | {"id": key} for key, row in zip(value, rows, strict=True)]
        return _from_records(keyed, "JSON, id to record")

    # What is left is columns, or one table, beside settings and other notes.
    columns: dict[str, Any] = {key: item for key, item in containers.items() if len(item) == longest}
    if uneven := [key for key, item in containers.items() if key not in columns and _is_column(key, item, longest)]:
        raise BoardError(f"The file's columns differ in length: {first_few(uneven)} and {first_few(columns)}.")
    if len(columns) == 1:
        ((key, item),) = columns.items()
        table = _from_value(item, key)
    elif all(isinstance(item, list) for item in columns.values()):
        table = build_table(columns.items(), "JSON, as columns")
    elif all(isinstance(item, dict) for item in columns.values()):
        index = list(dict.fromkeys(key for item in columns.values() for key in item))
        check_shape(len(index), len(columns))
        cells = [(key, [item.get(row) for row in index]) for key, item in columns.items()]
        table = build_table([("", index), *cells], "JSON, as columns")
    else:
        raise BoardError(f"The file holds several tables: {first_few(columns)}. Keep one.")
    if isinstance(value.get("threshold"), str):
        return Table({"threshold": [value["threshold"]] * len(table)} | table.columns, table.form)
    return table


def _logged_records(log: dict[str, Any]) -> list[Any]:
    """Returns the rows of an Inspect or a promptfoo log, whose settings may have more entries than it has rows."""
    records = log.get("samples") if "eval" in log else None
    if isinstance(log.get("results"), dict):
        records = log["results"].get("results", records)
    return records if isinstance(records, list) else []


def _is_column(key: str, item: Any, longest: int) -> bool:
    return isinstance(item, list) and bool(known_names([key])) and len(item) > longest / 2


def _from_split(value: dict[str, Any]) -> Table:
    header, rows = value["columns"], value["data"]
    if not all(isinstance(row, list) and len(row) == len(header) for row in rows):
        raise BoardError("Each row of the JSON's 'data' needs one value for each of its 'columns'.")
    columns = [(cell_text(name), [row[column] for row in rows]) for column, name in enumerate(header)]
    if isinstance(value.get("index"), list) and len(value["index"]) == len(rows):
        columns.insert(0, ("", value["index"]))
    return build_table(columns, "JSON, as columns and data")


def _from_list(items: list[Any], name: str, form: str) -> Table:
    check_limit(len(items), MAX_ROWS, "rows")
    if items and all(isinstance(item, list) and len(item) == 1 for item in items):
        return _from_list([item[0] for item in items], name, form)
    if items and all(map(_is_label_scores, items)):  # A transformers pipeline with top_k=None.
        return _from_records([{cell_text(each["label"]): each["score"] for each in item} for item in items], form)
    if any(isinstance(item, dict) for item in items):
        if stray := [row + 1 for row, item in enumerate(items) if not isinstance(item, dict)]:
            raise BoardError(f"Some of the file's rows are objects and others are not: rows {first_few(stray)}.")
        return _from_records(items, form.replace("one list", "as records"))
    if items and all(isinstance(item, list) for item in items):
        return table_from_rows(([cell_text(cell) for cell in item] for item in items), "JSON, as rows")
    return build_table([(name, items)], form)


def _is_label_scores(item: Any) -> bool:
    return isinstance(item, list) and all(isinstance(each, dict) and {"label", "score"} <= each.keys() for each in item)


def _from_records(records: Sequence[dict[str, Any]], form: str) -> Table:
    check_limit(len(records), MAX_ROWS, "rows")
    rows = [dict(_flatten(record)) for record in records]
    names = list(dict.fromkeys(name for row in rows for name in row))
    check_shape(len(rows), len(names))
    return build_table(((name, [row.get(name) for row in rows]) for name in names), form)


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and not {"role", "content"} <= value.keys():  # A chat message stays whole.
            yield from _flatten(value, f"{prefix}{key[:100]}.")
        else:
            yield prefix + key, value


class _TextLoader(yaml.CBaseLoader):
    """Keeps every value as it was written, so that the prompt `no` and the id `007` are not converted."""

    def construct_scalar(self, node: Any) -> Any:
        return "" if not node.style and node.value in ("null", "~") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        # A forgotten dash repeats a record's keys, and YAML would then drop that record in silence.
        pairs = self.construct_pairs(node, deep=True)
        return _unique_keys([(str(key), value) for key, value in pairs])


def read_yaml(text: str) -> Table:
    """Reads YAML in any of the shapes that JSON may have."""
    try:
        _check_structure(text)
        documents = [document for document in yaml.load_all(text, _TextLoader) if document]
    except (yaml.YAMLError, UnicodeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" (line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        raise BoardError(
            f"This is not valid YAML: {getattr(error, 'problem', 'a forbidden character')}{place}."
        ) from None
    return replace(_table_from_documents(documents), form="YAML")


def _check_structure(text: str) -> None:
    """Checks the limits before anything is built. Aliases are refused because they can multiply a file's size."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, _TextLoader)):
        if isinstance(event, yaml.AliasEvent):
            raise BoardError("The YAML uses an alias (*name). Write its value out, or save the table as JSON.")
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        check_limit(depth, MAX_NESTING, "levels of nesting")
        check_limit(count, MAX_YAML_VALUES, "YAML keys and values")
