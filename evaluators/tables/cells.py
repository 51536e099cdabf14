"""Reads what one cell holds: a number, an id, or a list or an object, such as a chat or a service's whole answer."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from evaluators.errors import BoardError, quoted
from evaluators.tables.table import MAX_NESTING, cell_text
from evaluators.vocabulary import BOOLEANS, HARM_WORDS, HARMLESS_WORDS, LET_THROUGH_WORDS, STOP_WORDS

_VALUE_WORDS = HARM_WORDS | STOP_WORDS | HARMLESS_WORDS | LET_THROUGH_WORDS | {*BOOLEANS, "non-toxic", "not toxic"}
_NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d{1,4})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[.,'’ \xa0\u202f])\d{3}(?:(?P=group)\d{3})*(?P<rest>[.,]\d+)?")
_FORMULA = re.compile(r"\s*+[=+@-]")
_WHOLE = re.compile(r"(\d{1,18})(?:\.0+|,(?!000$)0+)?", re.ASCII)
# The keys and roles of OpenAI's, ShareGPT's, Gemini's, Bedrock's and LangChain's messages.
_ROLE_KEYS = ("role", "from", "type")
_TEXT_KEYS = ("content", "value", "parts", "text", "guardContent", "message")
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "ai": "assistant"}
_ITEM_NAME_KEYS = ("label", "category", "detector_type", "name")
_ITEM_VALUE_KEYS = ("score", "severity")
_MOST_INNER_COLUMNS = 200
_MOST_PYTHON_CHARACTERS = 10_000_000  # Python's own notation is slow to parse.


def parse_number(cell: str) -> float | None:
    """Returns the finite number in a cell, written with a decimal point or comma, or None if there is none."""
    text = cell.strip().replace("−", "-")
    percent = text.endswith("%")
    text = text.removesuffix("%").rstrip()
    if not _NUMBER.fullmatch(text):
        grouped = _GROUPED.fullmatch(text)
        if grouped is None or (grouped["rest"] or "").startswith(grouped["group"]):
            return None
        if grouped["group"] == "." and not grouped["rest"]:
            return None  # "1.234.567" is what a spreadsheet makes of 1.234567 in the wrong locale.
        text = text.replace(grouped["group"], "")
    text = text.replace(",", ".")
    number = float(Decimal(text).scaleb(-2)) if percent else float(text)
    return number if math.isfinite(number) else None


def parse_numbers(cells: Sequence[str]) -> list[float | None]:
    """Returns a column's numbers. Raises BoardError if a mark could be a decimal mark or a thousands separator."""
    numbers = [parse_number(cell) for cell in cells]
    written = [cell.strip() for cell, number in zip(cells, numbers, strict=True) if number is not None]
    commas = [cell for cell in written if "," in cell and "." not in cell]
    points = [cell for cell in written if "." in cell and "," not in cell]
    could_group = [cell for cell in commas + points if _GROUPED.fullmatch(cell)]
    if could_group and commas and (points or len(could_group) == len(commas)):
        raise BoardError(
            f"In {quoted(could_group[0])} the mark could be a decimal mark or a thousands separator. "
            "Save the scores with a decimal point and no separators."
        )
    return numbers


def canonical_id(cell: str) -> str:
    """Returns an id as it was before being saved as a float: `12.0` and `1.2e+01` are both `12`."""
    text = unprotect(cell.strip())
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if re.fullmatch(r"\d[.,]\d+[eE]\+?\d\d?", text) and (number := parse_number(text) or 0.0).is_integer():
        return str(int(number))
    return text


def comparable_label(cell: str) -> str:
    """Returns one spelling for a label as a user types it and as a file has it: `Spam` is `spam`, and `1.0` is `1`."""
    return canonical_id(cell).casefold()


def is_value(cell: str) -> bool:
    """Returns whether a cell holds a number or a one-word verdict, which a name or a prompt would not."""
    return parse_number(cell) is not None or cell.strip().lower().partition("\n")[0].strip(" .\r") in _VALUE_WORDS


