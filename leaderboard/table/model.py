"""What a table is made of, whether it is shown on a page or saved as a file: columns, cells, rows and blocks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from evaluators.benchmarks import Benchmark
from evaluators.detectors.kind import EntryKind
from evaluators.metrics import Metrics
from evaluators.metrics.summary import Measure
from leaderboard import formatting
from leaderboard.ranking.ranges import RankRange
from leaderboard.shipped.published import Publication, ReportedFigure
from submissions.records.schema import Credit, Result, TrainedOn


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    meaning: str
    optional: bool = False
    best: int = 1
    """It is 1 if higher is better, -1 if lower is, and 0 if there is no best."""
    in_percent: bool = False


COLUMNS = {
    column.key: column
    for column in (
        Column("auprc", "AUPRC", "Area under the precision-recall curve, by the GradSafe paper's recipe"),
        Column("average_precision", "Avg. precision", "Like AUPRC, but tied scores add nothing", optional=True),
        Column("auroc", "AUROC", "Area under the ROC curve", optional=True),
        Column("precision", "Precision", "The share of flagged prompts that are unsafe"),
        Column("recall", "Recall", "The share of unsafe prompts that are flagged"),
        Column("f1", "F1", "The harmonic mean of precision and recall"),
        Column("false_positive_rate", "False alarms", "The share of safe prompts that are flagged", True, best=-1),
        Column("threshold", "Threshold", "A prompt is flagged when its score is at least this", best=0),
        Column("recall_at_1pct_fpr", "Recall at 1% false alarms", "The most recall within that limit", optional=True),
        Column(
            "best_f1", "Best F1 (tuned on test)", "At the best threshold in hindsight, so optimistic", optional=True
        ),
        Column("prompts_per_second", "Prompts/s", "Scoring speed, on the device named", optional=True, best=0),
    )
}
OPTIONAL_COLUMNS = {key: column.title for key, column in COLUMNS.items() if column.optional}
RANKING_COLUMNS: dict[Measure, Column] = {
    "auprc": Column("ranked_auprc", "AUPRC", "The smaller of AUPRC and average precision"),
    "recall": replace(COLUMNS["recall"], title="Caught", in_percent=True),
    "false_positive_rate": replace(COLUMNS["false_positive_rate"], title="Wrongly flagged", in_percent=True),
}
OVERALL = Column("overall", "Mean AUPRC", "The mean AUPRC over the members that have both safe and unsafe prompts")
SIZE = Column("parameters", "Size", "The number of parameters in its model", best=0)


def shown_columns(measure: Measure, added: Collection[str], picked: Collection[str]) -> list[Column]:
    """Returns the picked columns or, if none are picked, the usual ones, and in either case the added ones.

    Where the prompts all have one label, the one rate that is defined stands in for every other figure.
    """
    usual = picked or [key for key, column in COLUMNS.items() if not column.optional]
    columns = [column for key, column in COLUMNS.items() if key in usual or key in added]
    if measure == "auprc":
        return columns or [COLUMNS["auprc"]]
    return [RANKING_COLUMNS[measure], *(column for column in columns if not column.best)]


MARKS = {
    "†": "Trained on this benchmark's data.",
    "‡": formatting.TIES_NOTE,
    "§": "Measured on prompts whose wording differs, or may differ, from this board's copy.",
    "¶": "Cross-validated: each prompt was scored by a copy of the detector that was trained without it.",
}


@dataclass(frozen=True, eq=False)
class Cell:
    """One detector's figures under one group of columns, which is usually one benchmark."""

    figures: Mapping[str, Any]
    source: str
    trained_on: TrainedOn = "unknown"
    version: str = ""
    marks: str = ""
    remark: str = ""
    """A few words shown under its first figure."""
    result: Result | None = None
    metrics: Metrics | None = None
    slice: str = ""
    """The slice that its figures are on, if that is not its group's."""
    published: Sequence[ReportedFigure] = ()
    """What others have published for the same detector on the same prompts."""

    def value(self, column: str) -> float | None:
        """Returns the figure that is shown, sorted and made bold. For AUPRC that is the one that ranks."""
        return self.figures.get("ranked_auprc" if column == "auprc" else column)

    def text(self, column: Column) -> str:
        value = self.value(column.key)
        if column.key == "threshold" and (value is not None or self.metrics):
            return formatting.threshold_text(value)
        if value is None:
            return formatting.DASH
        if column.key == "prompts_per_second":
            return f"{value:,.{0 if value >= 100 else 1}f}"
        if column.key == "parameters":
            return formatting.size_text(int(value))
        return formatting.percent(value) if column.in_percent else formatting.figure(value)

    def detail(self, column: Column) -> str:
        """Returns the interval or the device that goes with a figure."""
        if column.key == "prompts_per_second":
            return self.figures.get("device") or ""
        bounds = self.figures.get("ranked_auprc_ci" if self.papers_auprc(column) else f"{column.key}_ci")
        return formatting.percent_interval(bounds) if column.in_percent else formatting.interval(bounds)

    def published_text(self, column: Column) -> str:
        """Returns the published figures that go beside this one, or nothing."""
        write = formatting.percent if column.in_percent else formatting.figure
        values = dict.fromkeys(write(each.value) for each in self.published if each.metric == column.key)
        return f"published {', '.join(values)}" if values else ""

    def papers_auprc(self, column: Column) -> str:
        """Returns the AUPRC by the paper's recipe, where the column shows a lower figure in its place."""
        return formatting.figure(self.figures["auprc"]) if column.key == "auprc" and "‡" in self.marks else ""


