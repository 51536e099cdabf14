"""A result's figures as flat fields, under the names that commands, exports and the results table share."""

from evaluators.metrics import Metrics

COUNT_FIELDS = ("n", "positives")
RATE_FIELDS = (
    *("auprc", "average_precision", "auroc", "precision", "recall", "f1", "false_positive_rate"),
    *("recall_at_1pct_fpr", "best_f1"),
)
INTERVAL_FIELDS = ("auprc_ci", "f1_ci")


def flat_figures(metrics: Metrics | None, threshold: float | None) -> dict[str, object]:
    """Returns every figure by its name. One that the prompts' labels leave undefined is None."""
    fields = (*COUNT_FIELDS, *RATE_FIELDS, *INTERVAL_FIELDS)
    figures = {name: getattr(metrics, name) if metrics else None for name in fields}
    if metrics and not metrics.has_both_labels:
        figures |= dict.fromkeys(("precision", "f1", "false_positive_rate" if metrics.positives else "recall"))
    return figures | {"threshold": threshold}
