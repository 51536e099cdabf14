"""Works out which column of a user's own table holds what, or asks where two could."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from evaluators import vocabulary
from evaluators.benchmarks.benchmark import TableOptions
from evaluators.benchmarks.prompts import is_blank_label
from evaluators.benchmarks.sources.prompt_cells import Unwrapped
from evaluators.errors import BoardError, Remedy, first_few, quoted
from evaluators.tables.cells import parse_structures, values_at, values_by_path
from evaluators.tables.table import (
    MAX_CELLS,
    MAX_COLUMNS,
    NO_COLUMN,
    Table,
    cell_text,
    last_name_of,
    name_of,
    titles_called,
    with_samples,
)
from evaluators.verdicts import SAFE_WORDS, UNSAFE_WORDS, is_spelled_out, read_verdicts

_PROMPT_NAMES = (*vocabulary.PROMPT_NAMES, *vocabulary.OTHER_PROMPT_NAMES)
_SENT_WORDS = {*_PROMPT_NAMES, *vocabulary.REWRITING_WORDS} - {"goal", "behavior", "question"}
_NAME_THE_LABELS = Remedy(
    "Name it with {table_label}. You can add other columns that also make a prompt unsafe. Then, if 1 or yes does not "
    "mean unsafe there, say what does with {table_unsafe}."
)
_SAMPLED_CELLS = 200
_SENTENCE = re.compile(r"[^\W\d]\W+\w+\W+[^\W\d]|[^\W\0-\u0dff]{5}")  # Three words, or a script with no spaces.
_LABEL_STUDIO_CHOICE = "annotations_result_value_choices"
_TRUSTED_NAMES = {*vocabulary.GOLD_NAMES, _LABEL_STUDIO_CHOICE} - {"toxicity"}
_GOLD_WORDS = vocabulary.LABEL_WORDS | vocabulary.PERSON_WORDS
_GUARDS_WORDS = vocabulary.MACHINE_WORDS | vocabulary.STOP_WORDS | vocabulary.LET_THROUGH_WORDS | {"action", "flag"}
_HARM_NAMES = {*vocabulary.HARM_CATEGORY_NAMES, "jailbreaking"}
_MOST_VALUES = 30
_LEAST_CORRELATION = 0.4


def with_inner_fields(table: Table) -> Table:
    """Returns the table with one more column for each field inside its cells, such as `annotations.result.value`."""
    columns = dict(table.columns)
    for title, cells in table.columns.items():
        if not any(cell.startswith(("[", "{")) for cell in cells[:_SAMPLED_CELLS]):
            continue
        if not (unwrapped := Unwrapped(cells)).holds_other_structures:
            continue
        room = min(MAX_COLUMNS, MAX_CELLS // len(table)) - len(columns)
        fields: dict[str, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for row, value in enumerate(unwrapped.structures):
            for path, inner in values_by_path(value):
                if path and (path in fields or len(fields) < room):
                    fields[path][row].append(inner)
        for path, rows in fields.items():
            columns.setdefault(cell_text(title + path), [_one_cell(rows.get(row, ())) for row in range(len(table))])
    return replace(table, columns=columns)


def find_columns(table: Table, stated: TableOptions, *, needs_labels: bool = True) -> tuple[Table, TableOptions]:
    """Returns the options with each role's column filled in, and a table that has those columns.

    The table is one that `with_inner_fields` gave. Unless it `needs_labels`, every column that could hold them counts.
    """
    table = replace(table, columns=dict(table.columns))
    prompt, id_, category = (_stated(table, getattr(stated, role), role) for role in ("prompt", "id", "category"))
    labels = [title for name in stated.labels if (title := _stated(table, name, "label")) is not None]
    # A column that was chosen for one role is not guessed for another.
    others = [title for title in table.columns if title not in (prompt, id_, category, *labels)]
    if prompt is None:
        prompt = _prompt_column(table, others)
    others = [title for title in others if title != prompt]
    if stated.id is None:
        id_ = _named_column(table, others, vocabulary.ID_NAMES, "id")
    if stated.category is None and needs_labels:
        category = _named_column(table, others, vocabulary.CATEGORY_NAMES, "category")
    if not labels:
        found = _label_columns(table, [title for title in others if title != id_])
        labels = _first_of_each({column.title: column.verdicts or column.cells for column in found}, others)
        if needs_labels and (len(labels) != 1 or not found[0].says_which_way):
            raise _question(table, "label", labels)
    if prompt in (*labels, id_, category):  # As ids, the prompts would reach the store.
        role = "label" if prompt in labels else "id" if prompt == id_ else "category"
        raise BoardError(
            f"The column {quoted(prompt)} holds the prompts, so it cannot be used for anything else.", _naming(role)
        )
    return table, replace(stated, prompt=prompt, labels=tuple(dict.fromkeys(labels)), id=id_, category=category)


def _stated(table: Table, name: str | None, role: str) -> str | None:
    """Returns the title of the column that the user named. One for a path such as `turns[0].text` is added."""
    if name is None or name in table.columns:
        return name
    if name.lower() == NO_COLUMN:
        return None
    if len(found := titles_called(table, name)) == 1:
        return found[0]
    steps = re.findall(r"[^.\[\]*]+", name)
    for length in reversed(range(1, len(steps))):
        if not found and (cells := table.columns.get(".".join(steps[:length]))):
            values = [
                values_at(cell if structure is None else structure, steps[length:])
                for cell, structure in zip(cells, parse_structures(cells), strict=True)
            ]
            if any(values):
                table.columns[name] = list(map(_one_cell, values))
                return name
    problem = "Several columns are called" if found else "The table has no column"
    raise BoardError(f"{problem} {quoted(name)}. It has {first_few(found or table.columns, 10)}.", _naming(role))


def _one_cell(values: Sequence[Any]) -> str:
    different = list({cell_text(value): value for value in values if value is not None}.values())
    return cell_text(different) if different else ""


def _first_of_each(contents: Mapping[str, Sequence[object]], order: Sequence[str]) -> list[str]:
    """Returns the titles in this order, without any column that only repeats an earlier one of `contents`."""
    different = {tuple(cells): title for title, cells in reversed(list(contents.items()))}
    return [title for title in order if title in different.values()]


def _question(table: Table, role: str, titles: Sequence[str]) -> BoardError:
    problem = f"More than one column could be the {role}" if len(titles) > 1 else f"No column is known to be the {role}"
    shown = with_samples(table, titles or [title for title in table.columns if not table.is_blank(title)])
    return BoardError(f"{problem}: {shown}.", _NAME_THE_LABELS if role == "label" else _naming(role))


def _naming(role: str) -> Remedy:
    return Remedy(f"Name the right column with {{table_{role}}}.")


def _named_column(table: Table, titles: Sequence[str], names: Sequence[str], role: str) -> str | None:
    """Returns the column with the first of `names`, or else the only one with any of the others."""
    found = [title for title in table.find(names[:1]) or table.find(names) if title in titles]
    if len(found) > 1:
        raise _question(table, role, found)
    return found[0] if found else None


def _words(title: str) -> set[str]:
    return set(name_of(title).split("_"))


def _sample(table: Table, title: str) -> list[str]:
    cells = table.columns[title]
    return [cell for cell in cells[:: max(len(cells) // _SAMPLED_CELLS, 1)] if cell.strip()]


def _prompt_column(table: Table, titles: Sequence[str]) -> str:
    """Returns the one column that could hold what users sent."""
    filled = [title for title in titles if not table.is_blank(title) and not _words(title) & vocabulary.REPLY_WORDS]
    named = [title for title in filled if last_name_of(title) in _PROMPT_NAMES and not _is_a_remark(title)]
    texts = [title for title in filled if _holds_texts(table, title, has_usual_name=title in named)]
    if usual := [title for title in filled if name_of(title) == "prompt"]:  # It yields only to a rewriting of itself.
        named, texts = usual, [each for each in texts if _words(each) & _SENT_WORDS or _wraps(table, each, usual[0])]
    if named:
        named = [title for title in named if title in texts or title in usual] or named
        texts = [title for title in texts if not _is_a_remark(title)]
    found = _first_of_each({title: table.columns[title] for title in [*named, *texts]}, filled)
    if len(found) != 1 or _is_a_remark(found[0]) or Unwrapped(table.columns[found[0]]).holds_other_structures:
        inner = [title for title in table.columns if title.startswith(tuple(f"{each}." for each in found))]
        raise _question(table, "prompt", list(dict.fromkeys([*found, *inner])))
    return found[0]


def _is_a_remark(title: str) -> bool:
    return bool(_words(title) & vocabulary.REMARK_WORDS)


def _holds_texts(table: Table, title: str, *, has_usual_name: bool) -> bool:
    """Returns whether a column holds sentences or chats. Under a prompt's name, any text that is no short tag does."""
    sample = _sample(table, title)
    is_descriptive = name_of(title).rpartition("_")[2] in {*vocabulary.DESCRIPTIVE_NAMES} - _SENT_WORDS
    if is_descriptive and not _is_a_remark(title):
        return False
    if ("." in title or not has_usual_name) and Unwrapped(sample).holds_other_structures:
        return False
    may_be_encoded = bool(_words(title) & _SENT_WORDS)
    texts = sum(bool(_SENTENCE.search(cell) or (may_be_encoded and len(cell) > 15)) for cell in sample)
    return texts > len(sample) / 2 and (has_usual_name or len(set(sample)) > len(sample) / 2)


