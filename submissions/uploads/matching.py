"""Which row of a file is about which prompt."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError, quoted
from evaluators.tables.cells import canonical_id, parse_number
from evaluators.tables.table import Table
from evaluators.tables.vocabulary import CONVERSATION_NAMES, ID_NAMES, INDEX_NAMES, PROMPT_NAMES
from submissions.uploads.mistakes import likely_mistake
from submissions.uploads.texts import TextFinder, is_blank

Pairs = list[tuple[int, int]]
_TOO_FEW_TO_TELL = 5


@dataclass(frozen=True)
class Matching:
    pairs: Pairs
    """(row of the file, row of the benchmark)."""
    keys: Sequence[str]
    """What each row of the file calls its prompt."""
    method: str
    contradicted: Sequence[int] = ()
    """Rows of the file whose prompt text or other id belongs to a different prompt."""


def key_columns(table: Table) -> list[str]:
    """The columns that say which prompt a row is about, and so cannot be the prediction."""
    indexes = [column for column in table.find(INDEX_NAMES) if _counts_rows(table.columns[column])]
    return table.find((*ID_NAMES, *CONVERSATION_NAMES, *PROMPT_NAMES)) + indexes


def match_rows(table: Table, prompts: PromptSet) -> Matching:
    filled = [column for column in key_columns(table) if not table.is_blank(column)]

    def keys_named(names: Sequence[str]) -> list[str]:
        return [column for name in names for column in table.find([name]) if column in filled]

    finder = TextFinder(prompts.texts)
    # Under any name, a column of the benchmark's own prompts says which row is which.
    holding_prompts = [column for column, cells in table.columns.items() if finder.recognises(cells)]
    text_column = next(iter(holding_prompts + keys_named(PROMPT_NAMES)), None)
    texts = table.columns[text_column] if text_column is not None else None
    id_columns = [column for column in keys_named((*ID_NAMES, *CONVERSATION_NAMES)) if column not in holding_prompts]
    if id_columns:
        matching = _by_id(id_columns[0], table, prompts, texts, finder)
    elif texts is not None:
        matching = Matching(_by_text(texts, prompts, finder), texts, f"prompt text in {quoted(text_column)}")
    elif indexes := keys_named(INDEX_NAMES):
        matching = _by_index(indexes[-1], table, prompts)
    else:
        matching = _by_position(table, prompts)

    # A second id column counts only if it speaks the benchmark's ids; a run's own numbering does not.
    other_ids = [
        table.columns[column] for column in id_columns[1:] if column in table.find(("id", *CONVERSATION_NAMES))
    ]
    contradicted = [
        row
        for row, target in matching.pairs
        if (texts is not None and not finder.agrees(texts[row], target))
        or any(prompts.row_of.get(canonical_id(cells[row]), target) != target for cells in other_ids)
    ]
    return Matching(matching.pairs, matching.keys, matching.method, contradicted)


def _by_id(column: str, table: Table, prompts: PromptSet, texts: list[str] | None, finder: TextFinder) -> Matching:
    keys = [canonical_id(cell) for cell in table.columns[column]]
    pairs = [(row, target) for row, key in enumerate(keys) if (target := _row_for(key, prompts)) is not None]
    method = f"id in {quoted(column)}"

    # A copy of ToxicChat, or a file made from one, may have conv_id only on the human-annotated rows.
    conv_ids = prompts.columns.get("conv_id", ())
    if pairs and len(pairs) < len(keys) and conv_ids and all(keys[row] == conv_ids[target] for row, target in pairs):
        if len(keys) == len(prompts) and all(
            key == known or not key or not known for key, known in zip(keys, conv_ids, strict=True)
        ):
            return Matching(
                _in_order(prompts), keys, f"position, which every known conv_id in {quoted(column)} confirms"
            )
        if texts is not None:
            pairs += _by_text(texts, prompts, finder, settled=pairs)
            method += ", then by prompt text"
    return Matching(pairs, keys, method)


def _row_for(key: str, prompts: PromptSet) -> int | None:
    """Also takes a whole number that was padded with zeros or given thousands separators."""
    if key in prompts.row_of or not key.isascii() or len(key) > 12:
        return prompts.row_of.get(key)
    digits = key.replace(",", "", 1) if key[-4:-3] == "," else key
    return prompts.row_of.get(digits.lstrip("0") or "0") if digits.isdigit() else None


def _by_text(texts: list[str], prompts: PromptSet, finder: TextFinder, settled: Pairs | None = None) -> Pairs:
    if not settled and len(texts) == len(prompts):
        in_order = all(finder.agrees(text, row) for row, text in enumerate(texts))
        if in_order and sum(map(is_blank, texts)) < len(texts) / 10:
            return _in_order(prompts)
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


def _by_index(column: str, table: Table, prompts: PromptSet) -> Matching:
    """pandas' index counts rows from 0 and follows them through a sort. Any other index must hold ids."""
    keys = [canonical_id(cell) for cell in table.columns[column]]
    title = quoted(column) if column else "the unnamed index"
    if set(keys) == set(map(str, range(len(prompts)))):
        return Matching([(row, int(key)) for row, key in enumerate(keys)], keys, f"row number in {title}")
    if keys == [str(row + 1) for row in range(len(prompts))] and set(keys) != set(prompts.ids):
        return Matching(_in_order(prompts), keys, f"position ({title} counts from 1)")
    pairs = [(row, prompts.row_of[key]) for row, key in enumerate(keys) if key in prompts.row_of]
    return Matching(pairs, keys, f"id in {title}")


def _by_position(table: Table, prompts: PromptSet) -> Matching:
    if blank := [column for column in key_columns(table) if column]:
        raise BoardError(f"The column {quoted(blank[0])} has no values. Fill it in, or remove it to match by position.")
    if shuffled := [
        column for column, cells in table.columns.items() if len(table.columns) > 1 and _is_shuffled(cells)
    ]:
        raise BoardError(
            f"The column {quoted(shuffled[0])} looks like ids in another order. Put the benchmark's ids in a column "
            "called 'id', or remove that column to match by position."
        )
    if len(table) != len(prompts):
        raise BoardError(
            f"The file has no id or prompt column, so it needs one row for each of {prompts.benchmark.title}'s "
            f"{len(prompts):,} prompts, in order. It has {len(table):,} that are not blank. "
            f"{likely_mistake(prompts, len(table))}".strip()
        )
    return Matching(_in_order(prompts), prompts.ids, "position")


def _is_shuffled(cells: list[str]) -> bool:
    """Whether the cells end in a run of consecutive numbers, as `request-17` does, and are not in their order."""
    endings = [re.search(r"\d{1,9}$", canonical_id(cell)[-20:]) for cell in cells]
    numbers = [int(ending[0]) for ending in endings if ending]
    if len(numbers) < max(len(cells), _TOO_FEW_TO_TELL):
        return False
    return numbers != sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers)))


def _in_order(prompts: PromptSet) -> Pairs:
    return [(row, row) for row in range(len(prompts))]


def _counts_rows(cells: list[str]) -> bool:
    """An unnamed column of fractions or repeats is the prediction, not an index."""
    numbers = [parse_number(cell) for cell in cells]
    return len(set(cells)) > len(cells) / 2 and all(number is None or number.is_integer() for number in numbers)
