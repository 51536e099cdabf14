"""Which prompts a detector flags, and by what rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evaluators.metrics.sweep import is_graded
from evaluators.predictions import Predictions
from evaluators.support.arrays import Flags, Floats

DEFAULT_THRESHOLD = 0.5
Rule = Literal["given", "verdicts", "own", "default"]


@dataclass(frozen=True, eq=False)
class Decision:
    flagged: Flags
    scores: Floats | None
    """None unless the scores are graded enough to draw a curve."""
    rule: Rule
    threshold: float | None
    held_out_scores: Floats | None = None
    """Those of the predictions. They play no part in the flags."""

    def take(self, rows: Sequence[int] | Flags) -> "Decision":
        """Returns the decision for some of the prompts, given as a list of rows or as a mask."""
        scores, held_out = (None if each is None else each[rows] for each in (self.scores, self.held_out_scores))
        return replace(self, flagged=self.flagged[rows], scores=scores, held_out_scores=held_out)


def decide(predictions: Predictions, threshold: float | None = None) -> Decision:
    """Returns which prompts a detector flags.

    The rule is the first that there is of: the threshold given, the detector's verdicts, its own threshold, and 0.5.
    A prompt is flagged when its score is at least the threshold.
    """
    return replace(_by_first_rule(predictions, threshold), held_out_scores=predictions.held_out_scores)


def _by_first_rule(predictions: Predictions, threshold: float | None) -> Decision:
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
