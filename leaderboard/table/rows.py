"""Rows and cells from stored results."""

from collections.abc import Sequence

from evaluators.metrics import Metrics
from evaluators.metrics.confusion import wilson_interval
from evaluators.metrics.summary import measure_for
from evaluators.support.caching import MEGABYTE, SizedCache
from leaderboard.formatting import ranks_visibly_lower
from leaderboard.ranking.standings import Standings
from leaderboard.table.model import MARKS, Cell, Row
from submissions.records.figures import flat_figures
from submissions.records.schema import Result

_BYTES_OF_A_CELL = 2000
_ROWS = SizedCache[list[Row]](48 * MEGABYTE, lambda rows: _BYTES_OF_A_CELL * (1 + sum(len(row.cells) for row in rows)))


def measured_rows(*boards: Standings) -> list[Row]:
    """Returns rows in the order of the first standings, then the entries that have results only in the others."""
    return _ROWS.get_or_make(boards, lambda: _rows_of(boards))


def _rows_of(boards: Sequence[Standings]) -> list[Row]:
    names = dict.fromkeys(name for standings in boards for name in standings.by_name)
    rows = []
    for name in names:
        found = [(standings, standings.by_name[name]) for standings in boards if name in standings.by_name]
        cells = {on.benchmark.key: result_cell(row.result, row.metrics, on.digest) for on, row in found}
        first_board, first = found[0]
        rows.append(Row(first.name, first.result.entry.kind, cells, first.rank if first_board is boards[0] else None))
    return rows


def set_apart_rows(boards: Sequence[Standings]) -> list[Row]:
    """Returns a row for each result that cannot be ranked with the others."""
    return [
        Row(result.entry.name, result.entry.kind, {result.benchmark: cell})
        for standings in boards
        for result in standings.set_apart
        for cell in [result_cell(result, result.stored_figures(standings.slice), result.digest)]
    ]


def result_cell(result: Result, metrics: Metrics | None, digest: str | None) -> Cell:
    """Returns the cell for a result's figures on some prompts. `digest` is that of this board's copy of them."""
    figures = flat_figures(metrics, result.threshold) | {
        "prompts_per_second": result.provenance.prompts_per_second,
        "device": result.provenance.device,
        "ranked_auprc": metrics and metrics.ranked_value,
        "ranked_auprc_ci": metrics and metrics.ranked_ci,
    }
    if metrics and not metrics.has_both_labels:
        figures[f"{measure_for(metrics)}_ci"] = wilson_interval(metrics.caught + metrics.false_alarms, metrics.n)
    applies = (
        result.entry.trained_on == "yes",
        metrics and ranks_visibly_lower(metrics),
        digest not in (None, result.digest),
        result.provenance.is_cross_validated,
    )
    marks = "".join(mark for mark, is_marked in zip(MARKS, applies, strict=True) if is_marked)
    return Cell(figures, result.source, result.entry.trained_on, result.benchmark_version, marks, "", result, metrics)
