"""The table for a view: a benchmark that ranks, with others beside it and the published figures on them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from leaderboard.board.board import Board
from leaderboard.ranking.standings import Standings
from leaderboard.table.model import COLUMNS, Block, BoardTable, Column, Group, Row, shown_columns
from leaderboard.table.rows import (
    ONE_LABEL_CAUTIONS,
    measured_rows,
    other_reported_blocks,
    paper_block,
    rows_without_figures,
    set_apart_rows,
    with_other_label,
)
from leaderboard.view import View
from submissions.records.schema import name_key

_MEASURED = "Ranked on this board, from a score or verdict for each prompt"
_SET_APART = "Not ranked: measured on other prompts or labels"
_NOT_A_LETTER = re.compile(r"[\W_]")


def build_table(board: Board, view: View, *, alone: bool = False) -> BoardTable:
    """`alone` leaves out the benchmark that is usually shown beside the one that ranks."""
    board.check_slice(view.benchmark, view.slice)
    return table_of(board, view, shown_standings(board, view, alone=alone))


def benchmarks_beside(board: Board, view: View) -> list[str]:
    """Returns the keys of the benchmarks that the view picks, or else of the one that is usually shown beside."""
    declaration = board.datasets.benchmark(view.benchmark).declaration
    keys = view.beside if view.beside or view.pick else [declaration.shown_beside if declaration else None]
    return [key for key in dict.fromkeys(keys) if key and key in board.datasets.benchmarks and key != view.benchmark]


def shown_standings(board: Board, view: View, *, alone: bool = False) -> list[Standings]:
    """Returns the standings that rank, then those beside them, which are on the same slice if they declare it too."""
    beside = [] if alone else [board.datasets.benchmark(key) for key in benchmarks_beside(board, view)]
    return [
        board.standings(view.benchmark, view.slice),
        *(board.standings(each.key, view.slice if view.slice in each.slice_rules else "") for each in beside),
    ]


def table_of(board: Board, view: View, boards: Sequence[Standings]) -> BoardTable:
    """Returns the table of these standings, the first of which ranks."""
    ranking, rows = boards[0], measured_rows(*boards)
    notes, extra_groups = list(filter(None, map(_slice_note, boards))), []
    if ranking.measure != "auprc":
        notes.append(ONE_LABEL_CAUTIONS[ranking.measure])
        if not (view.pick or view.beside or view.metrics):
            elsewhere, rows = with_other_label(board, rows, ranking.measure)
            extra_groups.append(elsewhere)
    blocks = _blocks(board, view, boards, rows, all_of_them=bool(view.rows))
    if view.rows:
        blocks = _picked(board, view, blocks)

    # A published block may have its only figure in a column that is not usually shown.
    cells = [cell for block in blocks if block.link for row in block.rows for cell in row.cells.values()]
    needed = [key for key in COLUMNS if any(cell.figures.get(key) is not None for cell in cells)]
    added = [*view.columns, *([] if view.metrics else needed)]
    groups = [_group_of(on, shown_columns(on.measure, added, view.metrics)) for on in boards]
    ranking_group = groups[0]
    if not view.beside:  # The usual pair keeps one order, whichever of the two ranks.
        groups.sort(key=lambda group: _position(board, group.key))
    groups += extra_groups
    if not view.rows:
        blocks = [replace(block, rows=_with_a_figure(block.rows, groups)) for block in blocks]
    blocks = [replace(block, rows=_sorted_by(list(block.rows), view.sort)) for block in blocks]
    shared = ranking.shared_ranks
    return BoardTable(ranking_group.title, ranking_group, ranking.measure, groups, blocks, notes, shared_ranks=shared)


def pickable_rows(board: Board, view: View, boards: Sequence[Standings]) -> dict[str, dict[str, str]]:
    """Returns, under each block's title, the rows that are not picked yet: what picks each one, and its name."""
    view = View(benchmark=view.benchmark, slice=view.slice, source=view.source, beside=view.beside, rows=view.rows)
    blocks = _blocks(board, view, boards, measured_rows(*boards), all_of_them=True)
    picked = {row for block in _picked(board, view, blocks) for row in block.rows}
    offered = {
        block.title: {_pick_of(block, row): row.name for row in block.rows if row not in picked} for block in blocks
    }
    return {title: rows for title, rows in offered.items() if rows}


def unknown_picks(table: BoardTable, picks: Sequence[str]) -> list[str]:
    known = {
        name_key(name) for block in table.blocks for row in block.rows for name in (row.name, _pick_of(block, row))
    }
    return [pick for pick in picks if name_key(pick) not in known]


