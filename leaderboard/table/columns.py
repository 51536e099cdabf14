"""The columns that a table can have."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from evaluators.metrics.summary import Measure


@dataclass(frozen=True)
class Column:
    """One figure of a cell, with its heading and the explanation shown beside it."""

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
