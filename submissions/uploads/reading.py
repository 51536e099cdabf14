"""Reads a score file whole, or refuses it whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evaluators.arrays import Integers
from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError, counted, first_few, quoted
from evaluators.predictions import Predictions
from evaluators.tables import read_table
from evaluators.tables.cells import VERDICT_WORDS, parse_number, parse_numbers, parse_verdict
from evaluators.tables.table import Table, name_of
from evaluators.tables.vocabulary import SAFE_VERDICT_NAMES
from submissions.uploads.columns import Columns, choose_columns
from submissions.uploads.label_checks import review_labels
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
    table = read_table(Path(path))
    columns = choose_columns(table, score_column)
    matching = match_rows(table, prompts)
    scores = parse_numbers(table.columns[columns.score]) if columns.score is not None else None
    verdicts = [parse_verdict(cell) for cell in table.columns[columns.verdict]] if columns.verdict is not None else None
    rows = _one_row_a_prompt(table, columns, matching, prompts, scores, verdicts)

    warnings = []
    aligned_verdicts = np.array(verdicts, bool)[rows] if verdicts else None
    if aligned_verdicts is not None and _true_means_safe(table, columns.verdict or ""):
        aligned_verdicts = ~aligned_verdicts
        warnings.append(f"The column {quoted(columns.verdict)} is read as its name says: true means safe.")
    predictions = Predictions(
        prompts.ids, np.array(scores, float)[rows] if scores else None, aligned_verdicts, _own_threshold(table)
    )
    gold = [table.columns[columns.gold][row] for row in rows] if columns.gold is not None else None
    predictions, columns, notes = review_labels(predictions, columns, gold, prompts, confirmed=score_column is not None)
    warnings += notes
    if repeats := len(table) - len(set(rows.tolist())):
        warnings.append(f"{counted(repeats, 'row')} only repeated another, and each prompt is counted once.")
    return Upload(predictions, _describe(table, columns, matching), tuple(warnings), columns.numeric)


def _one_row_a_prompt(
    table: Table,
    columns: Columns,
    matching: Matching,
    prompts: PromptSet,
    scores: Sequence[float | None] | None,
    verdicts: Sequence[bool | None] | None,
) -> Integers:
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
    return np.array([source[target] for target in range(len(prompts))])


def _true_means_safe(table: Table, column: str) -> bool:
    spelled_out = any(cell.strip().lower() in ("safe", "unsafe") for cell in table.columns[column])
    return name_of(column) in SAFE_VERDICT_NAMES and not spelled_out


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
