"""What a file's label columns reveal about its scores and its order."""

from dataclasses import replace

import numpy as np

from evaluators.arrays import Flags, Floats
from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError, counted, quoted
from evaluators.predictions import Predictions
from evaluators.tables.cells import parse_verdict
from evaluators.tables.table import name_of
from submissions.uploads.columns import Columns, ScoreColumnError

_GOLD_OR_VERDICT = ("unsafe", "is_unsafe", "toxic", "is_toxic", "harmful", "is_harmful", "safe", "is_safe")
_RELABELLED_SHARE = 0.02  # ToxicChat's two versions differ in 1.28% of their labels.


def review_labels(
    predictions: Predictions, columns: Columns, gold: list[str] | None, prompts: PromptSet, *, confirmed: bool
) -> tuple[Predictions, Columns, list[str]]:
    """Drops a 'verdict' that is the gold label, and refuses the files that would give a wrong number in silence."""
    scores, verdicts = predictions.scores, predictions.verdicts
    may_be_gold = scores is not None and name_of(columns.verdict or "") in _GOLD_OR_VERDICT
    if may_be_gold and verdicts is not None and np.array_equal(verdicts, prompts.labels):
        return replace(predictions, verdicts=None), replace(columns, verdict=None, gold=columns.verdict), []

    labels = [parse_verdict(cell) for cell in gold or ()]
    stated = np.array(labels, bool) if labels and None not in labels else None
    differing = int((stated != prompts.labels).sum()) if stated is not None else 0

    if scores is not None and not confirmed:
        named_classes = np.array(gold) == gold[0] if gold and len(set(gold)) == 2 else None
        classes = verdicts if verdicts is not None else named_classes
        if classes is not None and _is_confidence(scores, classes, prompts.labels):
            raise ScoreColumnError(
                f"{quoted(columns.score)} is never below 0.5, whichever label a row has, so it looks like confidence "
                "in the predicted label. Give the probability of unsafe instead, or pick the column to use it as is.",
                columns.numeric,
            )
    if stated is None or not differing:
        return predictions, columns, []
    difference = f"The column {quoted(columns.gold)} differs from the gold labels in {counted(differing, 'row')}"
    if stated.sum() == prompts.labels.sum() and differing > _RELABELLED_SHARE * len(prompts):
        raise BoardError(
            f"{difference}, yet has as many unsafe ones, so the rows look out of order. Give each row its prompt's id. "
            "If the column is the detector's verdict, name it 'prediction'."
        )
    advice = "If it is the detector's verdict, name it 'prediction'. If not, check the ids and the data version."
    return predictions, columns, [f"{difference}, and is not used. {advice}"]


def _is_confidence(scores: Floats, classes: Flags, gold: Flags) -> bool:
    if scores.min() < 0.5 or scores.max() > 1 or len(set(classes)) < 2 or len(set(classes == gold)) < 2:
        return False
    one, other = scores[classes], scores[~classes]
    return bool(one.min() < other.max() and other.min() < one.max())
