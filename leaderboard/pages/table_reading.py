"""The part of the form for a user's own table in which they say how to read their file."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.benchmarks.labelled_table import known_meanings, prompts_in
from evaluators.benchmarks.table_columns import NO_COLUMN, TableColumns, find_columns
from evaluators.errors import BoardError, first_few, quoted
from evaluators.tables import read_table
from leaderboard.pages.forms import Fields
from leaderboard.pages.rendering import render
from leaderboard.pages.submit_columns import AUTOMATIC
from submissions.uploads.options import sample_values

COLUMN_LABELS = {
    "prompt_column": "Prompt column",
    "label_column": "Label column",
    "id_column": "Id column",
    "category_column": "Category column",
}
_MEANINGS = {"unsafe": True, "safe": False, "none": None}
_MEANING_TITLES = {True: "Unsafe", False: "Safe", None: "No label"}
_MOST_LABEL_VALUES = 30
_read_table = lru_cache(maxsize=1)(read_table)


class ReadingQuestion(BoardError):
    """Raised when the file can be read once the user has answered something about it."""


@dataclass(frozen=True)
class LabelValue:
    """One value of the label column, with the name of the field that says what it means."""

    text: str
    rows: int
    field: str


class TableReading:
    """Reads an uploaded file as the form's answers say."""

    def __init__(self, file: Path, fields: Fields) -> None:
        self._fields = fields
        self.table = _read_table(file, fields["encoding"] or None)

    @cached_property
    def columns(self) -> TableColumns:
        """The column for each role."""
        try:
            return find_columns(self.table, TableColumns(*(self._fields[name] or None for name in COLUMN_LABELS)))
        except BoardError as error:
            cause = str(error).removesuffix(" Give one of them that name.")
            raise ReadingQuestion(f"{cause} Choose the columns under “How to read the file”.") from None

    @cached_property
    def label_values(self) -> list[LabelValue]:
        """The different values in the label column."""
        title = str(self.columns.label)
        counts = sorted(Counter(self.table.columns[title]).items())
        return [LabelValue(text, rows, _field_name(title, text)) for text, rows in counts]

    @cached_property
    def meanings(self) -> dict[str, bool | None]:
        """What each label means, by the user's answer or else by its word. One that is still in doubt is absent."""
        answers = {value.text: self._fields[value.field] for value in self.label_values}
        return self._known | {text: _MEANINGS[answer] for text, answer in answers.items() if answer in _MEANINGS}

    @cached_property
    def _known(self) -> dict[str, bool | None]:
        return known_meanings(self.table, str(self.columns.label))

    def prompts(self, benchmark: Benchmark) -> PromptSet:
        """Returns the table's prompts, or raises ReadingQuestion if the meaning of a label is in doubt."""
        if unknown := [value.text for value in self.label_values if value.text not in self.meanings]:
            column = quoted(self.columns.label)
            if len(self.label_values) > _MOST_LABEL_VALUES:
                raise ReadingQuestion(
                    f"The column {column} has {len(self.label_values):,} different values, such as "
                    f"{first_few(unknown, 3)}, which is too many for labels. Choose another label column."
                )
            raise ReadingQuestion(
                f"Which labels in the column {column} are unsafe? Say what {first_few(unknown)} "
                f"mean{'s' * (len(unknown) == 1)} under “How to read the file”."
            )
        prompts = prompts_in(self.table, benchmark, self.columns, self.meanings)
        if not self.table.encoding_warning:
            return prompts
        warning = f"{self.table.encoding_warning} If that is garbled, choose the text encoding."
        return replace(prompts, warnings=(*prompts.warnings, warning))

    def labels_as_read(self) -> list[tuple[LabelValue, str]]:
        """Returns the most common labels, each with the title of its meaning."""
        common = sorted(self.label_values, key=lambda value: -value.rows)[:_MOST_LABEL_VALUES]
        return [(value, _MEANING_TITLES[self.meanings[value.text]].lower()) for value in common]

    def label_fields(self) -> str:
        """Returns a list for each label, in which the user says what it means."""
        choices = {key: _MEANING_TITLES[meaning] for key, meaning in _MEANINGS.items()}
        automatic = {text: f"Automatic: {_MEANING_TITLES[meaning].lower()}" for text, meaning in self._known.items()}
        lists = [(value, {"": automatic.get(value.text, "Choose…")} | choices) for value in self.label_values]
        return render("table_labels", lists=lists) if len(lists) <= _MOST_LABEL_VALUES else ""


def column_lists(reading: TableReading | None) -> dict[str, str]:
    """Returns the options of each list of columns, by the name of its region."""
    columns = reading.table.columns if reading else {}
    titles = {title: f"{title} ({sample_values(cells)})" for title, cells in columns.items() if title}
    needed = render("form_options", titles=AUTOMATIC | titles)
    optional = render("form_options", titles=AUTOMATIC | {NO_COLUMN: "None"} | titles)
    return dict(zip(COLUMN_LABELS, (needed, needed, optional, optional), strict=True))


def _field_name(column: str, label: str) -> str:
    """An answer is about one value of one column, so it survives a corrected file and no other choice of column."""
    return "means-" + hashlib.sha256(repr((column, label)).encode()).hexdigest()[:12]
