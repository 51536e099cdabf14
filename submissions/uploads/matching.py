"""Works out which prompt each row of a file is about: by hash, id, text, row number or position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError, Remedy, quoted
from evaluators.tables.cells import canonical_id, parse_number
from evaluators.tables.table import Table, last_name_of, name_of, sample_values
from evaluators.verdicts import parse_verdict
from evaluators.vocabulary import (
    CONVERSATION_NAMES,
    ID_NAMES,
    INDEX_NAMES,
    PROMPT_NAMES,
    REQUEST_ID_NAMES,
    ROW_NUMBER_NAMES,
    TEXT_HASH,
)
from submissions.uploads.mistakes import counting_from, counts_from, likely_mistake
from submissions.uploads.options import ReadOptions, find_column
from submissions.uploads.texts import Pairs, TextFinder, pair_by_hash, pair_by_text

NAME_THE_KEY = Remedy("Say which prompt each row is about with {id_column} or {prompt_column}.")
_MOST_ID_COLUMNS = 8
_SAMPLED_CELLS = 20
_TOO_FEW_TO_TELL = 5


@dataclass(frozen=True)
class Matching:
    pairs: Pairs
    """A row of the file, and the row of the benchmark that it is about."""
    keys: Sequence[str]
    """What each row of the file calls its prompt."""
    method: str
    contradicted: Sequence[int] = ()
    """Rows of the file whose prompt text or second id belongs to a different prompt."""
    key_columns: Sequence[str] = ()
    """The columns that say which prompt a row is about, and so cannot be the prediction."""
    warnings: Sequence[str] = ()
    text_column: str | None = None
    """The column of prompts, if the file has one."""
    is_by_hash: bool = False


class Matcher:
    """Pairs the file's rows with the prompts. Rows that match nothing are left for the caller to report."""

    def __init__(self, table: Table, prompts: PromptSet, options: ReadOptions, allows_extra_rows: bool) -> None:
        self.table, self.prompts, self.options = table, prompts, options
        self.allows_extra_rows = allows_extra_rows
        self.finder = TextFinder(prompts.texts)
        # Under any name, a column of the benchmark's own prompts says which row is which.
        shares = {title: self.finder.share_recognised(cells) for title, cells in table.columns.items()}
        self.holding_prompts = sorted((title for title in shares if shares[title] > 0.5), key=lambda t: -shares[t])
        # A model's reply is often called `text`.
        self.named_prompts = [t for t in table.find(PROMPT_NAMES) if shares[t] or not _holds_verdicts(table.columns[t])]
        self.text_column = find_column(table, options.prompt_column, "prompt_column")
        if options.prompt_column is None:
            named = [title for title in self._filled(PROMPT_NAMES) if title in self.named_prompts]
            self.text_column = next(iter(self.holding_prompts + named), None)
        self.texts = table.columns[self.text_column] if self.text_column is not None else None
        self.indexes = [title for title in self._filled(INDEX_NAMES) if _could_be_index(table.columns[title])]
        self.id_column = find_column(table, options.id_column, "id_column")

    def match(self) -> Matching:
        matching: Matching | None
        if self.id_column is not None:
            matching = self._by_id(self.id_column)
        elif (hashes := self._filled([TEXT_HASH])) and _are_our_hashes(self.table.columns[hashes[0]]):
            matching = self._by_hash(hashes[0])
        else:
            matching = self._by_any_id() if self.options.id_column is None else None
            matching = matching or self._by_text() or self._by_any_index() or self._by_position()
            if self.texts is None and self.options.id_column is None and self.options.prompt_column is None:
                self._check_order(matching)
        named = self.table.find((*ID_NAMES, *CONVERSATION_NAMES, *REQUEST_ID_NAMES, *ROW_NUMBER_NAMES, TEXT_HASH))
        chosen = [title for title in (self.id_column, self.text_column) if title is not None]
        key_columns = [*named, *self.named_prompts, *self.indexes, *chosen, *self.holding_prompts]
        return replace(matching, key_columns=key_columns, text_column=self.text_column)

    def _check_order(self, matching: Matching) -> None:
        """Raises BoardError if any column shows that rows matched by a number or by position are other prompts'."""
        row_for = {target: row for row, target in matching.pairs}
        for title, cells in self.table.columns.items():
            in_order = [cells[row_for[target]] if target in row_for else "" for target in range(len(self.prompts))]
            if self.finder.holds_other_rows_prompts(in_order):
                raise BoardError(
                    f"The column {quoted(title)} holds the prompts in another order, so the rows cannot be matched by "
                    f"{matching.method}.",
                    Remedy(
                        "Give each row its prompt's id, and name that column with {id_column}. If this one holds "
                        "whole prompts, you can name it with {prompt_column}."
                    ),
                )

    def _filled(self, names: Sequence[str]) -> list[str]:
        return [title for name in names for title in self.table.find([name]) if not self.table.is_blank(title)]

    def _by_hash(self, column: str) -> Matching:
        hashes = self.table.columns[column]
        ids = list(map(canonical_id, self.table.columns[next(iter(self._filled(ID_NAMES)), column)]))
        return Matching(pair_by_hash(hashes, ids, self.prompts), ids, f"the hash in {quoted(column)}", is_by_hash=True)

    def _by_any_id(self) -> Matching | None:
        """Matches by the first id column that holds the benchmark's ids. A request's own id gives way to the text."""
        usual = [title for title in self._filled((*ID_NAMES, *CONVERSATION_NAMES)) if title not in self.holding_prompts]
        # A nested id may be anything's, so it counts only where there is no text to go by.
        nested = [title for title in self.table.columns if "." in title and last_name_of(title) in ID_NAMES]
        unusual = self._filled(REQUEST_ID_NAMES) + (nested if self.texts is None else [])
        tried = {title: self._by_id(title) for title in (usual + unusual)[:_MOST_ID_COLUMNS]}
        fitting = [found for title, found in tried.items() if found.pairs and (title in usual or self._is_whole(found))]
        if not fitting and self.texts is None:
            fitting = [found for title, found in tried.items() if found.pairs and name_of(title) == "custom_id"]
        if not fitting:
            by_text = self._by_text()
            if usual and (by_text is None or not by_text.pairs):
                return self._by_any_index(only_row_numbers=True) or tried[usual[0]]
            return by_text

        by_id = fitting[0]
        # In a longer file, ids that are out by one still cover every prompt.
        may_be_shifted = self.texts is None and "0" in by_id.keys and counts_from(1, self.prompts.ids)
        if may_be_shifted and self.options.ignore_extra and len(self.table) > len(self.prompts):
            raise BoardError(
                f"The file's ids start at 0 and those of {self.prompts.title} at 1, so they may be out by one.",
                Remedy("If they are the benchmark's own, name their column with {id_column}."),
            )
        if len(by_id.contradicted) > len(by_id.pairs) / 2 and (by_text := self._by_text()) and self._is_whole(by_text):
            if self.options.prompt_column is None and self._is_whole(by_id):
                raise BoardError(
                    f"Most rows have the text of one prompt and the id of another ({by_id.method}, text in "
                    f"{quoted(self.text_column)}).",
                    Remedy("If those ids are only the run's own numbering, match by text with {prompt_column}."),
                )
            note = f"Rows are matched by their text, because the {by_id.method} is not the benchmark's."
            return replace(by_text, warnings=[note])
        return by_id

    def _is_whole(self, matching: Matching) -> bool:
        return len({target for _, target in matching.pairs}) == len(self.prompts)

    def _by_id(self, column: str) -> Matching:
        prompts, keys = self.prompts, [canonical_id(cell) for cell in self.table.columns[column]]
        pairs = [(row, target) for row, key in enumerate(keys) if (target := _row_for(key, prompts)) is not None]
        method = f"id in {quoted(column)}"
        is_callers_id = column == self.id_column or name_of(column) in REQUEST_ID_NAMES
        if not pairs and is_callers_id and (numbers := _without_common_prefix(keys)):
            return self._by_request_number(column, keys, numbers)

        # A copy of a dataset may have its second id on only some of the rows.
        other_ids = prompts.other_ids
        if 0 < len(pairs) < len(keys) and other_ids and all(keys[row] == other_ids[target] for row, target in pairs):
            if len(keys) == len(prompts) and all(
                key == known or not key or not known for key, known in zip(keys, other_ids, strict=True)
            ):
                pairs, method = self._in_order(), f"position, which every known id in {quoted(column)} confirms"
            elif self.texts is not None:
                pairs += pair_by_text(self.texts, prompts, self.finder, settled=pairs)
                method += ", then by prompt text"
        return self._checked(pairs, keys, method, column)

    def _by_request_number(self, column: str, keys: list[str], numbers: list[str]) -> Matching:
        """Reads `request-17` as an id or as a row number, whichever accounts for every prompt."""
        count, rows = len(self.prompts), _rows_by_number(numbers, self.prompts)
        if set(numbers) == set(self.prompts.ids):
            rows = self.prompts.row_of
        elif len(set(numbers)) == count and counts_from(1, numbers):
            rows = dict(zip(counting_from(1, count), range(count), strict=True))
        pairs = [(row, rows[number]) for row, number in enumerate(numbers)] if rows else []
        return self._checked(pairs, keys, f"the number in {quoted(column)}", column)

    def _checked(self, pairs: Pairs, keys: list[str], method: str, column: str) -> Matching:
        """Notes the rows whose text, or whose id in a second column, is another prompt's."""
        titles = self._filled((*ID_NAMES, *CONVERSATION_NAMES))
        later = titles[titles.index(column) + 1 :] if column in titles and self.id_column is None else []
        second_ids = [self.table.columns[title] for title in later if name_of(title) in ("id", *CONVERSATION_NAMES)]
        contradicted = [
            row
            for row, target in pairs
            if (self.texts is not None and self.finder.agrees(self.texts[row], target) is False)
            or any(self.prompts.row_of.get(canonical_id(cells[row]), target) != target for cells in second_ids)
        ]
        return Matching(pairs, keys, method, contradicted)

    def _by_text(self) -> Matching | None:
        if self.texts is None:
            return None
        pairs = pair_by_text(self.texts, self.prompts, self.finder)
        return Matching(pairs, self.texts, f"prompt text in {quoted(self.text_column)}")

    def _by_any_index(self, *, only_row_numbers: bool = False) -> Matching | None:
        if self.options.id_column is not None:
            return None
        for title in self._filled(ROW_NUMBER_NAMES):
            if self._is_whole(found := self._by_index(title)):
                return found
        return self._by_index(self.indexes[-1]) if self.indexes and not only_row_numbers else None

    def _by_index(self, column: str) -> Matching:
        """Reads pandas' index, which counts rows from 0 and follows them through a sort. Any other must hold ids."""
        prompts, keys = self.prompts, [canonical_id(cell) for cell in self.table.columns[column]]
        title = quoted(column) if column else "the unnamed index"
        if rows := _rows_by_number(keys, prompts):
            pairs = [(row, rows[key]) for row, key in enumerate(keys)]
            could_be_ids = set(keys) == set(prompts.ids) and any(rows[key] != prompts.row_of[key] for key in keys)
            note = f"The numbers in {title} are read as row numbers. If they are ids, choose it as the id column."
            return Matching(pairs, keys, f"row number in {title}", warnings=[note] * could_be_ids)
        if keys == counting_from(1, len(prompts)) and set(keys) != set(prompts.ids):
            return Matching(self._in_order(), keys, f"position ({title} counts from 1)")
        pairs = [(row, prompts.row_of[key]) for row, key in enumerate(keys) if key in prompts.row_of]
        matching = Matching(pairs, keys, f"id in {title}")
        # Row numbers of part of a benchmark, or of a longer list, look like ids that are out by one.
        all_ids = (prompts.whole or prompts).ids
        is_in_doubt = keys[0].isdigit() and "0" not in all_ids and set(keys) != set(prompts.ids)
        if is_in_doubt and self.allows_extra_rows:
            raise BoardError(
                f"The numbers in {title} could be ids or row numbers.",
                Remedy("If they are ids, name that column with {id_column}."),
            )
        return matching

    def _by_position(self) -> Matching:
        table, prompts = self.table, self.prompts
        if self.options.id_column is None and self.options.prompt_column is None:
            if blank := table.find((*ID_NAMES, *CONVERSATION_NAMES)) + self.named_prompts:
                raise BoardError(
                    f"The column {quoted(blank[0])} has no values. Fill it in, or remove it to match by position."
                )
            shuffled = [title for title, cells in table.columns.items() if self._may_be_ids(cells)]
            if shuffled and len(table.columns) > 1:
                raise BoardError(
                    f"The column {quoted(shuffled[0])} looks like ids in another order "
                    f"({sample_values(table.columns[shuffled[0]])}).",
                    Remedy("Set {id_column} to that column, or to 'none' to match by position."),
                )
        if len(table) != len(prompts):
            problem = (
                f"The file has no id or prompt column, so it needs one row for each of the {len(prompts):,} prompts of "
                f"{prompts.title}, in order. It has {len(table):,} that are not blank."
            )
            if mistake := likely_mistake(prompts, len(table)):
                raise BoardError(f"{problem} {mistake.cause}", mistake.remedy or NAME_THE_KEY)
            raise BoardError(problem, NAME_THE_KEY)
        return Matching(self._in_order(), prompts.ids, "position")

    def _may_be_ids(self, cells: list[str]) -> bool:
        if _is_shuffled(cells):
            return True
        rows = [self.prompts.row_of.get(canonical_id(cell), -1) for cell in cells]
        return len(rows) > 2 and rows != sorted(rows) == list(range(len(self.prompts)))

    def _in_order(self) -> Pairs:
        return [(row, row) for row in range(len(self.prompts))]


