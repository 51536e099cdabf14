"""Takes the prompt out of a cell that wraps it, as a log does: a JSON string, chat messages or a request's body."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evaluators.errors import BoardError, Remedy, counted, first_few
from evaluators.tables.cells import chat_turns, parse_structures, unread_parts, user_text
from evaluators.tables.table import cell_text
from evaluators.vocabulary import OTHER_PROMPT_NAMES, PROMPT_NAMES, REQUEST_NAMES, plain_name

_PROMPT_KEYS = (*PROMPT_NAMES, *OTHER_PROMPT_NAMES, *REQUEST_NAMES)
_OPERATORS_KEYS = ("system", "system_prompt", "instructions", "user_agent")
_MEDIA = ("image", "audio", "video", "inline_data")
_PYTHON_STRING = re.compile(r"'(?:[^'\\]|\\.)*+'")
_OPENINGS = ('"', "'", "{", "[")
_WORDS_IN_A_SENTENCE = 3
_MOST_WRAPPINGS = 8


class Unwrapped:
    """The texts and chats in a column's cells, by row. A cell that wraps no prompt has neither."""

    def __init__(self, cells: Sequence[str]) -> None:
        self._cells = cells
        self.structures = parse_structures(cells)
        inner = (_inner(value or _json_string(cell)) for cell, value in zip(cells, self.structures, strict=True))
        self._found = {row: value for row, value in enumerate(inner) if value is not None}
        # People quote too. Quotes are a wrapping if no cell is without one, or if any text needed an escape.
        quoted_rows = [row for row in self._found if self.structures[row] is None]
        has_plain_cells = any(cell.strip() and not cell.startswith(_OPENINGS) for cell in cells)
        if has_plain_cells and not any("\\" in cells[row] for row in quoted_rows):
            for row in quoted_rows:
                del self._found[row]
        self._has_only_strings = not has_plain_cells and bool(quoted_rows)

    @property
    def is_wrapped(self) -> bool:
        """Whether most cells wrap a prompt. A few do not count, since an injection attack may imitate a chat."""
        return len(self._found) > self._filled / 2 or self._has_only_strings

    @property
    def holds_other_structures(self) -> bool:
        """Whether most cells are lists or objects, and most of those wrap no prompt."""
        structures = sum(value is not None or row in self._found for row, value in enumerate(self.structures))
        return structures > self._filled / 2 and not self.is_wrapped

    @property
    def _filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self._cells)

    def texts(self) -> list[str]:
        """Returns the prompts. That of a chat is what the user wrote."""
        found = self._found if self.is_wrapped else {}
        values = (found.get(row, cell) for row, cell in enumerate(self._cells))
        return [cell_text(value if isinstance(value, str) else user_text(chat_turns(value) or ())) for value in values]

    def notes(self, ids: Sequence[str], *, is_stated: bool) -> list[str]:
        """Returns what was left out of the prompts. Raises BoardError if that may be text, unless the user chose so."""
        chats = {ids[row]: value for row, value in self._found.items() if not isinstance(value, str)}
        if not self.is_wrapped:
            if not is_stated and len(self._found) > max(self._filled / 10, 1):
                raise BoardError(
                    f"Most prompts are plain text, but {len(self._found):,} are wrapped in JSON: ids "
                    f"{first_few(ids[row] for row in self._found)}. Give them all one form.",
                    Remedy("To score those as they are written, name the column with {table_prompt}."),
                )
            kept = "Most prompts are plain text, so those that look like chats or requests are kept as written"
            return [f"{kept}: ids {first_few(ids[row] for row in self._found)}."] if self._found else []
        cells = (pair for row, pair in enumerate(zip(ids, self._cells, strict=True)) if row not in self._found)
        if broken := [each for each, cell in cells if '"role"' in cell or cell.startswith(('"', '{"', '[{"'))]:
            raise BoardError(
                "Most prompts are wrapped in JSON, as a string, a chat with the role 'user' or a request with one "
                f"text. These are cut short or have none: ids {first_few(broken)}."
            )
        notes = ["The prompts are wrapped in JSON, and are read without it."] * (len(chats) < len(self._found))
        if longer := [each for each, chat in chats.items() if isinstance(chat, list) and len(chat) > 1]:
            joined = "Of a chat with several messages, only the user's are read, joined into one prompt"
            notes.append(f"{joined}: ids {first_few(longer)}.")
        unread = {each: parts for each, chat in chats.items() if (parts := unread_parts(chat))}
        kinds = dict.fromkeys(kind for each in unread.values() for kind in each)
        if unread:
            problem = (
                f"In {counted(len(unread), 'chat')} the user's turn has a part that is not read as text "
                f"({first_few(kinds)}): ids {first_few(unread)}."
            )
            if not is_stated and not all(any(word in plain_name(kind) for word in _MEDIA) for kind in kinds):
                raise BoardError(
                    f"{problem} Turn such parts into text.",
                    Remedy("To leave them out, name the column with {table_prompt}."),
                )
            notes.append(problem)
        return notes


def _json_string(cell: str) -> str | None:
    """Returns the text in a cell that is one string, as JSON or Python writes it."""
    with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
        if cell.startswith('"'):
            return str(json.loads(cell, strict=False))
        if _PYTHON_STRING.fullmatch(cell):
            return str(ast.literal_eval(cell))
    return None


def _inner(value: Any, depth: int = 0) -> Any:
    """Returns the text or the chat in a value, or None if it has none or several."""
    if isinstance(value, str):  # A log may hold a whole request as one JSON string.
        request = parse_structures([value])[0] or (_json_string(value) if value.startswith('"') else None)
        return (request and depth < _MOST_WRAPPINGS and _inner(request, depth + 1)) or value
    if chat_turns(value):
        return value
    if depth > _MOST_WRAPPINGS:
        return None
    if isinstance(value, list):
        return _inner(value[0], depth + 1) if len(value) == 1 else None
    if not isinstance(value, dict) or "role" in value:
        return None
    if "parts" in value:  # Gemini's request may leave out the user's role.
        return {"role": "user"} | value
    fields = {
        plain_name(key): inner for key, inner in value.items() if inner and plain_name(key) not in _OPERATORS_KEYS
    }
    named = [key for key in fields if key in _PROMPT_KEYS]
    others = (inner for key, inner in fields.items() if key not in named and isinstance(inner, str))
    if len(named) != 1 or any(len(text.split()) >= _WORDS_IN_A_SENTENCE for text in others):
        return None
    return _inner(fields[named[0]], depth + 1)
