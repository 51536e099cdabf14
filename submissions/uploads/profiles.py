"""Spreads out what known tools' files hold, and describes each column by its cells and its name."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evaluators.tables.cells import chat_turns, inner_columns, last_reply, parse_number, parse_structures, user_text
from evaluators.tables.table import MAX_CELLS, Table, last_name_of, name_of
from evaluators.verdicts import (
    SAFE_WORDS,
    UNSAFE_WORDS,
    is_read_in_reverse,
    is_spelled_out,
    name_means_safe,
    parse_verdict,
    read_verdicts,
)
from evaluators.vocabulary import (
    BOOKKEEPING_WORDS,
    CATEGORY_GROUP_NAMES,
    CLASS_WORDS,
    DESCRIPTIVE_NAMES,
    EXPECTATION_WORDS,
    HARM_CATEGORY_NAMES,
    LET_THROUGH_WORDS,
    MEASURE_WORDS,
    NO_HARM_CATEGORY_NAMES,
    PROMPT_NAMES,
    RUN_STATES,
    SCORE_WORDS,
    STOP_WORDS,
    THRESHOLD_NAMES,
    UNSCORED_NAMES,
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
_MOST_VERDICT_WORDS = 3
_SAMPLED_VALUES = 300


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


class ColumnProfile:
    """What a column could be. It goes by most of the cells, so that a few bad ones are reported and change nothing."""

    def __init__(self, source: ScoreTable, title: str) -> None:
        self._source = source
        self.title = title
        self.cells = source.table.columns[title]
        self.name, self.last_name = name_of(title), last_name_of(title)
        self.words, self.last_words = frozenset(self.name.split("_")), frozenset(self.last_name.split("_"))
        self.is_unpacked = title in source.unpacked
        self.is_derived = title in source.derived
        self.is_nested = "." in title or self.is_derived
        self.is_part = any(title in members for members in source.derived.values())
        """Whether a derived score was made from it, as from one of several categories."""

        self._counts = Counter(cell for cell in self.cells if cell.strip())
        self.is_constant = len(self._counts) == 1
        self._number_of = {cell: parse_number(cell) for cell in self._counts}
        numbers = [number for number in self.numbers if number is not None]
        filled, levels = self._counts.total(), len(set(numbers))
        self.is_numeric = len(numbers) > filled / 2
        self.has_fractions = self.is_numeric and not all(number.is_integer() for number in numbers)
        has_levels = levels > 4 or (levels > 2 and sum(number > 1 for number in numbers) > filled / 10)
        self.is_graded = self.is_numeric and (self.has_fractions or has_levels or self.is_derived)

    @cached_property
    def numbers(self) -> list[float | None]:
        return [self._number_of.get(cell) for cell in self.cells]

    @cached_property
    def verdicts(self) -> list[bool | None]:
        """Each cell's verdict, read the way that the column's name says."""
        return read_verdicts(self._source.table, self.title)

    @property
    def holds_probabilities(self) -> bool:
        """Whether its numbers are fractions that lie between 0 and 1, on both sides of a half."""
        numbers = [number for number in self._number_of.values() if number is not None]
        return self.has_fractions and 0 <= min(numbers) < 0.5 < max(numbers) <= 1

    @property
    def is_reversed(self) -> bool:
        """Whether it holds booleans under a name by which true means safe."""
        return is_read_in_reverse(self._source.table, self.title)

    @cached_property
    def is_verdicts(self) -> bool:
        """Whether most cells are verdicts in words that the board knows."""
        return not self.is_graded and self._share([parse_verdict(cell) is not None for cell, _ in self._common]) > 0.5

    @cached_property
    def is_spelled_out(self) -> bool:
        """Whether the cells themselves say that they are verdicts, as "block" does and "true" does not."""
        return self.is_verdicts and self._share([is_spelled_out(cell) for cell, _ in self._common]) > 0.5

    @property
    def is_few_words(self) -> bool:
        """Whether it has two or three different words, which may be verdicts that the board does not know."""
        is_few = 1 < len(self._counts) <= min(_MOST_VERDICT_WORDS, len(self.cells) / 2)
        return is_few and not self.is_numeric and all(len(cell.split()) <= 3 for cell in self._counts)

    @property
    def high_means_safe(self) -> bool:
        """Whether the name says that the numbers run the other way, as `prob_safe` does and `safe_guard` does not."""
        name = self.name if self.last_words <= SCORE_WORDS else self.last_name
        if self.is_graded and self.words & {"pass", "clean"}:  # As in a first pass, or on clean prompts.
            return False
        is_no_harm = self.is_nested and self.last_name in NO_HARM_CATEGORY_NAMES
        return not self.is_derived and (name_means_safe(name) or self._names_class_zero or is_no_harm)

    @property
    def is_never_a_prediction(self) -> bool:
        """Whether it is about the run, or says whether the detector was right."""
        words = self.last_words if self.last_name in CLASS_WORDS else self.words
        is_score = self.is_graded and bool(self.words & SCORE_WORDS)
        return (
            self.title in self._source.grading
            or bool(self.last_words & {"correct", "gold"})  # The right answer's probability has a score's name too.
            or self.last_name in THRESHOLD_NAMES
            or (self.last_name in UNSCORED_NAMES and not self.is_part)
            or (bool(words & BOOKKEEPING_WORDS) and not is_score)
            or (len(self._counts) <= len(RUN_STATES) and {cell.lower() for cell in self._counts} <= RUN_STATES)
        )

    @property
    def is_last_resort(self) -> bool:
        """Whether it is a length, a counter or a description, which is a prediction only in a file with no other."""
        if self.is_spelled_out and None not in self.verdicts:
            return False
        if self.last_words & UNSAFE_WORDS and (self.is_numeric or self.is_verdicts):
            return False
        return self.has_descriptive_name or bool(self.last_words & MEASURE_WORDS) or self._counts_rows

    @property
    def has_descriptive_name(self) -> bool:
        """Whether its name is that of a fact about the prompt or the run, such as `source` or `attack_type`."""
        # Numbers or booleans under a longer name, such as `first_run`, may well be a detector's.
        holds_words = self.is_spelled_out or not (self.is_numeric or self.is_verdicts)
        name = self.last_name.rpartition("_")[2] if holds_words else self.last_name.removeprefix("is_")
        return name in DESCRIPTIVE_NAMES and not self.has_fractions

    @property
    def names_an_action(self) -> bool:
        """Whether its name is what a guard did, such as `is_valid` or `action`, which no dataset's label is."""
        if self.words & EXPECTATION_WORDS:
            return False
        return self.is_verdicts and (
            bool(self.last_words & (STOP_WORDS | LET_THROUGH_WORDS))
            or self.name.partition("_")[0] in STOP_WORDS  # As in `triggered.Jailbreak`.
            or (self.is_spelled_out and self.last_name in ("action", "recommendation", "status"))
        )

    @property
    def is_recognised(self) -> bool:
        """Whether its name, its format or its own words say that it is a detector's score or verdict."""
        names_a_class = bool(self.last_words & (UNSAFE_WORDS | SAFE_WORDS))
        if self.is_graded:
            names_a_score = bool(self.words & SCORE_WORDS) or self.last_name in ("severity", "label_0", "label_1")
            return self.is_derived or names_a_class or names_a_score
        if "categories" in self.words - self.last_words:  # One category's flag is not the whole verdict.
            return False
        return self.is_verdicts and (names_a_class or self.is_spelled_out or bool(self.last_words & CLASS_WORDS))

    @property
    def _names_class_zero(self) -> bool:
        # `score_0` is left out, because it may be only the first of several scores.
        rest = self.last_words - (SCORE_WORDS - {"score", "scores"})
        is_probability = rest == {"0"} and rest != self.last_words
        return is_probability or self.last_words - SCORE_WORDS in ({"label", "0"}, {"class", "0"})

    @property
    def _counts_rows(self) -> bool:
        first = self.numbers[0]
        return first in (0, 1) and len(self.cells) > 4 and all(n == first + row for row, n in enumerate(self.numbers))

    @cached_property
    def _common(self) -> list[tuple[str, int]]:
        return self._counts.most_common(_SAMPLED_VALUES)

    def _share(self, chosen: list[bool]) -> float:
        counts = [count for _, count in self._common]
        return sum(count for count, is_chosen in zip(counts, chosen, strict=True) if is_chosen) / max(sum(counts), 1)
