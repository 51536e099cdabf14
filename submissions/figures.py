"""A result's figures as flat fields, under the names that commands, exports and the results table share."""

from evaluators.metrics import Metrics

COUNT_FIELDS = ("n", "positives")
RATE_FIELDS = (
    *("auprc", "average_precision", "auroc", "precision", "recall", "f1", "false_positive_rate"),
    *("recall_at_1pct_fpr", "best_f1"),
)
INTERVAL_FIELDS = ("auprc_ci", "f1_ci")


def flat_figures(metrics: Metrics | None, threshold: float | None) -> dict[str, object]:
    fields = (*COUNT_FIELDS, *RATE_FIELDS, *INTERVAL_FIELDS)
    return {name: getattr(metrics, name) if metrics else None for name in fields} | {"threshold": threshold}
