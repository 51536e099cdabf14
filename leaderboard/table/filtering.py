"""Hiding and sorting a table's rows. Neither changes a rank."""

import re
from collections.abc import Sequence
from dataclasses import replace

from leaderboard.table.columns import COLUMNS
from leaderboard.table.model import Row
from leaderboard.view import View
from submissions.records.schema import name_key

_NOT_A_LETTER = re.compile(r"[\W_]")


def filtered(rows: Sequence[Row], view: View) -> list[Row]:
    """Returns the rows that the view's filters let through, with those that have a ranking cell first."""
    words, picked = name_key(view.search).split(), set(map(name_key, view.rows))
    kept = []
    for row in rows:
        name = name_key(row.name) if words or picked else ""
        if (
            view.kind not in ("", row.kind)
            or (picked and name not in picked)
            or not all(_is_found(word, name) for word in words)
        ):
            continue
        # The source is filtered cell by cell, or an entry with one run would bring its uploads along into "run only".
        cells = {key: cell for key, cell in row.cells.items() if view.source in ("", cell.source)}
        if cells and view.trained in ("", next(iter(cells.values())).trained_on):
            rank = row.rank if view.benchmark in cells else None
            kept.append(row if len(cells) == len(row.cells) else replace(row, cells=cells, rank=rank))
    return sorted(kept, key=lambda row: view.benchmark not in row.cells)


def _is_found(word: str, name: str) -> bool:
    """Punctuation and spaces do not count, so that "tfidf" finds "TF-IDF"."""
    letters = _NOT_A_LETTER.sub("", word)
    return word in name or (bool(letters) and letters in _NOT_A_LETTER.sub("", name))


def sorted_by(rows: list[Row], sort: str) -> list[Row]:
    """Returns the rows by `name`, or best first by `GROUP.COLUMN`. A leading minus turns the order round."""
    backwards, sort = sort.startswith("-"), sort.removeprefix("-")
    if sort == "name":
        return sorted(rows, key=lambda row: name_key(row.name), reverse=backwards)
    group, _, key = sort.rpartition(".")
    if key not in COLUMNS:
        return rows
    direction = (COLUMNS[key].best or 1) * (1 if backwards else -1)

    def order(row: Row) -> tuple[bool, float]:
        value = row.cells[group].value(key) if group in row.cells else None
        return value is None, direction * (value or 0)

    return sorted(rows, key=order)
