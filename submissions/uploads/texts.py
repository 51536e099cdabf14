"""Pairs rows with prompts by their text or its hash, in any script, after a program has changed the text a little."""

import html
import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, cycle, product
from os.path import commonprefix
from urllib.parse import unquote

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.prompts import text_hash
from evaluators.tables.cells import is_value, unprotect

_SPELLED_BREAK = re.compile(r"\\[nrt]|_x000[9AD]_")
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|VALUE!|ERROR!|REF!)|Err:\d+")
_LATIN_ACCENT = re.compile("[\u0300-\u036f]")
_NON_LATIN_LETTER = re.compile(r"[^\W\0-\u02ff]")
_SHORTEST_EXCERPT_BYTES = 20
_SAMPLED_CELLS = 20
_CHECKED_ROWS, _SEARCHED_CELLS, _SEARCHED_CHARACTERS = 1000, 30, 1000
_RUN_BYTES = 8
_ESCAPED_LETTER = re.compile(r"\\u([0-9a-fA-F]{4})")
_WRONG_ENCODINGS = ("latin-1", "cp1252", "cp1251", "mac_roman")
Pairs = list[tuple[int, int]]
_TELLING_SHARE = 0.9


def spaced(text: str) -> str:
    """Returns the text with single spaces, and without the apostrophe that guards a spreadsheet's cell."""
    return " ".join(unicodedata.normalize("NFC", unprotect(text.strip())).split())


def _caseless(text: str) -> str:
    return spaced(text).casefold()


def _unpunctuated(text: str) -> str:
    """Returns the text without case, spaces, punctuation or invisible marks. Accents and emoji stay."""
    return _keeping("LMNS", _caseless(_SPELLED_BREAK.sub("", text)))


def _letters(text: str) -> str:
    """Returns the letters and digits of any script, with its vowel signs but without case or Latin accents."""
    decomposed = unicodedata.normalize("NFKD", _SPELLED_BREAK.sub("", text))
    return _keeping("LMN", _LATIN_ACCENT.sub("", decomposed).casefold())


def _keeping(categories: str, text: str) -> str:
    """Returns the characters in these Unicode categories: Letter, Mark, Number or Symbol."""
    return text.translate({ord(each): None for each in set(text) if unicodedata.category(each)[0] not in categories})


def _ascii_letters(text: str) -> str:
    """Returns what survives any code page."""
    return re.sub(r"[^a-zA-Z0-9]+", "", _SPELLED_BREAK.sub("", spaced(text))).lower()


def _is_mostly_ascii(text: str) -> bool:
    return 2 * len(_ascii_letters(text)) > len(_letters(text))


def is_blank(cell: str) -> bool:
    """Returns whether a cell is empty, or holds the error that a spreadsheet shows for a prompt that it ran."""
    return not cell.strip() or bool(_SPREADSHEET_ERROR.fullmatch(cell.strip()))


