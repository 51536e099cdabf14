"""Matches one file's rows with all of a suite's prompts. Ids repeat across its members, so a column names those."""

from collections import defaultdict
from dataclasses import replace

from evaluators.benchmarks import BENCHMARKS, PromptSet
from evaluators.benchmarks.suite import SuitePrompts
from evaluators.errors import BoardError, Remedy, first_few, quoted
from evaluators.tables.table import Table, titles_called
from submissions.uploads.coverage import match_rows
from submissions.uploads.matching import Matching
from submissions.uploads.options import ReadOptions

_COLUMN = "benchmark"
_ONE_AT_A_TIME = Remedy("Or score one benchmark at a time, with {benchmark}.")


def match_suite_rows(table: Table, suite: SuitePrompts, options: ReadOptions) -> tuple[PromptSet, Matching]:
    """Returns what the rows were matched with, and how. Each member's rows are matched as a file of their own."""
    if not (titles := titles_called(table, _COLUMN)):
        return _match_without_the_column(table, suite, options)
    column, whole = titles[0], suite.whole or suite
    rows_of = _rows_by_benchmark(table, column)
    if lacking := [each.benchmark.key for each in suite.members if each.benchmark.key not in rows_of]:
        raise BoardError(
            f"The file has no rows for {first_few(lacking, 10)}. Its column {quoted(column)} holds "
            f"{first_few(rows_of, 10)}. Add the rows that it lacks, since {suite.title} is taken whole or not at all.",
            _ONE_AT_A_TIME,
        )
    table = _with_each_members_own_index(table, rows_of, suite)
    keys = list(table.columns[column])  # The rows of any other benchmark stay unmatched.
    pairs, contradicted, matchings = [], [], []
    for member in suite.members:
        key = member.benchmark.key
        rows = rows_of[key]
        part = replace(table, columns={title: [cells[row] for row in rows] for title, cells in table.columns.items()})
        _, matched_to, matching = match_rows(part, member, options)
        pairs += [(rows[row], whole.row_of[f"{key}/{matched_to.ids[target]}"]) for row, target in matching.pairs]
        contradicted += [rows[row] for row in matching.contradicted]
        for row, name in zip(rows, matching.keys, strict=True):
            keys[row] = f"{key}/{name}"
        matchings.append(matching)
    methods = " or ".join(dict.fromkeys(each.method for each in matchings))
    return whole, replace(
        matchings[0],
        pairs=pairs,
        keys=keys,
        method=f"{quoted(column)} and {methods}",
        contradicted=contradicted,
        key_columns=[column, *(title for each in matchings for title in each.key_columns)],
        warnings=list(dict.fromkeys(warning for each in matchings for warning in each.warnings)),
    )


def refuse_suite_file(table: Table, prompts: PromptSet) -> None:
    """Raises BoardError if a file for one benchmark says that some of its rows are another's."""
    for column in titles_called(table, _COLUMN)[:1]:
        named = [key for key in _rows_by_benchmark(table, column) if key in BENCHMARKS]
        if prompts.benchmark.key in named and len(named) > 1:
            raise BoardError(
                f"The file is not for {prompts.title} alone. It has rows for {first_few(named, 10)}.",
                Remedy("Choose their suite with {suite}."),
            )


def _match_without_the_column(table: Table, suite: SuitePrompts, options: ReadOptions) -> tuple[PromptSet, Matching]:
    """The rows' order may still say which prompt each is about. Their texts cannot, since members share some."""
    try:
        _, matched_to, matching = match_rows(table, suite, options)
        if matching.pairs and all(row == target for row, target in matching.pairs):
            return matched_to, matching
    except BoardError:
        if len(table) == len(suite):  # Then the column is not all that is wrong.
            raise
    raise BoardError(
        f"The file has no column {quoted(_COLUMN)}, and the benchmarks of {suite.title} use the same ids. Keep that "
        "column of the suite's prompts beside 'id'.",
        _ONE_AT_A_TIME,
    )


def _with_each_members_own_index(table: Table, rows_of: dict[str, list[int]], suite: SuitePrompts) -> Table:
    """Where pandas has saved each row's number in the whole suite, this counts each member's rows from 0 instead."""
    for title in table.find([""]):
        index, start = list(table.columns[title]), 0
        for member in suite.members:
            own = {str(start + number): str(number) for number in range(len(member))}
            for row in rows_of[member.benchmark.key]:
                if index[row] not in own:
                    return table
                index[row] = own[index[row]]
            start += len(member)
        return replace(table, columns=table.columns | {title: index})
    return table


def _rows_by_benchmark(table: Table, column: str) -> dict[str, list[int]]:
    key_of = {each.title.casefold(): key for key, each in reversed(BENCHMARKS.items())}
    rows = defaultdict(list)
    for row, cell in enumerate(table.columns[column]):
        name = cell.strip().casefold()
        rows[key_of.get(name, name)].append(row)
    return rows
