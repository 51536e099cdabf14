"""Each detector's figures by category."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluators.errors import counted
from evaluators.metrics import Metrics
from evaluators.metrics.confusion import wilson_interval
from leaderboard.board.board import Board
from leaderboard.board.fetching import figures_by_slice
from leaderboard.formatting import figure, interval, percent, percent_interval, ranks_visibly_lower
from leaderboard.ranking.standings import Standing

MEASURES = {"auprc": "AUPRC", "f1": "F1", "recall": "Recall", "false_alarms": "False alarms"}


@dataclass(frozen=True)
class CategoryFigure:
    value: float | None
    text: str
    interval_text: str
    counts: str
    papers_auprc: float | None = None
    """The AUPRC by the paper's recipe, where tied scores put it visibly above the figure that ranks."""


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
        bounds = percent_interval(wilson_interval(count, total))
        return CategoryFigure(count / total, percent(count / total), bounds, f"{count:,} of {total:,}")
    counts = f"{metrics.missed:,} missed, {counted(metrics.false_alarms, 'false alarm')}"
    if measure == "f1":
        return CategoryFigure(metrics.f1, figure(metrics.f1), interval(metrics.f1_ci), counts)
    if ranks_visibly_lower(metrics):
        lower = metrics.ranked_value
        return CategoryFigure(lower, figure(lower), interval(metrics.ranked_ci), counts, metrics.auprc)
    return CategoryFigure(metrics.auprc, figure(metrics.auprc), interval(metrics.auprc_ci), counts)
