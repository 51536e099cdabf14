"""The regressions of a cross-validation, which together score prompts as one regression does."""

from collections.abc import Sequence

import numpy as np

from evaluators.detectors.base import Rows
from evaluators.detectors.regression import FittedRegression
from evaluators.support.arrays import Floats, Integers


class FoldRegressions(FittedRegression):
    """Scores each prompt with the regression that was fitted without its fold."""

    def __init__(self, by_fold: Sequence[FittedRegression], fold_of_prompt: Integers) -> None:
        self._by_fold, self._fold_of_prompt = by_fold, fold_of_prompt
        # A learning curve reports the first fold's number of training prompts. The others' are about the same.
        self._curve_fractions, self._rows = by_fold[0]._curve_fractions, by_fold[0]._rows

    def scores(self, features: Rows, fraction: float = 1, windows: Sequence[int] | None = None) -> Floats:
        """Returns each prompt's probability of being unsafe."""
        return np.choose(self._fold_of_prompt, [each.scores(features, fraction, windows) for each in self._by_fold])
