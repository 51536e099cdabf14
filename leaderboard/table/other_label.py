"""The column beside a ranking on prompts of one label, which flagging everything or nothing would otherwise win."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.benchmarks.suite import SUITES
from evaluators.metrics.summary import Measure
from leaderboard.board.board import Board
from leaderboard.table.columns import RANKING_COLUMNS
from leaderboard.table.model import Cell, Group, Row
from submissions.records.ledger import Entry

KEY = "elsewhere"
CAUTIONS: dict[Measure, str] = {
    "recall": "These prompts are all unsafe, so flagging everything would lead. Read it beside the false alarms.",
    "false_positive_rate": (
        "These prompts are all safe, so flagging nothing would lead. Read it beside the share caught."
    ),
}


def with_other_label(board: Board, rows: Sequence[Row], ranked_by: Measure) -> tuple[Group, list[Row]]:
    """Returns the group for the rate that the ranking's prompts cannot show, and the rows with their cells in it."""
    measure: Measure = "false_positive_rate" if ranked_by == "recall" else "recall"
    ledger = board.ledger()
    cells = [_cell(board, ledger.entry(row.name), measure) for row in rows]
    # Entries may have this rate from different benchmarks, so none of them is marked as the best.
    group = Group(KEY, "Elsewhere", [replace(RANKING_COLUMNS[measure], best=0)])
    pairs = zip(rows, cells, strict=True)
    return group, [replace(row, cells={**row.cells, KEY: cell}) if cell else row for row, cell in pairs]


def _cell(board: Board, entry: Entry, measure: Measure) -> Cell | None:
    """Takes the rate from a suite's member that is there to measure it or, failing that, from any other result."""
    members = [member for suite in SUITES.values() for member in suite.members if member.measure == measure]
    places = [(member.benchmark, member.slice) for member in members]
    for benchmark, slice_key in (*places, *((result.benchmark, result.slice) for result in entry.results)):
        result = entry.current(benchmark, slice_key=slice_key)
        metrics = result and result.stored_figures(slice_key)
        declared = board.datasets.benchmarks.get(benchmark)
        if result and declared and metrics and (metrics.positives if measure == "recall" else metrics.negatives):
            place = declared.title_with(slice_key)
            figures = {measure: getattr(metrics, measure), "measured_on": place}
            return Cell(figures, result.source, result.entry.trained_on, remark=f"on {place}")
    return None
