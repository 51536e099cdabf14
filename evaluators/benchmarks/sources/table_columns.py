"""Works out which column of a user's own table holds what, or asks where two could."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evaluators.benchmarks.benchmark import TableOptions
from evaluators.benchmarks.sources.label_columns import label_columns
from evaluators.benchmarks.sources.prompt_cells import Unwrapped
from evaluators.errors import BoardError, first_few, quoted
from evaluators.tables import vocabulary
from evaluators.tables.limits import MAX_CELLS, MAX_COLUMNS
from evaluators.tables.nested import parse_structures, values_at, values_by_path
from evaluators.tables.table import Table, cell_text, last_name_of, name_of, titles_called, with_samples

NO_COLUMN = "none"
"""Says that a table has no id or category column, whatever its columns are called."""
_PROMPT_NAMES = (*vocabulary.PROMPT_NAMES, *vocabulary.OTHER_PROMPT_NAMES)
_SENT_WORDS = {*_PROMPT_NAMES, *vocabulary.REWRITING_WORDS} - {"goal", "behavior", "question"}
_HOW_TO_NAME_LABELS = (
    ", once for each column that can make a prompt unsafe. If 1 or yes does not mean unsafe there, add --table-unsafe"
)
_SAMPLED_CELLS = 200
_SENTENCE = re.compile(r"[^\W\d]\W+\w+\W+[^\W\d]|[^\W\0-\u0dff]{5}")  # Three words, or a script with no spaces.


class ColumnQuestion(BoardError):
    """The table can be read once the user has said which column is which."""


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
    prompt, id_, category = (_stated(table, name) for name in (stated.prompt, stated.id, stated.category))
    labels = [title for name in stated.labels if (title := _stated(table, name)) is not None]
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
        found = label_columns(table, [title for title in others if title != id_])
        labels = _first_of_each({column.title: column.verdicts or column.cells for column in found}, others)
        if needs_labels and (len(labels) != 1 or not found[0].says_which_way):
            raise _question(table, "label", labels, _HOW_TO_NAME_LABELS)
    if prompt in (*labels, id_, category):  # As ids, the prompts would reach the store.
        raise ColumnQuestion(f"The column {quoted(prompt)} holds the prompts, so it cannot be used for anything else.")
    return table, replace(stated, prompt=prompt, labels=tuple(dict.fromkeys(labels)), id=id_, category=category)


def _stated(table: Table, name: str | None) -> str | None:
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
    raise ColumnQuestion(f"{problem} {quoted(name)}. It has {first_few(found or table.columns, 10)}.")


def _one_cell(values: Sequence[Any]) -> str:
    different = list({cell_text(value): value for value in values if value is not None}.values())
    return cell_text(different) if different else ""


def _first_of_each(contents: Mapping[str, Sequence[object]], order: Sequence[str]) -> list[str]:
    """Returns the titles in this order, without any column that only repeats an earlier one of `contents`."""
    different = {tuple(cells): title for title, cells in reversed(list(contents.items()))}
    return [title for title in order if title in different.values()]


def _question(table: Table, role: str, titles: Sequence[str], how: str = "") -> ColumnQuestion:
    problem = f"More than one column could be the {role}" if len(titles) > 1 else f"No column is known to be the {role}"
    shown = with_samples(table, titles or [title for title in table.columns if not table.is_blank(title)])
    return ColumnQuestion(f"{problem}: {shown}. Name it with --table-{role}{how}.")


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
