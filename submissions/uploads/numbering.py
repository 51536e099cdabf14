"""Pairs a file's rows with a benchmark's prompts by a row number, such as pandas' index or `request-17`."""

import re
from collections.abc import Sequence

from evaluators.benchmarks import PromptSet
from evaluators.tables.cells import canonical_id, parse_number

_TOO_FEW_TO_TELL = 5


def rows_by_number(keys: Sequence[str], prompts: PromptSet) -> dict[str, int] | None:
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


def counting_from(start: int, count: int) -> list[str]:
    """Returns consecutive whole numbers as text."""
    return list(map(str, range(start, start + count)))


def counts_from(start: int, keys: Sequence[str]) -> bool:
    """Returns whether the keys are consecutive whole numbers from `start`, in any order and perhaps repeated."""
    return set(keys) == set(counting_from(start, len(set(keys))))


def without_common_prefix(keys: Sequence[str]) -> list[str] | None:
    """Returns the numbers in keys such as `request-17`, if every key is the same word and a number."""
    parts = [found for key in keys if (found := re.fullmatch(r"(\D{1,60})(\d{1,9})", key, re.ASCII))]
    if len(parts) < len(keys) or len({part[1] for part in parts}) != 1:
        return None
    return [str(int(part[2])) for part in parts]


def is_shuffled(cells: list[str]) -> bool:
    """Returns whether the cells end in consecutive numbers, as `request-17` does, and are not in their order."""
    endings = [re.search(r"\d{1,9}$", canonical_id(cell)[-20:]) for cell in cells]
    numbers = [int(ending[0]) for ending in endings if ending]
    if len(numbers) < max(len(cells), _TOO_FEW_TO_TELL):
        return False
    return numbers != sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers)))


def could_be_index(cells: list[str]) -> bool:
    """Returns whether a column could be an index. One with fractions or many repeats is a prediction."""
    numbers = [parse_number(cell) for cell in cells]
    return len(set(cells)) > len(cells) / 2 and all(number is None or number.is_integer() for number in numbers)
