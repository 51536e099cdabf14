"""The logistic regression that turns features into scores."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, FiniteFloat

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import Rows
from evaluators.detectors.spec import DetectorSpec, Harden
from evaluators.support.arrays import Flags, Floats, sigmoid

REGRESSION_FILE = "regression.json"


class Regression(BaseModel):
    """A fitted regression as plain numbers, which JSON holds exactly. Only fitting one needs scikit-learn."""

    coefficients: list[FiniteFloat]
    intercept: FiniteFloat

    @classmethod
    def fit(cls, features: Any, labels: Flags, strength: float = 1.0) -> Self:
        """It weights the classes equally, so 0.5 is usable when unsafe prompts are rare."""
        from sklearn.linear_model import LogisticRegression

        fitted = LogisticRegression(C=1 / strength, class_weight="balanced", tol=1e-8, max_iter=5000)
        fitted.fit(features, labels)
        return cls(coefficients=fitted.coef_[0].tolist(), intercept=float(fitted.intercept_[0]))

    @classmethod
    def fit_standardised(cls, features: Any, labels: Flags, strength: float) -> Self:
        """Holds back every feature alike, whatever its scale. The result still takes the features as they are."""
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(copy=False)
        fitted = cls.fit(scaler.fit_transform(np.array(features, float)), labels, strength)
        coefficients = fitted._vector / scaler.scale_
        return cls(coefficients=coefficients.tolist(), intercept=fitted.intercept - coefficients @ scaler.mean_)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / REGRESSION_FILE).read_bytes())

    def save(self, folder: Path) -> None:
        (folder / REGRESSION_FILE).write_text(self.model_dump_json())

    def scores(self, features: Any) -> Floats:
        return np.array([sigmoid(logit) for logit in features @ self._vector + self.intercept])

    @cached_property
    def _vector(self) -> Floats:
        return np.array(self.coefficients)


class RegressionSpec(DetectorSpec):
    """A kind whose detector gives features, and whose pipeline ends in a regression on them."""

    harden: Harden = True

    score_scale = "probability"
    learner = "regression"
    weight_files: ClassVar[tuple[str, ...]] = (REGRESSION_FILE,)

    def fit(self, training: PromptSet, features: Rows | None, folder: Path) -> None:
        # The GradSafe paper gives no strength for Adapt, and the default is not tuned.
        Regression.fit(np.asarray(features, float), training.labels).save(folder)