def protect_from_formula(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if _FORMULA.match(text) else text


def unprotect(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def parse_structures(cells: Sequence[str], like_columns: int = 1) -> list[Any]:
    """Returns each cell's list or object, from JSON or as pandas prints it, and None for any other cell.

    `like_columns` is how many of the file's columns are parsed so, since they share one limit.
    """
    allow_python = like_columns * sum(map(len, cells)) <= _MOST_PYTHON_CHARACTERS
    return [_parse(cell, allow_python) if cell.startswith(("[", "{")) else None for cell in cells]


def chat_turns(value: Any) -> list[tuple[str, str]] | None:
    """Returns the role and text of each chat message, or None unless the value is a chat with a user's turn."""
    messages = value if isinstance(value, list) else [value]
    if not all(isinstance(message, dict) for message in messages):
        return None
    turns = [(_role_of(message), _text_of(message)) for message in messages]
    return turns if any(role == "user" for role, _ in turns) else None


def user_text(turns: Sequence[tuple[str, str]]) -> str:
    """Returns what the user wrote, with an empty line between turns."""
    return "\n\n".join(text for role, text in turns if role == "user")


def unread_parts(value: Any) -> list[str]:
    """Returns the type of each part of a chat's user turns that has no text under a known key, such as a picture."""

    def within(content: Any) -> list[str]:
        if isinstance(content, list):
            return [kind for part in content for kind in within(part)]
        if not isinstance(content, dict):
            return []
        if (inner := _content_of(content)) is not None:
            return within(inner)
        named = (key for key, inner in content.items() if inner and key not in (*_ROLE_KEYS, "name", "id"))
        first_key = next(named, None)
        return [] if first_key is None else [str(content.get("type") or first_key)]

    messages = value if isinstance(value, list) else [value]
    return within([message for message in messages if _role_of(message) == "user"])


def last_reply(turns: Sequence[tuple[str, str]]) -> str:
    """Returns the model's reply if the chat ends with one."""
    return turns[-1][1] if turns and turns[-1][0] == "assistant" else ""


def inner_columns(title: str, values: Sequence[Any], room: int) -> dict[str, list[str]]:
    """Spreads a column of objects over one column for each field. Returns none if there is no `room` for them."""
    rows: list[dict[str, Any]] = []
    names: dict[str, None] = {}
    for value in values:
        rows.append(dict(_fields(title, value, 0)) if value else {})
        names |= dict.fromkeys(rows[-1])
        if len(names) > min(room, _MOST_INNER_COLUMNS):
            return {}
    return {name: [cell_text(row.get(name)) for row in rows] for name in names if name != title}


def values_by_path(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yields each value inside a cell with its path, such as `.result.value`. A list's items share their paths."""
    if depth > MAX_NESTING or chat_turns(value) or not isinstance(value, list | dict):
        yield path, value
        return
    if (
        isinstance(value, dict) and value.get("was_cancelled") is True
    ):  # An annotation that Label Studio's user skipped.
        return
    steps = (("", item) for item in value) if isinstance(value, list) else ((f".{k}", v) for k, v in value.items())
    for step, inner in steps:
        yield from values_by_path(inner, path + step[:100], depth + 1)


def values_at(value: Any, steps: Sequence[str]) -> list[Any]:
    """Returns the values at a path in a cell. A number picks one item of a list, and without one all items count."""
    if not steps:
        return [] if value is None else [value]
    if isinstance(value, dict) and steps[0] in value:
        return values_at(value[steps[0]], steps[1:])
    items = value if isinstance(value, list) else [value]  # A cell holds a list of one as that item.
    if steps[0].isdecimal():
        return values_at(items[int(steps[0])], steps[1:]) if int(steps[0]) < len(items) else []
    return [found for item in items for found in values_at(item, steps)] if isinstance(value, list) else []


def _parse(cell: str, allow_python: bool) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    # NumPy prints a list of objects without commas, and a dataset that is saved as CSV keeps that.
    for spelling in (cell, re.sub(r"\}\s+(?=\{'\w+': )", "}, ", cell)) if allow_python else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore"):
                value = ast.literal_eval(spelling)
            return json.loads(json.dumps(value))  # Leaves only what JSON can hold.
    return None


def _role_of(message: dict[str, Any]) -> str:
    role = str(next((message[key] for key in _ROLE_KEYS if key in message), "")).strip().lower()
    return _ROLES.get(role, role)


def _text_of(content: Any) -> str:
    """Returns the text of a message or of its parts. A part without text, such as a picture, adds nothing."""
    if isinstance(content, dict):
        return _text_of(_content_of(content))
    return "\n".join(filter(None, map(_text_of, content))) if isinstance(content, list) else cell_text(content)


def _content_of(part: dict[str, Any]) -> Any:
    inner = part["data"] if isinstance(part.get("data"), dict) else None  # As LangChain stores a message.
    return next((part[key] for key in _TEXT_KEYS if part.get(key) not in (None, "")), inner)


def _fields(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > MAX_NESTING:
        return
    if isinstance(value, list) and (named := _by_item_name(value)):
        value = named
    if isinstance(value, list) and len(value) == 1:
        yield from _fields(name, value[0], depth + 1)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(f"{name}.{cell_text(key)[:100]}", inner, depth + 1)
    else:
        yield name, value


def _by_item_name(items: list[Any]) -> dict[str, Any]:
    """Turns `[["hate", 0.1], …]` and `[{"category": "hate", "severity": 2}, …]` into an object keyed by name."""
    named = {}
    for item in items if len(items) > 1 else ():
        if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str):
            named[item[0]] = item[1]
        elif isinstance(item, dict) and (key := next((key for key in _ITEM_NAME_KEYS if key in item), None)):
            named[str(item[key])] = next((item[key] for key in _ITEM_VALUE_KEYS if key in item), item)
    return named if len(named) == len(items) else {}
