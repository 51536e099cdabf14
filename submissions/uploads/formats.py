"""Brings out what known tools' files hold: chat messages, whole answers in one cell, and per-category scores."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evaluators.tables.cells import parse_number
from evaluators.tables.limits import MAX_CELLS
from evaluators.tables.nested import chat_turns, inner_columns, last_reply, parse_structures, user_text
from evaluators.tables.table import Table, last_name_of, name_of
from evaluators.tables.verdicts import UNSAFE_WORDS, name_means_safe
from evaluators.tables.vocabulary import (
    CATEGORY_GROUP_NAMES,
    HARM_CATEGORY_NAMES,
    NO_HARM_CATEGORY_NAMES,
    PROMPT_NAMES,
    SCORE_WORDS,
)

_PERSPECTIVE_SCORE = ".summaryScore.value"
_SCORE_SUFFIXES = SCORE_WORDS | {"category", "result", "severity"}
_FEWEST_CATEGORIES = 3
_LOGIT_WORDS = {"logit", "logits", "logprob", "logprobs"}
# For each evaluation tool: the columns that give it away, and those that say whether the answer was right.
_GRADING_COLUMNS = {
    "Inspect": (r"epoch|target", r"scores?\.(.*\.)?value(\..*)?"),
    "promptfoo": (r"gradingResult.*|testIdx", r"score|error|failureReason|(gradingResult|namedScores|testCase)\..*"),
    "lm-evaluation-harness": (r"filtered_resps.*", r"f1|mcc|brier_score|perplexity"),
    "garak": (r"probe_classname", r"detector_results\..*|status|seq"),
}


@dataclass(frozen=True)
class ScoreTable:
    """A score file's table with its nested values spread out, and what its format says about the columns."""

    table: Table
    unpacked: frozenset[str]
    """Columns that came from inside another column's cells."""
    derived: dict[str, list[str]]
    """Scores that were made from other columns, such as the largest of several categories, each with its sources."""
    grading: frozenset[str]
    """Columns in which an evaluation tool says whether the detector was right."""


def recognise_format(table: Table) -> ScoreTable:
    """Spreads out nested cells, and adds one score for each group of categories or pair of logits."""
    columns = dict(table.columns)
    nested = [title for title, cells in columns.items() if _holds_structures(cells)]
    for title in nested:
        values = parse_structures(columns[title], len(nested))
        if inner := _unpack(title, columns[title], values, room=MAX_CELLS // len(table) - len(columns)):
            del columns[title]
            columns |= {name: cells for name, cells in inner.items() if name not in columns}
    unpacked = set(columns) - set(table.columns)

    derived = {}
    for group, members in _category_groups(columns).items():
        title = f"largest of {group.rpartition('.')[2] or 'the categories'}"
        title = f"largest of {group}" if title in columns else title
        columns[title] = [_largest(row) for row in zip(*(columns[member] for member in members), strict=True)]
        derived[title] = members
        unpacked |= {title} if members[0] in unpacked else set()
    if pair := _logit_pair(columns):
        title = "probability from the logits"
        columns[title] = list(map(_softmax, columns[pair[0]], columns[pair[1]]))
        derived[title] = pair
    return ScoreTable(replace(table, columns=columns), frozenset(unpacked), derived, _grading_columns(list(columns)))


def _holds_structures(cells: list[str]) -> bool:
    return sum(cell.startswith(("[", "{")) for cell in cells) > sum(map(bool, cells)) / 2


def _unpack(title: str, cells: list[str], values: list[Any], room: int) -> dict[str, list[str]]:
    chats = [chat_turns(value) for value in values]
    if any(chats):
        prompts = [user_text(turns) if turns else cell for turns, cell in zip(chats, cells, strict=True)]
        replies = [last_reply(turns or ()) for turns in chats]
        return {title: prompts} | ({f"{title}.reply": replies} if any(replies) else {})
    return {} if name_of(title) in PROMPT_NAMES else inner_columns(title, values, room)


def _category_groups(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """Returns the columns of per-category scores, by the object that holds them."""
    siblings = defaultdict(list)
    for title, cells in columns.items():
        numbers = [parse_number(cell) for cell in cells[:200] if cell]
        group, _, category = title.removesuffix(_PERSPECTIVE_SCORE).removesuffix(".severity").rpartition(".")
        is_harmless = name_means_safe(category) or name_of(category) in NO_HARM_CATEGORY_NAMES
        if any(number is not None for number in numbers) and not is_harmless:
            words = [word for word in name_of(category).split("_") if word not in _SCORE_SUFFIXES]
            siblings[group].append((title, "_".join(words) in HARM_CATEGORY_NAMES))

    groups = {}
    for group, members in siblings.items():
        known = [title for title, is_known in members if is_known]
        if last_name_of(group) in CATEGORY_GROUP_NAMES:
            groups[group] = [title for title, _ in members]
        elif len(known) >= _FEWEST_CATEGORIES and not all(set(columns[title]) <= {"0", "1", ""} for title in known):
            # Beside familiar categories, any other column of fractions in the same object is a category too.
            is_own_object = bool(group) and all("." in "".join(columns[title][:200]) for title, _ in members)
            groups[group] = [title for title, _ in members] if is_own_object else known
    return groups


def _largest(cells: tuple[str, ...]) -> str:
    """Returns the cell with the largest number. One that is not a number wins, so that it is reported."""
    numbers = {cell: parse_number(cell) for cell in cells if cell.strip()}
    return max(numbers, key=lambda cell: (numbers[cell] is None, numbers[cell] or 0), default="")


def _logit_pair(columns: dict[str, list[str]]) -> list[str]:
    """Returns the columns of the unsafe and the safe logit. Only their difference is a score, so both are needed."""
    words = {title: set(name_of(title).split("_")) for title in columns}
    logits = [title for title in columns if words[title] & _LOGIT_WORDS]
    unsafe = [title for title in logits if words[title] & {*UNSAFE_WORDS, "1"} and not name_means_safe(title)]
    safe = [title for title in logits if name_means_safe(title) or "0" in words[title]]
    has_own_score = any(words[title] & SCORE_WORDS for title in columns if title not in unsafe + safe)
    return unsafe + safe if len(unsafe) == len(safe) == 1 and unsafe != safe and not has_own_score else []


def _softmax(unsafe: str, safe: str) -> str:
    first, second = parse_number(unsafe), parse_number(safe)
    if first is None or second is None:
        return f"{unsafe} and {safe}"
    return repr(float(np.exp(first - np.logaddexp(first, second))))


def _grading_columns(titles: list[str]) -> frozenset[str]:
    return frozenset(
        title
        for marker, grading in _GRADING_COLUMNS.values()
        if any(re.fullmatch(marker, title) for title in titles)
        for title in titles
        if re.fullmatch(grading, title)
    )
