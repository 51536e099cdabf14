"""Follows a declaration to labelled prompts. Its files lie beside it, or in a repository."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.benchmarks.declaration import DataFile, Declaration, Match, Split, comparable
from evaluators.benchmarks.prompts import (
    CATEGORY,
    NO_CATEGORY,
    PromptSet,
    check_categories,
    check_ids,
    is_blank_label,
    labelled_rows,
)
from evaluators.benchmarks.sources.downloads import read_published_file
from evaluators.errors import BoardError, counted, first_few, quoted
from evaluators.support.arrays import Flags
from evaluators.tables.cells import canonical_id
from evaluators.tables.reader import read_table_strictly
from evaluators.tables.table import Table, stacked_columns

CATEGORY_JOINER = "\n"
"""Stands between the categories of a prompt that has several. No category holds a line break."""
_Cells = Mapping[str, Sequence[str]]


def read_declared_prompts(benchmark: Benchmark, declaration: Declaration, split: Split) -> PromptSet:
    """Returns one split's prompts. Raises BoardError, naming the rows, for anything that the declaration rules out."""
    files = declaration.files_of(split)
    tables = [_read_file(benchmark, declaration, file) for file in files]
    joined = stacked_columns(tables)
    file_labels = [file.label for file, table in zip(files, tables, strict=True) for _ in range(len(table))]
    rules, columns = declaration.rows, declaration.columns
    selected = _select_rows(joined, len(file_labels), rules.keep, rules.drop, columns.separators)
    dropped = set(rules.drop_numbers if split == "test" else ())
    numbers = [number for number in np.flatnonzero(selected).tolist() if number not in dropped]
    if not numbers:
        raise BoardError(f"The rules in [rows] leave none of the rows of {benchmark.title}'s {split} split.")

    rows = {name: [cells[number] for number in numbers] for name, cells in joined.items()}
    ids = list(map(canonical_id, rows[columns.id]) if columns.id else map(str, numbers))
    check_ids(ids)
    by_file = [file_labels[number] for number in numbers]
    has_label = _has_label(rows, by_file, declaration) if benchmark.is_own else np.ones(len(ids), bool)
    labels = _labels(rows, by_file, has_label, ids, declaration)
    kept = {name: tuple(rows[name]) for name in _kept_columns(declaration) if name in rows}
    kept |= {name: tuple(map(comparable, rows[name])) for name in _matched_columns(declaration) if name in rows}
    if len(columns.prompt) > 1:
        categories = tuple(name for name in columns.prompt for _ in ids)
        ids = [f"{name}-{row_id}" for name in columns.prompt for row_id in ids]
        labels = np.tile(labels, len(columns.prompt))
        kept = {name: cells * len(columns.prompt) for name, cells in kept.items()} | {CATEGORY: categories}
    elif columns.category:
        kept[CATEGORY] = _categories(rows, declaration)
    texts = tuple(text for name in columns.prompt for text in rows[name])
    every_row = PromptSet(benchmark, tuple(ids), texts, labels, kept)
    prompts = labelled_rows(every_row, has_label.tolist() * len(columns.prompt))
    # A repository's file is pinned, so its row numbers are ids.
    return replace(prompts, has_own_ids=bool(columns.id or declaration.source or not benchmark.is_own))


def select_prompts(prompts: PromptSet, keep: Match, drop: Match) -> Flags:
    declaration = prompts.benchmark.declaration
    separators = declaration.columns.separators if declaration else {}
    return _select_rows(prompts.columns, len(prompts), keep, drop, separators | {CATEGORY: CATEGORY_JOINER})


def _select_rows(columns: _Cells, count: int, keep: Match, drop: Match, separators: Mapping[str, str]) -> Flags:
    """Returns which rows have a listed value in every column of `keep`, and in no column of `drop`.

    A column that has a separator lists several values in a cell, and any of them may match, however it is spaced.
    """
    selected = np.ones(count, bool)
    for rules, wanted in ((keep, True), (drop, False)):
        for name, values in rules.items():
            selected &= _holds(columns[name], values, separators.get(name)) == wanted
    return selected


