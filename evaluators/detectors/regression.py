"""The logistic regression that turns features into scores, and its learning curve."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, FiniteFloat, JsonValue
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from evaluators.detectors.base import Rows
from evaluators.metrics import measure
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.support.arrays import Flags, Floats, Integers


def logistic_regression(strength: float = 1.0) -> LogisticRegression:
    """Returns an unfitted regression. It weights the classes equally, so 0.5 is usable when unsafe prompts are rare."""
    return LogisticRegression(C=1 / strength, class_weight="balanced", tol=1e-8, max_iter=5000)


class RegressionWeights(BaseModel):
    """A fitted regression as plain numbers, which JSON holds exactly."""

    coefficients: list[FiniteFloat]
    intercept: FiniteFloat

    @classmethod
    def of(cls, fitted: LogisticRegression) -> Self:
        """Returns the weights of a regression that has been fitted."""
        return cls(coefficients=fitted.coef_[0].tolist(), intercept=float(fitted.intercept_[0]))

    def scores(self, features: Any) -> Floats:
        """Returns the probability of being unsafe for each row of a dense or a sparse matrix."""
        return expit(features @ self._vector + self.intercept)

    @cached_property
    def _vector(self) -> Floats:
        return np.array(self.coefficients)


class FittedRegression:
    """A regression fitted on all the training rows, and one on each share of them that a learning curve asks for."""

    def __init__(self, features: Rows, labels: Flags, fractions: Sequence[float] = ()) -> None:
        self._curve_fractions = sorted(set(fractions))
        self._rows = {fraction: stratified_rows(labels, fraction) for fraction in {*fractions, 1}}
        self._models = {
            fraction: logistic_regression().fit(features[rows].astype(float), labels[rows])
            for fraction, rows in self._rows.items()
        }

    def scores(self, features: Rows, fraction: float = 1, windows: Sequence[int] | None = None) -> Floats:
        """Returns each prompt's probability of being unsafe, from the fit on that share of the training rows.

        `windows` says how many rows in turn belong to each prompt, if not one. The highest of them counts.
        """
        scores = self._models[fraction].predict_proba(features)[:, 1]
        return scores if windows is None else np.maximum.reduceat(scores, np.cumsum([0, *windows[:-1]]))

    def weights(self) -> RegressionWeights:
        """Returns the weights of the fit on all the training rows."""
        return RegressionWeights.of(self._models[1])

    def findings(self, features: Rows, labels: Flags, windows: Sequence[int] | None = None) -> dict[str, JsonValue]:
        """Returns the number of features and, if one was asked for, the learning curve on these test prompts."""
        curve: list[JsonValue] = []
        for fraction in self._curve_fractions:
            scores = self.scores(features, fraction, windows)
            metrics = measure(labels, scores >= DEFAULT_THRESHOLD, scores)
            figures = {"auprc": metrics.auprc, "average_precision": metrics.average_precision, "f1": metrics.f1}
            curve.append({"fraction": fraction, "training_prompts": len(self._rows[fraction]), **figures})
        findings: dict[str, JsonValue] = {"features": features.shape[1]}
        return findings | ({"learning_curve": curve} if curve else {})


def stratified_rows(labels: Flags, fraction: float) -> Integers:
    """Returns that share of each class's rows. The order is seeded, so a smaller share lies within a larger one."""
    order = np.random.default_rng(0).permutation(len(labels))
    classes = [order[labels[order] == label] for label in (False, True)]
    return np.sort(np.concatenate([rows[: math.ceil(fraction * len(rows))] for rows in classes]))
