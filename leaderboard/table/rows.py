"""The table's rows and cells, from stored results and from papers alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from evaluators.benchmarks import Benchmark
from evaluators.metrics import Metrics
from leaderboard.formatting import DASH, figure, interval, threshold_text
from leaderboard.published import PUBLISHED, Publication
from leaderboard.standings import Standings
from submissions.figures import flat_figures
from submissions.records import Kind, Result, TrainedOn, name_key

MARKS = {
    "†": "Trained on this benchmark's data.",
    "‡": "Tied scores inflate this AUPRC, so rank and bold type use the lower average precision.",
    "§": "Measured on prompts whose wording differs from this board's copy.",
}


@dataclass(frozen=True, eq=False)
class Cell:
    """One detector on one benchmark."""

    figures: Mapping[str, Any]
    ranked_value: float | None
    source: str
    trained_on: TrainedOn
    version: str
    marks: str
    result: Result | None = None
    metrics: Metrics | None = None

    def value(self, column: str) -> float | None:
        """What sorting and bold type compare."""
        return self.ranked_value if column == "auprc" else self.figures.get(column)

    def text(self, column: str) -> str:
        value = self.figures.get(column)
        if column == "threshold":
            return DASH if value is None and self.source == "reported" else threshold_text(value)
        if column == "prompts_per_second":
            return DASH if value is None else f"{value:,.{0 if value >= 100 else 1}f}"
        return figure(value)

    def detail(self, column: str) -> str:
        """The interval or the device that goes with a figure."""
        if column == "prompts_per_second":
            return self.figures.get("device") or ""
        return interval(self.figures.get(f"{column}_ci"))


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    kind: Kind
    cells: Mapping[str, Cell]
    """By benchmark."""
    rank: int | None = None
    publication: Publication | None = None

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(cell.source for cell in self.cells.values()))


@lru_cache(maxsize=32)
def measured_rows(*boards: Standings) -> list[Row]:
    """In the first standings' order, then the entries that have results only in the others."""
    names = dict.fromkeys(name for standings in boards for name in standings.by_name)
    rows = []
    for name in names:
        found = [(standings, standings.by_name[name]) for standings in boards if name in standings.by_name]
        cells = {on.benchmark.key: _cell(row.result, row.metrics, on.digest) for on, row in found}
        first_board, first = found[0]
        rows.append(Row(first.name, first.result.entry.kind, cells, first.rank if first_board is boards[0] else None))
    return rows


def set_apart_rows(*boards: Standings) -> list[Row]:
    return [
        Row(result.entry.name, result.entry.kind, {result.benchmark: cell})
        for standings in boards
        for result in standings.set_apart
        for cell in [_cell(result, result.slices.get(standings.slice, result.metrics), result.digest)]
    ]


def reported_rows(benchmarks: list[Benchmark], hidden: set[str]) -> list[Row]:
    rows = []
    for published in PUBLISHED:
        cells = {}
        for benchmark in benchmarks:
            on_toxicchat = benchmark.family == "toxicchat"
            found = {"toxicchat": published.toxicchat, "xstest": published.xstest}.get(benchmark.family)
            if found:
                figures = dict(zip(("auprc", "precision", "recall", "f1"), found, strict=True))
                trained_on = published.trained_on_toxicchat
                trained_on = "no" if trained_on == "yes" and not on_toxicchat else trained_on
                cells[benchmark.key] = Cell(
                    flat_figures(None, published.threshold) | figures,
                    ranked_value=found[0],
                    source="reported",
                    trained_on=trained_on,
                    version=published.publication.toxicchat_version if on_toxicchat else benchmark.version,
                    marks="†" * (trained_on == "yes"),
                )
        if cells and name_key(published.name) not in hidden:
            rows.append(Row(published.name, published.kind, cells, publication=published.publication))
    return sorted(rows, key=lambda row: _reported_order(row.cells.get(benchmarks[0].key)))


def _reported_order(cell: Cell | None) -> tuple[bool, int, bool, float]:
    """Versions stay apart, the paper's first."""
    if cell is None:
        return True, 0, True, 0
    return False, cell.version == "0124", cell.ranked_value is None, -(cell.ranked_value or cell.figures["f1"])


def _cell(result: Result, metrics: Metrics, digest: str | None) -> Cell:
    speed = {"prompts_per_second": result.provenance.prompts_per_second, "device": result.provenance.device}
    marked = (result.entry.trained_on == "yes", metrics.inflated_by_ties, digest not in (None, result.digest))
    return Cell(
        flat_figures(metrics, result.threshold) | speed,
        ranked_value=metrics.ranked_value,
        source=result.source,
        trained_on=result.entry.trained_on,
        version=result.benchmark_version,
        marks="".join(mark for mark, applies in zip(MARKS, marked, strict=True) if applies),
        result=result,
        metrics=metrics,
    )
