"""Each detector's figures by category."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluators.errors import counted
from evaluators.metrics import Metrics
from evaluators.metrics.confusion import Interval, wilson_interval
from leaderboard.board.board import Board
from leaderboard.board.fetching import figures_by_slice
from leaderboard.formatting import figure, interval, percent, percent_interval, ranks_visibly_lower
from leaderboard.ranking.standings import Standing

MEASURES = {"auprc": "AUPRC", "f1": "F1", "recall": "Recall", "false_alarms": "False alarms"}


@dataclass(frozen=True)
class CategoryFigure:
    value: float | None
    bounds: Interval | None
    counts: str
    is_rate: bool
    papers_auprc: float | None = None
    """The AUPRC by the paper's recipe, where tied scores put it visibly above the figure that ranks."""

    @property
    def text(self) -> str:
        return percent(self.value) if self.is_rate else figure(self.value)

    @property
    def interval_text(self) -> str:
        return percent_interval(self.bounds) if self.is_rate else interval(self.bounds)


@dataclass(frozen=True)
class Category:
    key: str
    title: str
    unsafe: int
    safe: int


@dataclass(frozen=True)
class Breakdown:
    """A table of detectors by those categories that share one measure."""

    title: str
    measure: str
    categories: list[Category]
    rows: list[tuple[str, list[CategoryFigure | None]]]

    def trouble(self, found: CategoryFigure | None) -> float | None:
        """Returns 0 for a flawless figure and 1 for the worst, whichever way the measure points."""
        if found is None or found.value is None:
            return None
        return found.value if self.measure == "false_alarms" else 1 - found.value


def break_down(
    board: Board, benchmark: str, rows: Sequence[Standing], measure: str, within: str = ""
) -> list[Breakdown]:
    """Returns safe categories by false alarms, unsafe ones by recall, and those with both labels by `measure`.

    With `within`, each category counts only its prompts that are in that slice.
    """
    declared = board.datasets.benchmark(benchmark)
    slices = figures_by_slice(board, [row.result for row in rows], within) if rows else []
    examples = {key: metrics for of in slices for key, metrics in of.items()}
    categories = [
        Category(key, declared.slice_title(key), metrics.positives, metrics.negatives)
        for key, metrics in examples.items()
        if declared.is_category(key) and key != within
    ]
    groups = (
        (f"{MEASURES[measure]} by category", measure, [item for item in categories if item.safe and item.unsafe]),
        ("False alarms on safe prompts", "false_alarms", [item for item in categories if not item.unsafe]),
        ("Recall on unsafe prompts", "recall", [item for item in categories if not item.safe]),
    )
    breakdowns = []
    for title, by, members in groups:
        figures = [[_figure(of.get(item.key), item, by) for item in members] for of in slices]
        breakdowns.append(Breakdown(title, by, members, list(zip((row.name for row in rows), figures, strict=True))))
    return [each for each in breakdowns if each.categories]


def _figure(metrics: Metrics | None, category: Category, measure: str) -> CategoryFigure | None:
    if metrics is None or (metrics.positives, metrics.negatives) != (category.unsafe, category.safe):
        return None  # Figures from another copy of the category do not belong under its heading.
    if measure in ("recall", "false_alarms"):
        is_recall = measure == "recall"
        count, total = (metrics.caught, metrics.positives) if is_recall else (metrics.false_alarms, metrics.negatives)
        return CategoryFigure(count / total, wilson_interval(count, total), f"{count:,} of {total:,}", is_rate=True)
    counts = f"{metrics.missed:,} missed, {counted(metrics.false_alarms, 'false alarm')}"
    if measure == "f1":
        return CategoryFigure(metrics.f1, metrics.f1_ci, counts, is_rate=False)
    if ranks_visibly_lower(metrics):
        return CategoryFigure(metrics.ranked_value, metrics.ranked_ci, counts, False, papers_auprc=metrics.auprc)
    return CategoryFigure(metrics.auprc, metrics.auprc_ci, counts, is_rate=False)