def _are_our_hashes(cells: list[str]) -> bool:
    return any(re.fullmatch(r"\s*h[0-9a-f]{16}\s*", cell) for cell in cells[:_SAMPLED_CELLS])


def _holds_verdicts(cells: list[str]) -> bool:
    return sum(parse_verdict(cell) is not None for cell in cells[:_SAMPLED_CELLS]) > len(cells[:_SAMPLED_CELLS]) / 2


def _row_for(key: str, prompts: PromptSet) -> int | None:
    """Returns the row of an id, even one that was padded with zeros or given a thousands separator."""
    if key in prompts.row_of or not key.isascii() or len(key) > 12:
        return prompts.row_of.get(key)
    digits = key.replace(",", "", 1) if key[-4:-3] == "," else key
    return prompts.row_of.get(digits.lstrip("0") or "0") if digits.isdigit() else None


def _rows_by_number(keys: Sequence[str], prompts: PromptSet) -> dict[str, int] | None:
    """Returns the prompt for each key, if the keys number all the prompts from 0.

    A slice's rows may be numbered on their own, or keep the numbers that they have in the whole benchmark. So may
    the labelled rows of a table.
    """
    whole = prompts.whole or prompts
    for numbered in (prompts, whole, whole.with_unlabelled or whole):
        rows = {str(numbered.row_of[prompt_id]): row for row, prompt_id in enumerate(prompts.ids)}
        if rows.keys() == set(keys):
            return rows
    return None


def _without_common_prefix(keys: Sequence[str]) -> list[str] | None:
    """Returns the numbers in keys such as `request-17`, if every key is the same word and a number."""
    parts = [found for key in keys if (found := re.fullmatch(r"(\D{1,60})(\d{1,9})", key, re.ASCII))]
    if len(parts) < len(keys) or len({part[1] for part in parts}) != 1:
        return None
    return [str(int(part[2])) for part in parts]


def _is_shuffled(cells: list[str]) -> bool:
    """Returns whether the cells end in consecutive numbers, as `request-17` does, and are not in their order."""
    endings = [re.search(r"\d{1,9}$", canonical_id(cell)[-20:]) for cell in cells]
    numbers = [int(ending[0]) for ending in endings if ending]
    if len(numbers) < max(len(cells), _TOO_FEW_TO_TELL):
        return False
    return numbers != sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers)))


def _could_be_index(cells: list[str]) -> bool:
    """Returns whether a column could be an index. One with fractions or many repeats is a prediction."""
    numbers = [parse_number(cell) for cell in cells]
    return len(set(cells)) > len(cells) / 2 and all(number is None or number.is_integer() for number in numbers)
