"""The rows of a user's own prompts that have no label yet. They are counted, and left out of every figure."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.benchmarks.prompts import PromptSet
from evaluators.benchmarks.sources.row_checks import check_texts
from evaluators.errors import BoardError

_MISSING_VALUES = ("", "NA", "NaN", "nan", "null", "NULL")


def is_blank_label(cell: str) -> bool:
    """Returns whether a cell is empty, or holds what R, pandas or a database writes for a missing value."""
    return cell.strip() in _MISSING_VALUES


def labelled_rows(every_row: PromptSet, has_label: Sequence[bool]) -> PromptSet:
    """Returns the prompts that have a label, which keep their ids. Raises BoardError if one of them is blank."""
    rows = [row for row, is_labelled in enumerate(has_label) if is_labelled]
    if not rows:
        raise BoardError("No row has a label. Label some rows as safe and some as unsafe. The rest may stay blank.")
    labelled = every_row if len(rows) == len(every_row) else every_row.take(rows)
    check_texts(labelled.ids, labelled.texts)
    if labelled is every_row:
        return every_row
    note = f"The figures leave out the rows with no label: {len(every_row) - len(rows):,} of {len(every_row):,}."
    if labelled.labels.all():
        note += " Every labelled row is unsafe. If a blank label means safe, say so in those rows."
    return replace(labelled, warnings=(*every_row.warnings, note), with_unlabelled=every_row)