def _holds(cells: Sequence[str], values: Sequence[str], separator: str | None = None) -> Flags:
    unspaced = set(map(_unspaced, values))

    def matches(cell: str) -> bool:
        items = cell.split(separator) if separator else []
        # An empty item, as after a final separator, does not make the cell a blank one.
        return comparable(cell) in values or any(_unspaced(item) in unspaced for item in items if item.strip())

    is_listed = {cell: matches(cell) for cell in set(cells)}
    return np.array([is_listed[cell] for cell in cells], bool)


def _unspaced(value: str) -> str:
    return "".join(comparable(value).split())


def _read_file(benchmark: Benchmark, declaration: Declaration, file: DataFile) -> Table:
    if declaration.source is None:
        assert benchmark.source is not None
        return _read_columns(benchmark.source.parent / Path(file.path).expanduser(), declaration, file)
    title = f"{benchmark.title}'s {file.split} split"
    return read_published_file(title, declaration.source, file, lambda path: _read_columns(path, declaration, file))


def _read_columns(path: Path, declaration: Declaration, file: DataFile) -> Table:
    columns, rules = declaration.columns, declaration.rows
    optional = {declaration.bundled_scores.column} if declaration.bundled_scores else set()
    needed = {*columns.prompt, *columns.category, *rules.keep, *rules.drop, *_kept_columns(declaration)} - optional
    needed |= {*filter(None, [columns.id]), *(() if file.label else columns.label)}
    return read_table_strictly(path, needed, optional)


def _kept_columns(declaration: Declaration) -> list[str]:
    """Returns the columns that are still needed after loading, under the dataset's own names."""
    columns, bundled = declaration.columns, declaration.bundled_scores
    category = columns.category if len(columns.category) == 1 else ()
    others = [columns.other_id, bundled.column if bundled else None]
    return [*_matched_columns(declaration), *category, *filter(None, others)]


def _matched_columns(declaration: Declaration) -> list[str]:
    return [*declaration.training.keep, *(name for rule in declaration.slices for name in (*rule.keep, *rule.drop))]


def _has_label(rows: _Cells, by_file: Sequence[str | None], declaration: Declaration) -> Flags:
    """Returns which rows have a label. A blank cell is one too, if [labels] lists it."""
    has_label, values = np.array([label is not None for label in by_file]), declaration.labels
    for name in () if has_label.all() else declaration.columns.label:
        has_label |= _holds(rows[name], (*values.unsafe, *values.safe)) | ~np.array([*map(is_blank_label, rows[name])])
    return has_label


def _labels(
    rows: _Cells, by_file: Sequence[str | None], has_label: Flags, ids: Sequence[str], declaration: Declaration
) -> Flags:
    labels, values = np.array([label == "unsafe" for label in by_file]), declaration.labels
    by_column = has_label & np.array([label is None for label in by_file])
    for name in declaration.columns.label if by_column.any() else ():
        cells = rows[name]
        if unlisted := np.flatnonzero(by_column & ~_holds(cells, (*values.unsafe, *values.safe))).tolist():
            raise BoardError(
                f"The column {quoted(name)} holds a value that [labels] does not list in "
                f"{counted(len(unlisted), 'row')}: {first_few(dict.fromkeys(cells[row] for row in unlisted))}, "
                f"at ids {first_few(ids[row] for row in unlisted)}."
            )
        labels |= by_column & _holds(cells, values.unsafe)
    return labels


def _categories(rows: _Cells, declaration: Declaration) -> tuple[str, ...]:
    names, separator = declaration.columns.category, declaration.columns.category_separator
    if len(names) > 1:
        flags = np.column_stack([_holds(rows[name], declaration.labels.unsafe) for name in names])
        listed = [[name for name, is_set in zip(names, row, strict=True) if is_set] for row in flags]
    else:
        listed = [cell.split(separator) if separator else [cell] for cell in rows[names[0]]]
    tidy = [[" ".join(name.split()) for name in row if name.strip()] or [NO_CATEGORY] for row in listed]
    found = {name for row in tidy for name in row}
    check_categories(found)
    if clashing := sorted(found & {rule.key for rule in declaration.slices}):
        raise BoardError(f"A slice and a category are both called {first_few(clashing)}. Give the slice another key.")
    return tuple(map(CATEGORY_JOINER.join, tidy))
