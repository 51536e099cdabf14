"""The table for a view: one benchmark that ranks, others beside it, and the published figures on them."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.benchmarks import Benchmark
from evaluators.errors import BoardError, first_few, quoted
from leaderboard.board.board import Board
from leaderboard.board.waiting import gap_warnings
from leaderboard.ranking.standings import Standings, ranks_held_by_several
from leaderboard.table import other_label
from leaderboard.table.columns import COLUMNS, shown_columns
from leaderboard.table.filtering import filtered, sorted_by
from leaderboard.table.model import Block, BoardTable, Group, Row
from leaderboard.table.reported import other_reported_blocks, paper_block
from leaderboard.table.rows import measured_rows, set_apart_rows
from leaderboard.view import View

_SET_APART = "Not ranked: measured on other prompts or labels"


def build_table(board: Board, view: View, *, alone: bool = False) -> BoardTable:
    """Returns the table. `alone` leaves out the benchmark that is usually shown beside the one that ranks."""
    check_slice(board, view.benchmark, view.slice)
    return with_warnings(table_of(board, view, shown_standings(board, view, alone=alone)))


def with_warnings(table: BoardTable) -> BoardTable:
    """Returns the table with a warning of what it has gone without so far."""
    return replace(table, warnings=gap_warnings("This table"))


def check_slice(board: Board, benchmark: str, slice_key: str) -> None:
    """Raises BoardError, listing the slices that there are, unless the benchmark has this one."""
    if slice_key and slice_key not in (slices := board.slice_titles(benchmark)):
        known = first_few(slices, 40) or "none"
        raise BoardError(f"There is no slice {quoted(slice_key)} to rank on. There are: {known}.")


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
    published = _published_blocks(board, view, boards)
    # A published block may have its only figure in a column that is not usually shown.
    cells = [cell for block in published[1:] for row in filtered(block.rows, view) for cell in row.cells.values()]
    needed = (
        [] if view.metrics else [key for key in COLUMNS if any(cell.figures.get(key) is not None for cell in cells)]
    )
    groups = [
        Group(
            on.benchmark.key,
            _heading(on),
            shown_columns(on.measure, [*view.columns, *needed], view.metrics),
            on.benchmark,
            on.slice,
        )
        for on in boards
    ]
    ranking_group, notes = groups[0], slice_notes([(on.benchmark, on.slice) for on in boards])
    if not view.beside:  # The usual pair keeps one order, whichever of the two ranks.
        groups.sort(key=lambda group: _position(board, group.key))
    if ranking.measure != "auprc":
        elsewhere, rows = other_label.with_other_label(board, rows, ranking.measure)
        groups.append(elsewhere)
        notes.append(other_label.CAUTIONS[ranking.measure])
    rows = filtered(rows, view)
    having = [row for row in rows if view.benchmark in row.cells]
    # Where nothing has been measured, the rows of a benchmark that nobody asked for would only be in the way.
    lacking = [row for row in rows if view.benchmark not in row.cells] if ranking.rows or view.beside else []
    others = " or ".join(on.title for on in boards[1:])
    blocks = [
        Block("measured", "Measured on this board", having, rivals=rows),
        Block("elsewhere", f"Not ranked here: these have figures only on {others}", lacking, rivals=rows),
        *(replace(block, rows=_with_a_figure(filtered(block.rows, view), groups)) for block in published),
        Block("set-apart", _SET_APART, filtered(set_apart_rows(boards), view), rivals=()),
    ]
    blocks = [replace(block, rows=sorted_by(list(block.rows), view.sort)) for block in blocks]
    shared = ranks_held_by_several(row.rank for row in ranking.rows)
    return BoardTable(ranking_group.title, ranking_group, ranking.measure, groups, blocks, notes, shared_ranks=shared)


def slice_notes(places: Sequence[tuple[Benchmark, str]]) -> list[str]:
    """Returns what the declarations say about these slices, such as that a sample is half unsafe."""
    rules = [(benchmark, benchmark.slice_rules.get(key)) for benchmark, key in places]
    return [
        f"{benchmark.title_with(rule.key)}: {rule.description}"
        for benchmark, rule in rules
        if rule and rule.description
    ]


def _published_blocks(board: Board, view: View, boards: Sequence[Standings]) -> list[Block]:
    """Returns the paper's block first. The others follow if they are asked for, or if the paper has no rows here."""
    # Hiding an entry that someone submitted must not hide a published row that happens to share its name.
    hidden = {key for key, entry in board.ledger().entries.items() if entry.hidden and entry.owner is None}
    paper = paper_block([] if view.slice else [on.benchmark for on in boards], hidden)
    if paper.rows and view.source != "reported" and not view.rows:
        return [paper]
    places = [(on.benchmark, view.slice) for on in boards]
    return [paper, *other_reported_blocks(places, hidden)]


def _with_a_figure(rows: Sequence[Row], groups: Sequence[Group]) -> list[Row]:
    """Leaves out the published rows that would be all dashes in these columns."""
    shown = [(group.key, column.key) for group in groups for column in group.columns if column.best]
    return [
        row for row in rows if any(key in row.cells and row.cells[key].value(name) is not None for key, name in shown)
    ]


def _heading(standings: Standings) -> str:
    benchmark = standings.benchmark
    return f"{benchmark.title}: {benchmark.slice_title(standings.slice)}" if standings.slice else benchmark.title


def _position(board: Board, key: str) -> tuple[int, ...]:
    """Places every version of a dataset where its first version stands in the list of benchmarks."""
    benchmark = board.datasets.benchmark(key)
    return tuple(at for at, other in enumerate(board.datasets.benchmarks.values()) if benchmark.shares_data_with(other))
