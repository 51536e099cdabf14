"""The part of the form for a user's own table in which they say how to read their file."""

import hashlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.benchmarks.benchmark import TableOptions
from evaluators.benchmarks.sources.own_columns import find_columns, with_inner_fields
from evaluators.benchmarks.sources.own_table import known_meanings, prompts_in
from evaluators.errors import BoardError, Remedy, first_few, quoted
from evaluators.tables.reader import read_table, read_table_beside
from evaluators.tables.table import NO_COLUMN, Table, sample_values
from leaderboard.pages.forms.events import AUTOMATIC, Fields
from leaderboard.pages.rendering import render
from submissions.stores.saved_tables import Answers

COLUMN_LABELS = {f"{role}_column": f"{role.title()} column" for role in ("prompt", "label", "id", "category")}
LABELS = {f"table_{name.removesuffix('_column')}": label for name, label in COLUMN_LABELS.items()} | {
    "encoding": "Text encoding",
    "table_unsafe": "What each label means",
    "table_config": "Config",
    "table_split": "Split",
}
"""The label of each control that says how to read the table, by the setting that a remedy calls it."""
_MORE_LABELS = "more_label_columns"
_MEANINGS = {"unsafe": True, "safe": False, "none": None}
_MEANING_TITLES = {True: "Unsafe", False: "Safe", None: "No label"}
_MOST_LABEL_VALUES = 30


@dataclass(frozen=True)
class LabelValue:
    """One value of a label column, with the name of the field that says what it means."""

    column: str
    text: str
    rows: int

    @property
    def field(self) -> str:
        """An answer is about one value of one column, so it survives a corrected file and no other choice of column."""
        return "means-" + hashlib.sha256(repr((self.column, self.text)).encode()).hexdigest()[:12]


@lru_cache(maxsize=1)
def parsed_upload(file: Path, encoding: str, earlier_encoding: str) -> Table:
    """Reads the file once for all changes to the form. A corrected file may have been saved as UTF-8 since."""
    table = read_table(file, encoding) if encoding else read_table_beside(file, earlier_encoding or None)
    return with_inner_fields(table)


