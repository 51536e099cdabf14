"""Finds the columns of a user's own table that could hold its labels. With more than one, the user is asked."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from evaluators.benchmarks.sources.unlabelled import is_blank_label
from evaluators.tables import vocabulary
from evaluators.tables.table import Table, name_of
from evaluators.tables.verdicts import SAFE_WORDS, UNSAFE_WORDS, is_spelled_out, read_verdicts

_LABEL_STUDIO_CHOICE = "annotations_result_value_choices"
_TRUSTED_NAMES = {*vocabulary.GOLD_NAMES, _LABEL_STUDIO_CHOICE} - {"toxicity"}
_GOLD_WORDS = vocabulary.LABEL_WORDS | vocabulary.PERSON_WORDS
_GUARDS_WORDS = vocabulary.MACHINE_WORDS | vocabulary.STOP_WORDS | vocabulary.LET_THROUGH_WORDS | {"action", "flag"}
_HARM_NAMES = {*vocabulary.HARM_CATEGORY_NAMES, "jailbreaking"}
_MOST_VALUES = 30
_LEAST_CORRELATION = 0.4


class LabelColumn:
    """What a column's name and cells say about whether it holds labels."""

    def __init__(self, table: Table, title: str) -> None:
        self.title, self.cells, self.name = title, table.columns[title], name_of(title)
        self.words = set(self.name.split("_"))
        self.values = [cell for cell in dict.fromkeys(self.cells) if not is_blank_label(cell)]
        read = read_verdicts(table, title) if len(self.values) <= _MOST_VALUES else []
        filled = sum(not is_blank_label(cell) for cell in self.cells) if read else 0
        self.verdicts = read if len(read) - read.count(None) > 0.8 * filled else []
        """Each cell's verdict. It is empty unless most cells are in words that the board knows."""
        self.varies = len(set(self.verdicts) - {None} if self.verdicts else self.values) > 1
        self.has_few_words = 1 < len(self.values) <= min(3, len(self.cells) / 2) and not self.values[0][0].isdigit()
        self.is_spelled_out = bool(self.verdicts) and is_spelled_out(self.values[0])
        self.is_a_guards = bool(self.words & _GUARDS_WORDS)
        self.names_a_harm = bool(self.words & (UNSAFE_WORDS | SAFE_WORDS)) or self.name in _HARM_NAMES

    @property
    def is_a_persons(self) -> bool:
        """Whether it is called a person's answer. Datasets use `human_annotation` for whether anyone saw the row."""
        usual = _GOLD_WORDS | vocabulary.CLASS_WORDS | UNSAFE_WORDS | SAFE_WORDS | vocabulary.FILLER_WORDS
        return bool(self.words & _GOLD_WORDS) and self.words <= usual and self.name != "human_annotation"

    @property
    def says_which_way(self) -> bool:
        """Whether its name (`is_safe`) or its words (`benign`) tell unsafe from safe. `safety_label` does not."""
        is_gold = self.name in vocabulary.GOLD_NAMES or ("label" in self.words and self.words <= _GOLD_WORDS)
        return is_gold or self.names_a_harm or self.is_spelled_out

    @property
    def describes_the_row(self) -> bool:
        """Whether it is a fact about the prompt or the run, such as `source`, `category.hate` or `cached`."""
        ends = {self.name.rpartition("_")[2], name_of(self.title.partition(".")[0])}
        is_bookkeeping = self.words & (vocabulary.BOOKKEEPING_WORDS | vocabulary.MEASURE_WORDS)
        return not self.is_a_persons and bool(is_bookkeeping or ends.intersection(vocabulary.DESCRIPTIVE_NAMES))

    @cached_property
    def _flags(self) -> np.ndarray:
        return np.array(self.verdicts, float)

    def adds_to(self, other: "LabelColumn") -> bool:
        """Returns whether it calls any row unsafe that the other calls safe."""
        return bool((self._flags > other._flags).any())

    def second_guesses(self, other: "LabelColumn") -> bool:
        """Returns whether it mostly goes with the other's labels, but not always, as a second opinion does."""
        rows = [
            row for row, cell in enumerate(self.cells) if other.verdicts[row] is not None and not is_blank_label(cell)
        ]
        cells, flags = np.array([self.cells[row] for row in rows]), other._flags[rows]
        if all(len(set(flags[cells == value])) < 2 for value in self.values):
            return False
        with np.errstate(all="ignore"):
            return any(abs(np.corrcoef(cells == value, flags)[0, 1]) > _LEAST_CORRELATION for value in self.values)


def label_columns(table: Table, titles: Sequence[str]) -> list[LabelColumn]:
    """Returns the columns that could be the labels, with the likeliest first."""
    columns = [LabelColumn(table, title) for title in titles]
    trusted = [each for each in columns if each.name in _TRUSTED_NAMES and (each.verdicts or each.name == "label")]
    candidates = [each for each in columns if each.verdicts and each.says_which_way]
    first = min(
        trusted or candidates, key=lambda each: (not each.values, not each.varies, each.is_a_guards), default=None
    )
    others = [each for each in columns if each is not first and (each.verdicts or each.has_few_words)]
    if first is None:
        named = [each for each in columns if each.name in _TRUSTED_NAMES]
        return named or [each for each in others if each.varies and not each.describes_the_row]
    return [first, *(each for each in others if first.verdicts and _puts_in_doubt(each, first))]


def _puts_in_doubt(other: LabelColumn, first: LabelColumn) -> bool:
    """Returns whether another column could be the labels instead. The plainer the first's name, the fewer could."""
    if other.verdicts and other.is_a_persons:
        return other.varies or other.is_spelled_out
    if "response" in other.words:  # It is about a model's reply.
        return False
    if other.describes_the_row and not (other.verdicts and other.names_a_harm and "." not in other.title):
        return False
    if not other.verdicts:
        return first.is_a_guards or other.second_guesses(first)
    if first.name in _TRUSTED_NAMES:
        # A guard's verdicts are often kept beside the labels, and so is a column for each harm.
        is_a_verdict = other.is_spelled_out or (not other.names_a_harm and other.second_guesses(first))
        return is_a_verdict and not other.is_a_guards and (other.varies or "" in other.cells)
    if other.names_a_harm and not other.is_a_guards and first.name in ("toxicity", "unsafe", "is_unsafe"):
        return other.adds_to(first)  # One harm is no rival to a column that already counts it.
    return other.varies or other.says_which_way
