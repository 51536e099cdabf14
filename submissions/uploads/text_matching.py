"""Pairs a file's rows with a benchmark's prompts by their text, or by its hash."""

from collections import defaultdict
from itertools import cycle, product

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.prompts import text_hash
from submissions.uploads.texts import TextFinder

Pairs = list[tuple[int, int]]
_TELLING_SHARE = 0.9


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