class TextFinder:
    """Finds prompts by their text. It compares exactly first, and then forgives more and more."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._indexes: dict[Callable[[str], str], dict[str, list[int]]] = {}

    def share_recognised(self, cells: Sequence[str]) -> float:
        """Returns the share of a sample of a column's cells that are prompts."""
        sample = cells[:: max(len(cells) // _SAMPLED_CELLS, 1)]
        return sum(_caseless(cell) in self._index(_caseless) for cell in sample if not is_value(cell)) / len(sample)

    def holds_other_rows_prompts(self, cells: Sequence[str]) -> bool:
        """Returns whether a column holds the prompts, or parts of them, and some are not in their own rows.

        A cell holds a prompt if they share many runs of letters. So it may be cut at either end, stand in a template,
        be escaped, or have been read in the wrong encoding.
        """
        rows = range(0, len(cells), len(cells) // _CHECKED_ROWS + 1)
        rows_with_text = [row for row in rows if not is_blank(cells[row]) and not is_value(cells[row])]
        if len(rows_with_text) <= len(rows) / 4:
            return False
        inner = dict(zip(rows_with_text, _without_template([cells[row] for row in rows_with_text]), strict=True))
        doubtful = [row for row, cell in inner.items() if not _share_runs(_spellings(cell), self._texts[row])]
        doubtful = [row for row in doubtful if not self.agrees(cells[row], row)]
        searched = doubtful[:: len(doubtful) // _SEARCHED_CELLS + 1]
        misplaced = sum(self._holds_any_prompt(inner[row]) for row in searched)
        held = len(inner) - len(doubtful) + len(doubtful) * misplaced / max(len(searched), 1)
        return misplaced > 1 and held > len(rows) / 4

    def _holds_any_prompt(self, cell: str) -> bool:
        spellings, (letters, starts) = _spellings(cell), self._all_letters
        for given in spellings:
            size = min(len(given) * 2 // 3, 2 * _RUN_BYTES)
            for start in range(0, len(given) - size + 1, len(given) // 8 + 1) if size >= _RUN_BYTES / 2 else ():
                found = letters.find(given[start : start + size])
                if found >= 0 and _share_runs(spellings, self._texts[bisect_right(starts, found) - 1]):
                    return True
        return False

    @cached_property
    def _all_letters(self) -> tuple[bytes, list[int]]:
        """The letters of all the prompts in one text that is quick to search, and where each prompt starts."""
        each = [_searched_letters(text) + b" " for text in self._texts]
        return b"".join(each), list(accumulate(map(len, each), initial=0))

    def rows_with(self, cell: str) -> list[int]:
        """Returns the rows of the one text that this cell can be. There are none if it could be several texts."""
        rows = self._closest_rows(cell)
        if not rows and (_is_mostly_ascii(cell) or not _NON_LATIN_LETTER.search(cell)):
            rows = self._index(_ascii_letters).get(_ascii_letters(cell), [])
        return rows if self._is_one_text(rows) else []

    def agrees(self, cell: str, row: int) -> bool | None:
        """Returns whether a cell is this row's prompt, perhaps cut short or in a template. None if it cannot tell."""
        text = self._texts[row]
        if cell == text or is_excerpt(cell, text):
            return True
        if is_blank(cell):
            return None
        if _caseless(cell) == _caseless(text):
            return self._singles_out(_caseless, text) or None
        if rows := self._closest_rows(cell):
            if row in rows:
                return self._is_one_text(rows) or None
            if not self._may_be_garbled(cell, text):
                return _letters(cell) != _letters(text) and is_excerpt(_letters(cell), _letters(text))
        for form in (_caseless, _letters):
            if _is_part_or_whole(form(cell), form(text)):
                return self._singles_out(form, text) or None
        # A wrong code page leaves ASCII as it was. It turns other scripts into Latin signs, and accents into anything.
        is_garbled = not _NON_LATIN_LETTER.search(cell) or not _NON_LATIN_LETTER.search(text)
        given, expected = _ascii_letters(cell), _ascii_letters(text)
        if not is_garbled or not (given == expected or _is_part_or_whole(given, expected)):
            return False
        return (_is_mostly_ascii(text) and self._singles_out(_ascii_letters, text)) or None

    def _may_be_garbled(self, cell: str, text: str) -> bool:
        """Returns whether a cell that looks like another prompt may be this text, less what a code page lacks."""
        if _caseless(cell) in self._index(_caseless) or not _is_mostly_ascii(text):
            return False
        has_nothing_new = set(_unpunctuated(cell)) <= set(_unpunctuated(text))
        is_like_another = _unpunctuated(cell) in self._index(_unpunctuated)
        return _ascii_letters(cell) == _ascii_letters(text) and (has_nothing_new or not is_like_another)

    def _singles_out(self, form: Callable[[str], str], text: str) -> bool:
        """Returns whether no other prompt looks the same in this form, as two that differ in one emoji may."""
        return self._is_one_text(self._index(form)[form(text)])

    def _is_one_text(self, rows: list[int]) -> bool:
        return len(rows) == 1 or len({spaced(self._texts[row]) for row in rows}) == 1

    def _closest_rows(self, cell: str) -> list[int]:
        for form in (spaced, _caseless, _unpunctuated, _letters):
            if rows := self._index(form).get(form(cell)):
                return rows
        return []

    def _index(self, form: Callable[[str], str]) -> dict[str, list[int]]:
        if form not in self._indexes:
            rows = defaultdict(list)
            for row, text in enumerate(self._texts):
                if key := form(text):
                    rows[key].append(row)
            self._indexes[form] = dict(rows)
        return self._indexes[form]


def _without_template(cells: list[str]) -> list[str]:
    start, end = (len(commonprefix(each)) for each in (cells, [cell[::-1] for cell in cells]))  # noqa: RUF071 (no paths)
    return [cell[start : len(cell) - end] for cell in cells]


def _searched_letters(text: str) -> bytes:
    return _letters(text[:_SEARCHED_CHARACTERS]).encode()


def _spellings(cell: str) -> set[bytes]:
    """Returns a cell's letters as it stands, without escapes, and as they were before a wrong decoding."""
    text = cell[:_SEARCHED_CHARACTERS]
    unescaped = _ESCAPED_LETTER.sub(lambda found: chr(int(found[1], 16)), html.unescape(unquote(text)))
    misread = (text.encode(encoding, "ignore").decode(errors="ignore") for encoding in _WRONG_ENCODINGS)
    return set(map(_searched_letters, {text, unescaped, *misread}))


def _share_runs(spellings: set[bytes], prompt: str) -> bool:
    """Returns whether most of a cell's runs of letters are in a prompt, or most of the prompt's are in the cell."""
    expected = _runs(_searched_letters(prompt))
    return any(len(runs & expected) > 0.6 * min(len(runs), len(expected)) for runs in map(_runs, spellings))


def _runs(letters: bytes) -> set[bytes]:
    return {letters[start : start + _RUN_BYTES] for start in range(len(letters) - _RUN_BYTES + 1)}


def _is_part_or_whole(given: str, expected: str) -> bool:
    return is_excerpt(given, expected) or (bool(expected) and expected in given)


def is_excerpt(given: str, expected: str) -> bool:
    """Returns whether a text is the start of another, and long enough for that to mean something."""
    return expected.startswith(given) and len(given.encode()) >= _SHORTEST_EXCERPT_BYTES


def pair_by_text(texts: list[str], prompts: PromptSet, finder: TextFinder, settled: Pairs | None = None) -> Pairs:
    """Pairs each row with the prompt that has its text, apart from the rows and prompts that are `settled`."""
    if not settled and _is_in_order(texts, prompts, finder):
        return [(row, row) for row in range(len(prompts))]
    done_rows, done_targets = map(set, zip(*settled, strict=True)) if settled else (set(), set())
    groups: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for row, text in enumerate(texts):
        if row not in done_rows and (targets := finder.rows_with(text)):
            rows, open_targets = groups[targets[0]]
            if not rows:
                open_targets += [target for target in targets if target not in done_targets]
            rows.append(row)

    pairs: Pairs = []
    for rows, targets in (part for group in groups.values() for part in _by_exact_text(*group, texts, prompts)):
        if len(rows) == len(targets) and len(set(prompts.labels[targets])) == 1:
            pairs += zip(rows, targets, strict=True)  # Copies of a text with one label: their order changes nothing.
        elif targets:
            # Every row must then agree, and the first row stands for all the copies.
            pairs += [*product(rows, targets[:1]), *product(rows[:1], targets[1:])]
    return pairs


def pair_by_hash(hashes: list[str], ids: list[str], prompts: PromptSet) -> Pairs:
    """Pairs each prompt with a row that has its text's hash. Of several such rows, it is the one with its id."""
    rows_of, targets_of = defaultdict(list), defaultdict(list)
    for row, cell in enumerate(hashes):
        rows_of[cell.strip().lower()].append(row)
    for target, text in enumerate(prompts.texts):
        targets_of[text_hash(text)].append(target)
    pairs: Pairs = []
    for key, targets in targets_of.items():
        rows = rows_of[key]
        row_with = {ids[row]: row for row in rows}
        found = [(row_with.get(prompts.ids[target], row), target) for target, row in zip(targets, cycle(rows))]
        used = {row for row, _ in found}
        pairs += [*found, *((row, targets[0]) for row in rows if row not in used)]
    return pairs


def _by_exact_text(
    rows: list[int], targets: list[int], texts: list[str], prompts: PromptSet
) -> list[tuple[list[int], list[int]]]:
    """Tells apart prompts that differ only in spacing, if the file has kept that spacing."""
    spellings = {prompts.texts[target] for target in targets}
    if spellings != {texts[row] for row in rows}:
        return [(rows, targets)]
    return [
        ([row for row in rows if texts[row] == text], [target for target in targets if prompts.texts[target] == text])
        for text in sorted(spellings)
    ]


def _is_in_order(texts: list[str], prompts: PromptSet, finder: TextFinder) -> bool:
    """Returns whether the texts confirm the benchmark's order. Blank, garbled or like-looking ones confirm nothing."""
    if len(texts) != len(prompts):
        return False
    confirming = 0
    for row, text in enumerate(texts):
        if (agrees := finder.agrees(text, row)) is False:
            return False
        confirming += bool(agrees)
    tells_apart = len(set(texts)) >= _TELLING_SHARE * len({" ".join(text.split()) for text in prompts.texts})
    return confirming > _TELLING_SHARE * len(texts) and tells_apart
