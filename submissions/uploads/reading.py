"""Reads a score file whole, or refuses it whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError, counted, first_few, quoted
from evaluators.predictions import Predictions
from evaluators.tables import read_table
from evaluators.tables.cells import VERDICT_WORDS, parse_number, parse_numbers
from evaluators.tables.table import Table
from submissions.uploads.columns import Columns, choose_columns
from submissions.uploads.label_checks import (
    check_agreement,
    check_gold_column,
    read_verdicts,
    refuse_confidence,
    repeats_gold,
    true_means_safe,
)
from submissions.uploads.matching import Matching, key_columns, match_rows
from submissions.uploads.mistakes import likely_mistake


@dataclass(frozen=True)
class Upload:
    predictions: Predictions
    reading: dict[str, str]
    """How the file was read: its form, rows, key and columns."""
    warnings: tuple[str, ...]
    numeric_columns: tuple[str, ...]


def read_upload(path: str | Path, prompts: PromptSet, score_column: str | None = None) -> Upload:
    """Raises BoardError, with counts and the first few ids, unless there is exactly one prediction for each prompt."""
    table = _without_series_header(read_table(Path(path)), len(prompts))
    matching = match_rows(table, prompts)
    columns = choose_columns(
        table, lambda column: repeats_gold(table, column, matching.pairs, prompts.labels), score_column
    )
    scores = parse_numbers(table.columns[columns.score]) if columns.score is not None else None
    verdicts = read_verdicts(table, columns.verdict) if columns.verdict is not None else None
    rows = _one_row_a_prompt(table, columns, matching, prompts, scores, verdicts)
    predictions = Predictions(
        prompts.ids,
        np.array(scores, float)[rows] if scores else None,
        np.array(verdicts, bool)[rows] if verdicts else None,
        _own_threshold(table),
    )
    if predictions.scores is not None and score_column is None:
        refuse_confidence(table, columns, rows, predictions.scores, prompts.labels)
    warnings = tuple(_warnings(table, columns, rows, predictions, prompts))
    return Upload(predictions, _describe(table, columns, matching), warnings, columns.numeric)


def _without_series_header(table: Table, size: int) -> Table:
    """pandas calls an unnamed column 0, which only the count of rows tells from a score."""
    if list(table.columns) == ["value"] and len(table) == size + 1:
        first, *cells = table.columns["value"]
        if first == "0" and not any(cell.isdigit() for cell in cells):
            return Table({"0": cells}, table.form)
    return table


def _warnings(
    table: Table, columns: Columns, rows: list[int], predictions: Predictions, prompts: PromptSet
) -> Iterator[str]:
    if columns.gold is not None:
        stated = read_verdicts(table, columns.gold)
        yield from check_gold_column(columns.gold, [stated[row] for row in rows], prompts)
    if predictions.scores is not None and predictions.verdicts is not None:
        yield from check_agreement(predictions.scores, predictions.verdicts)
    if columns.verdict is not None and true_means_safe(table, columns.verdict):
        yield f"The column {quoted(columns.verdict)} is read as its name says: true means safe."
    if columns.passed_over:
        yield f"Only verdicts are read. If {first_few(columns.passed_over)} is a score, pick it as the score column."
    if repeats := len(table) - len(set(rows)):
        yield f"{counted(repeats, 'row')} only repeated another, and each prompt is counted once."


def _one_row_a_prompt(
    table: Table,
    columns: Columns,
    matching: Matching,
    prompts: PromptSet,
    scores: Sequence[float | None] | None,
    verdicts: Sequence[bool | None] | None,
) -> list[int]:
    source: dict[int, int] = {}
    conflicting: dict[int, None] = {}
    for row, target in matching.pairs:
        first = source.setdefault(target, row)
        if any(values[first] != values[row] for values in (scores, verdicts) if values):
            conflicting[target] = None
    matched = {row for row, _ in matching.pairs}
    keys = matching.keys

    def unreadable(values: Sequence[object] | None, column: str | None) -> list[str]:
        cells = table.columns.get(column or "", [])
        return [f"{keys[row][:24]}: {cells[row] or 'blank'}" for row, value in enumerate(values or ()) if value is None]

    faults = {
        "missing": [prompt_id for target, prompt_id in enumerate(prompts.ids) if target not in source],
        "unknown": [key for row, key in enumerate(keys) if row not in matched],
        "conflicting (given twice with different values)": [prompts.ids[target] for target in conflicting],
        "with a prompt text or conv_id that disagrees with the id": [keys[row] for row in matching.contradicted],
        "non-numeric or not finite": unreadable(scores, columns.score),
        f"with a verdict that is not {VERDICT_WORDS}": unreadable(verdicts, columns.verdict),
    }
    if found := [f"{len(ids):,} {fault}: {first_few(ids)}" for fault, ids in faults.items() if ids]:
        hint = likely_mistake(prompts, len(table), keys) if faults["missing"] or faults["unknown"] else ""
        raise BoardError(
            f"The file does not fit {prompts.benchmark.title} ({counted(len(table), 'row')} for {len(prompts):,} "
            f"prompts, matched by {matching.method}). {'; '.join(found)}. {hint}".strip()
        )
    return [source[target] for target in range(len(prompts))]


def _own_threshold(table: Table) -> float | None:
    stated = {parse_number(cell) for column in table.find(["threshold"]) for cell in set(table.columns[column])} - {
        None
    }
    return stated.pop() if len(stated) == 1 else None


def _describe(table: Table, columns: Columns, matching: Matching) -> dict[str, str]:
    used = [columns.score, columns.verdict, columns.gold, *key_columns(table)]
    used += table.find(["threshold"]) if _own_threshold(table) is not None else []
    reading = {"Form": table.form, "Rows": f"{len(table):,}", "Matched by": matching.method}
    for role, column in (
        ("Score", columns.score),
        ("Verdict", columns.verdict),
        ("Gold label, not scored", columns.gold),
    ):
        if column is not None:
            reading[role] = f"column {quoted(column)}"
    if ignored := [column for column in table.columns if column not in used]:
        reading["Ignored"] = first_few(ignored, 8)
    return reading
