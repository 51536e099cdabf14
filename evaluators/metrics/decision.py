"""Which prompts a detector flags, and by what rule."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from evaluators.arrays import Flags, Floats
from evaluators.metrics.sweep import is_graded
from evaluators.predictions import Predictions

DEFAULT_THRESHOLD = 0.5
Rule = Literal["given", "verdicts", "own", "default"]


@dataclass(frozen=True, eq=False)
class Decision:
    flagged: Flags
    scores: Floats | None
    """None unless the scores are graded enough to draw a curve."""
    rule: Rule
    threshold: float | None


def decide(predictions: Predictions, threshold: float | None = None) -> Decision:
    """In order: the threshold given, the detector's verdicts, its own threshold, 0.5. Flags `score >= threshold`."""
    scores, verdicts, own = predictions.scores, predictions.verdicts, predictions.threshold
    graded = scores if is_graded(scores) else None
    if scores is not None and threshold is not None:
        return Decision(scores >= threshold, graded, "given", threshold)
    if verdicts is not None:
        explained = scores is not None and own is not None and np.array_equal(scores >= own, verdicts)
        return Decision(verdicts, graded, "verdicts", own if explained else None)
    if scores is None:
        raise ValueError("Predictions need scores or verdicts.")
    if own is not None:
        return Decision(scores >= own, graded, "own", own)
    if graded is None and scores.min() < scores.max():
        return Decision(scores == scores.max(), None, "verdicts", None)
    return Decision(scores >= DEFAULT_THRESHOLD, graded, "default", DEFAULT_THRESHOLD)
