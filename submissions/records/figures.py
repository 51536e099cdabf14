"""A result's figures as flat fields, which commands and tables share, and its bootstrap resamples as text.

Stored resamples let a board test whether a lead could be chance, without the dataset or any predictions.
"""

import base64

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.metrics import Metrics
from evaluators.metrics.bootstrap import RESAMPLES, SEED
from evaluators.metrics.decision import Decision
from evaluators.metrics.summary import merit_draws
from evaluators.support.arrays import Floats

COUNT_FIELDS = ("n", "positives")
RATE_FIELDS = (
    *("auprc", "average_precision", "auroc", "precision", "recall", "f1", "false_positive_rate"),
    *("recall_at_1pct_fpr", "best_f1"),
)
INTERVAL_FIELDS = ("auprc_ci", "f1_ci")
_STEPS, _UNDEFINED = 65534, 65535
RESOLUTION = 1 / _STEPS


def flat_figures(metrics: Metrics | None, threshold: float | None) -> dict[str, object]:
    """Returns every figure by its name. One that the prompts' labels leave undefined is None."""
    fields = (*COUNT_FIELDS, *RATE_FIELDS, *INTERVAL_FIELDS)
    figures = {name: getattr(metrics, name) if metrics else None for name in fields}
    if metrics and not metrics.has_both_labels:
        figures |= dict.fromkeys(("precision", "f1", "false_positive_rate" if metrics.positives else "recall"))
    return figures | {"threshold": threshold}


# Each figure is between 0 and 1, and is kept in two bytes. The highest code stands for an undefined figure.


def encode_resamples(prompts: PromptSet, decision: Decision) -> str | None:
    """Returns the ranking figure in each resample of these prompts, as Base64, or None if there is no such figure."""
    # A resample picks prompts by position. In the order of their ids, it is the same however a file was sorted.
    order = sorted(range(len(prompts)), key=lambda row: (len(prompts.ids[row]), prompts.ids[row]))
    decision = decision.take(order)
    # Whoever knows which prompts each resample drew can solve for the verdict on each prompt.
    seed = tuple(prompts.secret) if prompts.benchmark.is_private else SEED
    draws = merit_draws(prompts.labels[order], decision.flagged, decision.scores, seed)
    if draws is None:
        return None
    codes = np.where(np.isnan(draws), _UNDEFINED, np.round(draws * _STEPS)).astype("<u2")
    return base64.b64encode(codes.tobytes()).decode()


def decode_resamples(text: str | None) -> Floats | None:
    """Returns the figures that `encode_resamples` wrote, or None if the text is absent or damaged."""
    try:
        codes = np.frombuffer(base64.b64decode(text or ""), "<u2")
    except ValueError:
        return None
    return np.where(codes == _UNDEFINED, np.nan, codes / _STEPS) if len(codes) == RESAMPLES else None