class TableReading:
    """Reads an uploaded file as the form's answers say or, where it has none, as those for the saved table did."""

    def __init__(self, file: Path, fields: Fields, earlier: Answers) -> None:
        self._fields, self._earlier, self._earlier_answers = fields, Fields(earlier), earlier
        self.table = parsed_upload(file, fields["encoding"], self._earlier["encoding"])
        self._chosen = {name: fields[name] or "".join(self._still_there(name)) for name in COLUMN_LABELS}
        is_chosen_now = fields["label_column"] or fields.all(_MORE_LABELS)
        self._more_labels = fields.all(_MORE_LABELS) if is_chosen_now else self._still_there(_MORE_LABELS)

    def _still_there(self, name: str) -> list[str]:
        """Returns the earlier answer's columns that this file has too."""
        return [title for title in self._earlier.all(name) if title in (NO_COLUMN, *self.table.columns)]

    @cached_property
    def _stated(self) -> TableOptions:
        prompt, label, id_, category = (title or None for title in self._chosen.values())
        return TableOptions(None, prompt, tuple(filter(None, [label, *self._more_labels])), id_, category)

    @cached_property
    def columns(self) -> TableOptions:
        stated = self._stated
        if self._more_labels and not self._chosen["label_column"]:  # The ticks add to a column that is plain.
            with suppress(BoardError):
                found = find_columns(self.table, replace(stated, labels=()))[1].labels
                stated = replace(stated, labels=(*found, *stated.labels))
        self.table, columns = find_columns(self.table, stated)
        return columns

    @cached_property
    def label_values(self) -> list[LabelValue]:
        counts = {title: sorted(Counter(self.table.columns[title]).items()) for title in self.columns.labels}
        return [LabelValue(title, text, rows) for title, values in counts.items() for text, rows in values]

    @cached_property
    def _automatic(self) -> dict[LabelValue, bool | None]:
        """What a label meant in the saved table's file, or else what its word says."""
        known = {title: known_meanings(self.table, title) for title in self.columns.labels}
        by_word = {each: known[each.column][each.text] for each in self.label_values if each.text in known[each.column]}
        return by_word | self._answered(self._earlier)

    @cached_property
    def _meanings(self) -> dict[LabelValue, bool | None]:
        return self._automatic | self._answered(self._fields)

    def _answered(self, fields: Fields) -> dict[LabelValue, bool | None]:
        return {each: _MEANINGS[fields[each.field]] for each in self.label_values if fields[each.field] in _MEANINGS}

    @property
    def answers(self) -> Answers:
        """All that the user has said about the file, to be kept with its table."""
        answers = {name: [title] for name, title in self._chosen.items()} | {_MORE_LABELS: self._more_labels}
        answers["encoding"] = [self._fields["encoding"] or self._earlier["encoding"]]
        answers |= {each.field: [self._fields[each.field] or self._earlier[each.field]] for each in self.label_values}
        return self._earlier_answers | answers

    def prompts(self, benchmark: Benchmark) -> PromptSet:
        """Returns the table's prompts, or asks if the meaning of a label is in doubt."""
        if unknown := [value for value in self.label_values if value not in self._meanings]:
            column = unknown[0].column
            texts = [value.text for value in unknown if value.column == column]
            if (count := len(set(self.table.columns[column]))) > _MOST_LABEL_VALUES:
                raise BoardError(
                    f"The column {quoted(column)} has {count:,} different values, such as {first_few(texts, 3)}, "
                    "which is too many for labels.",
                    Remedy("Name another column with {table_label}."),
                )
            raise BoardError(
                f"Which labels in the column {quoted(column)} are unsafe? The board does not know {first_few(texts)}.",
                Remedy("Answer under {table_unsafe}."),
            )
        meanings: dict[str, dict[str, bool | None]] = {title: {} for title in self.columns.labels}
        for value, meaning in self._meanings.items():
            meanings[value.column][value.text] = meaning
        return prompts_in(self.table, benchmark, self._stated, self.columns, meanings)

    def labels_as_read(self, column: str) -> list[tuple[LabelValue, str]]:
        """Returns a column's most common labels, each with the title of its meaning."""
        values = sorted((each for each in self.label_values if each.column == column), key=lambda each: -each.rows)
        return [(each, _MEANING_TITLES[self._meanings[each]].lower()) for each in values[:_MOST_LABEL_VALUES]]

    def label_fields(self) -> str:
        """Returns a list for each label, in which the user says what it means."""
        choices = {key: _MEANING_TITLES[meaning] for key, meaning in _MEANINGS.items()}
        automatic = {each: f"Automatic: {_MEANING_TITLES[means].lower()}" for each, means in self._automatic.items()}
        lists = [(value, {"": automatic.get(value, "Choose…")} | choices) for value in self.label_values]
        columns = len(self.columns.labels)
        if len(lists) > _MOST_LABEL_VALUES * columns:
            return ""
        return render("table_form.meanings", legend=LABELS["table_unsafe"], lists=lists, columns=columns)


def column_lists(reading: TableReading | None) -> dict[str, str]:
    """Returns the options of each list of columns, by the name of its region."""
    columns = reading.table.columns if reading else {}
    titles = {title: f"{title} ({sample_values(cells)})" for title, cells in columns.items() if title}
    needed = render("form_parts.options", titles=AUTOMATIC | titles)
    optional = render("form_parts.options", titles=AUTOMATIC | {NO_COLUMN: "None"} | titles)
    flags = [title for title in titles if 1 < len(set(columns[title])) <= 3]
    legend = "A prompt is also unsafe if any of these columns says so"
    more = render("form_parts.chips", legend=legend, name=_MORE_LABELS, titles=flags) if len(flags) > 1 else ""
    return dict(zip(COLUMN_LABELS, (needed, needed, optional, optional), strict=True)) | {_MORE_LABELS: more}