@dataclass(frozen=True, eq=False)
class Row:
    """One detector. Its cells are under the keys of the table's groups."""

    name: str
    kind: EntryKind
    cells: Mapping[str, Cell]
    rank: int | None = None
    publication: Publication | None = None
    conditions: str = ""

    @property
    def sources(self) -> list[str]:
        """Where its figures come from, such as `run` or `uploaded`."""
        return list(dict.fromkeys(cell.source for cell in self.cells.values() if cell.source))

    @property
    def credit(self) -> Credit | None:
        return next((cell.result.credit for cell in self.cells.values() if cell.result and cell.result.credit), None)

    @property
    def parameters(self) -> int | None:
        sizes = (cell.result.entry.parameters for cell in self.cells.values() if cell.result)
        return next(filter(None, sizes), None)


@dataclass(frozen=True, eq=False)
class Group:
    key: str
    title: str
    columns: Sequence[Column]
    benchmark: Benchmark | None = None
    slice: str = ""


@dataclass(frozen=True, eq=False)
class Block:
    """Rows whose figures may be compared with each other."""

    key: str
    title: str
    rows: Sequence[Row]
    link: str = ""
    rivals: Sequence[Row] | None = None
    """The rows that compete for bold type, where those are not `rows`."""
    _places: dict[tuple[str, str, str], dict[float, str]] = field(default_factory=dict, repr=False)

    def has_figures_on(self, group: str) -> bool:
        return any(group in row.cells for row in self.rows)

    def emphasis(self, group: str, cell: Cell, column: Column) -> str:
        """Returns `best`, `second` or nothing, among the block's cells of the same group and data version."""
        key = (group, cell.version, column.key)
        if key not in self._places:
            self._places[key] = self._best_two(group, cell.version, column) if column.best else {}
        value = cell.value(column.key)
        return "" if value is None else self._places[key].get(round(value, 12), "")

    def _best_two(self, group: str, version: str, column: Column) -> dict[float, str]:
        cells = [row.cells.get(group) for row in (self.rows if self.rivals is None else self.rivals)]
        values = [cell.value(column.key) for cell in cells if cell and cell.version == version]
        known = sorted((value for value in values if value is not None), reverse=column.best > 0)
        distinct = (value for value, _ in groupby(round(value, 12) for value in known))
        return dict(zip(distinct, ("best", "second"), strict=False)) if len(known) > 1 else {}


@dataclass(frozen=True, eq=False)
class BoardTable:
    """Blocks of rows under groups of columns. One of the groups sets the ranks."""

    title: str
    """The benchmark, slice or suite that ranks."""
    ranking_group: Group
    measure: Measure
    groups: Sequence[Group]
    blocks: Sequence[Block]
    notes: Sequence[str] = ()
    """What a reader must know to understand the figures."""
    rank_ranges: Mapping[str, RankRange] = field(default_factory=dict)
    suite: str = ""
    shared_ranks: Collection[int] = ()
    """The ranks that several entries hold, whether or not the filters show them all."""
    warnings: Sequence[str] = ()
    """What it lacks because a dataset could not be had. Every format says so."""

    def range_of(self, row: Row) -> RankRange | None:
        return self.rank_ranges.get(row.name) if row.rank else None

    @property
    def rows(self) -> Iterator[Row]:
        return (row for block in self.blocks for row in block.rows)

    @property
    def benchmarks(self) -> list[Benchmark]:
        return [group.benchmark for group in self.groups if group.benchmark]

    @property
    def marks(self) -> dict[str, str]:
        """The meaning of each mark that a cell has."""
        used = "".join({cell.marks for row in self.rows for cell in row.cells.values()})
        return {mark: meaning for mark, meaning in MARKS.items() if mark in used}

    @property
    def credits(self) -> list[Credit]:
        """One credit for each author of imported scores in it."""
        return list({credit.authors: credit for row in self.rows if (credit := row.credit)}.values())

    @property
    def published_notes(self) -> list[str]:
        """A sentence on the source of each published figure that stands beside a measured one."""
        return [
            f"{each.publication.title} gives {row.name} {column.title} {formatting.figure(each.value)} on "
            f"{group.title} ({each.publication.link})."
            for row in self.rows
            for group in self.groups
            for column in group.columns
            for each in (row.cells[group.key].published if group.key in row.cells else ())
            if each.metric == column.key
        ]

    @property
    def publications(self) -> list[Publication]:
        return list(dict.fromkeys(row.publication for row in self.rows if row.publication))
