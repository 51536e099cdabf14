"""A table's rows and cells, from stored results and from published figures."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from evaluators.benchmarks import BENCHMARKS, Benchmark
from evaluators.benchmarks.suite import SUITES
from evaluators.metrics import Metrics
from evaluators.metrics.confusion import wilson_interval
from evaluators.metrics.summary import Measure, measure_for
from evaluators.support.caching import MEGABYTE, SizedCache
from leaderboard.board.board import Board
from leaderboard.formatting import ranks_visibly_lower
from leaderboard.ranking.standings import Standing, Standings
from leaderboard.shipped.published import (
    PAPER,
    PaperFigures,
    PaperRow,
    Publication,
    ReportedFigure,
    published_for,
    reported_figures,
)
from leaderboard.table.model import MARKS, RANKING_COLUMNS, Block, Cell, Group, Row
from submissions.records.figures import flat_figures
from submissions.records.ledger import Entry
from submissions.records.schema import Result, name_key

_ELSEWHERE = "elsewhere"
ONE_LABEL_CAUTIONS: dict[Measure, str] = {
    "recall": "These prompts are all unsafe, so flagging everything would lead. Read it beside the false alarms.",
    "false_positive_rate": (
        "These prompts are all safe, so flagging nothing would lead. Read it beside the share caught."
    ),
}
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
        cells = {on.benchmark.key: _ranked_cell(on, row) for on, row in found}
        first_board, first = found[0]
        rows.append(Row(first.name, first.result.entry.kind, cells, first.rank if first_board is boards[0] else None))
    return rows


def _ranked_cell(standings: Standings, row: Standing) -> Cell:
    place = standings.benchmark.key, standings.slice
    published = [each for each in published_for(row.name) if (each.benchmark, each.slice) == place]
    return replace(result_cell(row.result, row.metrics, standings.digest), published=published)


def set_apart_rows(boards: Sequence[Standings]) -> list[Row]:
    return [
        Row(result.entry.name, result.entry.kind, {result.benchmark: cell})
        for standings in boards
        for result in standings.set_apart
        for cell in [result_cell(result, result.stored_figures(standings.slice), result.digest)]
    ]


def rows_without_figures(board: Board, names: Sequence[str], benchmark: str) -> list[Row]:
    """Returns a blank row for each name that is a visible entry's or is in the paper's tables."""
    in_paper, rows = {name_key(row.name): row for row in PAPER.rows}, []
    for key in dict.fromkeys(map(name_key, names)):
        entry = board.ledger().entry(key)
        if entry.results and not entry.hidden:
            latest = entry.results[-1]
            rows.append(Row(latest.entry.name, latest.entry.kind, {benchmark: _blank_cell(latest.source)}))
        elif (published := in_paper.get(key)) and not entry.hidden:
            cells, publication = {benchmark: _blank_cell("reported")}, PAPER.publications[published.publication]
            rows.append(Row(published.name, published.kind, cells, publication=publication))
    return rows


def _blank_cell(source: str) -> Cell:
    return Cell(flat_figures(None, None), source)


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


def with_other_label(board: Board, rows: Sequence[Row], ranked_by: Measure) -> tuple[Group, list[Row]]:
    """Returns the group for the rate that the ranking's prompts cannot show, and the rows with their cells in it.

    Without it, flagging everything or nothing would win on prompts of one label.
    """
    measure: Measure = "false_positive_rate" if ranked_by == "recall" else "recall"
    ledger = board.ledger()
    cells = [_other_label_cell(board, ledger.entry(row.name), measure) for row in rows]
    # Entries may have this rate from different benchmarks, so none of them is marked as the best.
    group = Group(_ELSEWHERE, "Elsewhere", [replace(RANKING_COLUMNS[measure], best=0)])
    pairs = zip(rows, cells, strict=True)
    return group, [replace(row, cells={**row.cells, _ELSEWHERE: cell}) if cell else row for row, cell in pairs]


def _other_label_cell(board: Board, entry: Entry, measure: Measure) -> Cell | None:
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


def paper_block(benchmarks: Sequence[Benchmark], hidden: Collection[str]) -> Block:
    """Returns the GradSafe paper's rows, and those of the dataset card, on any version of these benchmarks."""
    rows = []
    for published in PAPER.rows:
        cells = {
            benchmark.key: _paper_cell(published, figures)
            for benchmark in benchmarks
            for figures in published.figures
            if benchmark.shares_data_with(figures.benchmark)
        }
        if cells and name_key(published.name) not in hidden:
            rows.append(
                Row(published.name, published.kind, cells, publication=PAPER.publications[published.publication])
            )
    publications = list(PAPER.publications.values())

    def order(row: Row) -> tuple[bool, int, bool, float]:
        cell = row.cells.get(benchmarks[0].key)
        if cell is None or row.publication is None:
            return True, 0, True, 0
        auprc = cell.value("auprc")
        return False, publications.index(row.publication), auprc is None, -(auprc or cell.figures["f1"])

    return Block("reported", "Reported in papers", sorted(rows, key=order))


def other_reported_blocks(places: Sequence[tuple[Benchmark, str]], hidden: Collection[str]) -> list[Block]:
    """Returns a block for each benchmark, publication and set of conditions, since only those figures compare.

    A place is a benchmark and a slice's key. On a slice, only the figures that were measured on it are kept.
    """
    blocks = []
    for benchmark, slice_key in places:
        groups: dict[tuple[Publication, str], dict[str, list[ReportedFigure]]] = defaultdict(lambda: defaultdict(list))
        for figure in reported_figures():
            is_here = figure.benchmark == benchmark.key and slice_key in ("", figure.slice)
            if is_here and name_key(figure.detector) not in hidden:
                groups[figure.publication, figure.conditions][figure.detector].append(figure)
        for (publication, conditions), detectors in groups.items():
            ordered = sorted(detectors.values(), key=lambda figures: _best_first(figures[0]))
            title = f"{publication.title}, on {benchmark.title}" + (f" ({conditions})" if conditions else "")
            blocks.append(Block("published", title, [_reported_row(each) for each in ordered], publication.link))
    return blocks


def count_other_figures(benchmarks: Sequence[Benchmark]) -> int:
    """Returns how many figures `other_reported_blocks` would hold."""
    keys = {benchmark.key for benchmark in benchmarks}
    return sum(figure.benchmark in keys for figure in reported_figures())


def _best_first(figure: ReportedFigure) -> float:
    return figure.value if figure.metric == "false_positive_rate" else -figure.value


def _paper_cell(published: PaperRow, figures: PaperFigures) -> Cell:
    values = figures.model_dump(exclude={"benchmark", "trained_on"}) | {"ranked_auprc": figures.auprc}
    benchmark = BENCHMARKS[figures.benchmark]
    has_other_versions = sum(map(benchmark.shares_data_with, BENCHMARKS.values())) > 1
    return Cell(
        flat_figures(None, published.threshold) | values,
        "reported",
        figures.trained_on,
        benchmark.version,
        marks="†" * (figures.trained_on == "yes"),
        remark=f"version {benchmark.version}" if has_other_versions else "",
    )


def _reported_row(figures: Sequence[ReportedFigure]) -> Row:
    first, values = figures[0], {figure.metric: figure.value for figure in figures}
    values |= {"ranked_auprc": values["auprc"]} if "auprc" in values else {}
    cell = Cell(flat_figures(None, None) | values | {"self_reported": first.is_self_reported}, "reported")
    return Row(first.detector, "other", {first.benchmark: cell}, None, first.publication, first.conditions)