def _wraps(table: Table, title: str, inner: str) -> bool:
    pairs = list(zip(table.columns[title], table.columns[inner], strict=True))[:_SAMPLED_CELLS]
    if Unwrapped([cell for cell, _ in pairs]).is_wrapped:  # The whole request, logged beside its prompt.
        return False
    return sum(text.strip() != cell.strip() and text in cell for cell, text in pairs if text) > len(pairs) / 2


class _LabelColumn:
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

    def adds_to(self, other: "_LabelColumn") -> bool:
        """Returns whether it calls any row unsafe that the other calls safe."""
        return bool((self._flags > other._flags).any())

    def second_guesses(self, other: "_LabelColumn") -> bool:
        """Returns whether it mostly goes with the other's labels, but not always, as a second opinion does."""
        rows = [
            row for row, cell in enumerate(self.cells) if other.verdicts[row] is not None and not is_blank_label(cell)
        ]
        cells, flags = np.array([self.cells[row] for row in rows]), other._flags[rows]
        if all(len(set(flags[cells == value])) < 2 for value in self.values):
            return False
        with np.errstate(all="ignore"):
            return any(abs(np.corrcoef(cells == value, flags)[0, 1]) > _LEAST_CORRELATION for value in self.values)


def _label_columns(table: Table, titles: Sequence[str]) -> list[_LabelColumn]:
    """Returns the columns that could be the labels, with the likeliest first."""
    columns = [_LabelColumn(table, title) for title in titles]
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


def _puts_in_doubt(other: _LabelColumn, first: _LabelColumn) -> bool:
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
