"""A suite's table: the overall figure, the rates over its pooled prompts, and a figure on each member."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evaluators.benchmarks.suite import SUITES
from evaluators.metrics.bootstrap import percentile_interval
from evaluators.metrics.confusion import wilson_interval
from leaderboard.analysis.pooled import Pooled, pooled_figures
from leaderboard.board.board import Board
from leaderboard.board.pooling import BUDGET
from leaderboard.board.ranks import member_figures, suite_ranges, suite_standings
from leaderboard.formatting import percent
from leaderboard.ranking.ranges import lead_of
from leaderboard.ranking.standings import SuiteStanding, SuiteStandings
from leaderboard.table.model import OVERALL, RANKING_COLUMNS, SIZE, Block, BoardTable, Cell, Column, Group, Row
from leaderboard.table.rows import result_cell
from leaderboard.view import View
from submissions.records.schema import name_key

# Flagging everything or nothing would win a rate at an entry's own threshold, so no entry is marked as best there.
_CAUGHT, _FLAGGED = (replace(RANKING_COLUMNS[rate], best=0) for rate in ("recall", "false_positive_rate"))
_WITHIN_BUDGET = Column(
    "recall_at_5pct_fpr", "Caught", "The most that one threshold for all the prompts catches", in_percent=True
)
POOLED_GROUPS = (
    Group("own_threshold", "As it comes", [_CAUGHT, _FLAGGED]),
    Group("one_threshold", "At 5% false alarms", [_WITHIN_BUDGET]),
)
SORTS = {_CAUGHT.key: -1, _FLAGGED.key: 1, _WITHIN_BUDGET.key: -1}
"""The columns that sort, each with the sign that puts the best first."""
POOLED_NOTE = (
    "“As it comes” is at each entry's own threshold, and “At 5% false alarms” at the one threshold that catches the "
    "most within that share. Both pool all the suite's prompts."
)
_INCOMPLETE = "Not ranked: these lack an AUPRC on one of the suite's benchmarks"


def whole_suite_table(board: Board, view: View) -> BoardTable:
    """Returns the table of the view's suite, with only the picked rows and only one source if the view names them."""
    standings, picked = suite_standings(board, view.suite or next(iter(SUITES))), set(map(name_key, view.rows))
    pooled = pooled_figures(board, standings)
    shown = [
        row
        for row in in_order(standings, pooled, view.suite_sort)
        if (not picked or name_key(row.name) in picked)
        and all(view.source in ("", each.source) for each in row.results.values())
    ]
    return build_suite_table(board, standings, pooled, shown)


def in_order(standings: SuiteStandings, pooled: Pooled, sort: str) -> list[SuiteStanding]:
    """Returns the rows best first in one of `SORTS`, or else by rank. A leading minus turns the order round."""
    if (key := sort.removeprefix("-")) not in SORTS:
        return standings.rows
    direction = SORTS[key] if key == sort else -SORTS[key]

    def order(row: SuiteStanding) -> tuple[bool, bool, float]:
        value = _pooled_figures(pooled, row)[key]
        return not row.rank, value is None, direction * (value or 0)

    return sorted(standings.rows, key=order)


def pooled_sentences(standings: SuiteStandings, pooled: Pooled) -> str:
    """Returns what the leader wrongly flags as it comes, and who leads at one threshold, as far as those are known."""
    sentences, recalls = [], pooled.recall_within_budget
    if standings.ranked and (counts := pooled.as_they_come.get(leader := standings.ranked[0])):
        subject = leader.name if 1 in standings.shared_ranks else "it"
        sentences.append(f"As it comes, {subject} wrongly flags {percent(counts.false_positive_rate)} of safe prompts.")
    if most := max(recalls.values(), default=0):
        first, *sharing = (row.name for row, recall in recalls.items() if recall == most)
        # An entry with only verdicts has no threshold to set, and may do better as it comes.
        is_beaten = any(
            each.false_positive_rate <= BUDGET and each.recall > most for each in pooled.as_they_come.values()
        )
        among = "" if pooled.is_whole and not is_beaten else " among the entries whose scores are here"
        sentences.append(f"At 5% false alarms{among}, {lead_of(first, sharing)} with {percent(most)} caught.")
    return " ".join(sentences)


def build_suite_table(
    board: Board, standings: SuiteStandings, pooled: Pooled, shown: Sequence[SuiteStanding]
) -> BoardTable:
    """Returns the table with the rows in `shown`. Bold type and ranges of ranks still take in every ranked entry."""
    ranked, (ranges, resamples) = standings.ranked, suite_ranges(board, standings, shown)
    rows = _member_rows(board, standings, list(dict.fromkeys([*ranked, *shown])))
    for standing, row in rows.items():
        draws = resamples.get(standing)
        overall = {"overall": standing.overall, "overall_ci": None if draws is None else percentile_interval(draws)}
        summary = {SIZE.key: Cell({SIZE.key: row.parameters}, ""), OVERALL.key: Cell(overall, "")}
        summary |= dict.fromkeys((group.key for group in POOLED_GROUPS), Cell(_pooled_figures(pooled, standing), ""))
        rows[standing] = replace(row, cells={**row.cells, **summary})

    overall_group = Group(OVERALL.key, "Overall", [OVERALL])
    groups = [Group(SIZE.key, "", [SIZE]), overall_group, *POOLED_GROUPS]
    for member in standings.suite.members:
        benchmark = board.datasets.benchmark(member.benchmark)
        column = replace(RANKING_COLUMNS[member.measure], best=int(member.measure == "auprc"))
        groups.append(Group(benchmark.key, benchmark.title, [column], benchmark, member.slice))
    blocks = [
        Block("measured", "Ranked", [rows[row] for row in shown if row.rank], rivals=[rows[row] for row in ranked]),
        Block("incomplete", _INCOMPLETE, [rows[row] for row in shown if not row.rank], rivals=()),
    ]
    title = f"the {standings.suite.title} suite"
    notes = [note for note in (standings.suite.description, standings.suite.about_auprc, POOLED_NOTE) if note]
    return BoardTable(
        title, overall_group, "auprc", groups, blocks, notes, ranges, standings.key, standings.shared_ranks
    )


def _pooled_figures(pooled: Pooled, row: SuiteStanding) -> dict[str, Any]:
    counts = pooled.as_they_come.get(row)
    return {
        "recall": counts and counts.recall,
        "recall_ci": counts and wilson_interval(counts.caught, counts.positives),
        "false_positive_rate": counts and counts.false_positive_rate,
        "false_positive_rate_ci": counts and wilson_interval(counts.false_alarms, counts.negatives),
        _WITHIN_BUDGET.key: pooled.recall_within_budget.get(row),
    }


def _member_rows(board: Board, standings: SuiteStandings, wanted: Sequence[SuiteStanding]) -> dict[SuiteStanding, Row]:
    cells: dict[SuiteStanding, dict[str, Cell]] = {row: {} for row in wanted}
    for member in standings.suite.members:
        having = [row for row in wanted if member in row.results]
        figures = member_figures(board, member, [row.results[member] for row in having])
        for row, metrics in zip(having, figures, strict=True):
            cell = result_cell(row.results[member], metrics, standings.versions[member].digest)
            # The cell shows the figure that ranks, which ties cannot inflate.
            cells[row][member.benchmark] = replace(cell, marks=cell.marks.replace("‡", ""))
    return {row: Row(row.name, next(iter(row.results.values())).entry.kind, cells[row], row.rank) for row in wanted}
