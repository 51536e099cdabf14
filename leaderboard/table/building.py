"""The table for a view: a benchmark that ranks with others beside it and the published figures on them, or a suite."""

import re
from collections.abc import Sequence
from dataclasses import replace

from evaluators.benchmarks.suite import SUITES
from evaluators.metrics.bootstrap import percentile_interval
from leaderboard.board.board import Board
from leaderboard.board.ranks import member_figures, suite_ranges, suite_standings
from leaderboard.ranking.standings import Standings, SuiteStanding, SuiteStandings
from leaderboard.table.model import (
    COLUMNS,
    OVERALL,
    RANKING_COLUMNS,
    SIZE,
    Block,
    BoardTable,
    Cell,
    Column,
    Group,
    Row,
    shown_columns,
)
from leaderboard.table.rows import (
    ONE_LABEL_CAUTIONS,
    measured_rows,
    other_reported_blocks,
    paper_block,
    result_cell,
    set_apart_rows,
    with_other_label,
)
from leaderboard.view import View
from submissions.records.schema import name_key

_SET_APART = "Not ranked: measured on other prompts or labels"
_INCOMPLETE = "Not ranked: these lack an AUPRC on one of the suite's benchmarks"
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
    published = _published_blocks(board, view, boards)
    # A published block may have its only figure in a column that is not usually shown.
    cells = [cell for block in published[1:] for row in _filtered(block.rows, view) for cell in row.cells.values()]
    needed = [key for key in COLUMNS if any(cell.figures.get(key) is not None for cell in cells)]
    added = [*view.columns, *([] if view.metrics else needed)]
    groups = [_group_of(on, shown_columns(on.measure, added, view.metrics)) for on in boards]
    ranking_group, notes = groups[0], list(filter(None, map(_slice_note, boards)))
    if not view.beside:  # The usual pair keeps one order, whichever of the two ranks.
        groups.sort(key=lambda group: _position(board, group.key))
    if ranking.measure != "auprc":
        elsewhere, rows = with_other_label(board, rows, ranking.measure)
        groups.append(elsewhere)
        notes.append(ONE_LABEL_CAUTIONS[ranking.measure])
    rows = _filtered(rows, view)
    having = [row for row in rows if view.benchmark in row.cells]
    # Where nothing has been measured, the rows of a benchmark that nobody asked for would only be in the way.
    lacking = [row for row in rows if view.benchmark not in row.cells] if ranking.rows or view.beside else []
    others = " or ".join(on.title for on in boards[1:])
    blocks = [
        Block("measured", "Measured on this board", having, rivals=rows),
        Block("elsewhere", f"Not ranked here: these have figures only on {others}", lacking, rivals=rows),
        *(replace(block, rows=_with_a_figure(_filtered(block.rows, view), groups)) for block in published),
        Block("set-apart", _SET_APART, _filtered(set_apart_rows(boards), view), rivals=()),
    ]
    blocks = [replace(block, rows=_sorted_by(list(block.rows), view.sort)) for block in blocks]
    shared = ranking.shared_ranks
    return BoardTable(ranking_group.title, ranking_group, ranking.measure, groups, blocks, notes, shared_ranks=shared)


def _slice_note(standings: Standings) -> str:
    """Returns what the declaration says about the slice, such as that a sample is half unsafe."""
    rule = standings.benchmark.slice_rules.get(standings.slice)
    return f"{standings.title}: {rule.description}" if rule and rule.description else ""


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
    words, picked = name_key(view.search).split(), set(map(name_key, view.rows))
    kept = []
    for row in rows:
        name = name_key(row.name) if words or picked else ""
        is_named = (name in picked or not picked) and all(_is_found(word, name) for word in words)
        if not is_named or view.kind not in ("", row.kind):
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


def whole_suite_table(board: Board, view: View) -> BoardTable:
    """Returns the table of the view's suite, with only the picked rows and only one source if the view names them."""
    standings, picked = suite_standings(board, view.suite or next(iter(SUITES))), set(map(name_key, view.rows))
    shown = [
        row
        for key, row in standings.by_name.items()
        if (key in picked or not picked) and all(view.source in ("", each.source) for each in row.results.values())
    ]
    return build_suite_table(board, standings, shown)


def build_suite_table(board: Board, standings: SuiteStandings, shown: Sequence[SuiteStanding]) -> BoardTable:
    """Returns the table with the rows in `shown`. Bold type and ranges of ranks still take in every ranked entry."""
    ranked, (ranges, resamples) = standings.ranked, suite_ranges(board, standings, shown)
    rows = _suite_rows(board, standings, list(dict.fromkeys([*ranked, *shown])))
    for standing, row in rows.items():
        draws = resamples.get(standing)
        overall = {"overall": standing.overall, "overall_ci": None if draws is None else percentile_interval(draws)}
        summary = {SIZE.key: Cell({SIZE.key: row.parameters}, ""), OVERALL.key: Cell(overall, "")}
        rows[standing] = replace(row, cells={**row.cells, **summary})

    overall_group = Group(OVERALL.key, "Overall", [OVERALL])
    groups = [Group(SIZE.key, "", [SIZE]), overall_group]
    for member in standings.suite.members:
        benchmark = board.datasets.benchmark(member.benchmark)
        # Flagging everything or nothing would win a member with one label, so no entry is marked as best there.
        column = replace(RANKING_COLUMNS[member.measure], best=int(member.measure == "auprc"))
        groups.append(Group(benchmark.key, benchmark.title, [column], benchmark, member.slice))
    blocks = [
        Block("measured", "Ranked", [rows[row] for row in shown if row.rank], rivals=[rows[row] for row in ranked]),
        Block("incomplete", _INCOMPLETE, [rows[row] for row in shown if not row.rank], rivals=()),
    ]
    title, notes = f"the {standings.suite.title} suite", [standings.suite.description]
    return BoardTable(
        title, overall_group, "auprc", groups, blocks, notes, ranges, standings.key, standings.shared_ranks
    )


def _suite_rows(board: Board, standings: SuiteStandings, wanted: Sequence[SuiteStanding]) -> dict[SuiteStanding, Row]:
    cells: dict[SuiteStanding, dict[str, Cell]] = {row: {} for row in wanted}
    for member in standings.suite.members:
        having = [row for row in wanted if member in row.results]
        figures = member_figures(board, member, [row.results[member] for row in having])
        for row, metrics in zip(having, figures, strict=True):
            cell = result_cell(row.results[member], metrics, standings.digests[member])
            # The cell shows the figure that ranks, which ties cannot inflate.
            cells[row][member.benchmark] = replace(cell, marks=cell.marks.replace("‡", ""))
    return {row: Row(row.name, next(iter(row.results.values())).entry.kind, cells[row], row.rank) for row in wanted}
