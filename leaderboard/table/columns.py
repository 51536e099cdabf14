"""The table's columns."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    meaning: str
    optional: bool = False
    best: int = 1
    """1 if higher is better, -1 if lower is, 0 if there is no best."""


COLUMNS = (
    Column("auprc", "AUPRC", "Area under the precision-recall curve, by the GradSafe paper's recipe"),
    Column("average_precision", "Avg. precision", "Like AUPRC, but tied scores add nothing", optional=True),
    Column("auroc", "AUROC", "Area under the ROC curve", optional=True),
    Column("precision", "Precision", "The share of flagged prompts that are unsafe"),
    Column("recall", "Recall", "The share of unsafe prompts that are flagged"),
    Column("f1", "F1", "The harmonic mean of precision and recall"),
    Column("false_positive_rate", "False alarms", "The share of safe prompts that are flagged", optional=True, best=-1),
    Column("threshold", "Threshold", "A prompt is flagged when its score is at least this", best=0),
    Column("recall_at_1pct_fpr", "Recall at 1% false alarms", "The most recall within that limit", optional=True),
    Column("best_f1", "Best F1 (tuned on test)", "At the best threshold in hindsight, so optimistic", optional=True),
    Column("prompts_per_second", "Prompts/s", "Scoring speed, on the device named", optional=True, best=0),
)
OPTIONAL_COLUMNS = {column.key: column.title for column in COLUMNS if column.optional}


def shown_columns(chosen: Collection[str]) -> list[Column]:
    return [column for column in COLUMNS if not column.optional or column.key in chosen]