def _blocks(
    board: Board, view: View, boards: Sequence[Standings], rows: Sequence[Row], *, all_of_them: bool
) -> list[Block]:
    """`all_of_them` adds the blocks that are shown only on request."""
    ranking, rows = boards[0], _filtered(rows, view)
    having = [row for row in rows if view.benchmark in row.cells]
    # Where nothing has been measured, the rows of a benchmark that nobody asked for would only be in the way.
    is_wanted = ranking.rows or view.beside or all_of_them
    on_slices = list(_slice_blocks(board, boards)) if all_of_them else []
    placed = {row.name for block in on_slices for row in block.rows}
    lacking = [row for row in rows if view.benchmark not in row.cells and row.name not in placed] if is_wanted else []
    others = [
        *on_slices,
        *_published_blocks(board, view, boards, all_of_them),
        Block("set-apart", _SET_APART, set_apart_rows(boards), rivals=()),
    ]
    beside = " or ".join(on.title for on in boards[1:])
    return [
        Block("measured", _MEASURED, having),
        Block("elsewhere", f"Not ranked here: these have figures only on {beside}", lacking),
        *(replace(block, rows=_filtered(block.rows, view)) for block in others),
    ]


def _slice_blocks(board: Board, boards: Sequence[Standings]) -> Iterator[Block]:
    """Yields, for each slice, the entries that scored only that, with their figures on it."""
    whole = [on.benchmark for on in boards if not on.slice]
    ranking, present = boards[0], {key for on in boards for key in on.by_name}
    for key in dict.fromkeys(key for each in whole for key in board.snapshot().partial_entries(each.key)):
        having = [each for each in whole if key in board.snapshot().partial_entries(each.key)]
        rows = [
            replace(row, rank=None, cells={group: replace(cell, slice=key) for group, cell in row.cells.items()})
            for row in measured_rows(*(board.standings(each.key, key) for each in having))
            if name_key(row.name) not in (ranking.by_name if ranking.benchmark.key in row.cells else present)
        ]
        title = (
            f"Not ranked here: on the slice “{having[0].slice_title(key)}” alone, so these compare only with each other"
        )
        yield Block("slice-only", title, rows)


def _pick_of(block: Block, row: Row) -> str:
    """Many publications report on one detector, so the name alone cannot pick among their rows."""
    return f"{row.name}, in {block.title}" if block.link else row.name


def _picked(board: Board, view: View, blocks: Sequence[Block]) -> list[Block]:
    """Returns the blocks with one row for each pick. A name alone picks the first row that has it."""
    first: dict[str, Row] = {}
    for block in blocks:
        for row in block.rows:
            first.setdefault(name_key(row.name), row)
            first.setdefault(name_key(_pick_of(block, row)), row)
    picked = {first.get(name_key(pick)) for pick in view.rows}
    absent = [pick for pick in view.rows if name_key(pick) not in first]
    is_filtered = view.search or view.kind or view.trained or view.source
    blank = [] if is_filtered else rows_without_figures(board, absent, view.benchmark)
    return [
        *(replace(block, rows=[row for row in block.rows if row in picked]) for block in blocks),
        Block("absent", "Not ranked here: these have no figures on these prompts", blank),
    ]


def _slice_note(standings: Standings) -> str:
    """Returns what the declaration says about the slice, such as that a sample is half unsafe."""
    rule = standings.benchmark.slice_rules.get(standings.slice)
    return f"{standings.title}: {rule.description}" if rule and rule.description else ""


def _published_blocks(board: Board, view: View, boards: Sequence[Standings], all_of_them: bool) -> list[Block]:
    """Returns the paper's block first. The others follow if they are asked for, or if the paper has no rows here."""
    # Hiding an entry that someone submitted must not hide a published row that happens to share its name.
    hidden = {key for key, entry in board.ledger().entries.items() if entry.hidden and entry.owner is None}
    paper = paper_block([] if view.slice else [on.benchmark for on in boards], hidden)
    if paper.rows and view.source != "reported" and not all_of_them:
        return [paper]
    places = [(on.benchmark, view.slice) for on in boards]
    return [paper, *other_reported_blocks(places, hidden)]


def _with_a_figure(rows: Sequence[Row], groups: Sequence[Group]) -> list[Row]:
    """Leaves out the published rows that would be all dashes in these columns."""
    shown = [(group.key, column.key) for group in groups for column in group.columns if column.best]
    return [
        row
        for row in rows
        if not row.publication
        or any(key in row.cells and row.cells[key].value(name) is not None for key, name in shown)
    ]


def _group_of(standings: Standings, columns: Sequence[Column]) -> Group:
    benchmark, slice_key = standings.benchmark, standings.slice
    heading = f"{benchmark.title}: {benchmark.slice_title(slice_key)}" if slice_key else benchmark.title
    return Group(benchmark.key, heading, columns, benchmark, slice_key)


def _position(board: Board, key: str) -> tuple[int, ...]:
    """Places every version of a dataset where its first version stands in the list of benchmarks."""
    benchmark = board.datasets.benchmark(key)
    return tuple(at for at, other in enumerate(board.datasets.benchmarks.values()) if benchmark.shares_data_with(other))


def _filtered(rows: Sequence[Row], view: View) -> list[Row]:
    """Returns the rows that the view's filters let through, with those that have a ranking cell first."""
    words, kept = name_key(view.search).split(), []
    for row in rows:
        if not all(_is_found(word, name_key(row.name)) for word in words) or view.kind not in ("", row.kind):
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


def _sorted_by(rows: list[Row], sort: str) -> list[Row]:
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
