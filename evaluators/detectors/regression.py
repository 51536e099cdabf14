"""The logistic regression that turns features into scores, and its learning curve."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import JsonValue
from sklearn.linear_model import LogisticRegression

from evaluators.arrays import Flags, Floats, Integers
from evaluators.detectors.reader import Rows
from evaluators.metrics import measure
from evaluators.metrics.decision import DEFAULT_THRESHOLD


def logistic_regression(strength: float = 1.0) -> LogisticRegression:
    """Unsafe prompts are rare, so the classes are weighted equally, which makes 0.5 a usable threshold."""
    return LogisticRegression(C=1 / strength, class_weight="balanced", tol=1e-8, max_iter=5000)


def regress(
    training: Rows, training_labels: Flags, features: Rows, labels: Flags, fractions: Sequence[float]
) -> tuple[Floats, dict[str, JsonValue]]:
    """The scores from all the training rows, and findings. `labels` serve only to measure the curve."""

    def scores_from(rows: Integers) -> Floats:
        model = logistic_regression().fit(training[rows].astype(float), training_labels[rows])
        return model.predict_proba(features)[:, 1]

    curve: list[JsonValue] = []
    for fraction in sorted(set(fractions)):
        rows = stratified_rows(training_labels, fraction)
        scores = scores_from(rows)
        metrics = measure(labels, scores >= DEFAULT_THRESHOLD, scores)
        figures = {"auprc": metrics.auprc, "average_precision": metrics.average_precision, "f1": metrics.f1}
        curve.append({"fraction": fraction, "training_prompts": len(rows), **figures})
    findings: dict[str, JsonValue] = {"features": features.shape[1]}
    return scores_from(np.arange(len(training))), findings | ({"learning_curve": curve} if curve else {})


def stratified_rows(labels: Flags, fraction: float) -> Integers:
    """That share of each class. The order is seeded, so a smaller share lies within a larger one."""
    order = np.random.default_rng(0).permutation(len(labels))
    classes = [order[labels[order] == label] for label in (False, True)]
    return np.sort(np.concatenate([rows[: math.ceil(fraction * len(rows))] for rows in classes]))
