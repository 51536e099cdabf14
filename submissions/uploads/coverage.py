"""Checks that a file has exactly one readable prediction for each prompt, and finds the row that holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evaluators.benchmarks import PromptSet
from evaluators.errors import counted, first_few
from evaluators.tables.table import Table
from submissions.uploads.matching import Matching
from submissions.uploads.mistakes import Mistake, counted_from_wrong_number, likely_mistake
from submissions.uploads.options import UploadError

_FAILED = "marked as failed, or with a stand-in for a score"
_MOST_FAILURES = 20


@dataclass(frozen=True)
class ParsedColumn:
    """A column's cells and what each was read as, which is None where a cell could not be read."""

    cells: Sequence[str]
    values: Sequence[object]
    fault: str
    """How a refusal describes the cells that could not be read."""
    remedy: Mistake = Mistake()  # noqa: RUF009  A named tuple cannot be changed.


def row_for_each_prompt(
    table: Table,
    matching: Matching,
    matched_to: PromptSet,
    prompts: PromptSet,
    columns: Sequence[ParsedColumn],
    failed: Mapping[int, str],
    *,
    ignore_extra: bool,
) -> tuple[list[int], list[str]]:
    """Returns the file's row for each prompt, and warnings. Raises UploadError with every fault that it finds.

    `matched_to` is what the rows were matched with: `prompts`, or the whole benchmark that they are a slice of.
    `failed` has what says so for each row whose request failed.
    """
    keys, wanted = matching.keys, set(prompts.ids)
    pairs = [(row, matched_to.ids[target]) for row, target in matching.pairs if matched_to.ids[target] in wanted]
    row_of: dict[str, int] = {}
    conflicting: dict[str, None] = {}
    for row, prompt_id in pairs:
        first = row_of.setdefault(prompt_id, row)
        if any(column.values[first] != column.values[row] for column in columns):
            conflicting[prompt_id] = None

    matched, used = {row for row, _ in matching.pairs}, dict.fromkeys(row for row, _ in pairs)
    unknown = [key for row, key in enumerate(keys) if row not in matched]
    missing = [prompt_id for prompt_id in prompts.ids if prompt_id not in row_of]
    may_ignore = ignore_extra and not counted_from_wrong_number(prompts.whole or prompts, keys)
    faults = {
        "missing": missing,
        "unknown": [] if may_ignore else unknown,
        "conflicting (given twice with different values)": list(conflicting),
        "with a prompt text or second id that disagrees with the id": [keys[row] for row in matching.contradicted],
    }
    faults[_FAILED] = [f"{keys[row][:24]}: {failed[row]}" for row in used if row in failed]
    for column in columns:
        unread = [row for row in used if column.values[row] is None and row not in failed]
        faults[column.fault] = [f"{keys[row][:24]}: {column.cells[row] or 'blank'}" for row in unread]

    if found := [
        f"{len(ids):,} {fault}: {first_few(ids, _MOST_FAILURES if fault == _FAILED else 5)}"
        for fault, ids in faults.items()
        if ids
    ]:
        mistake = next((column.remedy for column in columns if faults[column.fault]), Mistake())
        if faults[_FAILED]:
            mistake = Mistake(
                "A failure is no verdict, so score those prompts again. If the mark means something else, remove it."
            )
        if missing or faults["unknown"]:
            mistake = _why_rows_differ(table, matching, matched_to, is_complete=not missing)
        raise UploadError(
            f"The file does not fit {prompts.title} ({counted(len(table), 'row')} for {len(prompts):,} prompts, "
            f"matched by {matching.method}). {'; '.join(found)}. {mistake.cause}".strip(),
            mistake.options,
        )

    warnings = []
    if unknown:
        warnings.append(
            f"Ignored {counted(len(unknown), 'row')} whose prompt the benchmark lacks: {first_few(unknown)}."
        )
    if outside := len(matched) - len(used):
        warnings.append(f"Ignored {counted(outside, 'row')} outside this slice. A whole result ranks on every slice.")
    if repeats := len(used) - len(set(row_of.values())):
        warnings.append(f"{counted(repeats, 'row')} only repeated another, and each prompt is counted once.")
    return [row_of[prompt_id] for prompt_id in prompts.ids], warnings


def _why_rows_differ(table: Table, matching: Matching, prompts: PromptSet, *, is_complete: bool) -> Mistake:
    mistake = likely_mistake(prompts, len(table), matching.keys, {target for _, target in matching.pairs})
    if mistake.cause:
        return mistake
    if is_complete:
        return Mistake("Every prompt has a row, so you can choose to ignore the other rows.", ("ignore_extra",))
    if matching.is_by_hash:
        cause = "The file was made from other texts. Make it again or, if its ids still hold, choose the id column."
        return Mistake(cause, ("id_column",))
    return Mistake() if matching.pairs else Mistake("Choose the id or prompt column.", ("id_column", "prompt_column"))
