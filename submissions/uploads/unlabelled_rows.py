"""Lets a score file cover the rows of a user's table that have no label, as well as those that have one."""

from dataclasses import replace

from evaluators.benchmarks import PromptSet, under_attack
from evaluators.errors import counted
from evaluators.tables.table import Table
from submissions.uploads.matching import Matching, match_rows
from submissions.uploads.mistakes import counted_from_wrong_number
from submissions.uploads.options import ReadOptions, UploadError


def match_labelled_rows(table: Table, prompts: PromptSet, options: ReadOptions) -> tuple[Table, Matching]:
    """Matches a file with every row of the user's table, and returns it without the rows that have no label there.

    What is left is read as if the file had held no more, so its own column of labels has no blanks either.
    """
    assert prompts.with_unlabelled is not None
    every_row = under_attack(prompts.with_unlabelled, prompts.attack)
    matching = match_rows(table, every_row, options, allows_extra_rows=options.ignore_extra)
    if mistake := counted_from_wrong_number(every_row, matching.keys):
        raise UploadError(f"The file does not fit {prompts.title}. {mistake}", ["id_column"])

    ids = every_row.ids
    pairs = [(row, prompts.row_of[ids[target]]) for row, target in matching.pairs if ids[target] in prompts.row_of]
    # A row whose text is another prompt's stays, so that it is reported.
    left_out = {row for row, _ in matching.pairs} - {row for row, _ in pairs} - set(matching.contradicted)
    kept = {row: place for place, row in enumerate(row for row in range(len(table)) if row not in left_out)}
    if not kept:
        raise UploadError(f"None of the file's rows is about a prompt that has a label in {prompts.title}.")
    note = f"Left out {counted(len(left_out), 'row')} whose prompt has no label."
    columns = {title: [cells[row] for row in kept] for title, cells in table.columns.items()}
    return replace(table, columns=columns), replace(
        matching,
        pairs=[(kept[row], target) for row, target in pairs],
        keys=[matching.keys[row] for row in kept],
        contradicted=[kept[row] for row in matching.contradicted],
        warnings=[*matching.warnings, *([note] if left_out else [])],
    )
