"""Recognises a benchmark's prompts after a script or a spreadsheet has had them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from evaluators.tables.cells import is_value, unprotect

_SPELLED_BREAK = re.compile(r"\\[nrt]|_x000[9AD]_")
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|VALUE!|ERROR!|REF!)|Err:\d+")
_SHORTEST_EXCERPT = 20
_SAMPLED_CELLS = 20


def _spaced(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", unprotect(text.strip())).split())


def _skeleton(text: str) -> str:
    """What survives any code page, quoting style and line end."""
    return re.sub(r"[^a-zA-Z0-9]+", "", _SPELLED_BREAK.sub("", _spaced(text))).lower()


def is_blank(cell: str) -> bool:
    return not cell.strip() or bool(_SPREADSHEET_ERROR.fullmatch(cell.strip()))


class TextFinder:
    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    def recognises(self, cells: Sequence[str]) -> bool:
        """Whether a column holds these prompts, going by its first cells."""
        words = [cell for cell in cells[:_SAMPLED_CELLS] if not is_value(cell)]
        return sum(_spaced(cell) in self._by_spacing for cell in words) > len(cells[:_SAMPLED_CELLS]) / 2

    def rows_with(self, cell: str) -> list[int]:
        """The rows of the one text that this cell can be. Empty if there is none, or several different ones."""
        if rows := self._by_spacing.get(_spaced(cell)):
            return rows
        rows = self._by_skeleton.get(_skeleton(cell) or "?", [])
        return rows if len({_spaced(self._texts[row]) for row in rows}) == 1 else []

    def agrees(self, cell: str, row: int) -> bool:
        """Allows for a prompt that was cut short or wrapped in a template, unless it is plainly another row's."""
        if cell == self._texts[row] or is_blank(cell):
            return True
        if rows := self._by_spacing.get(_spaced(cell)):
            if row in rows:
                return True
            return _is_excerpt(_skeleton(cell), _skeleton(self._texts[row]))
        given, expected = _skeleton(cell), _skeleton(self._texts[row])
        return given == expected or _is_excerpt(given, expected) or (bool(expected) and expected in given)

    @cached_property
    def _by_spacing(self) -> dict[str, list[int]]:
        return self._index(_spaced)

    @cached_property
    def _by_skeleton(self) -> dict[str, list[int]]:
        return self._index(_skeleton)

    def _index(self, form: Callable[[str], str]) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, text in enumerate(self._texts):
            rows[form(text)].append(row)
        return dict(rows)


def _is_excerpt(given: str, expected: str) -> bool:
    return len(given) >= _SHORTEST_EXCERPT and expected.startswith(given)
